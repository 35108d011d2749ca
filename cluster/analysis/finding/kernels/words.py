"""Keeps a text's latest words, normalised and joined end to end, so that a run of them is one span of bytes."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels import WordState
from cluster.hashtable.kernels.entries import words_for
from cluster.native.language import (
    I64,
    U8,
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
def _start_of(word: U8, size: int) -> tuple[int, int]:
    """Returns a word's first sixteen bytes, with zeros after its end."""
    masks = size_masks() + 4 * min(size, SHORT)
    return load_word(word) & masks[0], load_word(word + 8) & masks[1]


@inline
def _join(scanner: ScanState, words: WordState) -> None:
    """Appends the words of the scanner's chunk."""
    text, edges, joined, tokens = scanner.folded, scanner.edges, words.joined, scanner.tokens
    starts, prefixes, base = words.starts + words.held, words.prefixes + words.held, words.base
    start = starts[0] = starts[0] & PLACE_BITS | words.text << f.TEXT_SHIFT
    prefix = prefixes[0]
    for word in range(tokens):
        token, target = text + edges[2 * word], joined + (start & PLACE_BITS)
        size = edges[2 * word + 1] - edges[2 * word]
        a, b = _start_of(token, size)
        store_word(target, a)
        store_word(target + 8, b)
        # The scanner has folded ASCII, except for a capital that comes just before a byte beyond it.
        if (a | b | token[size]) & HIGH_BITS or size > SHORT:
            if token[0] == k.TEXT_END:
                start += 1 << f.TEXT_SHIFT
            else:
                size = normalise(token, size, target, scanner.form, words.scratch)
                a, b = _start_of(target, size)
                if size > SHORT:
                    a = words_for(target, size, SHORT, 0)[0]
        target[size] = f.SEPARATOR
        starts[word + 1] = start = start + size + 1
        prefixes[word + 1] = prefix = wrapping_add(prefix * base, mix(a ^ SALT_A, b ^ SALT_B))
    if scanner.breaks == k.LINE_BREAKS:
        for i in range(tokens + 1):
            if is_on_new_line(scanner.new_lines, edges[2 * i] if i < tokens else scanner.size):
                joined[(starts[i] & PLACE_BITS) - 1] = f.BREAK
    words.held, words.text = words.held + tokens, start >> f.TEXT_SHIFT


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
