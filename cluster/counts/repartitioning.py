"""Adds a stage between the maps and the reducers where they would exchange very many small blobs.

Each map sends a blob to each reducer, and a blob costs about as much as 64 kB of counts, however little it holds.
With the stage, a map divides its keys into a few groups of reducers only. A repartition task gathers one group from
some of the maps, and divides that among the group's reducers.
"""

from __future__ import annotations

import math
from typing import Any

from cluster.config import KIB
from cluster.model import Stage, Task
from cluster.tasks.settings import Repartitioning

FEW_BLOBS = 2500  # so many cost less than another stage
LARGE_BLOB = 64 * KIB  # of input; moving such a blob twice costs more than it saves
MOST_BLOBS = 2_000_000  # however large they are: each is a command to the one server, and a few requests to a bucket
LEAST_SAVING = 4  # times fewer blobs


def choose_layout(maps: int, reducers: int, size: int, tasks: int) -> tuple[int, int] | None:
    """Returns the groups, and the tasks for each, that make the fewest blobs with about `tasks` in all.

    Returns None if the maps should send straight to the reducers.
    """
    direct = maps * reducers
    if direct <= FEW_BLOBS or (size >= direct * LARGE_BLOB and direct <= MOST_BLOBS):
        return None
    tasks = min(tasks, reducers)
    groups = min(max(1, round(math.sqrt(reducers * tasks / maps))), tasks)
    lanes = min(tasks // groups, maps)  # a few tasks more than the workers would take a whole round
    return (groups, lanes) if LEAST_SAVING * (maps * groups + lanes * reducers) <= direct else None


def with_repartitioning(stages: list[Stage], size: int, tasks: int, shard: tuple[int, int]) -> list[Stage]:
    """Returns a count's stages, with a repartition stage if that pays. `tasks` is how many its data is worth."""
    *earlier, reducing = stages
    if (layout := choose_layout(len(earlier[-1].tasks), len(reducing.tasks), size, tasks)) is None:
        return stages
    groups, lanes = layout
    reducing = _changed(reducing, repartitioning=Repartitioning(groups, lanes, shard))
    return [
        *(_changed(stage, reducers=groups) for stage in earlier),
        Stage(
            "repartition",
            "cluster.tasks.stages:repartition_task",
            [Task()] * (groups * lanes),
            reducing.settings,
            reducing.needs,
        ),
        reducing._replace(needs=("repartition",)),
    ]


def _changed(stage: Stage, **fields: Any) -> Stage:
    """Changes a stage's settings for each size."""
    return stage._replace(settings={size: each._replace(**fields) for size, each in stage.settings.items()})
