"""Decompresses bzip2 block by block, from any block on.

A file is a row of streams. Each has a header, blocks that need no other to be decoded, and an end. Blocks and ends open
with a 48-bit signature and a checksum, at any bit. Positions here are in bits.
"""

from __future__ import annotations

import bz2
import io
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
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
_HEADER = re.compile(rb"BZh[1-9]")

# Wherever a signature starts, the next even byte is under 16 bits on. These are the pairs of bytes that can be there.
_PAIRS = [(each >> 32 - back & 0xFFFF, back) for each in (BLOCK_SIGNATURE, END_SIGNATURE) for back in range(16)]
_BACKS = {pair: {back for other, back in _PAIRS if other == pair} for pair, _ in _PAIRS}
_IS_PAIR = np.zeros(1 << 16, bool)
_IS_PAIR[list(_BACKS)] = True


class Signature(NamedTuple):
    position: int
    is_end: bool
    checksum: int


class Bzip2File:
    """A bzip2 file of `size` bytes, which `read_at` reads. `advance` is told how many bytes have been decoded."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int, advance: Callable[[int], None]) -> None:
        self._size, self._advance = size, advance
        self._page = lru_cache(16)(lambda number: _with_signatures(read_at(number * PAGE, PAGE + 16), number * PAGE))

    def first_block(self, start: int, stop: int) -> int | None:
        """The position of the first sound block that starts in a range of bytes."""
        blocks = (each.position for each in self._signatures(8 * start, 8 * stop) if not each.is_end)
        return next((position for position in blocks if self._block(position)), None)

    def chunks(self, start: int = 0, stop: int | None = None, *, check_earlier: bool = True) -> Iterator[bytes]:
        """Yields the text of each block, from the file's start or a block's, up to another block or the file's end.

        `check_earlier` is whether to check the stream that `start` is within, which means reading its earlier part.
        """
        position, checksum, is_whole = start or 32, 0, not start
        later: list[int] = []  # the checksums of that stream's blocks
        while stop is None or position < stop:
            if position + _OPENING > 8 * self._size:
                raise CutOff("bzip2")
            signature, stated = divmod(self._bits(position, position + _OPENING), 1 << 32)
            if signature == BLOCK_SIGNATURE and (block := self._block(position)):
                text, position = block
                checksum = _combined(checksum, stated)
                later += [stated] * (not is_whole)
                self._advance(position // 8)
                yield from (text[at : at + MIB] for at in range(0, len(text), MIB))
            elif signature == END_SIGNATURE and (checksum == stated or not is_whole):
                if not is_whole and check_earlier and self._checksum_of_stream(start, later) != stated:
                    for _ in self.chunks(0, self.first_block(position // 8 + 1, self._size)):
                        pass  # only decoding can tell damage from a signature inside a block
                if (header := self._next_header(-(-(position + _OPENING) // 8))) is None:
                    break
                position, checksum, is_whole = 8 * header + 32, 0, True
            else:
                is_last = signature == BLOCK_SIGNATURE and not any(self._signatures(position + 1, 8 * self._size))
                raise CutOff("bzip2") if is_last else DamagedData("bzip2")
        if stop is not None and position != stop:
            raise inseparable("bzip2")

    def _block(self, start: int) -> tuple[bytes, int] | None:
        """The text and the end of the block at a signature, if it is sound. It is decoded as a stream of its own."""
        ending = END_SIGNATURE << 32 | self._bits(start + 48, start + _OPENING)
        for end, _, _ in islice(self._signatures(start + _OPENING, start + _LONGEST_BLOCK), _MOST_TRIES):
            size = end - start + _OPENING
            stream = ((self._bits(start, end) << _OPENING | ending) << -size % 8).to_bytes(-(-size // 8))
            try:
                return _decoded(b"BZh9" + stream), end
            except (OSError, RuntimeError, ValueError, IndexError):
                continue
        return None

    def _next_header(self, offset: int) -> int | None:
        """The byte at which the next stream starts, past any padding, or None at the end of the file."""
        while offset < self._size and not any(data := self._bytes(offset, offset + 512)):
            offset += len(data)
        if offset >= self._size:
            return None
        offset += len(data) - len(data.lstrip(b"\0"))
        if not _HEADER.fullmatch(header := self._bytes(offset, offset + 4)):
            raise CutOff("bzip2") if b"BZh".startswith(header) else DamagedData("bzip2")
        return offset

    def _checksum_of_stream(self, start: int, later: list[int]) -> int:
        """A stream's checksum, which shows a lost block, by its blocks' from `start` on and the signatures before."""
        found: list[Signature] = []
        reach = 8 * PAGE
        while start and not any(each.is_end for each in found):
            found[:0] = self._signatures(max(0, start - reach), start)
            start, reach = max(0, start - reach), 2 * reach
        checksum = 0
        for _, is_end, stated in [*found, *((0, False, each) for each in later)]:
            checksum = 0 if is_end else _combined(checksum, stated)
        return checksum

    def _signatures(self, start: int, stop: int) -> Iterator[Signature]:
        for number in range(start // (8 * PAGE), -(-min(stop, 8 * self._size) // (8 * PAGE))):
            found = self._page(number)[1]
            yield from found[bisect_left(found, (start,)) : bisect_left(found, (stop,))]

    def _bytes(self, start: int, stop: int) -> bytes:
        pages = range(start // PAGE, -(-stop // PAGE))
        return b"".join(self._page(n)[0][max(0, start - n * PAGE) : min(PAGE, stop - n * PAGE)] for n in pages)

    def _bits(self, start: int, stop: int) -> int:
        return int.from_bytes(self._bytes(start // 8, -(-stop // 8))) >> -stop % 8 & (1 << stop - start) - 1


def _decoded(stream: bytes) -> bytes:
    if len(stream) < _SMALL_STREAM:
        return bz2.decompress(stream)
    import indexed_bzip2

    with indexed_bzip2.open(io.BytesIO(stream), parallelization=1) as file:
        return file.read()


def _with_signatures(data: bytes, offset: int) -> tuple[bytes, list[Signature]]:
    """A page, which is at byte `offset` and has a little of the next, and every signature that starts in it."""
    pairs, found = np.frombuffer(data, ">u2", len(data) // 2), []
    for index in np.flatnonzero(_IS_PAIR.take(pairs)).tolist():
        for back in _BACKS[int(pairs[index])]:
            if 0 <= (position := 16 * index - back) < 8 * PAGE:
                bits = int.from_bytes(data[position // 8 : position // 8 + 11].ljust(11, b"\0")) >> 8 - position % 8
                signature, checksum = divmod(bits % (1 << _OPENING), 1 << 32)
                if signature in (BLOCK_SIGNATURE, END_SIGNATURE):
                    found.append(Signature(8 * offset + position, signature == END_SIGNATURE, checksum))
    return data, sorted(found)


def _combined(stream: int, block: int) -> int:
    return (stream << 1 & 0xFFFFFFFF | stream >> 31) ^ block
