"""Runs a count and merges its ranking, in several passes if its partial counts outgrow the server and the scratch."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster.blobs.spill import SpillBuffer
from cluster.counts.plan import CountSpec, all_shards, smaller_shards
from cluster.errors import ServerFull
from cluster.inputs.filesystems.store.base import CONNECTIONS
from cluster.model import Blob, GroupTotals, Job
from cluster.output.parts import Draft, PartsFolder
from cluster.tasks.settings import PRUNED_TASKS, partition_of_size

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.jobs.run import Run
    from cluster.options import Rule

REDUCE_TALLIES = ("tokens", "distinct")  # these add up over the passes; all others are the same in each

_SizedRun = tuple[int | None, Iterable[Blob]]  # a reducer's sorted run, after its size in a range
_GroupTotal = tuple[tuple[str, int | None], int]  # an item of GroupTotals


class Counted(NamedTuple):
    """The merged rankings of a count."""

    rankings: Sequence[Iterator[pa.RecordBatch]]  # one, or one for each size; they can be read until the run ends
    drafts: Sequence[Draft]  # if the reducers wrote the rows, of which the rankings then have none
    group_totals: GroupTotals  # empty unless the count asks for them


def run_passes(count: CountSpec, run: Run) -> Counted:
    """Each pass scans all the input and keeps one shard of the keys. Nearly every count is a single pass."""
    shards = all_shards(count.shard)
    spill = run.closing.enter_context(closing(SpillBuffer("the counts of each pass", bytes)))
    runs, drafts, totals = list[_SizedRun](), list[Draft](), dict[tuple[str, int | None], int]()
    while shards:
        one, before = replace(count, shard=shards[0]), run.tallies.copy()
        try:
            job = run.finish(one, partial(one.planned, run))
        except ServerFull as error:
            if not (shards := smaller_shards(shards, error.excess)):
                raise
            run.observer.note(
                f"the partial counts outgrow the server's memory; counting in {shards[0][1]} passes"
                "\0 (with room in a --scratch, one would do)\0"
            )
            continue
        if runs or drafts:
            summed = {name: n for name, n in run.tallies.items() if name.partition(":")[0] in REDUCE_TALLIES}
            run.tallies = Counter({**before, **summed})
        for group, total in _group_totals(job):
            totals[group] = totals.get(group, 0) + total
        own = _sorted_runs(job)
        if count.folder:
            drafts += _drafts_of(own, count.folder, job.plan.stages[-1].settings)
            own = []
        if shards := shards[1:]:  # the last pass stays, so that the job can be waited for again
            own = [(size, map(spill.__getitem__, list(map(spill.spill, blobs)))) for size, blobs in own]
            run.release(job)
        runs += own
    # Pruning skips keys, and with groups the reducers have counted a key once for each group that has it.
    if run.tallies.pop(PRUNED_TASKS, 0) or count.reading.by:
        del run.tallies["distinct"]
    return Counted([_merged(count, rule, runs) for rule in count.rule.each(count.sizes)], drafts, totals)


def _merged(count: CountSpec, rule: Rule, runs: Sequence[_SizedRun]) -> Iterator[pa.RecordBatch]:
    from cluster.ranking.shuffle import decode
    from cluster.ranking.summing import merge

    own = [map(decode, blobs) for size, blobs in runs if size in (None, rule.window)]
    return merge(own, count.sent, rule=rule, grouped=bool(count.reading.by))


def _sorted_runs(job: Job) -> list[_SizedRun]:
    """Returns each reducer's sorted run, not yet read."""
    runs: list[_SizedRun] = []
    for index, task in enumerate(job.plan.stages[-1].tasks):
        size, partition, _ = task.argument
        runs.append((size, job.read("reduce", partition_of_size(size, partition), index)))
    return runs


def _group_totals(job: Job) -> Iterator[_GroupTotal]:
    from cluster.ranking.shuffle import unpack
    from cluster.ranking.totals import totals_by_group

    for size, own in job.plan.stages[-1].settings.items():
        if own.group_totals:
            partition = partition_of_size(size, own.reducers)
            tasks = range(len(job.plan.stages[-1].tasks))
            sums = (unpack(blob) for index in tasks for blob in job.read("reduce", partition, index))
            yield from (((group, size), total) for group, total in totals_by_group(sums))


def _drafts_of(runs: Sequence[_SizedRun], folder: PartsFolder, settings: Any) -> Iterator[Draft]:
    """Yields the draft that each reducer wrote, and writes the rows of those that could not."""
    from concurrent.futures import ThreadPoolExecutor

    from cluster.ranking.shuffle import decode
    from cluster.tasks.reduce import write_run

    # There may be thousands, each in a bucket. One that has been begun holds its next blobs in memory.
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for start in range(0, len(runs), CONNECTIONS):
            some = [(size, iter(run)) for size, run in runs[start : start + CONNECTIONS]]
            for (size, rest), first in zip(some, pool.map(lambda run: next(run[1]), some), strict=True):
                written = json.loads(bytes(first))
                yield Draft(*written) if written else write_run(folder, map(decode, rest), settings[size])
