"""Cuts a reducer's input into batches of whole groups, which fit a task's budget if the groups do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import buckets_of, split
from cluster.graph.columnar.store import BatchStore
from cluster.graph.operators.base import Mapper, Wanted
from cluster.graph.operators.reducers import Combinable, Reduce

REDUCED_BUDGETS = 3  # the most that is reduced at once
STORED_BUDGETS = 8  # what is held in memory of the chunks that wait their turn


def whole_groups(
    records: Iterable[Batch], weight: int, reduce: Reduce, budget: int, buckets: int, tick: Callable[[], object]
) -> Iterator[Batch]:
    """Regroups `records`, which weigh about `weight` and are one of `buckets`, calling `tick` as it goes."""
    if weight < REDUCED_BUDGETS * budget or not reduce.keys:
        yield from _combined(records, reduce, budget, tick)
        return
    store, members, chunks = BatchStore(memory=STORED_BUDGETS * budget), defaultdict(list), weight // budget
    for batch in batches.chunks(records, budget):
        for chunk, rows in split(batch, buckets_of(batch, reduce.keys, buckets * chunks) % chunks):
            members[chunk].append(len(store))
            store.add(rows)
        tick()
    for indexes in members.values():
        yield from _combined(map(store.__getitem__, indexes), reduce, budget, tick)


def _combined(records: Iterable[Batch], reduce: Reduce, budget: int, tick: Callable[[], object]) -> Iterator[Batch]:
    """Yields the records as one batch, if there are any. Partial results are combined on the way, to save memory."""
    held, limit = batches.Buffer(), REDUCED_BUDGETS * budget
    for batch in records:
        if held.add(batch) >= limit and isinstance(reduce.reducer, Combinable):
            limit = max(limit, 2 * held.add(reduce.reducer.combine(held.drain(), reduce.grouping)))
            tick()
    if held.batches:
        yield held.drain()


class LocalReduce(Mapper):
    """A reducer with no shuffle before it, in a task that has all the records of its groups."""

    def __init__(self, reduce: Reduce, budget: int) -> None:
        self.needs, self._reduce, self._budget = reduce.needs, reduce, budget
        self._store = BatchStore(memory=REDUCED_BUDGETS * budget)

    def reads(self, wanted: Wanted) -> Wanted:
        return self._reduce.reads(wanted)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        self._store.add(batch)
        return iter(())

    def finish(self) -> Iterator[Batch]:
        for batch in whole_groups(self._store, self._store.weight, self._reduce, self._budget, 1, self.tick):
            yield from self._reduce.apply(batches.supplied(batch, self.needs))
