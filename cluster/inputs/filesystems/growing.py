"""Holds a growing file to one version. No other module knows how; they only carry a source's `pin` to its tasks.

A file that may grow has a checksum of three samples added to its stamp, which tells an append from a rewrite. While
the stamp is the planned one, nothing else needs checking. Once the file grows, an append could hide a small edit, so a
read raises FileGrew. The task then takes a *pin*, which is a checksum of every block, and all tasks that hold a piece
of the file run again, checking each block that they read. A block that is the same before and after the moment at
which the pin was complete had those bytes at that moment; so the count is of the file as it was then.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from zlib import crc32

from cluster.config import KIB, MIB
from cluster.errors import FileGrew, Unreadable
from cluster.inputs.filesystems.local import CHANGED, RETRY, LocalFile, modified_ns, open_descriptor
from cluster.model import OpenFile, Source

# The files that are likely to grow during a job may do so, and those beside which the samples cost nothing.
RECENT_FILES = 1000
LARGE_FILE = 16 * MIB
SAMPLE = 16 * KIB  # taken from the start, the middle and the end
BLOCK = 1 * MIB
DIGITS = 8  # of one block's checksum


def allow_growth(sources: Sequence[Source]) -> list[Source]:
    """Returns the sources, with new stamps for the large and the recently modified, which may then grow."""
    here = [source for source in sources if source.path[0] == "/"]  # not URLs
    here.sort(key=lambda source: modified_ns(source.stamp))
    sampled = {}
    for source in here[-RECENT_FILES:] + [source for source in here[:-RECENT_FILES] if source.size >= LARGE_FILE]:
        # If it can't be read, the task that opens it will say why.
        with suppress(OSError), open(open_descriptor(source.path), "rb", buffering=0) as file:
            sampled[source.path] = source._replace(stamp=(*source.stamp[:3], _samples(file.fileno(), source.size)))
    return [sampled.get(source.path, source) for source in sources]


def forbid_growth(source: Source) -> Source:
    """Undoes `allow_growth`, so that the file is refused if it changes at all."""
    return source._replace(stamp=source.stamp[:3])


def unchecked(source: Source) -> Source:
    """Lets a source be read even if it has grown: for bytes that are not counted, or that the caller checks."""
    return source._replace(pin="")


def take_pin(source: Source, open_file: Callable[[Source], OpenFile], check_wanted: Callable[[], None]) -> str:
    """Returns the pin for a source whose reading has raised FileGrew. Raises Unreadable."""
    checksums = []
    with closing(open_file(unchecked(source))) as file:
        for offset in range(0, source.size, BLOCK):
            check_wanted()
            checksums.append(_checksum(file.read_at(offset, BLOCK)))
    return "".join(checksums)


def open_here(source: Source) -> OpenFile:
    """Opens a file on the host that planned it. A read raises Unreadable unless it has the bytes that were planned."""
    return checked(_GrowingFile(source), source) if source.stamp[3:] else LocalFile(source)


def open_alone(source: Source) -> OpenFile:
    """Opens a file for one reader outside any job, which can't start again. Closing it may raise Unreadable too."""
    return _RecheckedFile(unchecked(source)) if source.stamp[3:] else LocalFile(source)


def checked(file: OpenFile, source: Source) -> OpenFile:
    """Wraps a file so that it gives only bytes that match the source's pin, if it has one."""
    return _PinnedFile(file, source.size, source.pin) if source.pin else file


class _GrowingFile(LocalFile):
    """Its samples are checked at least once: clocks tick too slowly to show a rewrite just after the planning."""

    def _has_planned_bytes(self, is_untouched: bool) -> bool:
        size = self._source.size
        if _samples(self._descriptor, size) != self._source.stamp[3]:
            return False
        if is_untouched or size <= 3 * SAMPLE:  # the samples of a small file are all of it
            return True
        if not self._has_grown():
            time.sleep(0.05)  # an append sets the times first, and the size a moment later
        if self._has_grown() and self._source.pin is None:
            raise FileGrew(f"it grew {RETRY}")
        return self._has_grown()

    def _has_grown(self) -> bool:
        return os.fstat(self._descriptor).st_size > self._source.size


class _RecheckedFile(_GrowingFile):
    """If the file grew, closing it checks that what was read is still there."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._reads: list[tuple[int, int, int]] = []

    def read_at(self, offset: int, length: int) -> bytes:
        data = super().read_at(offset, length)
        self._reads.append((offset, len(data), crc32(data)))
        return data

    def close(self) -> None:
        read_at = super().read_at
        try:
            if self._has_grown() and any(crc32(read_at(at, size)) != checksum for at, size, checksum in self._reads):
                raise Unreadable(CHANGED)
        finally:
            super().close()


class _PinnedFile:
    def __init__(self, file: OpenFile, size: int, pin: str) -> None:
        @lru_cache(maxsize=2)  # reads overlap a little
        def block(offset: int) -> bytes:
            data = file.read_at(offset, BLOCK)
            if not pin.startswith(_checksum(data), offset // BLOCK * DIGITS):
                raise Unreadable(CHANGED)
            return data

        self._size, self._block, self.close = size, block, file.close

    def read_at(self, offset: int, length: int) -> bytes:
        skipped = offset % BLOCK
        blocks = map(self._block, range(offset - skipped, min(offset + length, self._size), BLOCK))
        return b"".join(blocks)[skipped : skipped + length]


def _samples(descriptor: int, size: int) -> int:
    if size <= 3 * SAMPLE:
        return crc32(os.pread(descriptor, size, 0))
    return crc32(b"".join(os.pread(descriptor, SAMPLE, at) for at in (0, (size - SAMPLE) // 2, size - SAMPLE)))


def _checksum(data: bytes) -> str:
    return f"{crc32(data):0{DIGITS}x}"
