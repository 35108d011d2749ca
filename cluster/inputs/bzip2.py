"""Decompresses bzip2 block by block, from any block on.

A file is a row of streams. Each has a header, blocks that need no other to be decoded, and an end. Blocks and ends open
with a 48-bit signature and a checksum, at any bit. Positions here are in bits.
"""

from __future__ import annotations

import bz2
import io
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from cluster.config import KIB, MIB
from cluster.inputs.compression import CutOff, DamagedData, inseparable

BLOCK_SIGNATURE, END_SIGNATURE = 0x314159265359, 0x177245385090
PAGE = 256 * KIB  # bytes that are read and searched at once
_OPENING = 80  # a signature and a checksum
_LONGEST_BLOCK = 8 * 3 * MIB  # 900,000 codes of 20 bits, and their tables
_MOST_TRIES = 16  # a signature can occur inside a block, so the next one may not be its end
_SMALL_STREAM = 16 * KIB  # indexed_bzip2 is several times faster than bz2, but takes over a millisecond to start
_LONGEST_PADDING = 64 * KIB
_BETWEEN_STREAMS = re.compile(rb"\0*+(?:BZh[1-9](?=.)|\Z)", re.DOTALL)

# Wherever a signature starts, the next even byte is under 16 bits on. These are the pairs of bytes that can be there.
_PAIRS = [(each >> 32 - back & 0xFFFF, back) for each in (BLOCK_SIGNATURE, END_SIGNATURE) for back in range(16)]
_BACKS = {pair: {back for other, back in _PAIRS if other == pair} for pair, _ in _PAIRS}
_IS_PAIR = np.isin(np.arange(1 << 16), list(_BACKS))


class Signature(NamedTuple):
    position: int
    is_end: bool
    checksum: int


class Bzip2File:
    """A bzip2 file of `size` bytes, which `read_at` reads. `advance` is told how many bytes have been decoded."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int, advance: Callable[[int], None]) -> None:
        self._end, self._advance = 8 * size, advance
        self._page = lru_cache(16)(lambda number: read_at(number * PAGE, PAGE))
        self._on_page = lru_cache(1 << 16)(self._search)

    def first_block(self, start: int, stop: int) -> int | None:
        """The position of the first sound block that starts in a range of bytes."""
        return next((each.position for each in self._signatures(8 * start, 8 * stop) if self._block(each)), None)

    def chunks(self, start: int, stop: int) -> Iterator[bytes]:
        """Yields the text of each block, from the file's start or a block's, up to another block or the file's end."""
        position = start or 32
        while position < stop:
            signature = next(self._signatures(position, position + 1), None)
            if signature and (block := self._block(signature)):
                text, position = block
                self._advance(position // 8)
                yield from (text[at : at + MIB] for at in range(0, len(text), MIB))
            elif signature and (following := self._after(signature)) and self._is_whole(signature):
                position = following
            else:
                is_last = not any(self._signatures(position + 1, self._end)) and not (signature and signature.is_end)
                raise CutOff("bzip2") if is_last else DamagedData("bzip2")
        if position != stop:
            raise inseparable("bzip2")

    def _block(self, first: Signature) -> tuple[bytes, int] | None:
        """The text and the end of the block at a signature, if it is sound. It is decoded as a stream of its own."""
        start, ending = first.position, END_SIGNATURE << 32 | first.checksum
        ends = () if first.is_end else self._signatures(start + _OPENING, start + _LONGEST_BLOCK)
        for end, _, _ in islice(ends, _MOST_TRIES):
            bits, size = self._bits(start, end) << _OPENING | ending, end - start + _OPENING
            with suppress(OSError, RuntimeError, ValueError, IndexError):
                return _decoded(b"BZh9" + (bits << -size % 8).to_bytes(-(-size // 8))), end
        return None

    def _after(self, end: Signature) -> int | None:
        """Where the next stream's blocks start, or the file ends. None if this is not the end of a stream."""
        offset = -(-(end.position + _OPENING) // 8)
        gap = _BETWEEN_STREAMS.match(self._bytes(offset, offset + _LONGEST_PADDING)) if end.is_end else None
        return gap and 8 * (offset + gap.end())

    def _is_whole(self, end: Signature) -> bool:
        """Whether a stream's checksum is that of its blocks, which shows that none is lost."""
        blocks = list(takewhile(lambda each: not self._after(each), self._signatures(0, end.position, -1)))[::-1]
        # Only decoding can tell a block from a signature that happens to stand inside one.
        return end.checksum == _combined(blocks) or end.checksum == _combined(filter(self._block, blocks))

    def _signatures(self, start: int, stop: int, step: int = 1) -> Iterator[Signature]:
        for number in range(start // (8 * PAGE), min(stop + 16, self._end) // (8 * PAGE) + 1)[::step]:
            found = self._on_page(number)
            yield from found[bisect_left(found, (start,)) : bisect_left(found, (stop,))][::step]

    def _search(self, number: int) -> list[Signature]:
        """Finds the signatures whose first pair of bytes is on a page, and that the file holds whole."""
        data = self._page(number)
        pairs = np.frombuffer(data, ">u2", len(data) // 2)
        found = []
        for index in np.flatnonzero(_IS_PAIR.take(pairs)).tolist():
            for back in _BACKS[int(pairs[index])]:
                if 0 <= (at := 8 * number * PAGE + 16 * index - back) <= self._end - _OPENING:
                    signature, checksum = divmod(self._bits(at, at + _OPENING), 1 << 32)
                    if signature in (BLOCK_SIGNATURE, END_SIGNATURE):
                        found.append(Signature(at, signature == END_SIGNATURE, checksum))
        return sorted(found)

    def _bits(self, start: int, stop: int) -> int:
        return int.from_bytes(self._bytes(start // 8, -(-stop // 8))) >> -stop % 8 & (1 << stop - start) - 1

    def _bytes(self, start: int, stop: int) -> bytes:
        pages = range(start // PAGE, stop // PAGE + 1)
        return b"".join(self._page(n)[max(0, start - n * PAGE) : stop - n * PAGE] for n in pages)


def _decoded(stream: bytes) -> bytes:
    if len(stream) < _SMALL_STREAM:
        return bz2.decompress(stream)
    import indexed_bzip2

    with indexed_bzip2.open(io.BytesIO(stream), parallelization=1) as file:
        return file.read()


def _combined(blocks: Iterable[Signature]) -> int:
    return reduce(lambda stream, block: (stream << 1 & 0xFFFFFFFF | stream >> 31) ^ block.checksum, blocks, 0)
