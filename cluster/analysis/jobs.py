"""Runs an analysis: a job that reads files as a count does, but has tasks and a result of its own."""

from __future__ import annotations

import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from cluster.arguments import reworded
from cluster.counts.request import Search
from cluster.counts.searching import NothingCounted, check_schemas, find_input, sum_up
from cluster.errors import InputRefused, MissingField, Refusal, UsageError
from cluster.inputs import report, splits
from cluster.inputs.discovery.search import Found
from cluster.inputs.filesystems.urls import shown
from cluster.model import Job, JobKind, Observer, Outcome, Plan, Source, Stage, Task
from cluster.options import Placement, Reading, Sizing
from cluster.output.overwriting import InputMissing, OutputGuard, keep_rows, vanished
from cluster.output.parts import check_output
from cluster.runtime import runners
from cluster.runtime.lifecycle import Lifecycle
from cluster.runtime.spools import Spool

if TYPE_CHECKING:
    from cluster.runtime.remote import RemoteJob

Value = TypeVar("Value")
Returned = TypeVar("Returned")

ROUND_GROWTH = 4  # each round of a job that stops early has this many times the tasks of the last


@dataclass(frozen=True)
class Analysis(Generic[Value]):
    """The base of what a job is asked: its stages and its collector. It is pickled, and kept with the job."""

    kind: ClassVar[JobKind]
    reading: Reading
    sizing: Sizing

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        """Returns the plan for these map tasks, which are in input order. The first stage must run them."""
        raise NotImplementedError

    def collect(self, job: Job, outcome: Outcome, earlier: Value | None) -> Value:
        """Returns the result of a finished job. It may go on reading the job's blobs, unless the job stops early.

        A job that stops early runs its maps in rounds, each a job of its own; `earlier` is the result of those before.
        """
        raise NotImplementedError

    def prepare(self) -> None:
        """Loads what `collect` needs, while the tasks run."""

    @property
    def stops_early(self) -> bool:
        return False

    def is_enough(self, value: Value) -> bool:
        """Says whether a job that stops early may leave the rest of its input unread."""
        return False

    def worded(self, message: str) -> str:
        """Returns a reader's message with the flags that this command has."""
        return message

    def is_earlier_output(self, path: str) -> bool:
        """Says whether -o may replace this file although it lies among the input."""
        return False


class Analysed(NamedTuple, Generic[Value]):
    """A finished analysis. Read `value` before the `with` block ends."""

    value: Value
    analysis: Analysis[Value]
    tallies: Mapping[str, int]
    refusals: Sequence[Refusal]
    notes: Sequence[str]  # what was refused, passed over or skipped, in a few lines
    began: float  # by time.monotonic


class AnalysisRequest(NamedTuple):
    """What a later `wait` or `resume` needs to finish an analysis as its submitter would have."""

    analysis: Analysis[Any]
    found: Found  # on the server it has no sources if the plan's tasks name them all
    spool: Spool
    guard: OutputGuard
    title: str
    output: str | None

    @property
    def kind(self) -> JobKind:
        return self.analysis.kind


@contextmanager
def run(
    analysis: Analysis[Value] | Callable[[], Analysis[Value]], search: Search, placement: Placement, observer: Observer
) -> Iterator[Analysed[Value]]:
    """Runs an analysis on the files that `search` finds. The caller writes the output, within the `with` block.

    One that takes a while to make may be given as a function, which is called while the workers start.
    """
    began, output = time.monotonic(), search.output
    if output is not None:
        check_output(output)
    with runners.connect(search.placed(placement), observer) as runner, ExitStack() as stack:
        analysis = analysis() if callable(analysis) else analysis
        title = f"{analysis.kind} {search.title()}"
        _, found, spool, guard = find_input(search, analysis.reading, analysis.is_earlier_output, observer)
        request = AnalysisRequest(analysis, found, spool, guard, title, output)
        # A matrix exists only in the program that asked for it.
        jobs = stack.enter_context(Lifecycle(runner, spool, resumable=analysis.kind is not JobKind.MATRIX))
        yield _finish(stack, jobs, request, None, observer, output, began)


def call(
    analysis: Analysis[Value],
    search: Search,
    options: Mapping[str, Any],
    observer: Observer,
    finish: Callable[[Analysed[Value] | None], Returned],
) -> Returned:
    """Runs an analysis for a Python function, and returns what `finish` makes of it; None means all files were refused.

    Raises InputRefused, which carries that result, if any file had to be left out.
    """
    try:
        with run(analysis, search, Placement.of(options), observer) as analysed:
            returned, refusals = finish(analysed), analysed.refusals
    except NothingCounted as error:
        returned, refusals = finish(None), error.refusals
    if refusals:
        raise InputRefused([Refusal(name, reworded(reason)) for name, reason in refusals], returned)
    for note in analysed.notes:
        observer.note(note)
    return returned


@contextmanager
def wait(job: RemoteJob, observer: Observer, output: str | None = None) -> Iterator[Analysed[Any]]:
    """Waits for an analysis that an earlier command started, and collects it."""
    began, request = time.monotonic(), job.plan.request_as(AnalysisRequest)
    if request.kind is JobKind.MATRIX:
        raise UsageError(f"job {job.id} belongs to a call of cluster.matrix; `cluster cancel {job.id}` frees it")
    # The rounds before this one were collected by the earlier command.
    found, again = request.found, request.analysis.stops_early
    found.sources = found.sources or list(job.plan.sources().values())
    if output is not None:
        check_output(output)
        again |= request.guard.leave_out(output, found)
        request.guard.check(output, request.analysis.is_earlier_output)
    with ExitStack() as stack:
        jobs = stack.enter_context(Lifecycle(job.runner, request.spool))
        if again:
            observer.note(f"job {job.id} can't give this result as it stands, so its input is read again")
            jobs.free(jobs.adopt(job))
        yield _finish(stack, jobs, request, None if again else jobs.adopt(job), observer, output, began)


def _finish(
    stack: ExitStack,
    jobs: Lifecycle,
    request: AnalysisRequest,
    started: Job | None,
    observer: Observer,
    output: str | None,
    began: float,
) -> Analysed[Any]:
    analysis, found = request.analysis, request.found

    def meanwhile() -> None:
        check_schemas(analysis.reading, found.sources, found)
        analysis.prepare()

    try:
        if analysis.stops_early:
            value, refused, tallies = _in_rounds(jobs, request, observer)
        else:
            job = started or jobs.submit(_plan(request, _maps(jobs, analysis, found.sources)))
            outcome = stack.enter_context(jobs.collect(job, lambda _, outcome: outcome, observer, meanwhile))
            value, refused, tallies = analysis.collect(job, outcome, None), outcome.refusals, outcome.tallies
        refused = [Refusal(name, analysis.worded(reason)) for name, reason in refused]
        refusals, notes = sum_up(found.sources, found, refused, tallies, analysis.reading, observer)
        if output is not None:
            keep_rows(output, vanished(refused, found.sources) if tallies.get(report.BYTES) else ["the input is empty"])
    except (NothingCounted, MissingField, InputMissing) as error:
        stack.close()  # there is no result to keep for a later `wait`
        error.args = (analysis.worded(str(error)),)
        raise
    notes = [*map(analysis.worded, notes), *["there was no input"] * (not tallies.get(report.FILES))]
    return Analysed(value, analysis, tallies, refusals, notes, began)


def _maps(jobs: Lifecycle, analysis: Analysis[Any], sources: Sequence[Source]) -> list[Task]:
    return splits.cut(sources, analysis.reading, analysis.sizing, jobs.runner.workers())


def _plan(request: AnalysisRequest, maps: Sequence[Task]) -> Plan:
    stored = request if request.analysis.stops_early else request._replace(found=replace(request.found, sources=[]))
    plan = Plan(request.analysis.stages(maps), request.title, stored, spool=request.spool.folder)
    if request.output is None:
        return plan
    return plan._replace(options=shlex.join(["-o", request.output]), destination=shown(request.output))


def _in_rounds(
    jobs: Lifecycle, request: AnalysisRequest, observer: Observer
) -> tuple[Any, Sequence[Refusal], Mapping[str, int]]:
    """Runs ever more of the maps, in input order, until there is enough. Returns the result, refusals and tallies."""
    analysis, sources, refusals = request.analysis, request.found.sources, list[Refusal]()
    check_schemas(analysis.reading, sources, request.found)
    while True:
        maps, size = _maps(jobs, analysis, sources), jobs.runner.workers()
        value, tallies, used = None, Counter[str](), set[str]()
        while True:
            some, maps, size = maps[:size], maps[size:], size * ROUND_GROWTH
            job = jobs.submit(_plan(request, some))
            with jobs.collect(job, lambda _, outcome: outcome, observer) as outcome:
                refusals += outcome.refusals
                sources = [each.with_pins(outcome.pins) for each in sources]
                sources = [each for each in sources if each.path not in outcome.refused_paths]
                if used & {*outcome.refused_paths, *outcome.pins}:
                    break  # an earlier round has used a file that is now refused or changed, so all start again
                value = analysis.collect(job, outcome, value)
            tallies.update(outcome.tallies)
            if not maps or analysis.is_enough(value):
                return value, refusals, tallies
            used.update(job.plan.sources())
            maps = [
                Task([piece for piece in task.pieces if piece.source.path not in outcome.refused_paths])
                for task in (each.with_pins(outcome.pins) for each in maps)
            ]
