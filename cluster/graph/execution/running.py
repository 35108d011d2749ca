"""Runs graphs: lazily in this thread, or as a plan on threads or workers."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from cluster import config
from cluster.arguments import checked
from cluster.errors import JobFailed, ServerFull, UsageError
from cluster.graph.columnar.spool import Spool
from cluster.graph.drawing import formats
from cluster.graph.execution import exchange, sources
from cluster.graph.execution.census import blamed
from cluster.graph.execution.exchange import Channel
from cluster.graph.execution.files import Account
from cluster.graph.execution.guarding import GraphGuard
from cluster.graph.execution.lazy import LazyRun
from cluster.graph.execution.results import Result
from cluster.graph.execution.sources import Copies, FoundFiles, TemporaryCopies
from cluster.graph.graph import Graph, Inputs
from cluster.graph.planner import shipping, staging
from cluster.graph.planner.locality import localize
from cluster.graph.planner.steps import lower, widest_fan
from cluster.model import Job, Observer, Plan, Runner
from cluster.options import Placement, Sizing, parse_size, require_range
from cluster.output.overwriting import is_pipe
from cluster.runtime import runners
from cluster.runtime.local import LocalRunner

# A task gathers this share of its memory at once: sorting, hashing and Python's objects multiply it.
BUDGET_SHARE = 32
# It holds that much back for each reducer that it feeds, so where it feeds many, they share.
REDUCERS_PER_BUDGET = 4


class Memo(NamedTuple):
    """As a count's, so that `cancel` and `down` remove the copies of a graph's pipes too."""

    spool: Copies


class Request(NamedTuple):
    """What it takes to collect a graph's job. It holds none of the user's functions."""

    outputs: dict[str, Channel]
    account: Account
    memo: Memo
    guard: GraphGuard


class Run:
    """Graphs with their inputs, checked and ready.

    The files in `written` are not read, and it raises if they may not be replaced. `script` defines the graphs.
    """

    left_on_server = False  # whether a later command could take up its job, which then needs the `copies`

    def __init__(
        self,
        outputs: Mapping[str, Graph],
        inputs: Mapping[str, Any],
        sizing: Sizing,
        written: Sequence[str] = (),
        copies: Copies | None = None,
        script: str | None = None,
    ) -> None:
        self._outputs, self._sizing = outputs, sizing
        self._budget = sizing.memory // BUDGET_SHARE // max(1, widest_fan(outputs) // REDUCERS_PER_BUDGET)
        self._program = lower(outputs, self._budget)
        self._account, self._copies = Account(), copies or TemporaryCopies()
        steps = self._program.inputs()
        for name, step in steps.items():
            if name not in inputs:
                others = f"the inputs given are {', '.join(map(repr, inputs))}" if inputs else "none was given"
                raise UsageError(f"step {step.number} reads an input named {name!r}, but {others}")
        self.endless = any(step.endless for step in steps.values())
        files = {name: each for name in steps if (each := sources.as_files(inputs[name]))}
        guard = self._guard = GraphGuard(steps, files)
        guard.protect([script] if script else [])
        if written and any(is_pipe(path) for each in files.values() for path in each.paths):
            trial = copy.deepcopy(guard)  # a pipe can't be read again, so the other paths are checked first
            for each in files.values():
                sources.search(each, [path for path in each.paths if not is_pipe(path)], trial, written, self._copies)
            for path in written:
                trial.check_before(path)
        given = partial(sources.given, account=self._account, copies=self._copies, guard=guard, outputs=written)
        self._inputs = {
            name: given(name, files.get(name, inputs[name]), endless=step.endless) for name, step in steps.items()
        }
        self._sources = [source for each in self._inputs.values() for source in each.sources]
        for path in written:
            guard.check_before(path)

    def lazily(self) -> dict[str, Result]:
        run, given = LazyRun(self._program, self._inputs, self._account), self._inputs.values()
        # An iterator may be endless without saying so. But if a file is refused, all the other records are asked for.
        reads_files = any(isinstance(each, FoundFiles) for each in given)
        keep = not self.endless and (reads_files or not any(each.flowing for each in given))
        result = partial(Result, self._account, self._guard, self._sources, keep=keep)
        return {name: result(Spool(), partial(run.pull, name)) for name in self._outputs}

    def plan(self, workers: int, *, same_host: bool, title: str = "", options: str = "") -> Plan:
        """On the `same_host`, nothing can be installed for the workers alone, so more of the user's code is sent."""
        program, shares = self._program, {}
        for name, step in program.inputs().items():
            with blamed(step.label):
                share = self._inputs[name].share(self._sizing, workers, self._budget)
            if share.files:
                program, tasks = localize(program, step, share.files, share.tasks, self._sizing, self._budget)
                share = share._replace(tasks=tasks)
            shares[name] = share
        with shipping.sending_source(program.functions(), neighbours=same_host):
            stages, outputs, numbers = staging.stage(program, shares, workers, self._budget, self._sizing.reducers)
        picture = formats.mermaid(self._outputs, numbers)
        title = title or f"a graph over {', '.join(self._inputs)}"
        request = Request(outputs, self._account, Memo(self._copies), self._guard)
        return Plan(stages, title, "graph", request, picture, options)

    @contextmanager
    def on(
        self, place: Placement | int, observer: Observer, title: str = "", options: str = ""
    ) -> Iterator[dict[str, Result]]:
        """Runs it to its end, on a placement or on that many threads, and gives the results as `finished` does."""
        if self.endless:
            raise UsageError(
                "a graph with an endless input runs only in this process; leave out workers, threads and url"
            )
        same_host = isinstance(place, int) or not runners.given_url(place)
        with _connect(place, observer) as runner:
            plan = self.plan(runner.workers(), same_host=same_host, title=title, options=options)
            job = runner.submit(plan)
            self.left_on_server = runner.outlives_caller()
            with finished(runner, job, plan, observer) as results:
                yield results


@checked
def run(
    outputs: Mapping[str, Graph],
    inputs: Inputs,
    *,
    threads: int | None = None,
    workers: int | None = None,
    url: str | None = None,
    queue: str = Placement.queue,
    maps: int | None = None,
    reducers: int | None = None,
    memory: int | str = config.DEFAULT_MEMORY,
    observer: Observer | None = None,
) -> dict[str, Result]:
    """Runs several graphs at once, by name. What they share is computed once.

    With none of `threads`, `workers` and `url`, they run in this thread as their results are read. Otherwise they have
    run when this returns: on threads, on local RQ workers, or on the server at `url`, helped by any `workers`.
    `maps` and `reducers` set the number of tasks for each input and for each later stage; `memory` is each task's.
    """
    prepared = Run(outputs, inputs, Sizing(maps, reducers, memory=parse_size("memory", memory)))
    if threads is not None:
        require_range("threads", threads, 1, 1024)
        if workers is not None or url is not None:
            raise UsageError("threads run without a server; leave out threads, or workers and url")
    elif workers is None and url is None:
        return prepared.lazily()
    with prepared.on(threads or Placement(url, queue, workers), observer or _Warnings()) as results:
        return results


@contextmanager
def finished(runner: Runner, job: Job, plan: Plan, observer: Observer) -> Iterator[dict[str, Result]]:
    """Waits for a job's results. The job is freed when the block ends, unless that is by a failure to write them."""
    request: Request = plan.request

    def free(error: Exception | None = None) -> None:
        job.free(None if error is None else str(error))
        request.memo.spool.remove()

    try:
        outcome = job.wait(observer)
    except ServerFull as error:
        free(error)  # what it holds is what fills the server
        raise
    request.account.refusals.update(outcome.refusals)
    request.account.tallies.update(outcome.tallies)
    reports = exchange.read_reports(job, request.outputs.values())
    try:
        census = exchange.census_of(reports)
    except JobFailed as failure:
        free(failure)
        raise
    try:
        results, read = {}, list(plan.sources().values())
        for name, channel in request.outputs.items():
            spool = Spool(census[channel.step].schema)
            for batch in channel.read(job, [0]):
                spool.add(batch)
            results[name] = Result(request.account, request.guard, read, spool)
        yield results
    except BrokenPipeError:  # the reader has all that it wants
        free()
        raise
    except BaseException:
        if runner.outlives_caller():
            observer.note(f"the result is kept for a day; `{job.command('wait')}` collects it")
        raise
    free()


class _Warnings(Observer):
    def note(self, message: str) -> None:
        logging.getLogger("cluster").warning(message)


def _connect(place: Placement | int, observer: Observer) -> AbstractContextManager[Runner]:
    if isinstance(place, Placement):
        return runners.connect(place, observer)
    return nullcontext(LocalRunner(place))
