"""Runs a count and merges its ranking, in several passes if its partial counts outgrow the server and the scratch."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster import native
from cluster.blobs.spill import SpillBuffer
from cluster.counts.plan import WHOLE, CountRequest, Shard, all_shards, plan_count, smaller_shards
from cluster.errors import Refusal, ServerFull
from cluster.model import Blob, GroupTotals, Job, Observer, Outcome, Source
from cluster.output.parts import REQUESTS_AT_ONCE, Draft, PartsFolder
from cluster.runtime.lifecycle import Lifecycle
from cluster.tasks.settings import PRUNED_TASKS, partition_of_size

if TYPE_CHECKING:
    import pyarrow as pa

REDUCE_TALLIES = ("tokens", "distinct")  # these add up over the passes; all others are the same in each

_SizedRun = tuple[int | None, Iterable[Blob]]  # a reducer's sorted run, after its size in a range
_GroupTotal = tuple[tuple[str, int | None], int]  # an item of GroupTotals


class Counted(NamedTuple):
    """The merged ranking of a count, and what it was counted from."""

    rankings: Sequence[Iterator[pa.RecordBatch]]  # one, or one for each size; read them before the `with` block ends
    refusals: Sequence[Refusal]
    tallies: Mapping[str, int]
    sources: Sequence[Source]  # those that were not refused
    drafts: Sequence[Draft]  # if the reducers wrote the rows, of which `batches` then has none
    group_totals: GroupTotals  # empty unless the request asks for them

    @property
    def batches(self) -> Iterator[pa.RecordBatch]:
        """The ranking of a count that has no range of sizes."""
        [ranking] = self.rankings
        return ranking


@contextmanager
def run_count(
    jobs: Lifecycle,
    request: CountRequest,
    observer: Observer,
    started: Job | None = None,
    check: Callable[[], None] = lambda: None,
) -> Iterator[Counted]:
    """Counts, or takes up a job that has `started`. `check` runs while the workers start; it may raise MissingField."""

    def meanwhile() -> None:
        check()
        import_module("cluster.ranking.summing")
        for part in ("ranking", "output"):
            native.load(f"cluster.{part}.kernels")

    with ExitStack() as stack:
        passes = _Passes(jobs, request, observer, meanwhile)
        runs = passes.run(stack, started)
        from cluster.ranking.shuffle import decode
        from cluster.ranking.summing import merge

        grouped = bool(request.reading.by)
        rankings = [
            merge(
                [map(decode, run) for size, run in runs if size in (None, rule.window)],
                request.rows,
                rule=rule,
                grouped=grouped,
            )
            for rule in request.rule.each(request.sizes)
        ]
        yield Counted(rankings, passes.refusals, passes.tallies, passes.sources, passes.drafts, passes.group_totals)


def _collect_pass(job: Job, outcome: Outcome) -> tuple[Outcome, list[_SizedRun], list[_GroupTotal]]:
    """The collector of a count's job: each reducer's sorted run, not yet read, and any totals of groups."""
    runs: list[_SizedRun] = []
    for index, task in enumerate(job.plan.stages[-1].tasks):
        size, partition, _ = task.argument or (None, index, None)
        runs.append((size, job.read("reduce", partition_of_size(size, partition) if size else partition, index)))
    return outcome, runs, list(_group_totals(job))


def _group_totals(job: Job) -> Iterator[_GroupTotal]:
    from cluster.ranking.shuffle import unpack
    from cluster.ranking.totals import totals_by_group

    settings = job.plan.stages[-1].settings
    for size, own in (settings if isinstance(settings, dict) else {None: settings}).items():
        if own.group_totals:
            partition = partition_of_size(size, own.reducers) if size else own.reducers
            tasks = range(len(job.plan.stages[-1].tasks))
            sums = (unpack(blob) for index in tasks for blob in job.read("reduce", partition, index))
            yield from (((group, size), total) for group, total in totals_by_group(sums))


def _drafts_of(runs: Sequence[_SizedRun], folder: PartsFolder, settings: Any) -> Iterator[Draft]:
    """Yields the draft that each reducer wrote, and writes the rows of those that could not."""
    from concurrent.futures import ThreadPoolExecutor

    from cluster.ranking.shuffle import decode
    from cluster.tasks.reduce import write_run

    # There may be thousands, each in a bucket. One that has been begun holds its next blobs in memory.
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for start in range(0, len(runs), REQUESTS_AT_ONCE):
            some = [(size, iter(run)) for size, run in runs[start : start + REQUESTS_AT_ONCE]]
            for (size, rest), first in zip(some, pool.map(lambda run: next(run[1]), some), strict=True):
                written, own = json.loads(bytes(first)), settings[size] if size else settings
                yield Draft(*written) if written else write_run(folder, map(decode, rest), own)


class _Passes:
    """Each pass scans all the input and keeps one shard of the keys. Nearly every count is a single pass."""

    def __init__(
        self, jobs: Lifecycle, request: CountRequest, observer: Observer, meanwhile: Callable[[], None]
    ) -> None:
        self._jobs, self._request, self._observer, self._meanwhile = jobs, request, observer, meanwhile
        self.sources, self.refusals = list(request.sources), list(request.refusals)
        self.tallies: dict[str, int] = {}
        self.drafts: list[Draft] = []
        self.group_totals: dict[tuple[str, int | None], int] = {}

    def run(self, stack: ExitStack, started: Job | None) -> list[_SizedRun]:
        """Returns the sorted runs of all the passes, which can be read until `stack` closes."""
        spill = stack.enter_context(closing(SpillBuffer("the counts of each pass", bytes)))
        shards = all_shards(self._request.shard)
        runs: list[_SizedRun] = []
        while shards:
            job, started = started or self._submit(shards[0]), None
            with ExitStack() as until_read:
                collecting = self._jobs.collect(job, _collect_pass, self._observer, self._meanwhile)
                try:
                    outcome, own_runs, totals = until_read.enter_context(collecting)
                except ServerFull as error:
                    if not (shards := smaller_shards(shards, error.excess)):
                        raise
                    self._observer.note(
                        f"the partial counts outgrow the server's memory; counting in {shards[0][1]} passes "
                        "(with room in a --scratch, one would do)"
                    )
                    continue
                shard = shards.pop(0)
                self._update_sources(outcome)
                is_first = not (runs or self.drafts)
                if not is_first and (outcome.refusals or outcome.pins):
                    # A file has changed since the earlier passes counted it.
                    runs, self.drafts, self.tallies, shards = [], [], {}, all_shards((0, shard[1]))
                    self.group_totals.clear()
                    continue
                for name, amount in outcome.tallies.items():
                    if is_first or name.partition(":")[0] in REDUCE_TALLIES:
                        self.tallies[name] = self.tallies.get(name, 0) + amount
                for group, total in totals:
                    self.group_totals[group] = self.group_totals.get(group, 0) + total
                if folder := self._request.drafts_folder:
                    self.drafts += _drafts_of(own_runs, folder, job.plan.stages[-1].settings)
                    own_runs = []
                if shard == WHOLE:
                    if self.tallies.pop(PRUNED_TASKS, 0):
                        del self.tallies["distinct"]
                    stack.push(until_read.pop_all())
                    return own_runs
                runs += [(size, map(spill.__getitem__, list(map(spill.spill, run)))) for size, run in own_runs]
        return runs

    def _submit(self, shard: Shard) -> Job:
        request = self._request._replace(sources=self.sources, shard=shard, refusals=tuple(self.refusals))
        return self._jobs.submit(plan_count(request, self._jobs.runner.workers()))

    def _update_sources(self, outcome: Outcome) -> None:
        self.refusals += outcome.refusals
        self.sources = [source for source in self.sources if source.path not in outcome.refused_paths]
        if outcome.pins:
            self.sources = [source.with_pins(outcome.pins) for source in self.sources]
