"""The repartition task, and where a reducer finds its partial counts. `counts.repartitioning` says when it runs."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from cluster.model import ALL_TASKS, Blob, TaskContext
from cluster.ranking.shuffle import PARTITIONED_AT_ONCE, decode, scatter
from cluster.tasks.pruning import require_same_choice
from cluster.tasks.settings import ReduceSettings


def repartition_task(context: TaskContext) -> None:
    """Gathers one group's partial counts from one lane of the maps, and scatters them over the reducers."""
    settings: ReduceSettings = context.settings
    assert settings.repartitioning
    groups, lanes, shard = settings.repartitioning
    group, lane = divmod(context.index, lanes)
    blobs = _from_maps(context, group, groups, slice(lane, None, lanes))
    for batch in _gathered(blobs, min(settings.memory // 8, PARTITIONED_AT_ONCE // 2)):
        for partition, blob in scatter(batch, settings.reducers, shard):
            context.emit(partition, blob)


def blobs_for_reducer(context: TaskContext) -> Iterator[Blob]:
    settings: ReduceSettings = context.settings
    index, reducers = context.index, settings.reducers
    if not settings.repartitioning:
        return _from_maps(context, index, reducers, ALL_TASKS)
    # Groups and reducers both take ranges of the same hash, so a reducer's keys lie in the groups that it overlaps.
    groups, lanes, _ = settings.repartitioning
    first, last = index * groups // reducers, ((index + 1) * groups - 1) // reducers
    return context.read("repartition", index, slice(first * lanes, (last + 1) * lanes))


def _from_maps(context: TaskContext, partition: int, partitions: int, tasks: slice) -> Iterator[Blob]:
    if context.settings.pruned:
        require_same_choice(context, partitions, tasks)
        yield from context.read("bound", partition, tasks)
    yield from context.read("map", partition, tasks)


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
