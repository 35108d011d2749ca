"""Cuts runs of the scripts that have no spaces into words, by ICU.

A run is first cut between any two characters that no word of the dictionary holds, since ICU is sure to cut there too.
The parts repeat far more than whole runs do. ICU sees a part alone, and only if it is not in the cache.
"""

from llvmlite import ir

from cluster.hashtable.kernels import ENTRY_WORDS
from cluster.hashtable.kernels.entries import fill_index, words_in
from cluster.hashtable.kernels.names import fetch_name, number_of
from cluster.native.language import (
    I64,
    INT32,
    U8,
    U32,
    WORD,
    address_of,
    below,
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
def _is_plain(code: int) -> bool:
    """Tests for a usual Han character or Hiragana, which ICU cuts by its dictionary alone."""
    return below(code - 0x4E00, 0x5200) | below(code - 0x3041, 0x56)


@inline
def _part_size(pairs: U8, run: U8, size: int) -> int:
    """Returns the bytes before the first place that no word can span."""
    before, place = decode(run)
    while place < size:
        code, width = decode(run + place)
        pair = before * k.PAIR_FACTOR + code & (1 << k.PAIR_BITS) - 1
        is_apart = _is_plain(before) & _is_plain(code) & (pairs[pair >> 3] >> (pair & 7) & 1 == 0)
        if is_apart and not traits_of(decode(run + (place + width))[0]) & UNSTABLE:  # or NFKC might join that to it
            break
        before, place = code, place + width
    return place


@inline
def _has_surrogates(run: U8, size: int) -> bool:
    """Tests for a character beyond U+FFFF. How ICU cuts at the marks U+16FF0 and U+16FF1 depends on the whole run."""
    found = False
    for place in range(size):
        found |= run[place] >= 0xF0
    return found


@inline
def _token_end(masks: I64, start: int) -> int:
    place, ends = start + 1, 0
    while not ends:
        ends = shift_right(masks[2 * (place >> 6)] | ~masks[2 * (place >> 6) + 1], place & 63)
        place = place if ends else (place | 63) + 1
    return place + trailing_zeros(ends)


@inline
def _list_parts(scanner: ScanState, starts: U32, sizes: U32) -> int:
    """Cuts the runs into parts, and lists those that may have several words. Returns how many, or -1 for a long run."""
    count, segmenter = 0, scanner.segmenter
    # Backwards, so that the parts which a run has in later blocks are not taken for runs.
    for base in range(scanner.size & -BLOCK, -1, -BLOCK):
        unspaced = has(kinds_in(load_block(scanner.raw + base), scanner.kinds + base), UNSPACED)
        runs = scanner.masks[base >> 5] & bits(unspaced)
        while runs:
            start, runs = base + trailing_zeros(runs), without_lowest(runs)
            end = _token_end(scanner.masks, start)
            if end - start > k.LONGEST_RUN:
                return -1
            stays_whole = _has_surrogates(scanner.raw + start, end - start)
            while start < end:
                size = end - start if stays_whole else _part_size(segmenter.pairs, scanner.raw + start, end - start)
                fetch_name(segmenter.runs, scanner.raw + start, size, False)
                scanner.masks[2 * (start >> 6)] |= 1 << (start & 63)
                starts[count], sizes[count] = start, size
                start, count = start + size, count + (size > _ONE_CHARACTER)
    return count


@routine
def cut_runs(scanner: ScanState) -> int:
    """Marks in `masks` where the words of each run start. Returns a status."""
    if not scanner.segmenter:
        return k.WANTS_SEGMENTER
    starts, sizes = scanner.edges, scanner.edges + scanner.capacity  # the edges are not needed yet
    count = _list_parts(scanner, starts, sizes)
    for part in range(count):
        later = min(part + 8, count - 1)
        fetch_name(scanner.segmenter.runs, scanner.raw + starts[later], sizes[later], True)
        words = _word_starts(scanner.segmenter, scanner.raw + starts[part], sizes[part])
        masks, shift = scanner.masks + 2 * (starts[part] >> 6), starts[part] & 63
        for i in range((sizes[part] + 63) >> 6):
            masks[2 * i] |= words[i] << shift
            masks[2 * i + 2] |= shift_right(shift_right(words[i], 1), 63 - shift)
    return k.DONE if count >= 0 else k.RUN_TOO_LONG
