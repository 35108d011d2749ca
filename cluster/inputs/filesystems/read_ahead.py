"""Reads remote files in large ranges, several at a time and ahead of their use, so that a task seldom waits."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from operator import attrgetter

from cluster.config import KIB, MIB, TICK
from cluster.inputs.filesystems import store
from cluster.inputs.filesystems.store.base import CONNECTIONS
from cluster.inputs.filesystems.urls import is_url
from cluster.inputs.formats import PARQUET, type_of
from cluster.model import Piece, Source
from cluster.options import Reading
from cluster.system.threads import in_background

SHORTEST_RANGE, LONGEST_RANGE = 256 * KIB, 4 * MIB
AHEAD, HELD = 20 * MIB, 48 * MIB
EDGE = 64 * KIB  # readers look at this much of a file's start, of Parquet's end, and around the ends of a piece
STREAM_AFTER = 4 * MIB  # of unforeseen reads in one file; decoding around the ends of a piece usually takes less

_START = attrgetter("start")


@dataclass(eq=False, slots=True)
class _Range:
    source: Source
    start: int
    stop: int
    following: _Range | None = None  # the range that is expected to be read next


class ReadAhead:
    """Fetches the ranges that one reader is expected to want, which at first are those of a task's pieces.

    Of Parquet, only the two ends are expected, until its reader names the columns' ranges.
    """

    def __init__(self, pieces: Sequence[Piece] = (), check_wanted: Callable[[], None] = lambda: None) -> None:
        self._check_wanted = check_wanted
        self._ranges: defaultdict[str, list[_Range]] = defaultdict(list)  # by path, sorted
        self._held: dict[_Range, Future[bytes]] = {}  # the least recently wanted first
        self._current: _Range | None = None
        self._unforeseen: Counter[str] = Counter()
        self.expect(part for piece in pieces if is_url(piece.source.path) for part in _parts_read(piece))

    def expect(self, pieces: Iterable[Piece]) -> None:
        """Notes ranges that will be read in this order."""
        last = None
        for source, start, end in pieces:
            for offset in range(start, min(end, source.size), LONGEST_RANGE):
                new = _Range(source, offset, min(offset + LONGEST_RANGE, end, source.size))
                ranges = self._ranges[source.path]
                place = bisect_right(ranges, offset, key=_START)
                while place < len(ranges) and ranges[place].stop <= new.stop:  # it would hide the rest of the new one
                    del ranges[place]
                ranges.insert(place, new)
                if last:
                    last.following = new
                last = new

    def read(self, source: Source, start: int, stop: int) -> bytes:
        parts = []
        while start < stop:
            if not (found := self._range_at(source, start)):
                self._expect_unforeseen(source, start, stop)
                continue
            if found is not self._current:
                self._move_to(found)
            while not wait([self._held[found]], TICK).done:
                self._check_wanted()
            parts.append(memoryview(self._held[found].result())[start - found.start : stop - found.start])
            start = found.stop
        return b"".join(parts)

    def _range_at(self, source: Source, offset: int) -> _Range | None:
        ranges = self._ranges[source.path]
        index = bisect_right(ranges, offset, key=_START)
        return ranges[index - 1] if index and offset < ranges[index - 1].stop else None

    def _expect_unforeseen(self, source: Source, start: int, stop: int) -> None:
        stop = max(stop, start + SHORTEST_RANGE)
        self.expect([Piece(source, start, source.size if self._unforeseen[source.path] >= STREAM_AFTER else stop)])
        self._unforeseen[source.path] += stop - start

    def _move_to(self, current: _Range) -> None:
        """Starts on this range and those that follow it, and drops those that were wanted longest ago."""
        self._current = current
        each, size, count = self._current, 0, 0
        while each and size < AHEAD and count < CONNECTIONS:
            fetch = self._held.pop(each, None)
            self._held[each] = fetch or in_background(
                store.read, each.source.path, each.start, each.stop, each.source.stamp
            )
            each, size, count = each.following, size + each.stop - each.start, count + 1  # type: ignore[assignment]
        while len(self._held) > 4 * CONNECTIONS or sum(held.stop - held.start for held in self._held) > HELD:
            del self._held[next(iter(self._held))]


def _parts_read(piece: Piece) -> list[Piece]:
    source, start, end = piece
    head = Piece(source, 0, EDGE)
    if source.size > SHORTEST_RANGE and type_of(source, Reading()).format is PARQUET:
        return [head, Piece(source, source.size - EDGE, source.size)]
    return [head, Piece(source, start - EDGE, end + EDGE)] if start > 2 * EDGE else [Piece(source, 0, end + EDGE)]


class RemoteFile:
    """An OpenFile in a remote store."""

    def __init__(self, source: Source, ahead: ReadAhead | None = None) -> None:
        self._source, self._ahead = source, ahead or ReadAhead()

    def read_at(self, offset: int, length: int) -> bytes:
        return self._ahead.read(self._source, offset, min(offset + length, self._source.size))

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        self._ahead.expect(Piece(self._source, start, stop) for start, stop in ranges)

    def close(self) -> None:
        pass
