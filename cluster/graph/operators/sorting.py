"""A stable sort, and how to cut its input into ranges that are sorted apart."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays, batches, grouping
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.values import StepError
from cluster.graph.operators.base import Gatherer

Order = Mapping[str, bool]  # columns, each with whether it descends

# A record's place in the input. It breaks ties, so that even a run of equal keys can be cut.
PLACE = "\0place"
SAMPLES_PER_BUDGET = 64
MOST_KEPT_UNSORTED = 256  # rows a group; up to this many, keeping the best in a list is quicker than a sort


class Sort(Gatherer):
    kind = "sorter"

    def __init__(self, order: Order) -> None:
        self.order = order
        self.needs = self.keys = tuple(order)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        rows, step = sorted_rows(batch, self.order), batches.rows_per_batch(batch)
        for start in range(0, max(1, len(rows)), step):
            yield batches.take(batch, rows[start : start + step])

    def sample(self, batch: Batch, budget: int) -> Batch:
        """Picks keys from a batch with a PLACE column, so that each stands for about as many bytes."""
        count = 1 + SAMPLES_PER_BUDGET * batches.weight(batch) // budget
        rows = np.random.default_rng(len(batch)).integers(len(batch), size=count)
        return batches.take(batches.supplied(batch, self.keys).select([*self.keys, PLACE]), rows)

    def boundaries(self, samples: Batch, ranges: int) -> Batch:
        """Returns the keys that lie between `ranges` equal parts of the samples."""
        return batches.take(samples, self._sorted_rows(samples)[np.arange(1, ranges) * len(samples) // ranges])

    def ranges(self, batch: Batch, boundaries: Batch) -> Iterator[tuple[int, Batch]]:
        """Yields each range that gets rows, with those rows. They are sorted, which makes the last sort quicker."""
        order = self._sorted_rows(batches.concat([each.select([*self.keys, PLACE]) for each in (batch, boundaries)]))
        for number, rows in enumerate(np.split(order, np.flatnonzero(order >= len(batch)))):
            if len(rows := rows[rows < len(batch)]):
                yield number, batches.take(batch.drop_columns(PLACE), rows)

    def _sorted_rows(self, batch: Batch) -> np.ndarray:
        return sorted_rows(batch, {**self.order, PLACE: False})


def sorted_rows(batch: Batch, order: Order) -> np.ndarray:
    """Returns the row numbers in stable sorted order, with NaN and then None last in either direction."""
    import pyarrow.compute as pc

    columns = {name: _sortable(batch, name) for name in order}
    sort_keys = [(pc.field(name), "descending" if descends else "ascending") for name, descends in order.items()]
    return arrow.numbers_of(pc.sort_indices(batches.build(columns, len(batch)), sort_keys))


def in_order(batch: Batch, order: Order) -> Batch:
    return batches.take(batch, sorted_rows(batch, order)) if order else batch


def first_rows(batch: Batch, groups: grouping.Groups, order: Order, n: int) -> np.ndarray:
    """Returns the first `n` rows of each group in this order, group by group."""
    rows = contenders(batch, groups, order, n)
    if order:
        ids = groups.ids[rows]
        has_rivals = np.bincount(ids)[ids] > 1
        rivals = rows[has_rivals]
        rows[has_rivals] = rivals[sorted_rows(batches.take(batch.select(order), rivals), order)]
    together, edges = grouping.gather(groups.ids[rows], groups.size)
    places = np.arange(len(rows)) - np.repeat(edges[:-1], np.diff(edges))
    return rows[together[places < n]]


def contenders(batch: Batch, groups: grouping.Groups, order: Order, n: int) -> np.ndarray:
    """Returns the rows that may be among their group's first `n`, to judge by a first column of numbers or text."""
    if not order or n > MOST_KEPT_UNSORTED or not 0 < n * groups.size < len(batch):
        return np.arange(len(batch))
    (name, descends), limits = next(iter(order.items())), np.iinfo(np.int64)
    column = batch[name]
    if column.type in arrays.NUMBERS:
        values = arrow.numbers_of(column)
    elif column.type in arrays.TEXTS:
        data, offsets = arrow.buffers_of(column)
        arrays.kernels().text_prefixes(offsets, data, len(batch), values := arrays.empty(len(batch)))
    else:
        return np.arange(len(batch))
    is_float = column.type == pa.float64()
    if column.null_count:  # as the last value of all, with which None then ties; a float's is NaN
        values = np.where(arrow.present(column), values, limits.min if descends and not is_float else limits.max)
    best, rows = np.full(groups.size * n, limits.min), arrays.empty(len(batch))
    return rows[: arrays.kernels().find_top_rows(values, is_float, descends, groups.ids, len(batch), n, best, rows)]


def _sortable(batch: Batch, name: str) -> pa.Array:
    """Returns a column or, if only Python can compare its values, their ranks."""
    if not grouping.compared_in_python(batch[name].type):
        return batch[name]
    distinct, places = grouping.distinct_values(batch, name)
    try:
        order = sorted((place for place, each in enumerate(distinct) if each is not None), key=distinct.__getitem__)
    except (TypeError, ArithmeticError) as error:
        raise StepError(f"column {name!r} has no order ({error}); sort by a column of numbers or text") from None
    ranks = np.zeros(len(distinct), np.int64)
    ranks[order] = np.arange(len(order))
    return arrays.nullable(ranks[places], arrow.present(batch[name]))
