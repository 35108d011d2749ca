"""Splits text into its lines."""

from cluster.native.language import I64, U8, copy_bytes, kernel, trailing_zeros, without_lowest
from cluster.native.vectors import BLOCK, bits, equal, load_block, store_block

LF, CR = b"\n\r"


@kernel
def split_lines(data: U8, size: int, keep_empty: int, text: U8, offsets: I64) -> int:
    """Copies the lines end to end, writes their offsets, and returns their number. `data` ends with a line end."""
    start = filled = lines = 0
    offsets[0] = 0
    for block_at in range(0, size, BLOCK):
        block = load_block(data + block_at)
        ends = bits(equal(block, LF) | equal(block, CR))
        while ends:
            end = block_at + trailing_zeros(ends)
            if end - start <= BLOCK:
                store_block(text + filled, load_block(data + start))
            else:
                copy_bytes(text + filled, data + start, end - start)
            filled, lines = filled + end - start, lines + (end + keep_empty > start)
            offsets[lines] = filled
            start, ends = end + 1, without_lowest(ends)
    return lines
