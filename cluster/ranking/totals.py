"""Adds up each group's total, which the rows that are shown no longer give once some are filtered out or pruned.

The reducers sum all their partial counts by group. A map that prunes tells them what it left out in *remainders*: rows
with the empty key, which no text gives.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.config import DEFAULT_MEMORY
from cluster.ranking.adding import Adder, Combiner
from cluster.ranking.counts import Counts, Strings


class GroupSums(Combiner):
    """Sums counts by group, and emits them with the groups as keys."""

    def add_rows(self, batch: pa.RecordBatch, sign: int = 1) -> None:
        """Adds the counts of a batch. A group's rows mostly stand together, and are then added as one."""
        rows = Counts.from_arrow(batch)
        if starts := rows.group_starts():
            groups = batch["group"].take(arrow.from_integers(starts))
            self.add(Counts(None, Strings.from_arrow(groups), sign * np.add.reduceat(rows.counts, starts)))

    def passing(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Adds each batch, and yields it without its remainders."""
        for batch in batches:
            self.add_rows(batch)
            sizes = np.diff(Strings.from_arrow(batch["key"]).offsets)
            yield batch if sizes.all() else batch.take(arrow.from_numbers(np.flatnonzero(sizes)))
        self.flush()


def remainders(sums: Counts, documents: bool) -> pa.RecordBatch:
    none = np.zeros((int(documents), len(sums)), np.int64)
    return Counts(sums.keys, Strings.blank(len(sums)), sums.counts, *none).to_arrow()


def totals_by_group(sums: Iterable[Counts]) -> Iterator[tuple[str, int]]:
    """Yields each group once with its total, from all that the reducers' GroupSums emitted."""
    for chunk in Adder(DEFAULT_MEMORY).sums(sums):
        yield from zip(chunk.keys.to_arrow().to_pylist(), chunk.counts.tolist(), strict=True)
