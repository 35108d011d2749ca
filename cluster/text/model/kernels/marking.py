"""Applies the table of a model's cuts to text, and copies the tokens of its pieces."""

from cluster.hashtable.kernels.entries import copy_key
from cluster.native.language import I64, U8, address_of, kernel, prefetch
from cluster.text.model.kernels import HOLE


@kernel
def first_cut(data: U8, start: int, stop: int, pairs: U8, following: U8) -> int:
    """Returns the first cut from `start` on, or `stop`. It reads a byte before each place, and two after."""
    for place in range(start, stop):
        if pairs[data[place - 1] << 8 | data[place]] & following[data[place + 1]]:
            return place
    return stop


@kernel
def mark_pieces(data: U8, offsets: I64, texts: int, pairs: U8, following: U8, written: U8, out: U8, ends: I64) -> None:
    """Copies texts with a HOLE at each cut, and each byte as `written` has it. `out` has room for twice as much."""
    size = 0
    for text in range(texts):
        before, last = HOLE, offsets[text + 1] - 1
        for place in range(offsets[text], last):
            byte = data[place]
            out[size] = HOLE
            size += pairs[before << 8 | byte] & following[data[place + 1]] != 0
            out[size] = written[byte]
            before, size = byte, size + 1
        if last >= offsets[text]:
            out[size] = written[data[last]]
            size += 1
        ends[text + 1] = size


@kernel
def list_pieces(
    data: U8, offsets: I64, texts: int, pairs: U8, following: U8, written: U8, out: U8, starts: I64, ends: I64
) -> None:
    """Does as `mark_pieces`, but notes where each piece starts in place of any HOLE. `ends` are numbers of pieces."""
    size = pieces = 0
    for text in range(texts):
        before, last = HOLE, offsets[text + 1] - 1
        for place in range(offsets[text], last + 1):
            byte = data[place]
            is_cut = (place < last) & (pairs[before << 8 | byte] & following[data[min(place + 1, last)]] != 0)
            out[size], starts[pieces] = written[byte], size
            pieces += (is_cut | (before == HOLE)) & (byte != HOLE)
            before, size = byte, size + (byte != HOLE)
        ends[text + 1] = pieces
    starts[pieces] = size


@kernel
def copy_spans(source: U8, spans: I64, ends: I64, texts: int, out: U8) -> None:
    """Copies spans end to end, and turns `ends` from numbers of spans into numbers of bytes."""
    size = done = 0
    for text in range(texts):
        for i in range(done, ends[text]):
            prefetch(address_of(source + (spans[min(i + 16, ends[text] - 1)] >> 32)))
            copy_key(out + size, source + (spans[i] >> 32), spans[i] & 0xFFFFFFFF)
            size += spans[i] & 0xFFFFFFFF
        done, ends[text] = ends[text], size
