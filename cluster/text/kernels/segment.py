"""Cuts runs of the scripts that have no spaces into words. ICU sees a run alone, and only if it is not in the cache."""

from llvmlite import ir

from cluster.hashtable.kernels import ENTRY_WORDS
from cluster.hashtable.kernels.entries import fill_index, words_in
from cluster.hashtable.kernels.names import number_of
from cluster.native.language import (
    I64,
    INT32,
    U8,
    WORD,
    address_of,
    inline,
    primitive,
    routine,
    shift_right,
    trailing_zeros,
    without_lowest,
)
from cluster.native.vectors import BLOCK, bits, has, load_block
from cluster.text import kernels as k
from cluster.text.kernels import ScanState, SegmenterState
from cluster.text.kernels.edges import kinds_in
from cluster.text.kernels.normalise import composite_of
from cluster.text.kernels.unicode import UNSPACED, UNSTABLE, decode, traits_of

_ONE_CHARACTER = 4  # bytes, at most; two of these scripts' characters have more


@primitive(int, int, int, int, int, returns=int)
def _call_at(builder: ir.IRBuilder, function: ir.Value, a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> ir.Value:
    """Calls the C function at an address. The arguments go in registers, so it may take fewer."""
    kind = ir.FunctionType(INT32, [WORD] * 4)
    return builder.sext(builder.call(builder.inttoptr(function, kind.as_pointer()), [a, b, c, d]), WORD)


@inline
def _to_utf16(segmenter: SegmenterState, run: U8, size: int) -> int:
    """Returns the number of units. A letter and its mark become one where NFC joins them, as in the dictionaries."""
    units, places = segmenter.units, segmenter.places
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
def _ask_icu(segmenter: SegmenterState, run: U8, size: int, starts: I64) -> None:
    """Sets a bit of `starts` for each byte at which a later word starts."""
    for i in range((size + 63) >> 6):
        starts[i] = 0
    iterator, count = segmenter.iterator, _to_utf16(segmenter, run, size)
    _call_at(segmenter.set_text, iterator, address_of(segmenter.units), count, segmenter.error)
    for _ in range(count):
        unit = _call_at(segmenter.next_break, iterator, 0, 0, 0)
        if not 0 < unit < count:
            break
        place = segmenter.places[unit]
        starts[place >> 6] |= 1 << (place & 63)


@inline
def _word_starts(segmenter: SegmenterState, run: U8, size: int) -> I64:
    """Returns a run's bits in the cache, where a new run is added. A full cache is emptied."""
    runs = segmenter.runs
    if runs.end + k.LONGEST_RUN // 7 > k.CACHE_WORDS:  # that is room for any run with its bits
        runs.end = ENTRY_WORDS
        fill_index(runs.entries, runs.end, runs.index, runs.mask, 0)
    known = runs.count
    entry = runs.entries + number_of(runs, run, size)
    if runs.count > known:
        runs.end += (size + 63) >> 6
        _ask_icu(segmenter, run, size, entry + words_in(entry))
    return entry + words_in(entry)


@inline
def _token_end(masks: I64, start: int) -> int:
    place, ends = start + 1, 0
    while not ends:
        ends = shift_right(masks[2 * (place >> 6)] | ~masks[2 * (place >> 6) + 1], place & 63)
        place = place if ends else (place | 63) + 1
    return place + trailing_zeros(ends)


@routine
def cut_runs(scanner: ScanState) -> int:
    """Marks in `masks` where the words of each run start. Returns a status."""
    if not scanner.segmenter:
        return k.WANTS_SEGMENTER
    # Backwards, so that the words which a run gets in later blocks are not taken for runs.
    for base in range(scanner.size & -BLOCK, -1, -BLOCK):
        masks = scanner.masks + (base >> 5)
        runs = masks[0] & bits(has(kinds_in(load_block(scanner.raw + base), scanner.kinds + base), UNSPACED))
        while runs:
            shift, runs = trailing_zeros(runs), without_lowest(runs)
            size = _token_end(masks, shift) - shift
            if size > k.LONGEST_RUN:
                return k.RUN_TOO_LONG
            if size > _ONE_CHARACTER:
                starts = _word_starts(scanner.segmenter, scanner.raw + (base + shift), size)
                for i in range((size + 63) >> 6):
                    masks[2 * i] |= starts[i] << shift
                    masks[2 * i + 2] |= shift_right(shift_right(starts[i], 1), 63 - shift)
    return k.DONE
