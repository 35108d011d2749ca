"""How records pass from the tasks of one stage to those of the next."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cluster.graph.columnar import arrays, batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import buckets_of, split
from cluster.graph.execution.census import Census, blamed, merged
from cluster.graph.operators.base import OTHERS, Wanted
from cluster.graph.operators.sorting import PLACE, Sort
from cluster.model import Job, TaskContext

REPORTS = 0  # the partition that holds each task's Report
NONE_BYTES = 8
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
    columns: Wanted = OTHERS  # the rest stay behind, and are read as None

    def partition(self, bucket: int) -> int:
        return self.slot << BUCKET_BITS | bucket

    def read(self, place: TaskContext | Job, buckets: Iterable[int]) -> Iterator[Batch]:
        for bucket in buckets:
            yield from map(packing.decode, place.read(self.stage, self.partition(bucket)))


class Report(NamedTuple):
    census: Census
    sizes: dict[int, int]  # the weight of the records, by slot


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
        if not self.channel.columns >= OTHERS:
            unused = [name for name in batch.schema.names if name not in self.channel.columns]
            batch = batches.without(batch, unused)
            self.size += NONE_BYTES * len(unused) * len(batch)
        if self._held.add(batch) >= self._budget:
            self.flush()

    def flush(self) -> None:
        channel = self.channel
        with blamed(self._label):
            batch = self._held.drain()
            if not len(batch):
                return
            self.size += batches.weight(batch)
            if channel.by is not None:
                scatter(self._context, channel, batch, buckets_of(batch, channel.by, channel.buckets))
                return
        if channel.sort:
            batch = batches.with_column(batch, PLACE, arrays.integers(self._place + np.arange(len(batch))))
            self._place += len(batch)
            emit(self._context, channel.partition(channel.buckets), channel.sort.sample(batch))
        emit(self._context, channel.partition(self._bucket), batch)


def scatter(context: TaskContext, channel: Channel, batch: Batch, buckets: np.ndarray) -> None:
    for bucket, part in split(batch, buckets):
        emit(context, channel.partition(bucket), part)


def emit(context: TaskContext, partition: int, batch: Batch) -> None:
    for part in batches.slices(batch):
        context.emit(partition, packing.encode(part))
