"""Adds up equal keys within a memory budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from cluster.blobs.spill import SpillBuffer
from cluster.hashtable.names import Names
from cluster.hashtable.table import HashTable
from cluster.native.structs import address
from cluster.ranking import kernels as k
from cluster.ranking.counts import CHUNK_BYTES, Counts, Strings, build_listed, kernels
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import FAN_IN, Run, merge_runs, spilled
from cluster.ranking.shuffle import partitioned

# What does not fit in memory is split into this many files by hash, and again if one of those does not fit.
FAN_OUT = 16
SEED_STEP = 0x1F83D9ABFB41BD6B  # arbitrary; each split needs a hash of its own


class Combiner:
    """Sums rows by key as they come. It emits the sums, in no order, whenever they fill `memory` and at `flush`."""

    def __init__(self, memory: int, emit: Callable[[Counts], None], size: int = CHUNK_BYTES) -> None:
        self._memory, self._emit, self._size = memory, emit, size
        self.table: HashTable | None = None

    def add(self, rows: Counts) -> None:
        self.table = table = self.table or HashTable(self._memory, rows.groups is not None, len(rows.columns) - 1)
        for rest in rows.cut(min(self._memory // 32, 4 * CHUNK_BYTES)):
            while len(rest):
                groups = (
                    None if table.groups is None else table.groups.number(rest.texts[0].text, rest.texts[0].offsets)
                )
                added = table.add(rest.keys.text, rest.keys.offsets, rest.view.columns, groups)
                rest = rest.slice(added, len(rest))
                if table.is_full():
                    self.flush()

    def flush(self) -> None:
        if self.table:
            for sums in _Sums(self.table).chunks(self._size):
                self._emit(sums)
            self.table.clear()


class Adder:
    """Sums counts by key, spilling past `memory`. `pulse` is called several times a second, and may raise to stop."""

    def __init__(self, memory: int, pulse: Callable[[], None] = lambda: None) -> None:
        self.distinct = 0  # of the rows added so far, before any row filter
        self._memory, self._pulse = memory, pulse
        self._size = min(memory // (2 * FAN_IN) + 1, CHUNK_BYTES)
        self._unsorted_size = FAN_OUT * self._size // 2  # about half of that size, once split by hash
        self._spilled = False

    def sums(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Yields each key once with its sum, in no order."""
        return chain.from_iterable(self._summed(chunks, lambda sums: sums.chunks(self._unsorted_size)))

    def ranking(self, chunks: Iterable[Counts], row_filter: RowFilter) -> Iterator[Counts]:
        """Returns the sums that the filter keeps, sorted. It has added up all of `chunks` by then."""
        runs = self._summed(chunks, lambda sums: sums.ranked(row_filter, self._size))
        waiting = (spilled(run).drain() if self._spilled else run for run in runs)
        merged = merge_runs(waiting, self._size, self._pulse)
        return RowFilter(row_filter.state.top).apply(merged) if self._spilled else merged

    def _summed(self, chunks: Iterable[Counts], read: Callable[[_Sums], Run], depth: int = 0) -> Iterator[Run]:
        """Runs that have no key in common. Each keeps a table's memory until it has been read."""
        buffers = defaultdict[int, SpillBuffer[Counts]](spilled)

        def spill(sums: Counts) -> None:
            self._spilled = True
            self._pulse()
            for partition, blob in partitioned(sums, FAN_OUT, seed=(depth + 1) * SEED_STEP % 2**63):
                buffers[partition].spill(blob)

        combiner = Combiner(self._memory, spill, self._unsorted_size)
        for chunk in chunks:
            self._pulse()
            combiner.add(chunk)
        if buffers:
            combiner.flush()
            del combiner
            for buffer in buffers.values():
                yield from self._summed(buffer.drain(), read, depth + 1)
        elif combiner.table and (sums := _Sums(combiner.table)):
            self.distinct += len(sums)
            yield read(sums)


def sorted_names(names: Names) -> tuple[Strings, np.ndarray]:
    """Returns a set's names in code point order, and their numbers."""
    items = _in_order(names)
    chunks = build_listed(partial(kernels().export_rows, 0), items, False, 1, names.size)  # one, if there is any name
    return next(chunks).keys if len(items) else Strings.blank(0), (items[:, 1] - address(names.values)) // 8


def _in_order(names: Names) -> np.ndarray:
    items = names.listed()
    items[:, 0], size = 0, len(items)  # as if all their counts were equal
    kernels().sort_range(items, np.empty_like(items), items, size, size, k.BY_COUNT, np.empty(k.SORT_WORDS, np.int64))
    return items


class _Sums:
    """The sums that a hash table holds. Its rows can be taken once."""

    def __init__(self, table: HashTable) -> None:
        self._groups, self._width = table.groups, 1 + table.state.extra
        self._items, self._spare = table.list_sums()

    def __len__(self) -> int:
        return len(self._items)

    def ranked(self, row_filter: RowFilter, size: int) -> Iterator[Counts]:
        items, spare, groups, top = self._items, self._spare, self._groups, row_filter.state.top
        histogram, work = np.zeros(k.SMALL_COUNT + 1, np.int64), np.empty(k.SORT_WORDS, np.int64)
        rows = kernels().filter_items(row_filter.state, items, len(items), histogram, groups is not None)
        if groups is None:
            kernels().sort_range(items, spare, items, rows, top, k.BY_SMALL_COUNT, work)
            rows = min(rows, top)
        else:
            order = _in_order(groups)
            groups.gather(order, items[:rows], spare)
            rows = kernels().sort_each_group(order, len(order), spare, items, top, work)
        self._items = items[:rows]
        return self.chunks(size)

    def chunks(self, size: int) -> Iterator[Counts]:
        append = partial(kernels().export_rows, None if self._groups is None else self._groups.state)
        return build_listed(append, self._items, self._groups is not None, self._width, size)
