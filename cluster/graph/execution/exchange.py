"""Passes records from the tasks of one stage to those of the next."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cluster import arrow
from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import buckets_of, split
from cluster.graph.execution.schemas import Schemas, StepSchema, naming_step
from cluster.graph.operators.base import OTHERS
from cluster.graph.operators.sorting import PLACE
from cluster.graph.planner.staging import Channel
from cluster.model import Job, TaskContext

REPORTS = 0  # the partition that holds each task's TaskReport
NONE_BYTES = 8
ROW_BITS = 40  # of a PLACE; the rest number the task


class TaskReport(NamedTuple):
    schemas: Schemas
    sizes: dict[int, int]  # the weight of the records, by slot


def read_reports(place: TaskContext | Job, channels: Iterable[Channel]) -> dict[str, list[TaskReport]]:
    """Reads the tasks' reports from each stage that fills one of `channels`."""
    stages = dict.fromkeys(channel.stage for channel in channels)
    return {stage: list(map(pickle.loads, place.read(stage, REPORTS))) for stage in stages}


def schemas_of(reports: Mapping[str, Sequence[TaskReport]]) -> Schemas:
    """Merges the schemas from all the tasks. Raises JobFailed if a column is missing or its types disagree."""
    whole: Schemas = {}
    for report in chain.from_iterable(reports.values()):
        for step, part in report.schemas.items():
            seen = whole.setdefault(step, StepSchema(part.label))
            seen.rows += part.rows
            seen.asked = part.asked | seen.asked
            with naming_step(seen.label):
                seen.schema = batches.widen(seen.schema, part.schema)
    for step in sorted(whole):
        whole[step].check()
    return whole


class Writer:
    """Fills one channel from one of a stage's `tasks`."""

    def __init__(self, context: TaskContext, channel: Channel, tasks: int, budget: int, label: str) -> None:
        self.channel, self.size = channel, 0
        self._context, self._label = context, label
        self._bucket = context.index * channel.buckets // tasks
        self._budget, self._limit = budget, budget if channel.by else min(budget, batches.BATCH_BYTES // 2)
        self._held = batches.Buffer()
        self._place = context.index << ROW_BITS

    def add(self, batch: Batch) -> None:
        if not self.channel.columns >= OTHERS:
            unused = [name for name in batch.schema.names if name not in self.channel.columns]
            batch = batches.without(batch, unused)
            self.size += NONE_BYTES * len(unused) * len(batch)
        if self._held.add(batch) >= self._limit:
            self.flush()

    def flush(self) -> None:
        channel = self.channel
        with naming_step(self._label):
            batch = self._held.drain()
            if not len(batch):
                return
            self.size += batches.weight(batch)
            if channel.by:
                scatter(self._context, channel, batch, buckets_of(batch, channel.by, channel.buckets))
                return
        if channel.sort:
            batch = batches.with_column(batch, PLACE, arrow.from_integers(self._place + np.arange(len(batch))))
            self._place += len(batch)
            emit(self._context, channel.partition(channel.buckets), channel.sort.sample(batch, self._budget))
        emit(self._context, channel.partition(self._bucket), batch)


def scatter(context: TaskContext, channel: Channel, batch: Batch, buckets: np.ndarray) -> None:
    for bucket, part in split(batch, buckets):
        emit(context, channel.partition(bucket), part)


def emit(context: TaskContext, partition: int, batch: Batch) -> None:
    for part in batches.slices(batch):
        context.emit(partition, packing.encode(part))
