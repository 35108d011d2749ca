"""Makes sure that all the bytes counted of a growing file belong to one version of it.

While a file's stamp is the planned one, nobody has written to it, and nothing needs checking. Once it grows, the stamp
can no longer tell an append from an edit. The task that notices takes a checksum of every block, and all tasks that
hold a piece of the file run again, checking each block that they read. A block that is the same before and after the
moment at which the checksums were complete had those bytes at that moment; so the count is of the file as it was then.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable

from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.model import OpenFile, Source

BLOCK = 1 * MIB
DIGITS = 8  # of one block's checksum

RETRY = "while the job ran; run it again once the file is at rest"
CHANGED = f"it changed {RETRY}"
GREW = f"it grew {RETRY}"


def unchecked(source: Source) -> Source:
    """Lets a source be read even if it has grown: for bytes that are not counted, or that the caller checks."""
    return source._replace(checksums="")


def take_checksums(file: OpenFile, size: int, check_wanted: Callable[[], None]) -> str:
    checksums = []
    for offset in range(0, size, BLOCK):
        check_wanted()
        checksums.append(_checksum(file.read_at(offset, BLOCK)))
    return "".join(checksums)


def checked(file: OpenFile, source: Source) -> OpenFile:
    """Wraps a file so that it gives only bytes that match the source's checksums, if it has any."""
    return _CheckedFile(file, source.size, source.checksums) if source.checksums else file


class _CheckedFile:
    def __init__(self, file: OpenFile, size: int, checksums: str) -> None:
        self._file, self._size, self._checksums = file, size, checksums
        self._latest: dict[int, bytes] = {}  # the blocks at which the last read ended, since reads overlap a little

    def read_at(self, offset: int, length: int) -> bytes:
        stop = min(offset + length, self._size)
        if stop <= offset:
            return b""
        blocks = {number: self._block(number) for number in range(offset // BLOCK, (stop - 1) // BLOCK + 1)}
        self._latest = dict(list(blocks.items())[-2:])
        return b"".join(memoryview(data)[max(0, offset - n * BLOCK) : stop - n * BLOCK] for n, data in blocks.items())

    def close(self) -> None:
        self._file.close()

    def _block(self, number: int) -> bytes:
        if number in self._latest:
            return self._latest[number]
        data = self._file.read_at(number * BLOCK, BLOCK)
        if not self._checksums.startswith(_checksum(data), number * DIGITS):
            raise Unreadable(CHANGED)
        return data


class RecheckedFile:
    """A file for one reader that can't start again. If it grew, closing it checks that what was read is still there."""

    def __init__(self, file: OpenFile, is_at_rest: Callable[[], bool]) -> None:
        self._file, self._is_at_rest = file, is_at_rest
        self._reads: list[tuple[int, int, str]] = []

    def read_at(self, offset: int, length: int) -> bytes:
        data = self._file.read_at(offset, length)
        self._reads.append((offset, length, _checksum(data)))
        return data

    def close(self) -> None:
        try:
            for offset, length, checksum in () if self._is_at_rest() else self._reads:
                if _checksum(self._file.read_at(offset, length)) != checksum:
                    raise Unreadable(CHANGED)
        finally:
            self._file.close()


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):0{DIGITS}x}"
