"""From steps to a plan of stages. Pure, but for pickling.

A stage begins at an input or at a step that gathers, and runs on through all the mappers that follow. A reducer's
records are hashed as they are written. Those of a sort or a join are stored as they are; once their size is known, a
`route` stage moves them only if it must. All the steps after a window share one task, since sets follow the input's
order.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cluster.graph.execution.exchange import Channel
from cluster.graph.execution.files import Files
from cluster.graph.execution.sources import Share
from cluster.graph.graph import Input
from cluster.graph.operators.base import OTHERS, Gatherer, Mapper, Wanted
from cluster.graph.operators.reducers import Combine, Reduce
from cluster.graph.operators.sorting import Sort
from cluster.graph.planner import shipping
from cluster.graph.planner.steps import Program, Step
from cluster.model import Stage, Task

MOST_TASKS = 1024  # in a stage that gathers: each of them reads a report from every task before it
USUAL_COMBINING = 4  # how much smaller a reducer's partial results are than its records
WINDOWS = "windows"


@dataclass
class Work:
    """What the tasks of a stage do."""

    name: str
    function: str
    tasks: int
    budget: int
    steps: list[Step] = field(default_factory=list)
    feeds: list[Channel] = field(default_factory=list)  # for a step that gathers, one for each of its inputs
    routed: list[Channel] = field(default_factory=list)  # the same records, if the route stage moved them
    channels: list[Channel] = field(default_factory=list)
    files: Files | None = None
    columns: Wanted = OTHERS
    workers: int = 1

    def open_channel(self, step: int, buckets: int, **options: Any) -> Channel:
        self.channels.append(Channel(self.name, len(self.channels) + 1, step, buckets, **options))
        return self.channels[-1]


class Staging(NamedTuple):
    stages: list[Stage]
    outputs: dict[str, Channel]
    numbers: dict[str, list[int]]  # for each stage, the user's steps that it works on


def stage(program: Program, shares: Mapping[str, Share], workers: int, budget: int, reducers: int | None) -> Staging:
    """`budget` is about how many bytes of records a task should gather at once."""
    works: list[Work] = []
    homes: dict[int, Work] = {}
    sizes: dict[int, int] = {}  # a guess at each step's bytes; a task copes with any
    windows = Work(WINDOWS, "window_task", 1, budget)
    wanted, used = program.wanted(), program.wanted(values=True)
    for step in program.steps.values():
        action = step.action
        size = shares[action.name].size if isinstance(action, Input) else max(sizes[each] for each in step.inputs)
        sizes[step.id] = size // USUAL_COMBINING if isinstance(action, Combine) else size
        if isinstance(action, Input):
            share = shares[action.name]
            work = Work(f"{step.number} input", "input_task", len(share.tasks), budget)
            work.files, work.columns = share.files, wanted[step.id]
            works.append(work)
        elif step.window is not None:
            work = windows
            fed = {channel.step for channel in work.feeds}
            outside = [each for each in dict.fromkeys(step.inputs) if homes[each] is not work and each not in fed]
            work.feeds += [homes[source].open_channel(source, 1) for source in outside]
        elif isinstance(action, Mapper):
            work = homes[step.inputs[0]]
        else:
            tasks = reducers or min(MOST_TASKS, workers * max(1, round(size / (budget * workers))))
            assert isinstance(action, Gatherer)
            sources = [homes[source] for source in step.inputs]
            works += _gathering(step, sources, action.uses(used[step.id]), tasks, workers, budget)
            work = works[-1]
        work.steps.append(step)
        homes[step.id] = work
    works += [windows] if windows.steps else []

    outputs = {name: homes[end].open_channel(end, 1) for name, end in program.outputs.items()}
    kept = {channel.stage for channel in outputs.values()}
    numbers = {work.name: sorted({step.number for step in work.steps}) for work in works}
    return Staging([_stage(work, shares, keep=work.name in kept) for work in works], outputs, numbers)


def _gathering(
    step: Step, sources: Sequence[Work], columns: Wanted, tasks: int, workers: int, budget: int
) -> list[Work]:
    action = step.action
    if isinstance(action, Reduce):
        work = Work(f"{step.number} reduce", "reduce_task", tasks if action.keys else 1, budget)
        by = action.keys if work.tasks > 1 else None
        work.feeds = [sources[0].open_channel(step.inputs[0], work.tasks, by=by, columns=columns)]
        return [work]
    kind, sort = ("sort", action) if isinstance(action, Sort) else ("join", None)
    inputs = zip(sources, step.inputs, strict=True)
    feeds = [home.open_channel(source, tasks, sort=sort, columns=columns) for home, source in inputs]
    route = Work(f"{step.number} route", "route_task", tasks, budget, [step], feeds, workers=workers)
    route.routed = [replace(feed, stage=route.name, slot=slot) for slot, feed in enumerate(feeds, 1)]
    return [route, replace(route, name=f"{step.number} {kind}", function=f"{kind}_task", steps=[], channels=[])]


def _stage(work: Work, shares: Mapping[str, Share], *, keep: bool) -> Stage:
    head = work.steps[0].action
    tasks = shares[head.name].tasks if isinstance(head, Input) else [Task()] * work.tasks
    needs = tuple(dict.fromkeys(each.stage for each in work.feeds + work.routed if each.stage != work.name))
    for step in work.steps:
        shipping.pack(step, step.label)  # one by one, to name the one that can't travel
    return Stage(
        work.name, f"cluster.graph.execution.tasks:{work.function}", tasks, shipping.pack(work, work.name), needs, keep
    )
