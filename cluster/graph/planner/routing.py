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
INDEX_BYTES_PER_ROW = 48  # at most, in each table of a KeyIndex


class Route(NamedTuple):
    buckets: int = 0  # if any, every record is first moved to one of this many, which the tasks share evenly
    broadcast: int | None = None  # else this side of a join is read whole
    stride: int = 1  # by one task in so many, which also takes the other side's buckets of those after it


def choose_route(
    action: Sort | Join, weights: Sequence[int], rows: Sequence[int], tasks: int, workers: int, budget: int
) -> Route:
    """`weights` and `rows` are the sizes of the inputs."""
    total, workers = sum(weights), min(workers, tasks)
    for side in sorted((1, 0), key=weights.__getitem__) if isinstance(action, Join) else ():
        weight, index = weights[side], INDEX_BYTES_PER_ROW * rows[side] * max(1, 2 * len(action.keys) - 1)
        fits = weight + max(weight, index) <= BROADCAST_BUDGETS * budget
        is_cheap = weight <= max(budget, 2 * total // workers)  # to read on every worker, beside moving both sides
        # No one task can tell that a broadcast record matches nothing, so a side that keeps those is never broadcast.
        if (fits and is_cheap and not action.keeps[side]) or (not action.keys and all(rows)):  # type: ignore[union-attr]
            rounds = (total - weight) // (PROBED_PER_BROADCAST * workers * max(1, weight))
            return Route(0, side, math.ceil(tasks / workers / max(1, rounds)))
    return Route(tasks * min(math.ceil(total / (budget * tasks)), (1 << BUCKET_BITS) // tasks))
