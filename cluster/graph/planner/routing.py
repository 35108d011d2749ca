"""Chooses how the stored inputs of a sort or a join reach its tasks. Every task chooses alike, from their sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from cluster.graph.operators.joining import Join
from cluster.graph.operators.sorting import Sort
from cluster.graph.planner.staging import BUCKET_BITS

BROADCAST_BUDGETS = 20  # the most that a broadcast side may take in memory, as it is put together or with its index
PROBED_PER_BROADCAST = 8  # a task that indexes a broadcast side should join about this many times as much with it


class Size(NamedTuple):
    weight: int
    rows: int


class Route(NamedTuple):
    buckets: int = 0  # if any, every record is first moved to one of this many
    broadcast: int | None = None  # else this side of a join is read whole
    readers: int = 0  # by this many tasks, which share out the other side

    def own_buckets(self, task: int, tasks: int) -> range:
        """Returns the buckets of a task: of the moved records or else of the side that is not broadcast."""
        if self.broadcast is None:
            return range(task * self.buckets // tasks, (task + 1) * self.buckets // tasks)
        edges = [reader * tasks // self.readers for reader in range(self.readers + 1)]
        return range(task, edges[edges.index(task) + 1] if task in edges else task)


def choose_route(action: Sort | Join, sizes: Sequence[Size], tasks: int, workers: int, budget: int) -> Route:
    total, workers = sum(size.weight for size in sizes), min(workers, tasks)
    if isinstance(action, Join) and (small := _small_sides(action, sizes, workers, budget)):
        side = min(small, key=lambda each: sizes[each].weight)
        rounds = sizes[1 - side].weight // (PROBED_PER_BROADCAST * workers * max(1, sizes[side].weight))
        return Route(broadcast=side, readers=min(tasks, workers * max(1, rounds)))
    rounds = math.ceil(total / (budget * tasks))
    return Route(buckets=tasks * min(rounds, (1 << BUCKET_BITS) // tasks))


def _small_sides(join: Join, sizes: Sequence[Size], workers: int, budget: int) -> list[int]:
    """Returns the sides that may be broadcast."""
    if not join.keys and all(size.rows for size in sizes):
        return [1, 0]

    def is_small(size: Size) -> bool:
        fits = size.weight + max(size.weight, join.index_size(size.rows)) <= BROADCAST_BUDGETS * budget
        # Reading it on every worker must cost less than moving both sides would.
        return fits and size.weight <= max(budget, 2 * sum(each.weight for each in sizes) // workers)

    # No one task can tell that a broadcast record matches nothing, so a side that keeps those is never broadcast.
    return [side for side in (1, 0) if is_small(sizes[side]) and not join.keeps[side]]
