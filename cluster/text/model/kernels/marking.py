"""Applies the table of a model's cuts to text, and copies the tokens of its pieces."""

from cluster.hashtable.kernels.entries import copy_key
from cluster.native.language import I64, U8, inline, kernel, prefetch
from cluster.text.model.kernels import HOLE


@kernel
def first_cut(data: U8, start: int, stop: int, pairs: U8, following: U8) -> int:
    """Returns the first cut from `start` on, or `stop`. It reads a byte before each place, and two after."""
    for place in range(start, stop):
        if pairs[data[place - 1] << 8 | data[place]] & following[data[place + 1]]:
            return place
    return stop


@inline
def _mark(data: U8, start: int, last: int, pairs: U8, following: U8, written: U8, drops: int, out: U8) -> int:
    """Copies one text but for its last byte, and returns the size of the copy."""
    before, size = HOLE, 0
    for place in range(start, last):
        byte = data[place]
        is_cut = pairs[before << 8 | byte] & following[data[place + 1]] != 0
        out[size] = HOLE
        size += is_cut
        out[size] = written[byte] | HOLE * (drops & is_cut)
        before, size = byte, size + 1
    return size


@kernel
def mark_pieces(
    data: U8, offsets: I64, texts: int, pairs: U8, following: U8, written: U8, drops: int, out: U8, ends: I64
) -> None:
    """Copies texts with a HOLE at each cut and at each end, and each byte as `written` has it.

    With `drops`, the byte after a cut is left out.
    """
    size = 0
    for text in range(texts):
        start, last = offsets[text], offsets[text + 1] - 1
        if drops:  # with a constant, the usual loop is a seventh faster
            size += _mark(data, start, last, pairs, following, written, 1, out + size)
        else:
            size += _mark(data, start, last, pairs, following, written, 0, out + size)
        if last >= start:
            out[size] = written[data[last]]
            size += 1
        out[size] = HOLE
        ends[text + 1] = size = size + 1


@kernel
def copy_spans(source: U8, spans: I64, count: int, places: I64, out: U8) -> None:
    """Copies spans end to end, and notes where each ends. A span is a start and a size, in the halves of a number."""
    for i in range(count):
        prefetch(source + (spans[min(i + 16, count - 1)] >> 32))
        copy_key(out + places[i], source + (spans[i] >> 32), spans[i] & 0xFFFFFFFF)
        places[i + 1] = places[i] + (spans[i] & 0xFFFFFFFF)
