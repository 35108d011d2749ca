"""Keeps a text's latest words, normalised and joined end to end, so that a run of them is one span of bytes."""

from cluster.analysis.finding import kernels as f
from cluster.hashtable.kernels import SALTS
from cluster.hashtable.kernels.entries import words_for
from cluster.native.language import (
    I64,
    U8,
    as_i64,
    as_u8,
    as_u32,
    constant,
    copy_bytes,
    inline,
    load_word,
    mix,
    routine,
    signed,
    store_word,
    wrapping_add,
)
from cluster.text import kernels as k
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.windows import is_on_new_line

# Neither is UTF-8. A needle holds only the first, and no TEXT_END, so none matches across a break or a text's end.
_SEPARATOR, _BREAK = 0xFF, 0xFC
PLACE_BITS = (1 << f.TEXT_SHIFT) - 1

_HIGH_BITS = signed(0x8080808080808080)
_SALT_A, _SALT_B = map(signed, SALTS)

# For each size up to _SHORT: masks for a word's bytes. Longer words get all bits, which they are then tested for.
_SHORT = 16
_masks = constant(
    I64,
    [[signed((1 << 8 * size) - 1 >> at & (1 << 64) - 1) for at in (0, 64)] + [0, 0] for size in range(_SHORT + 1)]
    + [[0, 0, -1, 0]],
)


@inline
def _hash(word: U8, size: int) -> int:
    if size > _SHORT:
        return words_for(word, size, _SHORT, 0)[0]
    masks = _masks() + 4 * size
    return mix(load_word(word) & masks[0] ^ _SALT_A, load_word(word + 8) & masks[1] ^ _SALT_B)


@inline
def _join(scanner: I64, words: I64) -> None:
    text, edges, joined = as_u8(scanner[k.FOLDED]), as_u32(scanner[k.EDGES]), as_u8(words[f.JOINED])
    starts, prefixes = as_i64(words[f.STARTS]) + words[f.HELD], as_i64(words[f.PREFIXES]) + words[f.HELD]
    end, number, prefix, base = starts[0] & PLACE_BITS, words[f.TEXT] << f.TEXT_SHIFT, prefixes[0], words[f.BASE]
    starts[0] = end | number
    for i in range(scanner[k.TOKENS]):
        token, size = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        masks = _masks() + 4 * min(size, _SHORT + 1)
        a, b = load_word(token) & masks[0], load_word(token + 8) & masks[1]
        # The scanner has folded ASCII, except for a capital that comes just before a byte beyond it.
        if not (a | b | masks[2] | token[size]) & _HIGH_BITS:
            store_word(joined + end, a)
            store_word(joined + (end + 8), b)
            hashed = mix(a ^ _SALT_A, b ^ _SALT_B)
        elif token[0] == k.TEXT_END:
            joined[end], hashed, number = k.TEXT_END, _SALT_A, number + (1 << f.TEXT_SHIFT)
        else:
            size = normalise(token, size, joined + end, scanner[k.FORM], as_u32(words[f.SCRATCH]))
            hashed = _hash(joined + end, size)
        joined[end + size] = _SEPARATOR
        end += size + 1
        prefix = wrapping_add(prefix * base, hashed)
        starts[i + 1], prefixes[i + 1] = end | number, prefix
    if scanner[k.BREAKS] == k.LINE_BREAKS:
        for i in range(scanner[k.TOKENS] + 1):
            if is_on_new_line(as_u8(scanner[k.NEW_LINES]), edges[2 * i] if i < scanner[k.TOKENS] else scanner[k.SIZE]):
                joined[(starts[i] & PLACE_BITS) - 1] = _BREAK
    words[f.HELD], words[f.TEXT] = words[f.HELD] + scanner[k.TOKENS], number >> f.TEXT_SHIFT


@inline
def _drop_old(words: I64, with_bytes: bool) -> None:
    starts, prefixes, joined = as_i64(words[f.STARTS]), as_i64(words[f.PREFIXES]), as_u8(words[f.JOINED])
    kept, dropped = words[f.KEPT], words[f.HELD] - words[f.KEPT]
    origin = starts[dropped] & PLACE_BITS if with_bytes else 0
    if origin:
        copy_bytes(joined, joined + origin, (starts[dropped + kept] & PLACE_BITS) - origin)
    for i in range(kept + 1):
        starts[i], prefixes[i] = starts[dropped + i] - origin, prefixes[dropped + i]
    words[f.HELD] = words[f.SEARCHED] = kept
    words[f.DROPPED] += dropped


@routine
def take_chunk(scanner: I64, words: I64, drop_bytes: bool) -> int:
    """Scans the next chunk and appends its words. Those that are held must all have been searched."""
    if words[f.HELD] >= 2 * words[f.KEPT]:
        _drop_old(words, drop_bytes)
    used = as_i64(words[f.STARTS])[words[f.HELD]] & PLACE_BITS
    if used + (k.GROWTH + 1) * scanner[k.CAPACITY] + k.PADDING > words[f.ROOM]:
        return k.WANTS_ROOM
    status = scan(scanner)
    if status == k.DONE:
        _join(scanner, words)
        advance(scanner)
    return status


@inline
def hash_of(prefixes: I64, last: int, length: int, power: int) -> int:
    """Returns the hash of the run of words that ends with the held word `last`."""
    return wrapping_add(prefixes[last + 1], prefixes[last + 1 - length] * power)


@inline
def span_of(starts: I64, last: int, length: int) -> tuple[int, int]:
    """Returns the place and the size of that run's bytes."""
    start = starts[last + 1 - length] & PLACE_BITS
    return start, (starts[last + 1] & PLACE_BITS) - 1 - start
