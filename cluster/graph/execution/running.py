"""Runs graphs: lazily in this thread, or as a plan on threads or workers."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from cluster.errors import JobFailed, UsageError
from cluster.graph.columnar.store import BatchStore
from cluster.graph.drawing import formats
from cluster.graph.execution import exchange
from cluster.graph.execution.lazy import LazyRun
from cluster.graph.execution.results import GraphResult
from cluster.graph.execution.schemas import naming_step
from cluster.graph.nodes import GraphNode, Input
from cluster.graph.planner import shipping, staging
from cluster.graph.planner.locality import localize
from cluster.graph.planner.staging import Channel
from cluster.graph.planner.steps import lower, widest_fan
from cluster.graph.sources.data import FileData, as_files, open_input, search, share_versions
from cluster.graph.sources.files import InputSummary
from cluster.graph.sources.guard import GraphGuard
from cluster.model import Job, JobKind, Observer, Outcome, Plan, Runner
from cluster.options import Placement, Sizing
from cluster.output.overwriting import is_pipe
from cluster.runtime import runners
from cluster.runtime.lifecycle import Lifecycle
from cluster.runtime.local import LocalRunner
from cluster.runtime.spools import Spool, TemporarySpool

# A task's budget is the bytes of records that it gathers at once. Sorting, hashing and Python's objects multiply it.
BUDGETS_PER_MEMORY = 32
# It holds a budget back for each reducer that it feeds, so where it feeds many, each budget is smaller.
REDUCERS_PER_BUDGET = 4


class GraphRequest(NamedTuple):
    """What it takes to collect a graph's job. It holds none of the user's functions."""

    outputs: dict[str, Channel]
    summary: InputSummary
    guard: GraphGuard
    kind: JobKind = JobKind.GRAPH


class Run:
    """One run of some graphs, with its inputs found and checked.

    The files in `written` are not read, and it raises if they may not be replaced. `script` defines the graphs.
    """

    def __init__(
        self,
        outputs: Mapping[str, GraphNode],
        inputs: Mapping[str, Any],
        sizing: Sizing,
        written: Sequence[str] = (),
        spool: Spool | None = None,
        script: str | None = None,
    ) -> None:
        self._outputs, self._sizing = outputs, sizing
        self._budget = sizing.memory // BUDGETS_PER_MEMORY // max(1, widest_fan(outputs) // REDUCERS_PER_BUDGET)
        self._program = lower(outputs, self._budget)
        self._summary, self._spool = InputSummary(), spool or TemporarySpool()
        steps = self._program.inputs()
        for name, step in steps.items():
            if name not in inputs:
                others = f"the inputs given are {', '.join(map(repr, inputs))}" if inputs else "none was given"
                raise UsageError(f"step {step.number} reads an input named {name!r}, but {others}")
        self.endless = any(step.endless for step in steps.values())
        files = {name: each for name in steps if (each := as_files(inputs[name]))}
        for name, each in files.items():
            if isinstance(action := steps[name].action, Input) and action.whole_files:
                files[name] = copy.copy(each)
                files[name].whole_files = True
        guard = self._guard = GraphGuard(steps, files)
        guard.protect([script] if script else [])
        if written and any(is_pipe(path) for each in files.values() for path in each.paths):
            trial = copy.deepcopy(guard)  # a pipe can't be read again, so the other paths are checked first
            for each in files.values():
                search(each, trial, written, self._spool, pipes=False)
            for path in written:
                trial.check_before(path)
        find_in = partial(search, guard=guard, outputs=written, spool=self._spool)
        self._inputs = {
            name: open_input(name, files.get(name, inputs[name]), self._summary, guard, find_in, endless=step.endless)
            for name, step in steps.items()
        }
        share_versions(self._inputs.values())
        self._sources = [source for each in self._inputs.values() for source in each.sources]
        for path in written:
            guard.check_before(path)

    def lazily(self) -> dict[str, GraphResult]:
        run, given = LazyRun(self._program, self._inputs, self._summary), self._inputs.values()
        # An iterator may be endless without saying so. But if a file is refused, all the other records are asked for.
        reads_files = any(isinstance(each, FileData) for each in given)
        keep = not self.endless and (reads_files or not any(each.may_block for each in given))
        result = partial(GraphResult, self._summary, self._guard, self._sources, keep=keep)
        return {name: result(BatchStore(), partial(run.pull, name)) for name in self._outputs}

    def plan(self, workers: int, *, same_host: bool, title: str = "", options: str = "") -> Plan:
        """Makes the job's plan. Workers on the `same_host` are also sent the modules beside the user's script."""
        program, splits = self._program, {}
        for name, step in program.inputs().items():
            with naming_step(step.label):
                cut = self._inputs[name].split(self._sizing, workers, self._budget)
            if cut.files:
                program, tasks = localize(program, step, cut.files, cut.tasks, self._sizing, self._budget)
                cut = cut._replace(tasks=tasks)
            splits[name] = cut
        with shipping.sending_source(program.functions(), neighbours=same_host):
            stages, outputs, numbers = staging.stage(program, splits, workers, self._budget, self._sizing.reducers)
        picture = formats.mermaid(self._outputs, numbers)
        title = title or f"a graph over {', '.join(self._inputs)}"
        request = GraphRequest(outputs, self._summary, self._guard)
        return Plan(stages, title, request, picture, options, self._spool.folder)

    @contextmanager
    def on(
        self, place: Placement | int, observer: Observer, title: str = "", options: str = ""
    ) -> Iterator[dict[str, GraphResult]]:
        """Runs the job to its end, on a placement or on that many threads, and gives the results as `finished` does."""
        if self.endless:
            raise UsageError(
                "a graph with an endless input runs only in this process; leave out workers, threads and url"
            )
        same_host = isinstance(place, int) or not runners.given_url(place)
        connection = nullcontext(LocalRunner(place)) if isinstance(place, int) else runners.connect(place, observer)
        with connection as runner, Lifecycle(runner, self._spool) as jobs:
            job = jobs.submit(self.plan(runner.workers(), same_host=same_host, title=title, options=options))
            with jobs.collect(job, partial(_collect_results, jobs), observer) as results:
                yield results


@contextmanager
def finished(runner: Runner, job: Job, observer: Observer) -> Iterator[dict[str, GraphResult]]:
    """Waits for the results of a job that is already submitted. The job is freed if the block ends well."""
    jobs = Lifecycle(runner, Spool(job.plan.spool))
    with jobs, jobs.collect(jobs.adopt(job), partial(_collect_results, jobs), observer) as results:
        yield results


def _collect_results(jobs: Lifecycle, job: Job, outcome: Outcome) -> dict[str, GraphResult]:
    """Reads each output of a finished job in full."""
    request = job.plan.request_as(GraphRequest)
    request.summary.refusals.update(outcome.refusals)
    request.summary.tallies.update(outcome.tallies)
    reports = exchange.read_reports(job, request.outputs.values())
    try:
        schemas = exchange.schemas_of(reports)
    except JobFailed:
        jobs.free(job)  # the graph is at fault, so there is no result to keep
        raise
    results, read = {}, list(job.plan.sources().values())
    for name, channel in request.outputs.items():
        store = BatchStore(schemas[channel.step].schema)
        for batch in channel.read(job, [0]):
            store.add(batch)
        results[name] = GraphResult(request.summary, request.guard, read, store)
    return results
