"""Cuts runs of the scripts that have no spaces into words. ICU sees a run alone, and only if it is not in the cache."""

from llvmlite import ir

from cluster.native.language import (
    I64,
    INT32,
    U8,
    U32,
    WORD,
    address_of,
    as_i64,
    as_u8,
    as_u16,
    as_u32,
    compare_bytes,
    copy_bytes,
    inline,
    load_word,
    mix,
    prefetch,
    primitive,
    routine,
    shift_right,
    signed,
    trailing_zeros,
    without_lowest,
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
def call_at(builder: ir.IRBuilder, function: ir.Value, a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> ir.Value:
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
    call_at(segmenter[k.SET_TEXT], iterator, segmenter[k.UTF16], count, address_of(segmenter + k.ICU_ERROR))
    for _ in range(count):
        unit = call_at(segmenter[k.NEXT_BREAK], iterator, 0, 0, 0)
        if not 0 < unit < count:
            break
        place = as_u32(segmenter[k.UTF8_PLACES])[unit]
        starts[place >> 6] |= 1 << (place & 63)


@inline
def _word_starts(segmenter: I64, run: U8, size: int, hashed: int) -> I64:
    """Returns a run's bits in the cache, where a new run is added. A full cache is emptied."""
    cache, index = as_i64(segmenter[k.CACHE]), as_u32(segmenter[k.CACHE_INDEX])
    key_words, start_words = 1 + ((size + 7) >> 3), (size + 63) >> 6
    if segmenter[k.CACHE_USED] + key_words + start_words > k.CACHE_WORDS:
        segmenter[k.CACHE_USED] = 0
        for slot in range(k.CACHE_SLOTS):
            index[slot] = 0
    slot, tag = hashed & k.CACHE_SLOTS - 1, (shift_right(hashed, 32) | k.CACHE_WORDS) & ~_PLACE
    while index[slot]:
        known = cache + (index[slot] & _PLACE)
        likely = index[slot] & ~_PLACE == tag and known[0] == size
        if likely and not compare_bytes(as_u8(address_of(known + 1)), run, size):
            return known + key_words
        slot = slot + 1 & k.CACHE_SLOTS - 1
    entry, index[slot] = cache + segmenter[k.CACHE_USED], tag | segmenter[k.CACHE_USED]
    segmenter[k.CACHE_USED] += key_words + start_words
    entry[0] = size
    copy_bytes(as_u8(address_of(entry + 1)), run, size)
    _ask_icu(segmenter, run, size, entry + key_words)
    return entry + key_words


@inline
def _hash(run: U8, size: int) -> int:
    hashed = size
    for place in range(0, size, 8):
        hashed = mix(hashed ^ load_word(run + place) & shift_right(-1, 8 * max(0, place + 8 - size)), _ODD)
    return hashed


@inline
def _token_end(masks: I64, start: int) -> int:
    place, ends = start + 1, 0
    while not ends:
        ends = shift_right(masks[2 * (place >> 6)] | ~masks[2 * (place >> 6) + 1], place & 63)
        place = place if ends else (place | 63) + 1
    return place + trailing_zeros(ends)


@inline
def _list_runs(scanner: I64, runs: I64, index: U32) -> int:
    """Lists the start, size and hash of each run that may have cuts, and prefetches its slot. Returns how many."""
    raw, kinds, masks = as_u8(scanner[k.RAW]), as_u8(scanner[k.KINDS]), as_i64(scanner[k.MASKS])
    count = 0
    for base in range(0, scanner[k.SIZE], BLOCK):
        starts = masks[base >> 5] & bits(has(kinds_in(load_block(raw + base), kinds + base), UNSPACED))
        while starts:
            start, starts = base + trailing_zeros(starts), without_lowest(starts)
            size = _token_end(masks, start) - start
            hashed = _hash(raw + start, size)
            prefetch(address_of(index + (hashed & k.CACHE_SLOTS - 1)))
            runs[3 * count], runs[3 * count + 1], runs[3 * count + 2] = start, size, hashed
            count += size > _ONE_CHARACTER
    return count


@routine
def cut_runs(scanner: I64) -> int:
    """Marks in MASKS where the words of each run start. Returns a status."""
    if not scanner[k.SEGMENTER]:
        return k.WANTS_SEGMENTER
    segmenter, runs = as_i64(scanner[k.SEGMENTER]), as_i64(scanner[k.EDGES])  # the edges are not needed yet
    for run in range(_list_runs(scanner, runs, as_u32(segmenter[k.CACHE_INDEX]))):
        start, size, hashed = runs[3 * run], runs[3 * run + 1], runs[3 * run + 2]
        if size > k.LONGEST_RUN:
            return k.RUN_TOO_LONG
        starts = _word_starts(segmenter, as_u8(scanner[k.RAW]) + start, size, hashed)
        masks, shift = as_i64(scanner[k.MASKS]) + 2 * (start >> 6), start & 63
        for i in range((size + 63) >> 6):
            masks[2 * i] |= starts[i] << shift
            masks[2 * i + 2] |= shift_right(shift_right(starts[i], 1), 63 - shift)
    return k.DONE
