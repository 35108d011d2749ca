"""One piece of one open file: its bytes, its format, and the figures that its reader tallies."""

from __future__ import annotations

import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from io import SEEK_SET, RawIOBase
from typing import IO, TYPE_CHECKING

from cluster import config
from cluster.config import KIB, MIB
from cluster.inputs import formats, per_file
from cluster.inputs.compression import decompressed
from cluster.model import OpenFile, Piece, Prefetching
from cluster.options import Reading

if TYPE_CHECKING:
    from cluster.inputs.bzip2 import Bzip2File

# Fits a core's cache, and is worth a round trip when the file is on another host.
BLOCK = 1 * MIB
HEAD = 64 * KIB

Seekable = IO[bytes] | RawIOBase


class OpenPiece:
    """The input of a reader: bytes `start` to `end` of an open file. `detection.detect` settles them and `format`."""

    def __init__(
        self,
        piece: Piece,
        reading: Reading,
        file: OpenFile,
        progress: Callable[[int], None],
        memory: int = config.DEFAULT_MEMORY,
    ) -> None:
        self.source, self.start, self.end = piece
        affordable = max(memory // config.MEMORY_PER_ITEM_BYTE, config.LONGEST_ITEM_IN_BUFFERS)
        self.longest_item = min(affordable, config.LONGEST_ITEM)  # a token, line or record
        self.reading = reading
        self.named_as = formats.type_of(piece.source, reading)
        self.format = self.named_as.format
        self.first = piece.start == 0  # the first piece speaks for the whole file
        self.tallies: Counter[str] = Counter()
        self.raw_head = file.read_at(0, min(HEAD, piece.source.size))
        self.compression = formats.compression_by_signature(self.raw_head)
        self._file = file
        self._progress = progress
        self._reached, self._end = piece.start, piece.end
        self._begun: Iterator[bytes] | None = None

    @property
    def is_whole(self) -> bool:
        return self.first and self.end == self.source.size

    def from_start(self) -> OpenPiece:
        """Returns the whole file as another piece, whose tallies and progress count for nothing."""
        whole = OpenPiece(
            Piece(self.source, 0, self.source.size), self.reading, self._file, lambda _: self._progress(0)
        )
        whole.format, whole.longest_item = self.format, self.longest_item
        return whole

    @property
    def unread(self) -> int:
        """How many of its bytes reading has not reached."""
        return max(0, self.end - max(self._reached, self.start, len(self.raw_head)))

    @cached_property
    def head(self) -> bytes:
        """The first bytes, decompressed."""
        if not self.compression:
            return self.raw_head
        chunks, taken = self.chunks(), b""
        for chunk in chunks:
            if len(taken := taken + chunk) >= HEAD:
                break
        self._begun = itertools.chain([taken], chunks)  # so that the reader need not decompress them again
        return taken[:HEAD]

    def chunks(self) -> Iterator[bytes]:
        """The whole file, decompressed, in chunks of bounded size."""
        begun, self._begun = self._begun, None
        if begun:
            return begun
        if self.compression == "bzip2":
            return self.bzip2().chunks(0, 8 * self.source.size)
        raw = itertools.chain([self.raw_head], self.stored(len(self.raw_head), self.source.size))
        return decompressed(raw, self.compression, BLOCK) if self.compression else raw

    def stored(self, start: int, stop: int) -> Iterator[bytes]:
        """A range of the file as it is stored, in chunks."""
        return (self.read_at(offset, min(BLOCK, stop - offset)) for offset in range(start, stop, BLOCK))

    def bzip2(self) -> Bzip2File:
        from cluster.inputs.bzip2 import Bzip2File

        def read_at(offset: int, length: int) -> bytes:
            self.check_wanted()
            return self.read_at(offset, length, progress=False)

        return Bzip2File(read_at, self.source.size, self.advance)

    @contextmanager
    def seekable(self) -> Iterator[Seekable]:
        """The whole file, decompressed, for a library that reads it in any order. Its reads report no progress."""
        if not self.compression:
            yield _Seekable(self)
            return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self.chunks())
            copy.seek(0)
            yield copy

    def read_at(self, offset: int, length: int, *, progress: bool = True) -> bytes:
        """Bytes of the file as it is stored; fewer than asked for only at its end."""
        end = min(offset + length, self.source.size)
        if end <= max(offset, len(self.raw_head)):
            return self.raw_head[offset:end]
        data = self._file.read_at(offset, end - offset)
        if progress:
            self.advance(end)
        return data

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Says which ranges of an uncompressed file will be read, so that a remote one is fetched ahead."""
        if isinstance(self._file, Prefetching) and not self.compression:
            self._file.expect(ranges)

    def advance(self, offset: int) -> None:
        """Reports progress up to an offset of the file."""
        step = max(0, min(offset, self._end) - self._reached)
        self._reached += step
        self._progress(step)

    def check_wanted(self) -> None:
        """Raises if the task should stop."""
        self._progress(0)

    def option(self, values: tuple[str, ...]) -> str | None:
        """This file's value of an option that takes GLOB=VALUE."""
        return per_file.value_for(self.source.name, values)

    @property
    def header(self) -> str | None:
        """Whether the user says that this file's tables have a header: "yes", "no" or None."""
        return self.option(self.reading.header) or ("no" if self.reading.no_header else None)

    def advice(self, option: str, value: str) -> str:
        """Spells such an option for this file alone, so that following the advice changes no other file."""
        return per_file.advice(self.source.name, option, value)


class _Seekable(RawIOBase):
    def __init__(self, piece: OpenPiece) -> None:
        self._piece, self._place = piece, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._piece.source.size)[whence]
        return self._place

    def read(self, size: int = -1) -> bytes:
        data = self._piece.read_at(self._place, size if size >= 0 else self._piece.source.size, progress=False)
        self._place += len(data)
        return data
