"""Applies the table of a model's cuts to text."""

from cluster.native.language import I64, U8, kernel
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
