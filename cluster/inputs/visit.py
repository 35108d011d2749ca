"""One piece of one file, from opening it to tallying or refusing it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from cluster.config import KIB, MIB
from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.formats import kind_of
from cluster.model import OpenFile, Piece, TaskContext
from cluster.options import Reading

T = TypeVar("T")

# Fits a core's cache, and is worth a round trip when the file is on another host.
BLOCK = 1 * MIB
HEAD = 64 * KIB


class Binary(Exception):
    """The file holds no text, and nothing says that it should."""


class Visit:
    """What the readers of a piece share."""

    def __init__(self, piece: Piece, reading: Reading, file: OpenFile, progress: Callable[[int], None]) -> None:
        self.piece = piece
        self.source = piece.source
        self.reading = reading
        self.kind = kind_of(piece.source.path, reading)
        self.first = piece.start == 0  # the first piece speaks for the whole file
        self.tallies: Counter[str] = Counter()
        self.head = file.read_at(0, min(HEAD, piece.source.size))
        self._file = file
        self._progress = progress
        self._reached = piece.start

    def read_at(self, offset: int, length: int) -> bytes:
        """Fewer bytes than asked for only at the end of the file."""
        end = min(offset + length, self.source.size)
        if end <= max(offset, len(self.head)):
            return self.head[offset:end]
        data = self._file.read_at(offset, end - offset)
        if self.kind.format != "parquet":  # which is read from its end first
            self.reach(end)
        return data

    def chunks(self) -> Iterator[bytes]:
        """The whole file, in order."""
        yield self.head
        for offset in range(len(self.head), self.source.size, BLOCK):
            yield self.read_at(offset, BLOCK)

    def reach(self, offset: int) -> None:
        """Reports progress even when there is none, since that is where a task hears that it should stop."""
        step = max(0, min(offset, self.piece.end) - self._reached)
        self._reached += step
        self._progress(step)


def visit_piece(
    context: TaskContext, piece: Piece, reading: Reading, read: Callable[[Visit], Iterator[T]]
) -> Iterator[T]:
    """What `read` makes of a piece. It must yield before it does anything that a refusal would have to undo."""
    used, left = False, piece.end - piece.start

    def progress(size: int) -> None:
        nonlocal left
        left -= size
        context.progress(size)

    try:
        file = context.open(piece.source)
        try:
            visit = Visit(piece, reading, file, progress)
            for item in read(visit):
                used = True
                yield item
        finally:
            file.close()
    except Binary:
        if piece.start == 0:
            context.tally(report.BINARY_FILES)
    except Unreadable as error:
        context.refuse(piece.source, str(error), partly_used=used)
    else:
        visit.tallies.update({report.FILES: int(visit.first), report.BYTES: piece.end - piece.start})
        for name, amount in (+visit.tallies).items():
            context.tally(name, amount)
    context.progress(left)
