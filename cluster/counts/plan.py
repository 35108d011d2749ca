"""A count on any runner: its plan, and the merged ranking, in several passes if the server is too small for one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster import config, native
from cluster.blobs.spill import SpillBuffer
from cluster.errors import ClusterError, MissingField, ServerFull
from cluster.inputs import splits
from cluster.model import Blob, Job, Observer, Outcome, Plan, Refusal, Runner, Source, Stage, Task
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.tasks.map import MapSettings
from cluster.tasks.reduce import ReduceSettings

if TYPE_CHECKING:
    import pyarrow as pa

WHOLE = (0, 1)
REDUCE_TALLIES = ("tokens", "distinct", "unspaced")  # each pass has its shard of these; all others are the same in each
MOST_SPLIT_AT_ONCE = 64


class CountRequest(NamedTuple):
    sources: Sequence[Source]
    rule: Rule
    reading: Reading
    rows: Rows
    sizing: Sizing
    title: str = ""
    shard: tuple[int, int] = WHOLE
    options: str = ""  # as Plan.options
    refusals: Sequence[Refusal] = ()  # of earlier passes; their files are not among the sources
    memo: Any = None  # the caller's own, kept with the job for a later `wait` or `resume`


class Counted(NamedTuple):
    batches: Iterator[pa.RecordBatch]  # read them before the `with` block ends
    refusals: Sequence[Refusal]
    tallies: Mapping[str, int]
    sources: Sequence[Source]  # those that were not refused


def plan_count(request: CountRequest, workers: int) -> Plan:
    sizing, grouped = request.sizing, request.reading.by is not None
    # Files' counts are never mixed in a map, so only a field's values widen its keys.
    width = request.rule.window + (request.reading.by not in (None, "file"))
    maps = splits.cut(request.sources, request.reading, sizing, workers, width)
    size = splits.text_size(request.sources, request.reading) // request.shard[1]
    reducers = sizing.reducers or splits.default_reducers(size, width, workers)
    mapping = MapSettings(request.rule, request.reading, sizing.memory, reducers, request.shard)
    reducing = ReduceSettings(request.rule, request.rows, grouped, sizing.memory)
    stages = [
        Stage("map", "cluster.tasks.map:map_task", maps, mapping),
        Stage("reduce", "cluster.tasks.reduce:reduce_task", [Task()] * reducers, reducing, needs=("map",), keep=True),
    ]
    title = request.title or f"{len(request.sources):,} files"
    if request.shard != WHOLE:
        title += f" (pass {request.shard[0] + 1} of {request.shard[1]})"
    return Plan(stages, title, request=request._replace(sources=()), options=request.options)


def request_of(plan: Plan) -> CountRequest:
    """The plan's tasks name every source, so its request is stored without them."""
    return plan.request._replace(sources=list(plan.sources().values()))


@contextmanager
def run_count(
    runner: Runner,
    request: CountRequest,
    observer: Observer,
    started: tuple[Job, Plan] | None = None,
    check: Callable[[], None] = lambda: None,
) -> Iterator[Counted]:
    """Count, or take up a job that has `started`. Its result is freed when the block ends well.

    `check` runs while the workers start, and may end the job with MissingField.
    """
    with ExitStack() as stack:
        passes = _Passes(runner, request, observer, stack, check)
        runs = passes.run(started)
        from cluster.ranking.merging import merge
        from cluster.ranking.shuffle import decode

        grouped = request.reading.by is not None
        batches = merge([map(decode, run) for run in runs], request.rows, rule=request.rule, grouped=grouped)
        yield Counted(batches, passes.refusals, passes.tallies, passes.sources)


def _prepare_to_merge() -> None:
    import_module("cluster.ranking.merging")
    for part in ("ranking", "output"):
        native.load(f"cluster.{part}.kernels")


class _Passes:
    """Each pass scans all the input and keeps one shard of the keys. Nearly every count is a single pass."""

    def __init__(
        self, runner: Runner, request: CountRequest, observer: Observer, stack: ExitStack, check: Callable[[], None]
    ) -> None:
        self._check = check
        self._runner, self._request, self._observer, self._stack = runner, request, observer, stack
        self.sources, self.refusals = list(request.sources), list(request.refusals)
        self.tallies: dict[str, int] = {}

    def run(self, started: tuple[Job, Plan] | None) -> list[Iterable[Blob]]:
        first, parts = self._request.shard
        shards = [(first, parts), *((index, parts) for index in range(parts) if index != first)]
        runs: list[Iterable[Blob]] = []
        while shards:
            job, plan = started or self._submit(shards[0])
            started = None
            try:
                outcome = self._wait(job)
            except ServerFull as error:
                shards = self._split(shards, error)
                continue
            shard, reducers = shards.pop(0), range(len(plan.stages[-1].tasks))
            self.refusals += outcome.refusals
            self.sources = [source for source in self.sources if source.path not in outcome.refused_paths]
            if outcome.checksums:
                self.sources = [source.with_checksums(outcome.checksums) for source in self.sources]
            if runs and (outcome.refusals or outcome.checksums):
                # A file has changed since the earlier passes counted it.
                job.free()
                runs, self.tallies, shards = [], {}, [(index, shard[1]) for index in range(shard[1])]
                continue
            self._add(outcome, first=not runs)
            if shard == WHOLE:
                self._stack.enter_context(self._freed_if_collected(job))
                return [job.read("reduce", index, index) for index in reducers]
            with self._freed_if_collected(job):
                runs += [self._drain(job.read("reduce", index, index)) for index in reducers]
        return runs

    def _submit(self, shard: tuple[int, int]) -> tuple[Job, Plan]:
        request = self._request._replace(sources=self.sources, shard=shard, refusals=tuple(self.refusals))
        plan = plan_count(request, self._runner.workers())
        return self._runner.submit(plan), plan

    def _wait(self, job: Job) -> Outcome:
        try:
            return job.wait(self._observer, meanwhile=self._meanwhile)
        except (ServerFull, MissingField) as error:
            job.free(str(error))
            raise
        except ClusterError:
            raise  # the finished tasks are kept for `resume`
        except Exception:
            job.free()
            raise

    def _meanwhile(self) -> None:
        self._check()
        _prepare_to_merge()

    def _split(self, shards: list[tuple[int, int]], error: ServerFull) -> list[tuple[int, int]]:
        if error.excess is None or shards[0][1] * 2 > config.MOST_PASSES:
            raise error
        # A shard that is still too large is nearly small enough.
        ways = min(max(2, math.ceil(error.excess)), MOST_SPLIT_AT_ONCE) if shards == [WHOLE] else 2
        self._observer.note(f"the partial counts outgrow the server's memory; counting in {shards[0][1] * ways} passes")
        return [(index + way * parts, parts * ways) for index, parts in shards for way in range(ways)]

    def _add(self, outcome: Outcome, *, first: bool) -> None:
        for name, amount in outcome.tallies.items():
            if first or name in REDUCE_TALLIES:
                self.tallies[name] = self.tallies.get(name, 0) + amount

    def _drain(self, blobs: Iterable[Blob]) -> Iterable[Blob]:
        return map(self._spill.__getitem__, [self._spill.spill(blob) for blob in blobs])

    @cached_property
    def _spill(self) -> SpillBuffer[bytes]:
        return self._stack.enter_context(closing(SpillBuffer("the counts of each pass", bytes)))

    @contextmanager
    def _freed_if_collected(self, job: Job) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:  # the reader has all that it wants
            job.free()
            raise
        except BaseException:
            if self._runner.outlives_caller():
                self._observer.note(f"the result is kept for a day; `{job.command('wait')}` collects it")
            else:
                with suppress(ClusterError):
                    job.free()
            raise
        job.free()
