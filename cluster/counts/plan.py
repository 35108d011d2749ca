"""The request for a count, and the plan of map and reduce tasks that it becomes. Nothing here runs a job."""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cluster import config
from cluster.counts.destination import Destination
from cluster.counts.pruning import most_tasks, pruning_for
from cluster.counts.repartitioning import with_repartitioning
from cluster.counts.request import Search
from cluster.errors import Refusal
from cluster.inputs import splits
from cluster.inputs.discovery.search import Found
from cluster.model import JobKind, Plan, Source, Stage, Task
from cluster.options import Reading, Rows, Rule, Sizing, describe
from cluster.output.overwriting import OutputGuard
from cluster.output.parts import PartsFolder
from cluster.runtime.spools import Spool
from cluster.tasks.settings import MapSettings, Pruning, ReduceSettings

Shard = tuple[int, int]  # (i, n): the i-th of n equal parts of the keys
WHOLE = (0, 1)
MOST_SPLIT_AT_ONCE = 64


class Submission(NamedTuple):
    """What a later `wait` or `resume` needs to finish a count as its submitter would have."""

    search: Search
    left_out: Found  # with no sources: the plan has them
    spool: Spool
    shown: Rows
    guard: OutputGuard


class CountRequest(NamedTuple):
    """What to count and how. It is kept on the server with the job."""

    sources: Sequence[Source]
    rule: Rule
    reading: Reading
    rows: Rows
    sizing: Sizing
    title: str = ""
    shard: Shard = WHOLE
    destination: Destination = Destination()
    refusals: Sequence[Refusal] = ()  # of earlier passes; their files are not among the sources
    submission: Submission | None = None  # None for a watcher's count
    sizes: range | None = None  # as CountSpec.sizes
    folder: PartsFolder | None = None  # if the output is one
    whole: bool = False  # the client gets every row, to store them
    group_totals: bool = False  # as CountSpec.group_totals

    @property
    def drafts_folder(self) -> PartsFolder | None:
        """The output folder, if each reducer's rows are final. For --top, sums and --columns, they are not."""
        rows = self.rows
        return None if rows.top or rows.totals or rows.classes or rows.columns or self.whole else self.folder

    @property
    def kind(self) -> JobKind:
        return JobKind.COUNT


def plan_count(request: CountRequest, workers: int) -> Plan:
    memory = request.sizing.memory
    if sizes := request.sizes:
        stages = _shared(
            {
                rule.window: _stages(_one_size(request, rule, sizes), workers, memory)
                for rule in request.rule.each(sizes)
            }
        )
    else:
        stages = _stages(request, workers, memory)
    size = splits.text_size(request.sources, request.reading) // request.shard[1]
    size //= 16 if stages[0].name == "bound" else 1  # pruning leaves few keys to shuffle
    worth = splits.default_reducers(size, request.sizes[-1] if request.sizes else request.rule.window, workers)
    stages = with_repartitioning(stages, size, worth, request.shard)
    title = request.title or f"{len(request.sources):,} files"
    if request.shard != WHOLE:
        title += f" (pass {request.shard[0] + 1} of {request.shard[1]})"
    spool = request.submission.spool.folder if request.submission else None
    destination = request.destination
    return Plan(
        stages,
        title,
        request._replace(sources=()),
        options=shlex.join(["-o", destination.output]) if destination.output else "",
        spool=spool,
        settings=describe(request.rule, request.reading.by, request.sizes),
        destination=str(destination),
        watched=request.submission is None,
    )


def _one_size(request: CountRequest, rule: Rule, sizes: range) -> CountRequest:
    """Returns the request of one size of a range. The sizes share a map's memory, and longer windows get more of it."""
    memory = max(request.sizing.memory * rule.window // sum(sizes), config.LEAST_MEMORY)
    return request._replace(rule=rule, sizing=replace(request.sizing, memory=memory))


def _shared(plans: Mapping[int, Sequence[Stage]]) -> list[Stage]:
    """Joins each size's stages by name. A task that reads files serves all the sizes, and any other task serves one."""
    shared = []
    for stage in max(reversed(list(plans.values())), key=len):  # those of the largest size, or the largest pruned one
        own = {size: each for size, stages in plans.items() for each in stages if each.name == stage.name}
        if stage.name not in ("bound", "map"):
            numbered = ((size, *task) for size, each in own.items() for task in enumerate(each.tasks))
            stage = stage._replace(
                tasks=[Task(argument=(size, index, task.argument)) for size, index, task in numbered]
            )
        settings = {size: each.settings for size, each in own.items()}
        shared.append(stage._replace(function=f"cluster.tasks.sizes:{stage.name}_task", settings=settings))
    return shared


def _stages(request: CountRequest, workers: int, reducer_memory: int) -> list[Stage]:
    sources, rule, reading, sizing = request.sources, request.rule, request.reading, request.sizing
    # Files' counts are never mixed in a map, so only a field's values widen its keys.
    width = rule.window + (reading.by not in ((), ("file",)))
    size = splits.text_size(sources, reading) // request.shard[1]
    pruning = pruning_for(sources, size, rule, reading, request.rows, sizing) if request.shard == WHOLE else None
    maps = splits.cut(sources, reading, sizing, workers, 1 if pruning else width)
    if pruning and not (sizing.maps or sizing.split_size) and len(maps) > (most := most_tasks(size, workers)):
        maps = splits.cut(sources, reading, Sizing(maps=most), workers)
    if rule.documents:
        maps = splits.numbering_cut_files(maps)
    if pruning:  # fewer keys cross the server; for one --top, fewer than for words
        size, width = (size, 1) if pruning.top and not reading.by else (size // 4, width)
    reducers = sizing.reducers or splits.default_reducers(size, width, workers)
    mapping = MapSettings(rule, reading, sizing.memory, reducers, request.shard, pruning)
    reducing = ReduceSettings(rule, request.rows, bool(reading.by), reducer_memory, reducers, bool(pruning))
    reducing = reducing._replace(folder=request.drafts_folder, sized=bool(request.sizes), by=reading.by)
    if request.group_totals and reducing.grouped and not reducing.folder:
        mapping, reducing = mapping._replace(group_totals=True), reducing._replace(group_totals=True)
    before = _pruning_stages(maps, mapping, pruning, workers) if pruning else []
    needs = tuple(stage.name for stage in before)
    return [
        *before,
        Stage("map", "cluster.tasks.map:map_task", maps, mapping, needs[1:]),
        Stage("reduce", "cluster.tasks.reduce:reduce_task", [Task()] * reducers, reducing, (*needs, "map"), keep=True),
    ]


def _pruning_stages(maps: Sequence[Task], settings: MapSettings, pruning: Pruning, workers: int) -> list[Stage]:
    # For --top, one task must choose the cut for all the slices.
    tasks, slices = 1 if pruning.top else min(workers, pruning.slices), pruning.slices
    selecting = [Task(argument=range(n * slices // tasks, (n + 1) * slices // tasks)) for n in range(tasks)]
    return [
        Stage("bound", "cluster.tasks.pruning:bound_task", maps, settings),
        Stage("select", "cluster.tasks.pruning:select_task", selecting, settings, ("bound",)),
    ]


def request_of(plan: Plan) -> CountRequest:
    """Returns a plan's request. It is stored without its sources, since the plan's tasks name them all."""
    return plan.request_as(CountRequest)._replace(sources=list(plan.sources().values()))


def all_shards(first: Shard) -> list[Shard]:
    """Returns this shard, and then the others of its size."""
    return [first, *((index, first[1]) for index in range(first[1]) if index != first[0])]


def smaller_shards(shards: list[Shard], excess: float | None) -> list[Shard]:
    """Divides shards that were `excess` times too large for the server. Returns none if that can't help."""
    if excess is None or shards[0][1] * 2 > config.MOST_PASSES:
        return []
    # The first division went by an estimate, so if it fell short it did so by little.
    ways = min(max(2, math.ceil(excess)), MOST_SPLIT_AT_ONCE) if shards == [WHOLE] else 2
    return [(index + way * parts, parts * ways) for index, parts in shards for way in range(ways)]
