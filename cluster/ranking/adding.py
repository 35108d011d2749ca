"""Adds up equal keys within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from cluster.blobs.spill import SpillBuffer
from cluster.hashtable.kernels import DOCUMENTS, EXTRA, NO_EXTRA
from cluster.hashtable.table import HashTable
from cluster.ranking import kernels as k
from cluster.ranking.counts import CHUNK_BYTES, Counts, build_listed, kernels
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import FAN_IN, Run, merge_runs, spilled
from cluster.ranking.shuffle import partitioned

# What does not fit in memory is split into this many files by hash, and again if one of those does not fit.
FAN_OUT = 16
SEED_STEP = 0x1F83D9ABFB41BD6B  # arbitrary; each split needs a hash of its own


class Adder:
    """Sums counts by key, spilling past `memory`. `pulse` is called several times a second, and may raise to stop."""

    def __init__(self, grouped: bool, memory: int, pulse: Callable[[], None] = lambda: None) -> None:
        self.distinct = 0  # of the rows added so far, before any row filter
        self._grouped, self._memory, self._pulse = grouped, memory, pulse
        self._size = min(memory // (2 * FAN_IN) + 1, CHUNK_BYTES)
        self._spilled = False

    def sums(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Yields each key once with its sum, in no order."""
        return chain.from_iterable(self._summed(chunks, lambda sums: sums.unsorted(self._size)))

    def ranking(self, chunks: Iterable[Counts], row_filter: RowFilter) -> Iterator[Counts]:
        """Returns the sums that the filter keeps, sorted. It has added up all of `chunks` by then."""
        runs = self._summed(chunks, lambda sums: sums.ranked(row_filter, self._size))
        waiting = (spilled(run).drain() if self._spilled else run for run in runs)
        merged = merge_runs(waiting, self._grouped, self._size, self._pulse)
        return RowFilter(row_filter.top).apply(merged) if self._spilled else merged

    def _summed(self, chunks: Iterable[Counts], read: Callable[[_Sums], Run], depth: int = 0) -> Iterator[Run]:
        """Runs that have no key in common. Each keeps a table's memory until it has been read."""
        table, buffers = None, list[SpillBuffer[Counts]]()
        for chunk in chunks:
            table = table or HashTable(self._memory, self._grouped, DOCUMENTS if chunk.has_documents else NO_EXTRA)
            for rest in chunk.cut(min(self._memory // 32, 4 * CHUNK_BYTES)):
                while len(rest):
                    self._pulse()
                    rest = rest.slice(_add(table, rest), len(rest))
                    if table.is_full():
                        buffers = buffers or [spilled() for _ in range(FAN_OUT)]
                        self._spill(table, buffers, depth)
        if table and buffers:
            self._spill(table, buffers, depth)
            del table
            for buffer in buffers:
                yield from self._summed(buffer.drain(), read, depth + 1)
        elif table and (sums := _Sums(table)):
            self.distinct += len(sums)
            yield read(sums)

    def _spill(self, table: HashTable, buffers: list[SpillBuffer[Counts]], depth: int) -> None:
        self._spilled = True
        for chunk in _Sums(table).unsorted(self._size):
            self._pulse()
            for partition, blob in partitioned(chunk, FAN_OUT, seed=(depth + 1) * SEED_STEP % 2**63):
                buffers[partition].spill(blob)
        table.clear()


def drain(table: HashTable) -> Iterator[Counts]:
    """Yields a table's sums in no order, and then clears it."""
    yield from _Sums(table).unsorted(CHUNK_BYTES // FAN_OUT)
    table.clear()


def _add(table: HashTable, rows: Counts) -> int:
    groups = None
    if table.groups is not None and rows.groups is not None:
        groups = table.groups.number(rows.groups.text, rows.groups.offsets)
    return table.add(rows.keys.text, rows.keys.offsets, rows.counts, groups, rows.documents)


class _Sums:
    """The sums that a hash table holds. Its rows can be taken once."""

    def __init__(self, table: HashTable) -> None:
        self._groups, self._has_documents = table.groups, bool(table.state[EXTRA])
        self._items, self._spare = table.list_sums()

    def __len__(self) -> int:
        return len(self._items)

    def unsorted(self, size: int) -> Iterator[Counts]:
        """Yields chunks that are about half of `size` once they have been split by hash."""
        return self._chunks(self._items, FAN_OUT * size // 2)

    def ranked(self, row_filter: RowFilter, size: int) -> Iterator[Counts]:
        items, spare, groups, top = self._items, self._spare, self._groups, int(row_filter.state[k.TOP])
        histogram, work = np.zeros(k.SMALL_COUNT + 1, np.int64), np.empty(k.SORT_WORDS, np.int64)
        rows = kernels().filter_items(row_filter.state, items, len(items), histogram, groups is not None)
        if groups is None:
            rows = kernels().sort_filtered(items, spare, rows, top, work)
        else:
            order = groups.listed()
            kernels().sort_names(order, np.empty_like(order), len(order), work)
            groups.gather(order, items[:rows], spare)
            rows = kernels().sort_each_group(order, len(order), spare, items, top, work)
        return self._chunks(items[:rows], size)

    def _chunks(self, items: np.ndarray, size: int) -> Iterator[Counts]:
        groups = self._groups

        def append(*rest: object) -> None:  # holds the names, and not just their address, until the last chunk
            kernels().export_rows(0 if groups is None else groups.state, *rest)

        return build_listed(append, items, groups is not None, self._has_documents, size)
