"""The map and reduce tasks that a count becomes. Nothing here runs a job."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cluster import config
from cluster.counts.pruning import most_tasks, pruning_for
from cluster.counts.repartitioning import with_repartitioning
from cluster.inputs import splits
from cluster.inputs.formats import type_of
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.model import Source, Stage, Task
from cluster.options import Rows, Rule, Sizing
from cluster.output.parts import PartsFolder
from cluster.tasks.settings import MapSettings, Pruning, ReduceSettings

Shard = tuple[int, int]  # (i, n): the i-th of n equal parts of the keys
WHOLE = (0, 1)
MOST_SPLIT_AT_ONCE = 64
READING_STAGES = ("sample", "bound", "map")  # they have the same tasks


@dataclass(frozen=True)
class CountSpec(Kind):
    """What a count's tasks depend on."""

    rule: Rule
    shown: Rows  # the rows that are printed or written
    sizes: range | None = None  # of --ngram 1-5; the rule is then that of the largest
    group_totals: bool = False  # whether the client is to learn each group's total
    whole: bool = False  # the client gets every row, to store them
    folder: PartsFolder | None = None  # where the reducers write their rows, if they do
    shard: Shard = WHOLE  # the keys of this pass

    @property
    def sent(self) -> Rows:
        """The rows that the reducers keep."""
        return Rows() if self.whole else self.shown

    def planned(self, run: Run) -> Sequence[Stage]:
        return plan_count(self, run.sources, run.runner.workers())


def plan_count(count: CountSpec, sources: Sequence[Source], workers: int) -> list[Stage]:
    counts: dict[int | None, CountSpec] = {None: count}
    if sizes := count.sizes:
        counts = {rule.window: _one_size(count, rule, sizes) for rule in count.rule.each(sizes)}
    stages = _shared({size: _stages(one, sources, workers, count.sizing.memory) for size, one in counts.items()})
    size = splits.text_size(sources, count.reading) // count.shard[1]
    size //= 1 if stages[0].name == "map" else 16  # pruning leaves few keys to shuffle
    worth = splits.default_reducers(size, count.rule.window, workers)
    return with_repartitioning(stages, size, worth, count.shard)


def _one_size(count: CountSpec, rule: Rule, sizes: range) -> CountSpec:
    """Returns the count of one size of a range. The sizes share a map's memory, and longer windows get more of it."""
    memory = max(count.sizing.memory * rule.window // sum(sizes), config.LEAST_MEMORY)
    return replace(count, rule=rule, sizing=replace(count.sizing, memory=memory))


def _shared(plans: Mapping[int | None, Sequence[Stage]]) -> list[Stage]:
    """Joins each size's stages by name. A task that reads files serves all the sizes, and any other task serves one."""
    shared = []
    for stage in max(reversed(list(plans.values())), key=len):  # those of the largest size, or the largest pruned one
        own = {size: each for size, stages in plans.items() for each in stages if each.name == stage.name}
        if stage.name not in READING_STAGES:
            numbered = ((size, *task) for size, each in own.items() for task in enumerate(each.tasks))
            stage = stage._replace(
                tasks=[Task(argument=(size, index, task.argument)) for size, index, task in numbered]
            )
        settings = {size: each.settings for size, each in own.items()}
        shared.append(stage._replace(settings=settings))
    return shared


def _stages(count: CountSpec, sources: Sequence[Source], workers: int, reducer_memory: int) -> list[Stage]:
    rule, reading, sizing = count.rule, count.reading, count.sizing
    # Files' counts are never mixed in a map, so only a field's values widen its keys.
    width = rule.window + (reading.by not in ((), ("file",)))
    size = splits.text_size(sources, reading) // count.shard[1]
    pruning = pruning_for(sources, size, rule, reading, count.sent, sizing) if count.shard == WHOLE else None
    maps = splits.cut(sources, reading, sizing, workers, 1 if pruning else width)
    if pruning and not (sizing.maps or sizing.split_size) and len(maps) > (most := most_tasks(size, workers)):
        maps = splits.cut(sources, reading, Sizing(maps=most), workers)
    if rule.documents:
        maps = splits.numbering_cut_files(maps)
    if pruning:  # fewer keys cross the server; for one --top, fewer than for words
        size, width = (size, 1) if pruning.rows.top and not reading.by else (size // 4, width)
    reducers = sizing.reducers or splits.default_reducers(size, width, workers)
    totals = count.group_totals and bool(reading.by) and not count.folder
    mapping = MapSettings(rule, reading, sizing.memory, reducers, count.shard, pruning, totals)
    reducing = ReduceSettings(rule, count.sent, bool(reading.by), reducer_memory, reducers)
    reducing = reducing._replace(folder=count.folder, sized=bool(count.sizes), group_totals=totals, by=reading.by)
    before = _pruning_stages(maps, mapping, pruning, workers) if pruning else []
    return [
        *before,
        _stage("map", maps, mapping, *(["bound", "select"] if pruning else [])),
        _stage("reduce", [Task()] * reducers, reducing, "map")._replace(keep=True),
    ]


def _pruning_stages(maps: Sequence[Task], settings: MapSettings, pruning: Pruning, workers: int) -> list[Stage]:
    # For --top, one task must choose the cut for all the slices.
    tasks, slices = 1 if pruning.rows.top else min(workers, pruning.slices), pruning.slices
    selecting = [Task(argument=range(n * slices // tasks, (n + 1) * slices // tasks)) for n in range(tasks)]
    select = _stage("select", selecting, settings, "bound")
    if not pruning.candidates:
        return [_stage("bound", maps, settings), select]
    # Parsing JSON costs more than scanning its text, so there the reader takes the sample.
    is_json = all(type_of(piece.source, settings.reading).format.is_json for task in maps for piece in task.pieces)
    sampling = settings._replace(reading=replace(settings.reading, stride=pruning.stride)) if is_json else settings
    return [
        _stage("sample", maps, sampling),
        _stage("choose", [Task()], settings, "sample"),
        _stage("bound", maps, settings, "choose"),
        select,
    ]


def _stage(name: str, tasks: Sequence[Task], settings: Any, *needs: str) -> Stage:
    return Stage(name, f"cluster.tasks.stages:{name}_task", tasks, settings, needs)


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
