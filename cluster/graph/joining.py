"""A hash join, many to many."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cluster.graph import batches, keys
from cluster.graph.batches import Batch
from cluster.graph.operators import OTHERS, Gatherer, Wanted
from cluster.graph.values import Mistake

# Whether the left and the right side keep their records that match nothing.
KEEPS = {"inner": (False, False), "left": (True, False), "right": (False, True), "outer": (True, True)}
MOST_SLOTS = 1 << 23


class Join(Gatherer):
    def __init__(self, on: tuple[str, ...], how: str, suffixes: tuple[str, str]) -> None:
        self.needs = self.keys = on
        self.keeps, self.suffixes = KEEPS[how], suffixes

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(OTHERS)  # there is no telling which side has a column

    def apply(self, *inputs: Batch) -> Iterator[Batch]:
        both_keys = batches.concat([side.select(self.keys) for side in inputs])
        groups, cut = keys.group(both_keys, self.keys), len(inputs[0])
        ids = groups.ids[:cut], groups.ids[cut:]
        matched = np.ones(groups.size, bool)
        for column in both_keys.columns:
            matched[groups.ids[batches.nulls_in(column)]] = False
        for side_ids in ids:
            matched &= keys.sizes(side_ids, groups.size) > 0

        side_keys = both_keys.slice(0, cut), both_keys.slice(cut)
        left, right = sides = self._renamed(*(batches.without(side, self.keys) for side in inputs))
        schema = pa.schema([*both_keys.schema, *left.schema, *right.schema])
        step = batches.rows_per_batch(*inputs)
        yield batches.concat([], schema)
        for left_rows, right_rows in _pairs(*ids, matched, step):
            yield _beside(_rows(side_keys[0], left_rows), _rows(left, left_rows), batches.take(right, right_rows))
        for keeps, side_ids, key, side in zip(self.keeps, ids, side_keys, sides, strict=True):
            if keeps:
                alone = batches.take(_beside(key, side), np.flatnonzero(~matched[side_ids]))
                yield from batches.slices(batches.conform(alone, schema))

    def _renamed(self, left: Batch, right: Batch) -> tuple[Batch, Batch]:
        shared = set(left.schema.names) & set(right.schema.names)
        names = [
            [name + suffix if name in shared else name for name in side.schema.names]
            for side, suffix in zip((left, right), self.suffixes, strict=True)
        ]
        every = [*self.keys, *names[0], *names[1]]
        if len(set(every)) < len(every):
            raise Mistake(f"two columns would be named {max(every, key=every.count)!r}; give other suffixes")
        return left.rename_columns(names[0]), right.rename_columns(names[1])


class Broadcast:
    """The side of a join that every batch of the other meets. Its keys are hashed once, not for each batch."""

    def __init__(self, records: Batch, on: tuple[str, ...]) -> None:
        self._records, self._on = records, on
        self._slots = min(16 * len(records) + 1, MOST_SLOTS)
        self._places = keys.buckets_of(records, on, self._slots)

    def candidates(self, batch: Batch) -> Batch:
        """The records that match one of `batch`, and a few others."""
        met = np.zeros(self._slots, bool)
        met[keys.buckets_of(batch, self._on, self._slots)] = True
        return batches.take(self._records, np.flatnonzero(met[self._places]))


def _pairs(
    left: np.ndarray, right: np.ndarray, matched: np.ndarray, step: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The row numbers of the pairs with the same id, `step` at a time: there can be far more than fit in memory."""
    order, edges = keys.gather(right, len(matched))
    partners = np.where(matched, np.diff(edges), 0)[left]
    ends = np.cumsum(partners)
    total = int(partners.sum())
    for start in range(0, total, step):
        stop = min(start + step, total)
        rows = np.arange(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1)
        begins = ends[rows] - partners[rows]
        repeats = np.minimum(ends[rows], stop) - np.maximum(begins, start)
        yield np.repeat(rows, repeats), order[np.repeat(edges[left[rows]] - begins, repeats) + np.arange(start, stop)]


def _rows(batch: Batch, rows: np.ndarray) -> Batch:
    """As `take`, but with no copy when each of a run of records has one partner, as in a lookup."""
    return batch.slice(rows[0], len(rows)) if (np.diff(rows) == 1).all() else batches.take(batch, rows)


def _beside(*parts: Batch) -> Batch:
    columns = {name: column for part in parts for name, column in batches.columns_of(part).items()}
    return batches.build(columns, len(parts[0]))
