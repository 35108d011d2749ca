"""Adds up equal keys within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from cluster.ranking.counts import CHUNK_BYTES, Counts
from cluster.ranking.runs import FAN_IN, merge_runs
from cluster.ranking.shuffle import deal
from cluster.ranking.sieve import Sieve
from cluster.ranking.spool import Spool
from cluster.ranking.table import Table

# What does not fit in memory is split into this many files by hash, and again if one of those does not fit.
FAN_OUT = 16
SEED_STEP = 0x1F83D9ABFB41BD6B  # arbitrary; each split and each table needs a hash of its own


class Adder:
    """`pulse` is called several times a second, and may raise to end the work."""

    def __init__(self, grouped: bool, memory: int, pulse: Callable[[], None] = lambda: None) -> None:
        self.distinct = 0  # of the rows added so far, before any sieve
        self._grouped = grouped
        self._memory = memory
        self._pulse = pulse
        self._size = min(memory // (2 * FAN_IN) + 1, CHUNK_BYTES)
        self._spilled = False

    def sums(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Each key once, in no order."""
        for table in self._tables(chunks):
            yield from self._unsorted(table)

    def ranking(self, chunks: Iterable[Counts], sieve: Sieve) -> Iterator[Counts]:
        """What the sieve keeps of the sums, sorted. It has added up all of `chunks` when it returns."""
        runs = (table.drain(sieve.state, self._size, ordered=True) for table in self._tables(chunks))
        waiting = (Spool(run) if self._spilled else run for run in runs)
        merged = merge_runs(waiting, self._grouped, self._size, self._pulse)
        return Sieve(sieve.top).sift(merged) if self._spilled else merged

    def _tables(self, chunks: Iterable[Counts], depth: int = 0) -> Iterator[Table]:
        """Tables that have no key in common. Drain each before asking for the next."""
        table, parts = self._table(depth), list[Spool]()
        for chunk in chunks:
            for piece in chunk.cut(min(self._memory // 32, 4 * CHUNK_BYTES)):
                self._pulse()
                table.add(piece)
                if table.is_full():
                    parts = parts or [Spool() for _ in range(FAN_OUT)]
                    self._spill(table, parts, depth)
                    table = self._table(depth)
        if parts:
            self._spill(table, parts, depth)
            for part in parts:
                yield from self._tables(part, depth + 1)
        elif len(table):
            yield table
            self.distinct += len(table)

    def _table(self, depth: int) -> Table:
        return Table(self._grouped, self._memory, _seed(2 * depth + 1))

    def _spill(self, table: Table, parts: list[Spool], depth: int) -> None:
        self._spilled = True
        for chunk in self._unsorted(table):
            self._pulse()
            for part, blob in deal(chunk, FAN_OUT, seed=_seed(2 * depth + 2)):
                parts[part].append(blob)

    def _unsorted(self, table: Table) -> Iterator[Counts]:
        return table.drain(Sieve().state, FAN_OUT * self._size // 2, ordered=False)


def _seed(number: int) -> int:
    return number * SEED_STEP % 2**63
