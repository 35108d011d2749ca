"""Reads a hash table's sums out as chunks of rows, filtered and sorted if asked."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cluster.hashtable.table import HashTable
from cluster.ranking import kernels as k
from cluster.ranking.counts import Counts, build_listed, kernels
from cluster.ranking.row_filter import RowFilter


class Sums:
    """The sums that a hash table holds. Its rows can be taken once."""

    def __init__(self, table: HashTable) -> None:
        self._groups = table.groups
        self._items, self._spare = table.list_sums()

    def __len__(self) -> int:
        return len(self._items)

    def unsorted(self, size: int) -> Iterator[Counts]:
        return self._chunks(self._items, size)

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

        return build_listed(append, items, groups is not None, size)
