"""Reads remote files in large ranges, several at a time and ahead of their use, so that a task seldom waits."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from itertools import pairwise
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


class ReadAhead:
    """Fetches the ranges that one reader is expected to want, which at first are those of a task's pieces.

    Of Parquet, only the two ends are expected, until its reader names the columns' ranges.
    """

    def __init__(self, pieces: Sequence[Piece] = (), check_wanted: Callable[[], None] = lambda: None) -> None:
        self._check_wanted = check_wanted
        self._ranges: defaultdict[str, list[Piece]] = defaultdict(list)  # by path, sorted
        self._following: dict[Piece, Piece] = {}  # the range that is expected to be read after each
        self._held: dict[Piece, Future[bytes]] = {}  # the least recently wanted first
        self.expect(part for piece in pieces if is_url(piece.source.path) for part in _parts_read(piece))

    def expect(self, pieces: Iterable[Piece]) -> None:
        """Notes ranges that will be read in this order."""
        expected = [
            Piece(source, offset, min(offset + LONGEST_RANGE, end, source.size))
            for source, start, end in pieces
            for offset in range(start, min(end, source.size), LONGEST_RANGE)
        ]
        self._following.update(pairwise(expected))
        for new in expected:
            ranges = self._ranges[new.source.path]
            place = bisect_right(ranges, new.start, key=_START)
            while place < len(ranges) and ranges[place].end <= new.end:  # it would hide the rest of the new one
                del ranges[place]
            ranges.insert(place, new)

    def read(self, source: Source, start: int, stop: int) -> memoryview | None:
        """Returns as much of a range's start as one request gives, or None if that is not expected."""
        ranges = self._ranges[source.path]
        index = bisect_right(ranges, start, key=_START)
        if not index or start >= (found := ranges[index - 1]).end:
            return None
        self._fetch_from(found)
        while not wait([self._held[found]], TICK).done:
            self._check_wanted()
        return memoryview(self._held[found].result())[start - found.start : stop - found.start]

    def _fetch_from(self, each: Piece | None) -> None:
        """Starts on a range and those that follow it, and drops those that were wanted longest ago."""
        size = 0
        for _ in range(CONNECTIONS):
            if not each or size >= AHEAD:
                break
            source, start, end = each
            fetch = self._held.pop(each, None)
            self._held[each] = fetch or in_background(store.read, source.path, start, end, source.stamp)
            each, size = self._following.get(each), size + end - start
        while len(self._held) > 4 * CONNECTIONS or sum(end - start for _, start, end in self._held) > HELD:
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
        self._source, self._ahead, self._unforeseen = source, ahead or ReadAhead(), 0

    def read_at(self, offset: int, length: int) -> bytes:
        parts, stop = [], min(offset + length, self._source.size)
        while offset < stop:
            if part := self._ahead.read(self._source, offset, stop):
                parts.append(part)
                offset += len(part)
            else:
                size = max(stop - offset, SHORTEST_RANGE)
                self.expect([(offset, self._source.size if self._unforeseen >= STREAM_AFTER else offset + size)])
                self._unforeseen += size
        return b"".join(parts)

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        self._ahead.expect(Piece(self._source, start, stop) for start, stop in ranges)

    def close(self) -> None:
        pass
