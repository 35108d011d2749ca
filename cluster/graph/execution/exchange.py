"""Passes records from the tasks of one stage to those of the next."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Sequence

import numpy as np

from cluster import arrow
from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import split
from cluster.graph.execution.schemas import Schemas, StepSchema, naming_step
from cluster.graph.operators.base import OTHERS
from cluster.graph.operators.sorting import PLACE
from cluster.graph.planner.staging import Channel, StageSpec
from cluster.model import Job, TaskContext

REPORTS = 0  # the partition that holds each task's TaskReport
NONE_BYTES = 8
ROW_BITS = 40  # of a PLACE; the rest number the task


# A task's schemas, and the weight of the records that it wrote, by stage and slot.
TaskReport = tuple[Schemas, dict[tuple[str, int], int]]


def read_reports(place: TaskContext | Job, channels: Iterable[Channel]) -> list[TaskReport]:
    """Reads the tasks' reports from each stage that fills one of `channels`."""
    stages = dict.fromkeys(channel.stage for channel in channels)
    return [pickle.loads(blob) for stage in stages for blob in place.read(stage, REPORTS)]


def schemas_of(reports: Sequence[TaskReport]) -> Schemas:
    """Merges the schemas from all the tasks. Raises JobFailed if a column is missing or its types disagree."""
    whole: Schemas = {}
    for schemas, _ in reports:
        for step, part in schemas.items():
            seen = whole.setdefault(step, StepSchema(part.label))
            seen.rows += part.rows
            seen.asked = part.asked | seen.asked
            with naming_step(seen.label):
                seen.schema = batches.widen(seen.schema, part.schema)
    for step in sorted(whole):
        whole[step].check()
    return whole


class Writer:
    """Fills one channel from one task."""

    def __init__(self, context: TaskContext, channel: Channel, spec: StageSpec, label: str) -> None:
        self.channel, self.size = channel, 0
        self._context, self._spec, self._label = context, spec, label
        self._limit = spec.budget if channel.by else min(spec.budget, batches.BATCH_BYTES // 2)
        self._held, self._place = batches.Buffer(), context.index << ROW_BITS

    def add(self, batch: Batch) -> None:
        if not self.channel.columns >= OTHERS:
            unused = [name for name in batch.schema.names if name not in self.channel.columns]
            batch = batches.without(batch, unused)
            self.size += NONE_BYTES * len(unused) * len(batch)
        if self._held.add(batch) >= self._limit:
            self.flush()

    def flush(self) -> None:
        context, channel = self._context, self.channel
        with naming_step(self._label):
            batch = self._held.drain()
            if not len(batch):
                return
            self.size += batches.weight(batch)
            if channel.by:
                scatter(context, channel, split(batch, channel.by, channel.buckets))
                return
        if channel.sort:
            batch = batches.with_column(batch, PLACE, arrow.from_integers(self._place + np.arange(len(batch))))
            self._place += len(batch)
            emit(context, channel.partition(channel.buckets), channel.sort.sample(batch, self._spec.budget))
        emit(context, channel.partition(context.index * channel.buckets // self._spec.tasks), batch)


def scatter(context: TaskContext, channel: Channel, parts: Iterable[tuple[int, Batch]]) -> None:
    for bucket, part in parts:
        emit(context, channel.partition(bucket), part)


def emit(context: TaskContext, partition: int, batch: Batch) -> None:
    for part in batches.slices(batch):
        context.emit(partition, packing.encode(part))
