"""Groups steps into the stages of a plan. It does no I/O.

A stage begins at an input, reducer, sort or join, and includes all the mappers that follow. A reducer's records are
hashed as they are written. Those of a sort or a join are stored as they are; once their size is known, a `route` stage
moves them only if it must. All the steps after a window run in one task, since sets follow the input's order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cluster.graph.columnar import packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.operators.base import OTHERS, Gatherer, Input, Mapper, Wanted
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
WINDOWS = "windows"
BUCKET_BITS = 20


@dataclass(frozen=True)
class Channel:
    """Says where the records of one step wait for one reader. Each of its buckets is a partition of the stage."""

    stage: str
    slot: int  # from 1, within the stage
    step: int
    buckets: int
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

    name: str
    function: str
    tasks: int
    budget: int
    steps: list[Step] = field(default_factory=list)
    incoming: list[Channel] = field(default_factory=list)  # for a step that gathers, one for each of its inputs
    routed: list[Channel] = field(default_factory=list)  # the same records, if the route stage moved them
    outgoing: list[Channel] = field(default_factory=list)
    files: Files | None = None
    columns: Wanted = OTHERS
    workers: int = 1

    def open_channel(self, step: int, buckets: int, **options: Any) -> Channel:
        self.outgoing.append(Channel(self.name, len(self.outgoing) + 1, step, buckets, **options))
        return self.outgoing[-1]


class Staging(NamedTuple):
    stages: list[Stage]
    outputs: dict[str, Channel]
    numbers: dict[str, list[int]]  # for each stage, the user's steps that it works on


def stage(
    program: Program, splits: Mapping[str, InputSplits], workers: int, budget: int, reducers: int | None
) -> Staging:
    """Plans the stages. `budget` is about how many bytes of records a task should gather at once."""
    specs: list[StageSpec] = []
    spec_of: dict[int, StageSpec] = {}
    sizes: dict[int, float] = {}  # a guess at each step's bytes; a task copes with any
    windows = StageSpec(WINDOWS, "window_task", 1, budget)
    wanted, used = program.wanted(), program.wanted(values=True)
    for step in program.steps.values():
        action = step.action
        size = splits[action.name].size if isinstance(action, Input) else max(sizes[each] for each in step.inputs)
        sizes[step.id] = size * GROWTH.get(type(action), 1)
        if isinstance(action, Input):
            cut = splits[action.name]
            spec = StageSpec(f"{step.number} input", "input_task", len(cut.tasks), budget)
            spec.files, spec.columns = cut.files, wanted[step.id]
            specs.append(spec)
        elif step.window is not None:
            spec = windows
            fed = {channel.step for channel in spec.incoming}
            outside = [each for each in dict.fromkeys(step.inputs) if spec_of[each] is not spec and each not in fed]
            spec.incoming += [spec_of[source].open_channel(source, 1) for source in outside]
        elif isinstance(action, Mapper):
            spec = spec_of[step.inputs[0]]
        else:
            tasks = reducers or min(MOST_TASKS, workers * max(1, round(size / (budget * workers))))
            assert isinstance(action, Gatherer)
            sources = [spec_of[source] for source in step.inputs]
            specs += _gathering(step, sources, action.uses(used[step.id]), tasks, workers, budget)
            spec = specs[-1]
        spec.steps.append(step)
        spec_of[step.id] = spec
    specs += [windows] if windows.steps else []

    outputs = {name: spec_of[end].open_channel(end, 1) for name, end in program.outputs.items()}
    kept = {channel.stage for channel in outputs.values()}
    numbers = {spec.name: sorted({step.number for step in spec.steps}) for spec in specs}
    return Staging([_stage(spec, splits, keep=spec.name in kept) for spec in specs], outputs, numbers)


def _gathering(
    step: Step, sources: Sequence[StageSpec], columns: Wanted, tasks: int, workers: int, budget: int
) -> list[StageSpec]:
    action = step.action
    if isinstance(action, Reducer):
        spec = StageSpec(f"{step.number} reduce", "reduce_task", tasks if action.keys else 1, budget)
        spec.incoming = [sources[0].open_channel(step.inputs[0], spec.tasks, by=action.keys, columns=columns)]
        return [spec]
    kind, sort = ("sort", action) if isinstance(action, Sort) else ("join", None)
    inputs = zip(sources, step.inputs, strict=True)
    incoming = [upstream.open_channel(source, tasks, sort=sort, columns=columns) for upstream, source in inputs]
    route = StageSpec(f"{step.number} route", "route_task", tasks, budget, [step], incoming, workers=workers)
    route.routed = [replace(channel, stage=route.name, slot=slot) for slot, channel in enumerate(incoming, 1)]
    return [route, replace(route, name=f"{step.number} {kind}", function="routed_task", steps=[], outgoing=[])]


def _stage(spec: StageSpec, splits: Mapping[str, InputSplits], *, keep: bool) -> Stage:
    head = spec.steps[0].action
    tasks = splits[head.name].tasks if isinstance(head, Input) else [Task()] * spec.tasks
    needs = tuple(dict.fromkeys(each.stage for each in spec.incoming + spec.routed if each.stage != spec.name))
    for step in spec.steps:
        shipping.pack(step, step.label)  # one by one, to name the one that can't travel
    function = f"cluster.graph.execution.tasks:{spec.function}"
    return Stage(spec.name, function, tasks, shipping.pack(spec, spec.name), needs, keep)
