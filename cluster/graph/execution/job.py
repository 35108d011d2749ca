"""A graph as a kind of job. Its run's value is a GraphResult for each output, by name."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cluster.errors import JobFailed, UsageError
from cluster.graph.columnar.store import BatchStore
from cluster.graph.execution import exchange
from cluster.graph.execution.results import GraphResult
from cluster.graph.planner.staging import Channel
from cluster.graph.sources.files import InputSummary
from cluster.inputs import report
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.model import JobKind, Plan, Stage

EACH = "{name}"  # in -o, it stands for each output's name


@dataclass(frozen=True)
class GraphJob(Kind):
    """Runs graphs that have been planned, or else `lazily` in this thread."""

    name = JobKind.GRAPH
    inputs: Sequence[str]
    outputs: Mapping[str, Channel] = field(default_factory=dict)
    drawing: str | None = None
    given_stages: Sequence[Stage] = ()
    lazily: Callable[[], dict[str, GraphResult]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the stages, so that collecting the job needs none of the user's functions."""
        return vars(self) | {"given_stages": ()}

    def execute(self, run: Run) -> dict[str, GraphResult]:
        if self.lazily:
            results = self.lazily()
            summary = next(iter(results.values())).summary
            run.refused, run.tallies = list(summary.refusals), summary.tallies
            return results
        job = run.finish(self, lambda: self.given_stages)
        reports = exchange.read_reports(job, self.outputs.values())
        try:
            schemas = exchange.schemas_of(reports)
        except JobFailed as error:
            run.free(job, error)  # the graph is at fault, so there is no result to keep
            raise
        summary, results = InputSummary(set(run.refusals), run.tallies), {}
        for name, channel in self.outputs.items():
            store = BatchStore(schemas[channel.step].schema)
            for batch in channel.read(job, [0]):
                store.add(batch)
            results[name] = GraphResult(summary, run.inputs, self.inputs, store)
        return results

    def described(self, plan: Plan) -> Plan:
        return plan._replace(drawing=self.drawing)

    def files_for(self, output: str | None) -> dict[str, str]:
        return files_of([output] if output else [], self.outputs)

    def empty_inputs(self, run: Run) -> list[str]:
        return next(iter(run.value.values())).empty_inputs()

    def has_rows(self, run: Run) -> bool:
        return any(len(batch) for result in run.value.values() for batch in result.batches())

    def write(self, run: Run, table: str, output: str) -> list[str]:
        return run.value[table].write_unguarded(output)

    def terms(self) -> Mapping[str, str]:
        return {report.SEE_DRY_RUN: ""}


def files_of(given: Sequence[str], outputs: Collection[str]) -> dict[str, str]:
    """Returns the file that the values of -o give each output. With none, the only output is printed."""
    files = {}
    for each in given:
        name, named, path = each.partition("=")
        if named and name in outputs:
            files[name] = path
        elif EACH in each or len(outputs) == 1:
            files |= {name: each.replace(EACH, name) for name in outputs if name not in files}
    distinct = {os.path.realpath(path) for path in files.values()}
    if len(given) > len(files) or (len(distinct) < len(outputs) and len(outputs) > 1):
        raise UsageError(
            f"give one file to each output ({', '.join(outputs)}): \0-o\0 NAME=FILE, or \0-o\0 'out/{EACH}.csv'"
        )
    return files
