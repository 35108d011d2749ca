"""Keeps a text's latest words, normalised and joined end to end, so that a run of them is one span of bytes."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels import WordState
from cluster.hashtable.kernels.entries import words_for
from cluster.native.language import (
    I64,
    U8,
    U32,
    copy_bytes,
    inline,
    load_word,
    mix,
    routine,
    store_word,
    wrapping_add,
)
from cluster.text import kernels as k
from cluster.text.kernels import ScanState
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.short_words import HIGH_BITS, SALT_A, SALT_B, SHORT, size_masks
from cluster.text.kernels.windows import is_on_new_line

PLACE_BITS = (1 << f.TEXT_SHIFT) - 1


@inline
def place_of(words: WordState, word: int) -> int:
    """Returns where a held word starts among the joined bytes."""
    return words.starts[word] & PLACE_BITS


@inline
def _hash(word: U8, size: int) -> int:
    if size > SHORT:
        return words_for(word, size, SHORT, 0)[0]
    masks = size_masks() + 4 * size
    return mix(load_word(word) & masks[0] ^ SALT_A, load_word(word + 8) & masks[1] ^ SALT_B)


@inline
def _join_plain(text: U8, edges: U32, word: int, stop: int, joined: U8, starts: I64, prefixes: I64, base: int) -> int:
    """Appends tokens for as long as they are short, ASCII and so already normal. Returns the first that is not."""
    start, prefix, all_masks = starts[word], prefixes[word], size_masks()
    target = joined + (start & PLACE_BITS)
    while word < stop:
        token, size = text + edges[2 * word], edges[2 * word + 1] - edges[2 * word]
        masks = all_masks + 4 * min(size, SHORT + 1)
        a, b = load_word(token) & masks[0], load_word(token + 8) & masks[1]
        # The scanner has folded ASCII, except for a capital that comes just before a byte beyond it.
        if (a | b | masks[2] | token[size]) & HIGH_BITS:
            break
        store_word(target, a)
        store_word(target + 8, b)
        target[size] = f.SEPARATOR
        target, start, word = target + (size + 1), start + size + 1, word + 1
        starts[word] = start
        prefixes[word] = prefix = wrapping_add(prefix * base, mix(a ^ SALT_A, b ^ SALT_B))
    return word


@inline
def _join(scanner: ScanState, words: WordState) -> None:
    text, edges, joined, tokens = scanner.folded, scanner.edges, words.joined, scanner.tokens
    starts, prefixes, word = words.starts + words.held, words.prefixes + words.held, 0
    starts[0] = starts[0] & PLACE_BITS | words.text << f.TEXT_SHIFT
    while True:
        word = _join_plain(text, edges, word, tokens, joined, starts, prefixes, words.base)
        if word == tokens:
            break
        token, size = text + edges[2 * word], edges[2 * word + 1] - edges[2 * word]
        target, text_ends = joined + (starts[word] & PLACE_BITS), token[0] == k.TEXT_END
        if text_ends:
            target[0] = k.TEXT_END
        else:
            size = normalise(token, size, target, scanner.form, words.scratch)
        starts[word + 1] = starts[word] + size + 1 + (text_ends << f.TEXT_SHIFT)
        prefixes[word + 1] = wrapping_add(prefixes[word] * words.base, _hash(target, size))
        target[size], word = f.SEPARATOR, word + 1
    if scanner.breaks == k.LINE_BREAKS:
        for i in range(tokens + 1):
            if is_on_new_line(scanner.new_lines, edges[2 * i] if i < tokens else scanner.size):
                joined[(starts[i] & PLACE_BITS) - 1] = f.BREAK
    words.held, words.text = words.held + tokens, starts[tokens] >> f.TEXT_SHIFT


@inline
def _drop_old(words: WordState, with_bytes: bool) -> None:
    starts, prefixes, kept, dropped = words.starts, words.prefixes, words.kept, words.held - words.kept
    origin = place_of(words, dropped) if with_bytes else 0
    if origin:
        copy_bytes(words.joined, words.joined + origin, place_of(words, words.held) - origin)
    for i in range(kept + 1):
        starts[i], prefixes[i] = starts[dropped + i] - origin, prefixes[dropped + i]
    words.held = kept
    words.searched -= dropped
    words.dropped += dropped


@routine
def take_chunk(scanner: ScanState, words: WordState, drop_bytes: bool) -> int:
    """Scans the next chunk, appends its words, and returns TOOK_CHUNK. With no chunk left, it returns DONE."""
    if words.allowance < 0:
        return f.TOO_REPETITIVE
    if scanner.text == scanner.texts:
        return k.DONE
    if words.held >= 2 * words.kept:
        _drop_old(words, drop_bytes)
    used = place_of(words, words.held)
    if used + (k.GROWTH + 1) * scanner.capacity + k.PADDING > words.room:
        return k.WANTS_ROOM
    status = scan(scanner)
    if status != k.DONE:
        return status
    _join(scanner, words)
    advance(scanner)
    words.allowance += f.ALLOWANCE_PER_BYTE * (place_of(words, words.held) - used)
    return f.TOOK_CHUNK


@inline
def add_hit(words: WordState, query: int, last: int, length: int) -> None:
    """Notes a match that ends with the held word `last`."""
    hit = words.hits + words.found
    hit.query, hit.first_word, hit.text = query, words.dropped + last + 1 - length, words.starts[last] >> f.TEXT_SHIFT
    words.found += words.own_first <= hit.first_word < words.own_stop or words.wants_all


@inline
def hash_of(prefixes: I64, last: int, length: int, power: int) -> int:
    """Returns the hash of the run of words that ends with the held word `last`."""
    return wrapping_add(prefixes[last + 1], prefixes[last + 1 - length] * power)


@inline
def span_of(words: WordState, last: int, length: int) -> tuple[int, int]:
    """Returns the place and the size of that run's bytes."""
    start = place_of(words, last + 1 - length)
    return start, place_of(words, last + 1) - 1 - start
