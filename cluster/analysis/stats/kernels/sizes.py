"""Measures texts in bytes and in characters."""

from cluster.analysis.stats.kernels import HOLE
from cluster.native.language import I64, U8, count_bits, kernel, select
from cluster.native.vectors import BLOCK, any_high, between, bits, equal, load_block


@kernel
def measure_texts(data: U8, offsets: I64, texts: int, sizes: I64, characters: I64) -> None:
    """Holes count as neither. A block may reach into the next text, but never past the last."""
    for text in range(texts):
        place, end, holes, trailing = offsets[text], offsets[text + 1], 0, 0
        while place < end and place + BLOCK <= offsets[texts]:
            block = load_block(data + place)
            if any_high(block):
                own = select(end - place >= BLOCK, -1, ~(-1 << ((end - place) & (BLOCK - 1))))
                holes += count_bits(bits(equal(block, HOLE)) & own)
                trailing += count_bits(bits(between(block, 0x80, 0xBF)) & own)
            place += BLOCK
        for rest in range(place, end):
            holes += data[rest] == HOLE
            trailing += data[rest] & 0xC0 == 0x80
        sizes[text] = end - offsets[text] - holes
        characters[text] = sizes[text] - trailing
