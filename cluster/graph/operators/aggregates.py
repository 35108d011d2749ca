"""The reducers that give one value for each group, and so can share one `reduce`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.arguments import checked
from cluster.graph.columnar import arrays, batches, sums
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import Groups, group
from cluster.graph.columnar.sums import Terms
from cluster.graph.columnar.values import Objects, StepError, column_of, kind_of, values_of
from cluster.graph.operators.base import Titled
from cluster.graph.operators.reducers import Combinable, Count, Grouping, Reducer
from cluster.graph.operators.sorting import sorted_rows

EXACT_IN_A_FLOAT = 2**53


class Aggregate(Titled):
    """Turns a column's values other than None into one value for each group, by way of partial results.

    A partial result is a record whose columns `partials` may be None. A group may have any number of them.
    """

    needs: tuple[str, ...]

    def __init__(self, column: str, into: str | None = None) -> None:
        self.column, self.into = column, column if into is None else into
        self.needs = (column,)
        self.title = f"{type(self).__name__}({column} into {self.into})"

    @property
    def partials(self) -> tuple[str, ...]:
        return (self.into,)

    def start(self, batch: Batch) -> list[pa.Array]:
        """Returns the columns `partials`, with a partial result for each record."""
        return [batch[self.column]]

    def merge(self, groups: Groups, batch: Batch) -> list[Terms]:
        """Returns the columns `partials`, with fewer partial results."""
        return [Terms(self.finish(groups, batch))]

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        """Returns each group's value, from all its partial results."""
        raise NotImplementedError


@checked
class Sum(Aggregate):
    """Gives each group's key and the sum of a column's values other than None."""

    def start(self, batch: Batch) -> list[pa.Array]:
        column = batch[self.column]
        if (kind := kind_of(column.type)) not in sums.ADDABLE:
            raise StepError(f"column {self.column!r} holds {kind}, not numbers; convert it with AddColumn")
        return [column.cast(pa.int64()) if column.type == pa.bool_() else column]

    def merge(self, groups: Groups, batch: Batch) -> list[Terms]:
        return [sums.add_up(groups, name, batch[name], final=False) for name in self.partials]

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        return sums.add_up(groups, self.into, batch[self.into], final=True).values


class _CountRecords(Sum):
    """Stands for a Count among several reducers."""

    def __init__(self, count: Count) -> None:
        self.into, self.needs, self.title = count.into, (), count.title

    def start(self, batch: Batch) -> list[pa.Array]:
        return [arrow.from_integers(np.ones(len(batch), np.int64))]


@checked
class Mean(Sum):
    """Gives each group's key and the sum of a column's values other than None, divided by their number."""

    @property
    def partials(self) -> tuple[str, ...]:
        return self.into, f"\0{self.into}"

    def start(self, batch: Batch) -> list[pa.Array]:
        return [*super().start(batch), arrow.from_integers(arrow.present(batch[self.column]).astype(np.int64))]

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        totals, counts = (sums.add_up(groups, name, batch[name], final=True).values for name in self.partials)
        if totals.type in arrays.WORDS:
            numbers, present = arrays.numbers_in(totals), arrow.present(totals)
            if totals.type == pa.float64() or np.abs(numbers[present].astype(float)).max(initial=0) < EXACT_IN_A_FLOAT:
                return arrays.nullable(numbers / np.where(present, arrow.numbers_of(counts), 1), present)
        pairs = zip(values_of(totals), values_of(counts), strict=True)
        try:
            return column_of(self.into, [total / count if count else None for total, count in pairs])
        except OverflowError:
            raise StepError(f"a mean of column {self.column!r} is too large for a float; make it a Fraction") from None


@checked
class Min(Aggregate):
    """Gives each group's key and the value of a column that a sort would put first."""

    descends = False

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        column, best = batch[self.into], groups.firsts.copy()
        if column.type not in (*arrays.TEXTS, *arrays.WORDS):
            rows, places = sorted_rows(batch, ((self.into, self.descends),)), np.full(groups.size, len(batch))
            np.minimum.at(places, groups.ids[rows], np.arange(len(rows)))
            return arrays.take(column, rows[places])
        rows = np.flatnonzero(arrow.present(column)) if column.null_count else np.arange(len(column))
        if column.null_count:  # so that each group starts from a value, if it has one
            best[groups.ids[rows]] = rows
        listed = self.descends, groups.ids, rows, len(rows), best
        if column.type in arrays.TEXTS:
            arrays.kernels().find_best_texts(arrow.offsets_of(column), arrow.buffers_of(column)[0], *listed)
        else:
            arrays.kernels().find_best_numbers(arrow.numbers_of(column), column.type == pa.float64(), *listed)
        return arrays.take(column, best)


@checked
class Max(Min):
    """Gives each group's key and the value of a column that a descending sort would put first."""

    descends = True


@checked
class Collect(Aggregate):
    """Gives each group's key and the list of a column's values other than None, in the order of their records."""

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        values, edges = sums.by_group(groups, batch[self.into])
        if not isinstance(values.type, Objects):
            return pa.LargeListArray.from_arrays(arrow.from_integers(edges), values)
        listed = values_of(values)
        return column_of(self.into, [listed[start:stop] for start, stop in pairwise(edges.tolist())])


def reducer_of(members: Sequence[Aggregate | Count]) -> Reducer:
    """Returns the reducer that gives a record for each group, with a column for each member."""
    aggregates = [_CountRecords(each) if isinstance(each, Count) else each for each in members]
    return (_Collecting if any(isinstance(each, Collect) for each in members) else _Combining)(aggregates)


class _Aggregating(Reducer):
    def __init__(self, members: Sequence[Aggregate]) -> None:
        self._members, self.title = members, ", ".join(map(repr, members))
        self.needs = tuple(dict.fromkeys(name for each in members for name in each.needs))
        self.makes = tuple(each.into for each in members)

    def partial(self, batch: Batch, grouping: Grouping) -> Batch:
        columns = (pair for each in self._members for pair in zip(each.partials, each.start(batch), strict=True))
        return batches.build(batches.columns_of(batch.select(grouping.by)) | dict(columns), len(batch))

    def reduce(self, batch: Batch, grouping: Grouping) -> Iterator[Batch]:
        groups = group(batch, grouping.by)
        columns = batches.columns_of(batches.take(batch.select(grouping.by), groups.firsts))
        columns |= {each.into: each.finish(groups, batch) for each in self._members}
        return batches.slices(batches.build(columns, groups.size))


class _Collecting(_Aggregating):
    """Runs aggregates of which one is a Collect. Every value must travel, so nothing is gained by combining."""

    is_ordered = True

    def reduce(self, batch: Batch, grouping: Grouping) -> Iterator[Batch]:
        if grouping.order:
            batch = batches.take(batch, sorted_rows(batch, grouping.order))
        return super().reduce(self.partial(batch, grouping), grouping)


class _Combining(_Aggregating, Combinable):
    @property
    def takes(self) -> tuple[str, ...]:
        return tuple(name for each in self._members for name in each.partials)

    def combine(self, batch: Batch, grouping: Grouping) -> Batch:
        groups = group(batch, grouping.by)
        merged: dict[str, Any] = {}
        for each in self._members:
            merged |= zip(each.partials, each.merge(groups, batch), strict=True)
        keys = batches.take(batch.select(grouping.by), groups.firsts)
        firsts = {name: terms.values.slice(0, groups.size) for name, terms in merged.items()}
        further = [
            batches.with_column(batches.take(keys, terms.extra), name, terms.values.slice(groups.size))
            for name, terms in merged.items()
            if len(terms.extra)
        ]
        return batches.concat([batches.beside(keys, batches.build(firsts, groups.size)), *further])
