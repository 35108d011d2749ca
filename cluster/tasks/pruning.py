"""The stages that a pruned count runs before its maps. docs/architecture.md says why its answer is exact.

    sample    sums a small share of the windows in buckets
    choose    takes the fullest of those for candidates
    bound     sums all the windows in buckets, and counts the keys of the candidates
    select    finds the least count that can be printed, and marks the buckets that reach it

The first two are left out where candidates can't settle the count.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from cluster.model import ALL_TASKS, TaskContext
from cluster.ranking.counts import Counts
from cluster.ranking.open_documents import closed
from cluster.ranking.shuffle import decode, pack
from cluster.ranking.summing import rank_partition
from cluster.tasks.reading import counter_for
from cluster.tasks.settings import PRUNED_TASKS, MapSettings, Pruning
from cluster.text.buckets import BucketFilter, BucketSums, FollowingSums, Hashing
from cluster.text.counting import TextCounter
from cluster.text.kernels import FULL_BUCKET

CANDIDATES, FIRST_COUNTS, FIRST_SLICE = range(3)  # the partitions of the first three stages
PRUNED_GROUPS, BITMAP = range(2)  # and of a select task

FOLLOWED_PER_ROW = 4  # buckets, without a sample: a task's top is not the job's
_UNBOUNDED = 1 << 40  # stands for a full bucket in a sum


@contextmanager
def sample_sink(context: TaskContext) -> Iterator[TextCounter]:
    settings: MapSettings = context.settings
    sums = BucketSums(_hashing(settings), 1 if settings.reading.stride else _pruning(settings).stride)
    yield counter_for(context, lambda _: None, sums)
    _emit_sums(context, sums)


def choose_task(context: TaskContext) -> None:
    pruning = _pruning(context.settings)
    wanted = pruning.candidates // pruning.slices
    for number in range(pruning.slices):
        sums = _sums(context, "sample", number)
        fullest = np.argpartition(-sums, wanted)[:wanted]
        context.emit(CANDIDATES, (number * len(sums) + fullest[sums[fullest] > 0]).data)


@contextmanager
def bound_sink(context: TaskContext) -> Iterator[TextCounter]:
    """Sums the task's windows in buckets. For --top it counts some too: the candidates', or else the commonest here."""
    pruning, hashing = _pruning(context.settings), _hashing(context.settings)
    if pruning.rows.top and not pruning.candidates:
        sums: BucketSums = FollowingSums(hashing, FOLLOWED_PER_ROW * pruning.rows.top)
    else:
        sums = BucketSums(hashing)
    if pruning.candidates:
        # Its map must go by these very ones: the sample may run again, and choose others.
        context.emit(CANDIDATES, candidates := b"".join(context.read("choose", CANDIDATES)))
        sums.follow(np.frombuffer(candidates, np.int64))

    def emit(batch: pa.RecordBatch) -> None:
        rows = Counts.from_arrow(batch)
        wanted = min(sums.followed, len(rows)) if isinstance(sums, FollowingSums) else len(rows)
        for chunk in rows.take(np.sort(np.argpartition(-rows.counts, wanted - 1)[:wanted]).astype(np.uint32)):
            context.emit(FIRST_COUNTS, pack(chunk))

    yield (counter := counter_for(context, emit, sums))
    counter.finish()
    context.tally(PRUNED_TASKS)
    context.tally("tokens", sums.windows)
    _emit_sums(context, sums)


def select_task(context: TaskContext) -> None:
    """Finds the least count that can be printed, and marks the buckets that reach it: those of the task's slices."""
    settings: MapSettings = context.settings
    last_counts, least = _last_counts(context), None
    for number in context.argument:
        sums = _sums(context, "bound", number)
        if least is None:
            least, groups = _cut(last_counts, _pruning(settings).rows.min_count, sums, bool(settings.reading.by))
        if number == 0:
            context.emit(PRUNED_GROUPS, json.dumps(groups).encode())
        context.emit(BITMAP, np.packbits(sums >= least, bitorder="little").data)


def filter_of(context: TaskContext) -> BucketFilter | None:
    """Returns the filter for a map task, or None if its bound task has counted every bucket that reaches the cut."""
    bitmap = np.frombuffer(b"".join(context.read("select", BITMAP)), np.uint8)
    if _pruning(context.settings).candidates:
        counted = b"".join(context.read("bound", CANDIDATES, slice(context.index, context.index + 1)))
        others = np.unpackbits(bitmap, bitorder="little")
        others[np.frombuffer(counted, np.int64)] = 0
        if not others.any():
            return None
    groups = json.loads(b"".join(context.read("select", PRUNED_GROUPS)))
    return BucketFilter(_hashing(context.settings), bitmap, groups)


def first_counts(context: TaskContext, task: int | None = None) -> Iterator[pa.RecordBatch]:
    """Yields what one bound task counted, or all of them."""
    return map(decode, context.read("bound", FIRST_COUNTS, ALL_TASKS if task is None else slice(task, task + 1)))


def _last_counts(context: TaskContext) -> dict[str, int]:
    """Returns a lower bound on the count of each group's last printed row, where the bound tasks give one.

    A key has at least the count and the documents that they saw, so one that passes with those will pass in the end.
    """
    settings: MapSettings = context.settings
    rows, batches, memory = _pruning(settings).rows, first_counts(context), settings.memory // 4
    if settings.rule.documents:
        batches = closed(batches, bool(settings.reading.by), memory, lambda: context.progress(0))
    seen, last = Counter[str](), {}
    for chunk in map(Counts.from_arrow, rank_partition(batches, rows, rule=settings.rule, memory=memory).chunks):
        groups, lengths = chunk.group_runs()
        for group, length, end in zip(groups, lengths, lengths.cumsum(), strict=True):
            seen[group] += length
            if seen[group] == rows.top:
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


def _emit_sums(context: TaskContext, sums: BucketSums) -> None:
    pruning = _pruning(context.settings)
    for number, some in enumerate(sums.buckets.reshape(pruning.slices, -1)):
        if _is_narrow(pruning):
            some = np.minimum(some, pruning.rows.min_count).astype(np.uint8)
        context.emit(FIRST_SLICE + number, pa.Codec("zstd", 1).compress(some, asbytes=True))


def _sums(context: TaskContext, stage: str, number: int) -> np.ndarray:
    """Adds up one slice of the buckets, over a stage's tasks."""
    pruning = _pruning(context.settings)
    size, is_narrow = (1 << pruning.bits) // pruning.slices, _is_narrow(pruning)
    total: np.ndarray = np.zeros(size, np.uint32 if is_narrow else np.int64)
    for blob in context.read(stage, FIRST_SLICE + number):
        sums = np.frombuffer(pa.decompress(blob, size if is_narrow else 2 * size, "zstd"), "u1" if is_narrow else "u2")
        total += sums
        if not is_narrow:
            total[sums == FULL_BUCKET] = _UNBOUNDED
    return total


def _is_narrow(pruning: Pruning) -> bool:
    """Whether a byte holds a task's sum. With --min-count alone, a sum matters only up to that count."""
    return not pruning.rows.top and pruning.rows.min_count < 256


def _pruning(settings: MapSettings) -> Pruning:
    assert settings.pruning
    return settings.pruning


def _hashing(settings: MapSettings) -> Hashing:
    pruning = _pruning(settings)
    return Hashing(settings.rule, pruning.bits, pruning.probes, pruning.rows.stopwords, pruning.rows.match)
