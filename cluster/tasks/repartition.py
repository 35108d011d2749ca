"""The repartition task, and where a reducer finds its partial counts. `counts.repartitioning` says when it runs."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from cluster.model import Blob, TaskContext
from cluster.ranking.shuffle import PARTITIONED_AT_ONCE, decode, scatter
from cluster.tasks.settings import ReduceSettings


def repartition_task(context: TaskContext) -> None:
    """Gathers one group's partial counts from one lane of the maps, and scatters them over the reducers."""
    settings: ReduceSettings = context.settings
    assert settings.repartitioning
    _, lanes, shard = settings.repartitioning
    group, lane = divmod(context.index, lanes)
    blobs = context.read("map", group, slice(lane, None, lanes))
    for batch in _gathered(blobs, min(settings.memory // 8, PARTITIONED_AT_ONCE // 2)):
        for partition, blob in scatter(batch, settings.reducers, shard):
            context.emit(partition, blob)


def blobs_for_reducer(context: TaskContext) -> Iterator[Blob]:
    settings: ReduceSettings = context.settings
    index, reducers = context.index, settings.reducers
    if not settings.repartitioning:
        return context.read("map", index)
    # Groups and reducers both take ranges of the same hash, so a reducer's keys lie in the groups that it overlaps.
    groups, lanes, _ = settings.repartitioning
    first, last = index * groups // reducers, ((index + 1) * groups - 1) // reducers
    return context.read("repartition", index, slice(first * lanes, (last + 1) * lanes))


def _gathered(blobs: Iterator[Blob], size: int) -> Iterator[pa.RecordBatch]:
    """Yields the blobs' rows in batches of about `size` bytes."""
    held, room = [], size
    for batch in map(decode, blobs):
        held.append(batch)
        if (room := room - batch.get_total_buffer_size()) <= 0:
            yield pa.concat_batches(held)
            held, room = [], size
    if held:
        yield pa.concat_batches(held)
