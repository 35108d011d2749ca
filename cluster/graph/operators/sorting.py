"""A stable sort, and how to cut its input into ranges that are sorted apart."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays, batches, grouping
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.values import StepError, values_of
from cluster.graph.operators.base import Gatherer

Order = tuple[tuple[str, bool], ...]  # columns, each with whether it descends

# A record's place in the input. It breaks ties, so that even a run of equal keys can be cut.
PLACE = "\0place"
# How many bytes of the input a sample stands for.
WEIGHT = "\0weight"
SAMPLES_PER_BATCH = 32


class Sort(Gatherer):
    def __init__(self, order: Order) -> None:
        self.order = order
        self.needs = self.keys = tuple(name for name, _ in order)

    def apply(self, *inputs: Batch) -> Iterator[Batch]:
        (batch,) = inputs
        rows, step = sorted_rows(batch, self.order), batches.rows_per_batch(batch)
        for start in range(0, max(1, len(rows)), step):
            yield batches.take(batch, rows[start : start + step])

    def sample(self, batch: Batch) -> Batch:
        """Picks a few keys, from which to choose ranges. `batch` has a PLACE column and at least one row."""
        size = min(len(batch), SAMPLES_PER_BATCH)
        rows = np.random.default_rng(len(batch)).choice(len(batch), size, replace=False)
        chosen = batches.take(batches.supplied(batch, self.keys).select([*self.keys, PLACE]), rows)
        return batches.with_column(chosen, WEIGHT, arrow.from_integers(np.full(size, batch.nbytes // size)))

    def boundaries(self, samples: Batch, ranges: int) -> Batch:
        """Returns the keys that cut the samples into `ranges` of equal weight: the last of each but the last."""
        samples = batches.take(samples, self._in_order(samples))
        weights = np.cumsum(arrow.numbers_of(samples[WEIGHT]))
        return batches.take(samples, np.searchsorted(weights, np.arange(1, ranges) * (weights[-1] / ranges)))

    def ranges_of(self, batch: Batch, boundaries: Batch) -> np.ndarray:
        order = self._in_order(batches.concat([each.select([*self.keys, PLACE]) for each in (batch, boundaries)]))
        ranges = np.empty(len(order), np.int64)
        ranges[order] = np.cumsum(order >= len(batch))
        return ranges[: len(batch)]

    def _in_order(self, batch: Batch) -> np.ndarray:
        return sorted_rows(batch, (*self.order, (PLACE, False)))


def sorted_rows(batch: Batch, order: Order) -> np.ndarray:
    """Returns the row numbers in stable sorted order, with NaN and then None last in either direction."""
    import pyarrow.compute as pc

    columns = {name: _sortable(name, batch[name]) for name, _ in order}
    sort_keys = [(pc.field(name), "descending" if descends else "ascending") for name, descends in order]
    return arrow.numbers_of(pc.sort_indices(batches.build(columns, len(batch)), sort_keys))


def _sortable(name: str, column: pa.Array) -> pa.Array:
    if not grouping.compared_in_python(column.type):
        return column
    groups = grouping.group_column(name, column)
    distinct = values_of(arrays.take(column, groups.firsts))
    try:
        order = sorted((each for each in range(groups.size) if distinct[each] is not None), key=distinct.__getitem__)
    except (TypeError, ArithmeticError) as error:
        raise StepError(f"column {name!r} has no order ({error}); sort by a column of numbers or text") from None
    ranks = np.zeros(groups.size, np.int64)
    ranks[order] = np.arange(len(order))
    return pa.array(ranks[groups.ids], mask=~arrow.present(column))
