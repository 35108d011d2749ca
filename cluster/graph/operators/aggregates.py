"""The reducers that give one value for each group, and so can share one `reduce`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.graph.columnar import arrays, batches, sums
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import Groups, group
from cluster.graph.columnar.sums import Terms
from cluster.graph.columnar.values import Objects, StepError, column_of, kind_of, values_of
from cluster.graph.operators.base import Titled
from cluster.graph.operators.reducers import Reducer
from cluster.graph.operators.sorting import Order, first_rows, in_order

EXACT_IN_A_FLOAT = 2**53


class Aggregate(Titled):
    """Turns a column's values other than None into one value for each group, by way of partial results.

    A partial result is a record whose columns `partials` may be None. A group may have any number of them.
    """

    def __init__(self, column: str, into: str | None = None) -> None:
        self.into = column if into is None else into
        self.columns: tuple[str, ...] = (column,)
        self.title = f"{type(self).__name__}({column} into {self.into})"

    @property
    def partials(self) -> tuple[str, ...]:
        return (self.into,)

    def start(self, batch: Batch) -> list[pa.Array]:
        """Returns the columns `partials`, with a partial result for each record."""
        return batch.select(self.columns).columns

    def merge(self, groups: Groups, name: str, batch: Batch) -> Terms:
        """Merges the partial results in the column `name` into fewer."""
        return Terms(self.finish(groups, batch))

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        """Returns each group's value, from all its partial results."""
        raise NotImplementedError


@checked
class Sum(Aggregate):
    """Gives each group's key and the sum of a column's values other than None."""

    def start(self, batch: Batch) -> list[pa.Array]:
        (column,) = super().start(batch)
        if (kind := kind_of(column.type)) not in sums.ADDABLE:
            raise StepError(f"column {self.columns[0]!r} holds {kind}, not numbers; convert it with AddColumn")
        return [column.cast(pa.int64()) if kind == "bool" else column]

    def merge(self, groups: Groups, name: str, batch: Batch) -> Terms:
        return sums.partial_sums(groups, name, batch[name])

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        return sums.add_up(groups, self.into, batch[self.into])


@checked
class Count(Sum):
    """Gives each group's key and its number of records."""

    def __init__(self, into: str = "count") -> None:
        self.columns, self.into, self.title = (), into, f"Count(into {into})"

    def start(self, batch: Batch) -> list[pa.Array]:
        return [arrow.from_numbers(np.ones(len(batch), np.int64))]


@checked
class Mean(Sum):
    """Gives each group's key and the sum of a column's values other than None, divided by their number."""

    @property
    def partials(self) -> tuple[str, ...]:
        return self.into, f"\0{self.into}"

    def start(self, batch: Batch) -> list[pa.Array]:
        (column,) = super().start(batch)
        return [column, arrow.from_integers(arrow.present(column))]

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        totals, counts = (sums.add_up(groups, name, batch[name]) for name in self.partials)
        if totals.type in arrays.NUMBERS:
            numbers, present = arrays.numbers_in(totals), arrow.present(totals)
            if totals.type == pa.float64() or (np.abs(numbers) < EXACT_IN_A_FLOAT).all():
                return arrays.nullable(numbers / np.maximum(arrow.numbers_of(counts), 1), present)
        pairs = zip(values_of(totals), values_of(counts), strict=True)
        try:
            return column_of(self.into, [total / count if count else None for total, count in pairs])
        except OverflowError:
            raise StepError(f"the mean {self.into!r} is too large for a float; make its values Fractions") from None


@checked
class Min(Aggregate):
    """Gives each group's key and the value of a column that a sort would put first."""

    descends = False

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        values = batch.select([self.into])
        return batches.take(values, first_rows(values, groups, {self.into: self.descends}, 1))[0]


@checked
class Max(Min):
    """Gives each group's key and the value of a column that a descending sort would put first."""

    descends = True


@checked
class Collect(Aggregate):
    """Gives each group's key and the list of a column's values other than None, in the order of their records."""

    def finish(self, groups: Groups, batch: Batch) -> pa.Array:
        column = batch[self.into]
        if isinstance(column.type, Objects):
            return column_of(self.into, groups.lists(column))
        values, edges = groups.values(column)
        return pa.LargeListArray.from_arrays(arrow.from_numbers(edges), values)


class Aggregation(Reducer):
    """Gives a record for each group, with a column for each of its members."""

    finer: tuple[str, ...] = ()  # columns that divide each group further

    def __init__(self, members: Sequence[Aggregate]) -> None:
        self.members, self.title = members, ", ".join(map(repr, members))
        self.columns = self.finer + tuple(name for each in members for name in each.columns)
        self.partials = self.finer + tuple(name for each in members for name in each.partials)
        self.is_ordered = any(isinstance(each, Collect) for each in members)
        self.combines = not self.is_ordered  # every collected value must travel

    def grouped(self, keys: tuple[str, ...], order: Order) -> Reducer:
        names = [*keys, *self.finer]
        for each in self.members:
            if each.into in names:
                raise UsageError(f"{self!r} would overwrite the column {each.into!r}; give it another `into`")
            names.append(each.into)
        return super().grouped(keys, order)

    def start(self, batch: Batch) -> Batch:
        columns = batches.columns_of(batch.select(self.keys + self.finer))
        for each in self.members:
            columns |= zip(each.partials, each.start(batch), strict=True)
        return batches.build(columns, len(batch))

    def combine(self, batch: Batch) -> Batch:
        groups, keys = self._groups(batch)
        merged, further = keys, []
        for each in self.members:
            for name in each.partials:
                terms = each.merge(groups, name, batch)
                merged = batches.with_column(merged, name, terms.values)
                if len(terms.owners):
                    owners = batches.take(keys, terms.owners)
                    further.append(batches.with_column(owners, name, arrow.from_numbers(terms.further)))
        return batches.concat([merged, *further])

    def apply(self, batch: Batch) -> Iterator[Batch]:
        batch = batch if self.combines else self.start(in_order(batch, self.order))
        groups, result = self._groups(batch)
        for each in self.members:
            result = batches.with_column(result, each.into, each.finish(groups, batch))
        return batches.slices(result)

    def _groups(self, batch: Batch) -> tuple[Groups, Batch]:
        """Returns the groups, and the key of each."""
        keys = batch.select(dict.fromkeys(self.keys + self.finer))
        groups = group(keys, keys.schema.names)
        return groups, batches.take(keys, groups.firsts)


@checked
class WordFrequency(Aggregation):
    """Gives each distinct value of a column in each group, with its share of the group's records."""

    def __init__(self, column: str, into: str = "frequency") -> None:
        self.finer, self.into = (column,), into
        super().__init__([Count(into)])
        self.title = f"WordFrequency({column} into {into})"

    def apply(self, batch: Batch) -> Iterator[Batch]:
        batch = self.combine(batch)
        groups, counts = group(batch, self.keys), arrow.numbers_of(batch[self.into])
        shares = arrow.from_numbers(counts / groups.totals(counts)[groups.ids])
        return batches.slices(batches.with_column(batch, self.into, shares))
