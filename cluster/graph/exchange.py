"""How records pass from the tasks of one stage to those of the next."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cluster.graph import batches, keys
from cluster.graph.batches import Batch
from cluster.graph.census import Census, blamed, merged
from cluster.graph.joining import Join
from cluster.graph.sorting import PLACE, Sort
from cluster.model import Job, TaskContext

REPORTS = 0  # the partition that holds each task's Report
BROADCAST_BUDGETS = 8
BUCKET_BITS = 20
ROW_BITS = 40  # of a PLACE; the rest number the task


@dataclass(frozen=True)
class Channel:
    """The output of one step, on its way to one reader. Each of its buckets is a partition of the stage."""

    stage: str
    slot: int  # from 1, within the stage
    step: int
    buckets: int
    by: tuple[str, ...] | None = None  # equal keys share a bucket; with None, the buckets keep the records' order
    sort: Sort | None = None  # records get a PLACE, and a sample of them goes to one more bucket

    def partition(self, bucket: int) -> int:
        return self.slot << BUCKET_BITS | bucket

    def read(self, place: TaskContext | Job, buckets: Iterable[int]) -> Iterator[Batch]:
        for bucket in buckets:
            yield from map(batches.decode, place.read(self.stage, self.partition(bucket)))


class Report(NamedTuple):
    census: Census
    sizes: dict[int, int]  # bytes of records, by slot


def read_reports(place: TaskContext | Job, channels: Iterable[Channel]) -> dict[str, list[Report]]:
    """Those of the stages that fill `channels`."""
    stages = dict.fromkeys(channel.stage for channel in channels)
    return {stage: list(map(pickle.loads, place.read(stage, REPORTS))) for stage in stages}


def census_of(reports: Mapping[str, Sequence[Report]]) -> Census:
    return merged(report.census for each in reports.values() for report in each)


class Writer:
    """Fills one channel from one of a stage's `tasks`."""

    def __init__(self, context: TaskContext, channel: Channel, tasks: int, budget: int, label: str) -> None:
        self.channel, self.size = channel, 0
        self._context, self._label = context, label
        self._bucket = context.index * channel.buckets // tasks
        self._budget = budget if channel.by else min(budget, batches.BATCH_BYTES // 2)
        self._held = batches.Buffer()
        self._place = context.index << ROW_BITS

    def add(self, batch: Batch) -> None:
        if self._held.add(batch) >= self._budget:
            self.flush()

    def flush(self) -> None:
        channel = self.channel
        with blamed(self._label):
            batch = self._held.drain()
            if not len(batch):
                return
            self.size += batch.nbytes + len(batch)
            if channel.by is not None:
                scatter(self._context, channel, batch, keys.buckets_of(batch, channel.by, channel.buckets))
                return
        if channel.sort:
            batch = batches.with_column(batch, PLACE, batches.integers(self._place + np.arange(len(batch))))
            self._place += len(batch)
            emit(self._context, channel.partition(channel.buckets), channel.sort.sample(batch))
        emit(self._context, channel.partition(self._bucket), batch)


def scatter(context: TaskContext, channel: Channel, batch: Batch, buckets: np.ndarray) -> None:
    for bucket, part in split(batch, buckets):
        emit(context, channel.partition(bucket), part)


def split(batch: Batch, buckets: np.ndarray) -> Iterator[tuple[int, Batch]]:
    """The buckets that get rows, with their rows in order."""
    order, edges = keys.gather(buckets, int(buckets.max()) + 1)
    for bucket in np.flatnonzero(np.diff(edges)).tolist():
        yield bucket, batches.take(batch, order[edges[bucket] : edges[bucket + 1]])


def emit(context: TaskContext, partition: int, batch: Batch) -> None:
    for part in batches.slices(batch):
        context.emit(partition, batches.encode(part))


class Route(NamedTuple):
    """How the stored inputs of a sort or a join reach its tasks."""

    buckets: int = 0  # if any, every record is first moved to one of this many
    broadcast: int | None = None  # else every task reads this side of a join whole; or one task sorts everything


def choose_route(action: Sort | Join, sizes: Sequence[int], tasks: int, budget: int) -> Route:
    """Made when the inputs' sizes are known, by every task alike."""
    if isinstance(action, Sort):
        if sum(sizes) <= budget // (8 if tasks > 1 else 1):
            return Route()
    elif not action.keys and all(sizes):
        return Route(broadcast=int(sizes[1] <= sizes[0]))
    else:
        # No one task can tell that a broadcast record matches nothing, so a side that keeps those is never broadcast.
        # A larger one must fit in memory, and cost less to read in every task than moving the other side would.
        most = max(budget, min(BROADCAST_BUDGETS * budget, 2 * sum(sizes) // tasks))
        small = [side for side in (1, 0) if sizes[side] <= most and not action.keeps[side]]
        if small:
            return Route(broadcast=min(small, key=sizes.__getitem__))
    rounds = max(1, -(-sum(sizes) // (budget * tasks)))
    return Route(buckets=tasks * min(rounds, (1 << BUCKET_BITS) // tasks))
