"""Steps that work on groups of records."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from cluster.arguments import checked
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import split
from cluster.graph.columnar.grouping import gather, group
from cluster.graph.columnar.records import Record, batched, to_records
from cluster.graph.columnar.store import BatchStore
from cluster.graph.operators.base import OTHERS, Gatherer, Mapper, Wanted
from cluster.graph.operators.functions import Function, shown
from cluster.graph.operators.sorting import Order, contenders, first_rows, in_order
from cluster.options.values import require_range

# Combining goes on while it leaves at most this share of the records, or has seen too few to tell.
WORTH_COMBINING, FEW_RECORDS = 0.9, 1000
REDUCED_BUDGETS = 3  # the most that is reduced at once
STORED_BUDGETS = 8  # what is held in memory of the parts that wait their turn


class Reducer(Gatherer):
    """Turns batches of whole groups into records.

    One that `combines` makes partial results before the shuffle, so that fewer records travel, and `apply` gets those.
    """

    kind = "reducer"
    columns: tuple[str, ...] = ()  # that it needs of a record, beside those of the key
    partials: tuple[str, ...] = ()  # the same, of a partial result
    combines = False
    is_ordered = False  # whether the order of a group's records matters
    order: Order  # set by `grouped`

    def grouped(self, keys: tuple[str, ...], order: Order) -> Reducer:
        """Returns a copy that groups by `keys`, and puts each group in the `order` of a sort just before."""
        grouped = copy.copy(self)
        grouped.keys, grouped.order = keys, order if self.is_ordered else {}
        grouped.needs = (*keys, *(self.partials if self.combines else self.columns), *grouped.order)
        return grouped

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(self.passes(wanted))

    def passes(self, wanted: Wanted) -> Wanted:
        """Returns the columns that it takes without needing them."""
        return frozenset()

    def start(self, batch: Batch) -> Batch:
        """Turns records into partial results."""
        raise NotImplementedError

    def combine(self, batch: Batch) -> Batch:
        """Merges partial results into fewer of them."""
        raise NotImplementedError


@checked
class FirstN(Reducer):
    """Keeps the first `n` records of each group."""

    combines = is_ordered = True

    def __init__(self, n: int) -> None:
        require_range("FirstN's n", n, 0)
        self.n, self.title = n, f"FirstN({n})"

    def passes(self, wanted: Wanted) -> Wanted:
        return wanted

    def start(self, batch: Batch) -> Batch:
        return batches.take(batch, contenders(batch, group(batch, self.keys), self.order, self.n))

    def combine(self, batch: Batch) -> Batch:
        return batches.take(batch, first_rows(batch, group(batch, self.keys), self.order, self.n))

    def apply(self, batch: Batch) -> Iterator[Batch]:
        return batches.slices(self.combine(batch))


class RecordReducer(Reducer):
    """Calls a user's function with each group's key and the list of its records."""

    is_ordered, fixed_schema = True, False
    function: Function

    def __init__(self, function: Callable[[Record, list[Record]], Iterable[Record]]) -> None:
        self.function = Function(function)
        self.title = self.function.name

    def passes(self, wanted: Wanted) -> Wanted:
        return OTHERS

    def apply(self, batch: Batch) -> Iterator[Batch]:
        batch = in_order(batch, self.order)
        groups = group(batch, self.keys)
        keys = batches.take(batch.select(self.keys), groups.firsts)
        rows, edges = gather(groups.ids, groups.size)
        records = self.function.records(batches.take(batch, rows))
        members = (list(islice(records, size)) for size in np.diff(edges).tolist())

        def subject(group: int) -> str:
            return f"the group {shown(keys, group)}, whose first record is {shown(batch, groups.firsts[group])}"

        return batched(self.function.flatten(zip(to_records(keys), members, strict=True), subject))


class Combine(Mapper):
    """Makes a reducer's partial results before the shuffle, and merges them for as long as that makes them fewer."""

    def __init__(self, reducer: Reducer, budget: int) -> None:
        self.needs = reducer.keys + reducer.columns
        self._reducer, self._budget = reducer, budget
        self._held, self._shrinks = batches.Buffer(), True

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(self._reducer.passes(wanted))

    def apply(self, batch: Batch) -> Iterator[Batch]:
        partial = self._reducer.start(batch)
        if not self._shrinks:
            yield partial
        elif self._held.add(partial) >= self._budget:
            before = self._held.drain()
            after = self._reducer.combine(before)
            self._shrinks = len(after) <= WORTH_COMBINING * len(before) or len(before) < FEW_RECORDS
            if self._shrinks and batches.weight(after) <= self._budget // 4:
                self._held.add(after)
            else:
                yield after

    def finish(self) -> Iterator[Batch]:
        if self._held.batches:
            yield self._reducer.combine(self._held.drain())


class LocalReduce(Mapper):
    """Runs a reducer with no shuffle before it, in a task that has all the records of its groups."""

    sets = None

    def __init__(self, reducer: Reducer, budget: int) -> None:
        self.needs, self._reducer, self._budget = reducer.needs, reducer, budget

    @cached_property
    def _store(self) -> BatchStore:
        return BatchStore(memory=REDUCED_BUDGETS * self._budget)

    def reads(self, wanted: Wanted) -> Wanted:
        return self._reducer.reads(wanted)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        self._store.add(batch)
        return iter(())

    def finish(self) -> Iterator[Batch]:
        for batch in whole_groups(self._store, self._store.weight, self._reducer, self._budget):
            yield from self._reducer.apply(batches.supplied(batch, self.needs))


def whole_groups(
    records: Iterable[Batch], weight: int, reducer: Reducer, budget: int, buckets: int = 1
) -> Iterator[Batch]:
    """Regroups records into batches of whole groups, which fit a task's budget if the groups do.

    The records weigh about `weight`, and are those of one among `buckets`.
    """
    parts, count = [records], weight // budget
    if count >= REDUCED_BUDGETS and reducer.keys:
        store, members = BatchStore(memory=STORED_BUDGETS * budget), defaultdict(list)
        for batch in batches.chunks(records, budget):
            for number, rows in split(batch, reducer.keys, count, buckets):
                members[number].append(len(store))
                store.add(rows)
        parts = [map(store.__getitem__, indexes) for indexes in members.values()]
    for part in parts:
        held, limit = batches.Buffer(), REDUCED_BUDGETS * budget
        for batch in part:
            if held.add(batch) >= limit and reducer.combines:
                limit = max(limit, 2 * held.add(reducer.combine(held.drain())))
        if held.batches:
            yield held.drain()
