"""Cuts runs of the scripts that have no spaces into words. ICU sees a run alone, and only if it is not in the cache."""

from llvmlite import ir

from cluster.native.language import (
    I64,
    INT32,
    U8,
    WORD,
    address_of,
    as_i64,
    as_u8,
    as_u16,
    as_u32,
    compare_bytes,
    inline,
    load_word,
    mix,
    primitive,
    routine,
    shift_right,
    signed,
    trailing_zeros,
)
from cluster.native.vectors import BLOCK, bits, has, load_block
from cluster.text import kernels as k
from cluster.text.kernels.edges import kinds_in
from cluster.text.kernels.normalise import composite_of
from cluster.text.kernels.unicode import UNSPACED, UNSTABLE, decode, traits_of

_ODD = signed(0x9E3779B97F4A7C15)
_PLACE = k.CACHE_WORDS - 1  # the bits of a slot that hold a place in the cache
_ONE_CHARACTER = 4  # bytes, at most; two of these scripts' characters have more


@primitive(int, int, int, int, int, returns=int)
def _call(builder: ir.IRBuilder, function: ir.Value, a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> ir.Value:
    """Calls the C function at an address. The arguments go in registers, so it may take fewer."""
    kind = ir.FunctionType(INT32, [WORD] * 4)
    return builder.sext(builder.call(builder.inttoptr(function, kind.as_pointer()), [a, b, c, d]), WORD)


@inline
def _to_utf16(segmenter: I64, run: U8, size: int) -> int:
    """Returns the number of units. A letter and its mark become one where NFC joins them, as in the dictionaries."""
    units, places = as_u16(segmenter[k.UTF16]), as_u32(segmenter[k.UTF8_PLACES])
    place = count = 0
    while place < size:
        code, width = decode(run + place)
        composite = composite_of(units[count - 1], code) if count and traits_of(code) & UNSTABLE else 0
        places[count] = place
        if composite:
            units[count - 1] = composite
        elif code > 0xFFFF:
            units[count], units[count + 1] = 0xD7C0 + (code >> 10), 0xDC00 | code & 0x3FF
            count += 2
        else:
            units[count] = code
            count += 1
        place += width
    return count


@routine
def _ask_icu(segmenter: I64, run: U8, size: int, starts: I64) -> None:
    """Sets a bit of `starts` for each byte at which a later word starts."""
    for i in range((size + 63) >> 6):
        starts[i] = 0
    iterator, count = segmenter[k.ITERATOR], _to_utf16(segmenter, run, size)
    _call(segmenter[k.SET_TEXT], iterator, segmenter[k.UTF16], count, address_of(segmenter + k.ICU_ERROR))
    for _ in range(count):
        unit = _call(segmenter[k.NEXT_BREAK], iterator, 0, 0, 0)
        if not 0 < unit < count:
            break
        place = as_u32(segmenter[k.UTF8_PLACES])[unit]
        starts[place >> 6] |= 1 << (place & 63)


@inline
def _word_starts(segmenter: I64, run: U8, size: int) -> I64:
    """Returns a run's bits in the cache, where a new run is added. A full cache is emptied."""
    cache, index = as_i64(segmenter[k.CACHE]), as_u32(segmenter[k.CACHE_INDEX])
    key_words, start_words = 1 + ((size + 7) >> 3), (size + 63) >> 6
    if segmenter[k.CACHE_USED] + key_words + start_words > k.CACHE_WORDS:
        segmenter[k.CACHE_USED] = 0
        for slot in range(k.CACHE_SLOTS):
            index[slot] = 0
    key = cache + segmenter[k.CACHE_USED]
    key[0] = hashed = size
    for place in range(0, size, 8):
        word = key[1 + (place >> 3)] = load_word(run + place) & shift_right(-1, 8 * max(0, place + 8 - size))
        hashed = mix(hashed ^ word, _ODD)
    slot, tag = hashed & k.CACHE_SLOTS - 1, (shift_right(hashed, 32) | k.CACHE_WORDS) & ~_PLACE
    while index[slot]:
        known = cache + (index[slot] & _PLACE)
        likely = index[slot] & ~_PLACE == tag and known[0] == size
        if likely and not compare_bytes(as_u8(address_of(known + 1)), run, size):
            return known + key_words
        slot = slot + 1 & k.CACHE_SLOTS - 1
    index[slot] = tag | segmenter[k.CACHE_USED]
    segmenter[k.CACHE_USED] += key_words + start_words
    _ask_icu(segmenter, run, size, key + key_words)
    return key + key_words


@inline
def _token_end(masks: I64, start: int) -> int:
    place, ends = start + 1, 0
    while not ends:
        ends = shift_right(masks[2 * (place >> 6)] | ~masks[2 * (place >> 6) + 1], place & 63)
        place = place if ends else (place | 63) + 1
    return place + trailing_zeros(ends)


@routine
def cut_runs(scanner: I64) -> int:
    """Marks in MASKS where the words of each run start. Returns a status."""
    if not scanner[k.SEGMENTER]:
        return k.WANTS_SEGMENTER
    raw, kinds, masks, place = as_u8(scanner[k.RAW]), as_u8(scanner[k.KINDS]), as_i64(scanner[k.MASKS]), 0
    while place < scanner[k.SIZE]:
        base = place & -BLOCK
        unspaced = bits(has(kinds_in(load_block(raw + base), kinds + base), UNSPACED))
        runs = masks[base >> 5] & unspaced & -1 << (place - base)
        if not runs:
            place = base + BLOCK
            continue
        start = base + trailing_zeros(runs)
        place = _token_end(masks, start)
        if place - start > k.LONGEST_RUN:
            return k.RUN_TOO_LONG
        if place - start > _ONE_CHARACTER:
            starts, shift = _word_starts(as_i64(scanner[k.SEGMENTER]), raw + start, place - start), start - base
            for i in range((place - start + 63) >> 6):
                masks[(base >> 5) + 2 * i] |= starts[i] << shift
                masks[(base >> 5) + 2 * i + 2] |= shift_right(shift_right(starts[i], 1), 63 - shift)
    return k.DONE
