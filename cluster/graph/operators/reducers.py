"""Steps that work on groups of records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.arguments import checked
from cluster.graph.columnar import arrays, batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import gather, group
from cluster.graph.columnar.records import Record, batched, to_records
from cluster.graph.operators.base import OTHERS, Gatherer, Mapper, Titled, Wanted, whole_number
from cluster.graph.operators.functions import Function, shown
from cluster.graph.operators.sorting import Order, sorted_rows

MOST_KEPT_UNSORTED = 256  # records a group; up to this many, keeping the best in a list is quicker than a sort


class Grouping(NamedTuple):
    by: tuple[str, ...]
    order: Order = ()  # of a sort just before, which is then done within each group


class Reducer(Titled):
    """Turns groups of records into records. `Reduce` is the operator that runs one."""

    needs: tuple[str, ...] = ()
    makes: tuple[str, ...] = ()  # columns beside those of the key
    is_ordered = False  # whether the order of a group's records matters
    passes_columns = False  # whether it may give or use columns other than those that it needs

    @property
    def takes(self) -> tuple[str, ...]:
        """The columns that `reduce` is to be given, beside those of the key."""
        return self.needs

    def reduce(self, batch: Batch, grouping: Grouping) -> Iterator[Batch]:
        """Yields the output for a batch of whole groups."""
        raise NotImplementedError


class Combinable(Reducer):
    """A reducer that makes partial results before the shuffle, so that fewer records travel to `reduce`."""

    @property
    def takes(self) -> tuple[str, ...]:
        return self.makes

    def partial(self, batch: Batch, grouping: Grouping) -> Batch:
        """Turns records into partial results."""
        return batch

    def combine(self, batch: Batch, grouping: Grouping) -> Batch:
        """Merges partial results into fewer of them."""
        raise NotImplementedError

    def reduce(self, batch: Batch, grouping: Grouping) -> Iterator[Batch]:
        return batches.slices(self.combine(batch, grouping))


@checked
class Count(Combinable):
    """Gives each group's key and its number of records."""

    def __init__(self, into: str = "count") -> None:
        self.into = into
        self.makes = (into,)
        self.title = f"Count(into {into})"

    def counted(self, grouping: Grouping) -> tuple[str, ...]:
        return tuple(dict.fromkeys(grouping.by + self.needs))

    def partial(self, batch: Batch, grouping: Grouping) -> Batch:
        ones = arrow.from_integers(np.ones(len(batch), np.int64))
        return batches.with_column(batch.select(self.counted(grouping)), self.into, ones)

    def combine(self, batch: Batch, grouping: Grouping) -> Batch:
        keys = batch.select(self.counted(grouping))
        groups, counts = group(keys, keys.schema.names), batch[self.into]
        if groups.size < len(batch):
            keys, counts = (
                batches.take(keys, groups.firsts),
                arrow.from_integers(groups.totals(arrow.numbers_of(counts))),
            )
        return batches.with_column(keys, self.into, counts)


@checked
class WordFrequency(Count):
    """Gives each distinct value of a column in each group, with its share of the group's records."""

    def __init__(self, column: str, into: str = "frequency") -> None:
        super().__init__(into)
        self.needs = (column,)
        self.makes = (column, into)
        self.title = f"WordFrequency({column} into {into})"

    def reduce(self, batch: Batch, grouping: Grouping) -> Iterator[Batch]:
        batch = self.combine(batch, grouping)
        groups, counts = group(batch, grouping.by), arrow.numbers_of(batch[self.into])
        shares = arrow.from_numbers(counts / groups.totals(counts)[groups.ids])
        return batches.slices(batches.with_column(batch, self.into, shares))


@checked
class FirstN(Combinable):
    """Keeps the first `n` records of each group."""

    is_ordered = passes_columns = True

    def __init__(self, n: int) -> None:
        self.n = whole_number("FirstN", n, 0)
        self.title = f"FirstN({n})"

    def partial(self, batch: Batch, grouping: Grouping) -> Batch:
        """Drops, without sorting, the records that `n` others of their group beat in the first sorted column."""
        if not grouping.order or not 0 < self.n <= MOST_KEPT_UNSORTED or len(batch) < arrays.MANY_ROWS:
            return batch
        name, descends = grouping.order[0]
        column = batches.supplied(batch, [name])[name]
        if column.type not in arrays.WORDS:
            return batch
        groups = group(batch, grouping.by)
        if groups.size * self.n >= len(batch):
            return batch
        values, is_float, limits = arrow.numbers_of(column), column.type == pa.float64(), np.iinfo(np.int64)
        if column.null_count:  # as the last value of all, with which None then ties; a float's is NaN
            values = np.where(~arrow.present(column), limits.min if descends and not is_float else limits.max, values)
        best, rows = np.full(groups.size * self.n, limits.min), arrays.empty(len(batch))
        count = arrays.kernels().find_top_rows(values, is_float, descends, groups.ids, len(batch), self.n, best, rows)
        return batches.take(batch, rows[:count])

    def combine(self, batch: Batch, grouping: Grouping) -> Batch:
        batch, edges = _arranged(batch, grouping)
        places = np.arange(len(batch)) - np.repeat(edges[:-1], np.diff(edges))
        return batches.take(batch, np.flatnonzero(places < min(self.n, len(batch))))


class RecordReducer(Reducer):
    """Calls a user's function with each group's key and the list of its records."""

    is_ordered = passes_columns = True

    def __init__(self, function: Callable[[Record, list[Record]], Iterable[Record]]) -> None:
        self.function = Function(function)
        self.title = self.function.name

    def reduce(self, batch: Batch, grouping: Grouping) -> Iterator[Batch]:
        batch, edges = _arranged(batch, grouping)
        group_keys, records = batches.take(batch.select(grouping.by), edges[:-1]), self.function.records(batch)
        members = (list(islice(records, size)) for size in np.diff(edges).tolist())
        calls = zip(to_records(group_keys), members, strict=True)

        def subject(group: int) -> str:
            return f"the group {shown(group_keys, group)}, whose first record is {shown(batch, edges[group])}"

        return batched(self.function.flatten(calls, subject))


class Combine(Mapper):
    """Runs a combinable reducer before the shuffle, for as long as that makes the records fewer."""

    def __init__(self, reducer: Combinable, grouping: Grouping, budget: int) -> None:
        self.reducer, self.grouping, self.budget = reducer, grouping, budget
        self.needs = grouping.by + reducer.needs
        self._held = batches.Buffer()
        self._shrinks = True

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(wanted if self.reducer.passes_columns else frozenset())

    def partial(self, batch: Batch) -> Batch:
        return self.reducer.partial(batch, self.grouping)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        partial = self.partial(batch)
        if not self._shrinks:
            yield partial
        elif self._held.add(partial) >= self.budget:
            before = self._held.drain()
            after = self.reducer.combine(before, self.grouping)
            self._shrinks = len(after) <= 0.9 * len(before) or len(before) < 1000
            if not self._shrinks or self._held.add(after) > self.budget // 4:
                self._held.drain()
                yield after

    def finish(self) -> Iterator[Batch]:
        if self._held.batches:
            yield self.reducer.combine(self._held.drain(), self.grouping)


class Reduce(Gatherer):
    def __init__(self, reducer: Reducer, grouping: Grouping) -> None:
        self.reducer, self.grouping, self.keys = reducer, grouping, grouping.by
        self.needs = grouping.by + reducer.takes + tuple(name for name, _ in grouping.order)
        self.function = reducer.function if isinstance(reducer, RecordReducer) else None
        self.fixed_schema = self.function is None

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(OTHERS if self.function else wanted if self.reducer.passes_columns else frozenset())

    def apply(self, *inputs: Batch) -> Iterator[Batch]:
        return self.reducer.reduce(inputs[0], self.grouping)


def _arranged(batch: Batch, grouping: Grouping) -> tuple[Batch, np.ndarray]:
    """Returns the records with each group's together and in order, and the edges of the groups."""
    if grouping.order:
        batch = batches.take(batch, sorted_rows(batch, grouping.order))
    groups = group(batch, grouping.by)
    order, edges = gather(groups.ids, groups.size)
    return batches.take(batch, order), edges
