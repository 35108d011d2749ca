"""Groups steps into the stages of a plan. It does no I/O.

A stage begins at an input, reducer, sort or join, and includes all the mappers that follow. A reducer's records are
hashed as they are written. Those of a sort or a join are stored as they are; once their size is known, a `route` stage
moves them only if it must. All the steps after a window run in one task, since sets follow the input's order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cluster.graph.columnar import packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.operators.base import OTHERS, Mapper, Wanted
from cluster.graph.operators.mappers import Tokenizer
from cluster.graph.operators.reducers import Combine, Reducer
from cluster.graph.operators.sorting import Sort
from cluster.graph.planner import shipping
from cluster.graph.planner.steps import Program, Step
from cluster.graph.sources.data import InputSplits
from cluster.graph.sources.files import Files
from cluster.model import Job, Stage, Task, TaskContext

MOST_TASKS = 1024  # in a stage that gathers: each of them reads a report from every task before it
# How many times as large as its input a step's output usually is. Files are mostly compressed.
GROWTH: dict[type, float] = {Tokenizer: 4, Combine: 1 / 4}
BUCKET_BITS = 20


@dataclass(frozen=True)
class Channel:
    """Says where the records of one step wait for one reader. Each of its buckets is a partition of the stage."""

    stage: str
    slot: int  # from 1, within the stage
    step: int
    buckets: int = 1
    by: tuple[str, ...] = ()  # equal keys share a bucket; with none, the buckets keep the records' order
    sort: Sort | None = None  # records get a PLACE, and a sample of them goes to one more bucket
    columns: Wanted = OTHERS  # the rest stay behind, and are read as None

    def partition(self, bucket: int) -> int:
        return self.slot << BUCKET_BITS | bucket

    def read(self, place: TaskContext | Job, buckets: Iterable[int]) -> Iterator[Batch]:
        for bucket in buckets:
            yield from map(packing.decode, place.read(self.stage, self.partition(bucket)))


@dataclass
class StageSpec:
    """The settings of a stage: the steps that its tasks run, and the channels that they read and write."""

    name: str  # its last word says what the tasks do
    tasks: int
    budget: int  # about how many bytes of records a task should gather at once
    workers: int
    steps: list[Step] = field(default_factory=list)
    incoming: list[Channel] = field(default_factory=list)  # for a step that gathers, one for each of its inputs
    outgoing: list[Channel] = field(default_factory=list)
    routed: Sequence[Channel] = ()  # the incoming records, if the route stage moved them
    files: Files | None = None

    def open_channel(self, step: int, **options: Any) -> Channel:
        self.outgoing.append(Channel(self.name, len(self.outgoing) + 1, step, **options))
        return self.outgoing[-1]


def stage(
    program: Program, splits: Mapping[int, InputSplits], workers: int, budget: int, reducers: int | None
) -> tuple[list[Stage], dict[str, Channel], dict[int, list[str]]]:
    """Returns the stages, each output's channel, and the names of the stages that work on each of the user's steps.

    `splits` has the tasks of each input, by its step.
    """
    specs: list[StageSpec] = []
    spec_of: dict[int, StageSpec] = {}
    sizes = {id: float(cut.size) for id, cut in splits.items()}  # a guess at each step's bytes; a task copes with any
    windows = StageSpec("windows", 1, budget, workers)

    def begin(step: Step, work: str, tasks: int, **settings: Any) -> StageSpec:
        specs.append(StageSpec(f"{step.number} {work}", tasks, budget, workers, **settings))
        return specs[-1]

    def channels(step: Step, **options: Any) -> list[Channel]:
        return [
            spec_of[each].open_channel(each, columns=step.action.uses(step.used), **options) for each in step.inputs
        ]

    for id, step in program.items():
        action, size = step.action, max(sizes[each] for each in step.inputs or [id])
        sizes[id] = size * GROWTH.get(type(action), 1)
        tasks = reducers or min(MOST_TASKS, workers * max(1, round(size / (budget * workers))))
        if cut := splits.get(id):
            spec = begin(step, "input", len(cut.tasks), files=cut.files)
        elif step.window:
            spec = windows
            for source in step.inputs:
                if spec_of[source] is not spec and all(each.step != source for each in spec.incoming):
                    spec.incoming.append(spec_of[source].open_channel(source))
        elif isinstance(action, Mapper):
            spec = spec_of[step.inputs[0]]
        elif isinstance(action, Reducer):
            tasks = tasks if action.keys else 1
            spec = begin(step, "reduce", tasks, incoming=channels(step, buckets=tasks, by=action.keys))
        else:
            sort = action if isinstance(action, Sort) else None
            incoming = channels(step, buckets=tasks, sort=sort)
            route = begin(step, "route", tasks, incoming=incoming, steps=[step])
            route.routed = [replace(each, stage=route.name, slot=slot) for slot, each in enumerate(incoming, 1)]
            spec = begin(step, "sort" if sort else "join", tasks, incoming=incoming, routed=route.routed)
        spec.steps.append(step)
        spec_of[id] = spec
    if windows.steps:
        specs.append(windows)

    outputs = {name: spec_of[id].open_channel(id) for id, step in program.items() for name in step.outputs}
    stages = []
    working: dict[int, list[str]] = defaultdict(list)
    for spec in specs:
        for step in spec.steps:
            shipping.pack(step, step.label)  # one by one, to name the one that can't travel
            working[step.number].append(spec.name)
        cut = splits.get(spec.steps[0].id)
        stages.append(
            Stage(
                spec.name,
                "cluster.graph.execution.tasks:run_task",
                cut.tasks if cut else [Task()] * spec.tasks,
                shipping.pack(spec, spec.name),
                tuple(sorted({each.stage for each in [*spec.incoming, *spec.routed]} - {spec.name})),
                any(step.outputs for step in spec.steps),
            )
        )
    return stages, outputs, working
