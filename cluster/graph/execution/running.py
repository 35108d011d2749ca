"""Runs graphs: lazily in this thread, or as a plan on threads or workers."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from cluster.errors import UsageError
from cluster.graph.columnar.store import BatchStore
from cluster.graph.drawing import formats
from cluster.graph.execution.job import GraphJob
from cluster.graph.execution.lazy import LazyRun
from cluster.graph.execution.results import GraphResult
from cluster.graph.execution.schemas import naming_step
from cluster.graph.nodes import GraphNode, numbered
from cluster.graph.operators.reducers import Reducer
from cluster.graph.planner import shipping, staging
from cluster.graph.planner.locality import localize
from cluster.graph.planner.steps import lower
from cluster.graph.sources.data import FileData, as_files, is_followed, open_input, search_of, share_versions
from cluster.graph.sources.files import InputSummary
from cluster.jobs.destination import Destination
from cluster.jobs.driver import concluded
from cluster.jobs.inputs import Inputs
from cluster.jobs.run import Request, Run
from cluster.model import Observer, Runner
from cluster.options import Placement, Reading, Sizing
from cluster.runtime import runners
from cluster.runtime.local import LocalRunner
from cluster.runtime.spools import Spool, TemporarySpool

# A task's budget is the bytes of records that it gathers at once. Sorting, hashing and Python's objects multiply it.
BUDGETS_PER_MEMORY = 32
# It holds a budget back for each reducer that it feeds, so in a graph with many, each budget is smaller.
REDUCERS_PER_BUDGET = 4


class GraphRun:
    """One run of some graphs, with its inputs found and checked.

    It raises if the `destination` may not be written. `script` defines the graphs.
    """

    def __init__(
        self,
        outputs: Mapping[str, GraphNode],
        inputs: Mapping[str, Any],
        sizing: Sizing,
        destination: Destination | None = None,
        spool: Spool | None = None,
        script: str | None = None,
    ) -> None:
        self._outputs, self._sizing = outputs, sizing
        reducers = sum(isinstance(node.action, Reducer) for node in numbered(outputs))
        self._budget = sizing.memory // BUDGETS_PER_MEMORY // max(1, reducers // REDUCERS_PER_BUDGET)
        self._program, steps = lower(outputs, self._budget)
        self._summary, self._destination = InputSummary(), destination or Destination()
        for name, step in steps.items():
            if name not in inputs:
                others = f"the inputs given are {', '.join(map(repr, inputs))}" if inputs else "none was given"
                raise UsageError(f"step {step.number} reads an input named {name!r}, but {others}")
        self.endless = any(step.endless for step in steps.values())
        files = {name: copy.copy(each) for name in steps if (each := as_files(inputs[name]))}
        for name, each in files.items():
            each.whole_files |= steps[name].action.whole_files  # type: ignore[attr-defined]
        searched = {name: each for name, each in files.items() if not (steps[name].endless and is_followed(each))}
        self._read = Inputs(list(map(search_of, searched.values())), spool or TemporarySpool())
        self._read.protect([*([script] if script else []), *(path for each in files.values() for path in each.paths)])
        self._destination.check()
        found = dict(zip(searched, self._read.find(self._destination.guard, Observer()), strict=True))
        self._inputs = {
            name: (step, open_input(name, files.get(name, inputs[name]), self._summary, found.get(name)))
            for name, step in steps.items()
        }
        share_versions(data for _, data in self._inputs.values())

    def lazily(self) -> dict[str, GraphResult]:
        run, given = LazyRun(self._program, self._inputs, self._summary), [data for _, data in self._inputs.values()]
        # An iterator may be endless without saying so. But if a file is refused, all the other records are asked for.
        reads_files = any(isinstance(each, FileData) for each in given)
        keep = not self.endless and (reads_files or not any(each.may_block for each in given))
        result = partial(GraphResult, self._summary, self._read, list(self._inputs), keep=keep)
        return {name: result(BatchStore(), partial(run.pull, name)) for name in self._outputs}

    def planned(self, workers: int, *, same_host: bool) -> GraphJob:
        """Plans the job. Workers on the `same_host` are also sent the modules beside the user's script."""
        program, splits = self._program, {}
        for step, data in self._inputs.values():
            with naming_step(step.label):
                cut = data.split(self._sizing, workers, self._budget)
            splits[step.id] = cut if self._sizing.maps else localize(program, step, cut, self._budget)
        functions = [step.action.function.call for step in program.values() if step.action.function]
        with shipping.sending_source(functions, neighbours=same_host):
            stages, channels, working = staging.stage(program, splits, workers, self._budget, self._sizing.reducers)
        outputs = {name: channels[name] for name in self._outputs}  # in the user's order
        picture = json.dumps(formats.nodes_of(self._outputs, working))
        return GraphJob(Reading(), self._sizing, list(self._inputs), outputs, picture, stages)

    @contextmanager
    def on(self, place: Placement | int, observer: Observer, title: str = "") -> Iterator[Run]:
        """Runs the job to its end, on a placement or on that many threads."""
        if self.endless:
            raise UsageError(
                "a graph with an endless input runs only in this process; leave out workers, threads and url"
            )
        same_host = isinstance(place, int) or not runners.given_url(place)
        connection = nullcontext(LocalRunner(place)) if isinstance(place, int) else runners.connect(place, observer)
        with connection as runner:
            kind = self.planned(runner.workers(), same_host=same_host)
            with self._concluded(kind, runner, observer, title or f"a graph over {', '.join(self._inputs)}") as run:
                yield run

    def here(self, read: Callable[[GraphResult], None], observer: Observer) -> AbstractContextManager[Run]:
        """Runs it lazily, as a job in which each result is `read` to its end."""

        def read_all() -> dict[str, GraphResult]:
            for result in (results := self.lazily()).values():
                read(result)
            return results

        kind = GraphJob(Reading(), self._sizing, list(self._inputs), lazily=read_all)
        return self._concluded(kind, LocalRunner(), observer, "")

    def _concluded(self, kind: GraphJob, runner: Runner, observer: Observer, title: str) -> AbstractContextManager[Run]:
        return concluded(Run(runner, Request(kind, self._read, self._destination, title), observer))
