"""Hashes windows into buckets, and drops the tokens of the windows that need not be counted.

A window's hash depends only on its key and its group, however the text spells it. So the number of windows in a bucket
is an upper bound on the count of every key that falls in it.
"""

from cluster.hashtable.kernels import ENTRY_WORDS, SHORT_KEY, NameSet
from cluster.hashtable.kernels.entries import difference, hash_words, short_words, words_for
from cluster.hashtable.kernels.names import holds
from cluster.native.language import (
    I64,
    U8,
    U16,
    U32,
    as_i64,
    as_u8,
    as_u16,
    inline,
    kernel,
    load_word,
    mix,
    prefetch,
    routine,
    select,
    shift_right,
    signed,
    wrapping_add,
)
from cluster.text import kernels as k
from cluster.text.kernels import BucketState, ScanState
from cluster.text.kernels.dfa import may_hold_match
from cluster.text.kernels.front import slot_of
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.short_words import HIGH_BITS, SALT_A, SALT_B, SHORT, size_masks
from cluster.text.kernels.windows import is_on_new_line

# A word's hash is odd. These stand in for the tokens that are in no window.
_STOP_WORD, _TEXT_END = 0, 2
_HAS_REQUIRED = 2  # a bit of a word's hash

_CASE_BITS = 0x2020202020202020
_SPREAD = signed(0x9E3779B97F4A7C15)  # any odd number


@inline
def _hash_short(word: U8, size: int) -> tuple[int, int]:
    """The hash of a word of up to SHORT bytes, and all its bytes ORed together; -1 for a longer word.

    It is blind to the case of ASCII, which the scanner does not always fold.
    """
    masks = size_masks() + 4 * min(size, SHORT + 1)
    a, b = load_word(word) & masks[0], load_word(word + 8) & masks[1]
    return mix((a | _CASE_BITS) ^ SALT_A, (b | _CASE_BITS) ^ SALT_B) | _HAS_REQUIRED | 1, a | b | masks[2]


@routine
def _hash_key(buckets: BucketState, scanner: ScanState, word: U8, size: int) -> int:
    """Normalises a token, and hashes it with what the filters say of it."""
    if scanner.form:
        word, size = scanner.word, normalise(word, size, scanner.word, scanner.form, scanner.scratch)
    if buckets.stop_words and holds(buckets.stop_words, word, size):
        return _STOP_WORD
    hashed = _hash_short(word, size)[0] if size <= SHORT else words_for(word, size, SHORT, 0)[0] | _HAS_REQUIRED | 1
    if buckets.required_part and not may_hold_match(buckets.required_part, word, size, as_u8(scanner.scratch)):
        return hashed & ~_HAS_REQUIRED
    return hashed


@inline
def _hash_tokens(buckets: BucketState, scanner: ScanState, edges: U32, size: int) -> bool:
    """Hashes short ASCII tokens as they stand, unless there are filters. Returns whether any token is a text's end.

    The others cost more, so the hashes of the latest are remembered.
    """
    text, hashes, others = scanner.folded, buckets.hashes, buckets.listed
    count, always = 0, -1 if buckets.stop_words or buckets.required_part else 0
    for i in range(size):
        hashes[i], content = _hash_short(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i])
        others[count] = i
        count += (content | always) & HIGH_BITS != 0
    text_ends = False
    for j in range(count):
        i = others[j]
        token, length = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        if token[0] == k.TEXT_END:
            hashes[i], text_ends = _TEXT_END, True
            continue
        a, b, c = short_words(token, length, SHORT_KEY)
        slot = buckets.remembered + ENTRY_WORDS * slot_of(a, b, c, 64 - k.REMEMBERED_BITS)
        if c < 0 or difference(slot, a, b, c):
            slot[0], slot[1], slot[2], slot[3] = _hash_key(buckets, scanner, token, length), a, b, c
        hashes[i] = slot[0]
    return text_ends


@inline
def _list_windows(
    buckets: BucketState, window: int, edges: U32, size: int, new_lines: U8, breaks: bool, plain: bool
) -> int:
    """Lists each window's code and its last token, and returns how many there are. An odd code must be counted.

    `plain` is a constant: without groups, stop words and a required part, their steps are left out. Each text's seed is
    followed by the number of its windows.
    """
    hashes, prefixes, ends = buckets.hashes, buckets.prefixes, buckets.listed
    seeds, grouped, base, power = buckets.seed, buckets.grouped, buckets.base, buckets.power
    run, clean, prefix = buckets.token_run, buckets.clean_run, prefixes[window - 1]
    count, windows, lacking = 0, 0, buckets.lacking_run
    if plain and not breaks and run >= window - 1:  # a window ends at each token
        for i in range(size):
            prefix = prefixes[window + i] = wrapping_add(prefix * base, hashes[i])
            hashes[i], ends[i] = wrapping_add(prefix, prefixes[i] * power) << 1, i
        count = size
    for i in range(count, size):
        hashed = hashes[i]
        run = select(hashed == _TEXT_END, 0, select(is_on_new_line(new_lines, edges[2 * i]), 1, run + 1))
        prefix = prefixes[window + i] = wrapping_add(prefix * base, hashed)
        code, ends[count] = wrapping_add(prefix, prefixes[i] * power), i
        if plain:
            hashes[count] = code << 1
            count += run >= window
        else:
            clean = select(hashed == _STOP_WORD, 0, clean + 1)
            lacking = select(hashed & _HAS_REQUIRED != 0, 0, lacking + 1)
            next_group = grouped & (hashed == _TEXT_END)  # that token tells the counting of it, and so must stay
            hashes[count] = wrapping_add(code << 1, seeds[0]) | next_group
            count += (min(run, clean) >= window) & (lacking < window) | next_group
            windows += run >= window
            seeds[1] += run >= window
            seeds += 2 * next_group
    for i in range(window):
        prefixes[i] = prefixes[size + i]
    buckets.token_run, buckets.clean_run, buckets.seed = run, clean, seeds
    buckets.lacking_run = lacking
    buckets.windows += count if plain else windows
    return count


@inline
def _bucket(code: int, probe: int, shift: int) -> int:
    return shift_right((code | 1) * (_SPREAD * wrapping_add(1, 2 * probe * _SPREAD)), shift)


@inline
def _add(counters: U16, bucket: int, amount: int) -> int:
    """Returns what the bucket held before."""
    held = counters[bucket]
    counters[bucket] = min(held + amount, k.FULL_BUCKET)
    return held


@inline
def _choose(buckets: BucketState, count: int, filling: bool) -> int:
    """Leaves listed only the windows to be counted, and returns how many. `filling` is a constant."""
    codes, ends, shift = buckets.hashes, buckets.listed, buckets.shift
    table, least, probes = buckets.table, buckets.least, buckets.probes
    for probe in range(probes if filling or shift < k.CACHED_SHIFT else 0):
        for i in range(count):
            bucket = _bucket(codes[i], probe, shift)
            prefetch(table + (2 * bucket if filling else bucket >> 3))
    for probe in range(1, probes if filling else 0):
        for i in range(count):
            _add(as_u16(table), _bucket(codes[i], probe, shift), 1)
    for probe in range(probes):
        kept = 0
        for i in range(count):
            code = codes[i]
            bucket = _bucket(code, probe, shift)
            if filling:
                wanted = _add(as_u16(table), bucket, int(probe == 0)) >= least
            else:
                wanted = table[bucket >> 3] >> (bucket & 7) & 1 != 0
            if (wanted | code) & 1:
                codes[kept], ends[kept], kept = code, ends[i], kept + 1
        count = kept
    return count


@inline
def _keep(edges: U32, new_lines: U8, kept: int, passed: int, first: int, end: int) -> int:
    """Moves tokens down to follow the `kept` ones. After a gap they start a line, so that no window spans the gap."""
    if passed < first < end:
        new_lines[edges[2 * first] >> 3] |= 1 << (edges[2 * first] & 7)
    for token in range(max(first, passed), end):
        as_i64(edges)[kept] = as_i64(edges)[token]
        kept += 1
    return kept


@routine
def prune(scanner: ScanState, buckets: BucketState, window: int, most: int) -> None:
    """Takes the first `most` tokens of a scanned chunk, and leaves those of the windows that are to be counted.

    Some other windows may be left whole too. Counting a key in part does no harm if it can't be printed.
    """
    edges, new_lines = scanner.edges, scanner.new_lines
    tokens, kept, passed = min(scanner.tokens, most), 0, 0
    if scanner.breaks != k.LINE_BREAKS:
        for word in range((scanner.size >> 6) + 1):
            as_i64(new_lines)[word] = 0
    for start in range(0, tokens, k.BATCH):
        size, batch = min(tokens - start, k.BATCH), edges + 2 * start
        breaks = _hash_tokens(buckets, scanner, batch, size) | (scanner.breaks == k.LINE_BREAKS)
        if buckets.grouped or buckets.stop_words or buckets.required_part:
            count = _list_windows(buckets, window, batch, size, new_lines, True, False)
        else:
            count = _list_windows(buckets, window, batch, size, new_lines, breaks, True)
        for i in range(_choose(buckets, count, True) if buckets.filling else _choose(buckets, count, False)):
            end = start + buckets.listed[i] + 1
            kept, passed = _keep(edges, new_lines, kept, passed, end - window, end), end
    # A window that ends in the next chunk may need the last tokens of this one.
    scanner.tokens = _keep(edges, new_lines, kept, passed, tokens - (window - 1), tokens)
    if is_on_new_line(new_lines, scanner.size):
        buckets.token_run = 0


@kernel
def seed_groups(pruned: NameSet, names: U8, offsets: I64, rows: int, seeds: I64) -> None:
    """Writes what each group adds to its windows' codes. That is odd unless `pruned` is 0 or holds the name."""
    for row in range(rows):
        name, size = names + offsets[row], offsets[row + 1] - offsets[row]
        a, b, c = words_for(name, size, SHORT_KEY, 0)
        seeds[2 * row] = hash_words(a, b, c) << 1 | (bool(pruned) and not holds(pruned, name, size))
