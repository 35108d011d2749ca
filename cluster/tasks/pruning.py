"""The two stages that a pruned count runs before its maps. docs/architecture.md says why its answer is exact.

A bound task's partitions are first the reducers', which it fills only if it counted everything; then those named below.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster.errors import ClusterError
from cluster.inputs.texts import reader_for
from cluster.model import ALL_TASKS, TaskContext
from cluster.options import Rows
from cluster.ranking.counts import Counts
from cluster.ranking.shuffle import decode, pack, scatter
from cluster.ranking.summing import rank_partition
from cluster.tasks.settings import PRUNED_TASKS, MapSettings, Pruning
from cluster.text.bounding import BoundingCounter
from cluster.text.buckets import BucketFilter, BucketSums, Hashing
from cluster.text.documents.counter import DocumentIds
from cluster.text.kernels import FULL_BUCKET

BOUNDED, SAMPLES, FIRST_SLICE = range(3)  # of a bound task, after the reducers'; a map has the first too
CHOICE, BITMAP = range(2)  # of a select task

_UNBOUNDED = 1 << 40  # stands for a full bucket in a sum


class Choice(NamedTuple):
    """What the select stage tells the maps, besides its bitmap."""

    bounded: list[int]  # the bound tasks that did not count everything, and whose pieces are read again
    pruned_groups: list[str] | None  # all keys of the other groups are counted; None if the bitmap holds for all


def bound_task(context: TaskContext) -> None:
    with bound_sink(context) as sink:
        reader_for(context.settings.rule)(context, context.settings.reading, sink)


@contextmanager
def bound_sink(context: TaskContext) -> Iterator[BoundingCounter]:
    """Counts the task's pieces if they hold few distinct keys. Otherwise sums their windows in buckets."""
    settings: MapSettings = context.settings
    pruning, own = _pruning(settings), settings.reducers

    def emit_counts(batch: pa.RecordBatch) -> None:
        for partition, blob in scatter(batch, settings.reducers):
            context.emit(partition, blob)

    def emit_samples(batch: pa.RecordBatch, wanted: int) -> None:
        rows = Counts.from_arrow(batch)
        largest = np.argpartition(-rows.counts, min(wanted, len(rows)) - 1)[:wanted]
        for chunk in rows.take(np.sort(largest).astype(np.uint32)):
            context.emit(own + SAMPLES, pack(chunk))

    counter = BoundingCounter(
        _hashing(settings),
        top=pruning.top,
        most_keys=pruning.most_keys,
        grouped=bool(settings.reading.by),
        memory=settings.memory // 2,
        emit_counts=emit_counts,
        emit_samples=emit_samples,
        ids=DocumentIds(context.index, context.argument),
    )
    yield counter
    counter.finish()
    if counter.sums:
        context.tally(PRUNED_TASKS)
        context.tally("tokens", counter.bounded_tokens)
        context.emit(own + BOUNDED, b"%d" % context.index)
        for number, sums in enumerate(counter.sums.buckets.reshape(pruning.slices, -1)):
            if _sum_type(pruning) is np.uint8:
                sums = np.minimum(sums, pruning.min_count).astype(np.uint8)
            context.emit(own + FIRST_SLICE + number, pa.Codec("zstd", 1).compress(sums, asbytes=True))


def select_task(context: TaskContext) -> None:
    """Finds the least count that can be printed, and marks the buckets that reach it: those of the task's slices."""
    settings: MapSettings = context.settings
    pruning, own, bounded = _pruning(settings), settings.reducers, _bounded(context, "bound", settings.reducers)
    pruned_groups = None
    if bounded:
        counted = BucketSums(_hashing(settings))
        last_counts = _last_counts(context, counted)
        least = None
        for number in context.argument:
            sums = counted.buckets.reshape(pruning.slices, -1)[number]
            # Sums that stop at a small --min-count are many, and need no more than 32 bits.
            sums = sums.astype(np.uint32) if _sum_type(pruning) is np.uint8 else _widened(sums)
            for blob in context.read("bound", own + FIRST_SLICE + number):
                size = len(sums) * np.dtype(_sum_type(pruning)).itemsize
                sums += _widened(np.frombuffer(pa.decompress(blob, size, "zstd"), _sum_type(pruning)))
            if least is None:
                least, pruned_groups = _cut(last_counts, pruning.min_count, sums, bool(settings.reading.by))
            context.emit(BITMAP, np.packbits(sums >= least, bitorder="little").data)
    if context.index == 0:
        context.emit(CHOICE, json.dumps(Choice(bounded, pruned_groups)).encode())


def filter_of(context: TaskContext) -> BucketFilter | None:
    """Returns the filter for a map task, or None if its bound task has counted everything already."""
    choice = _choice(context)
    if context.index not in choice.bounded:
        return None
    context.emit(context.settings.reducers + BOUNDED, b"%d" % context.index)
    bitmap = np.frombuffer(b"".join(context.read("select", BITMAP)), np.uint8)
    return BucketFilter(_hashing(context.settings), bitmap, choice.pruned_groups)


def require_same_choice(context: TaskContext, reducers: int, tasks: slice) -> None:
    """Guards a reducer against a bound task that ran again, on a machine whose memory made it end the other way."""
    # The maps are asked, and not the select stage, which may have run again since they read it.
    if _bounded(context, "bound", reducers, tasks) != _bounded(context, "map", reducers, tasks):
        raise ClusterError("a task that ran twice filled its table at different places; submit it with less --memory")


def _last_counts(context: TaskContext, counted: BucketSums) -> dict[str, int]:
    """Returns a lower bound on the count of each group's last printed row, where the bound tasks give one.

    On the way it adds the counts of the tasks that counted everything to `counted`.
    """
    settings: MapSettings = context.settings
    pruning = _pruning(settings)

    def partial_counts() -> Iterator[pa.RecordBatch]:
        yield from map(decode, context.read("bound", settings.reducers + SAMPLES))
        for partition in range(settings.reducers):
            for batch in map(decode, context.read("bound", partition)):
                batch = batch.drop_columns(["documents"] * settings.rule.documents)
                counted.add(batch)
                yield from [batch] if pruning.top else []

    rows, seen, last = Rows(pruning.top, stopwords=pruning.stopwords), dict[str, int](), {}
    ranked = rank_partition(partial_counts(), rows, rule=settings.rule, memory=settings.memory // 2)
    for chunk in map(Counts.from_arrow, ranked.chunks):
        starts = chunk.group_starts() or [0]
        for start, end in zip(starts, [*starts[1:], len(chunk)], strict=True):
            group = chunk.groups.at(start).decode() if chunk.groups else ""
            seen[group] = seen.get(group, 0) + end - start
            if seen[group] == pruning.top:
                last[group] = int(chunk.counts[end - 1])
    return last


def _cut(last_counts: dict[str, int], min_count: int, sums: np.ndarray, grouped: bool) -> tuple[int, list[str] | None]:
    """Returns the sum that a bucket must reach, and the groups for which that is safe, unless it is for all."""
    if not (grouped and last_counts):
        return max([min_count, *last_counts.values()]), None
    # A group whose last row is as rare as an ordinary bucket is full would open all buckets for every group.
    ordinary = np.partition(sums, place := len(sums) * 7 // 8)[place]
    frequent = {group: count for group, count in last_counts.items() if count > ordinary}
    if min_count > ordinary or not frequent:
        return min_count, None
    return min(frequent.values()), list(frequent)


def _widened(sums: np.ndarray) -> np.ndarray:
    return sums if sums.dtype == np.uint8 else np.where(sums == FULL_BUCKET, _UNBOUNDED, sums.astype(np.int64))


def _sum_type(pruning: Pruning) -> type[np.uint8 | np.uint16]:
    """With --min-count alone, a sum matters only up to that count."""
    return np.uint8 if not pruning.top and pruning.min_count < 256 else np.uint16


def _bounded(context: TaskContext, stage: str, reducers: int, tasks: slice = ALL_TASKS) -> list[int]:
    return [int(bytes(blob)) for blob in context.read(stage, reducers + BOUNDED, tasks)]


def _choice(context: TaskContext) -> Choice:
    return Choice(*json.loads(b"".join(context.read("select", CHOICE))))


def _pruning(settings: MapSettings) -> Pruning:
    assert settings.pruning
    return settings.pruning


def _hashing(settings: MapSettings) -> Hashing:
    pruning = _pruning(settings)
    return Hashing(settings.rule, pruning.bits, pruning.probes, pruning.stopwords)
