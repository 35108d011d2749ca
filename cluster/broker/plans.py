"""Stores a plan as the fields of a hash, so that a worker fetches only its own task."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cluster.model import Plan, Stage, StageShapes, Task
from cluster.scheduler.ledger import TaskId


class Assignment(NamedTuple):
    """What a worker needs to run one task."""

    function: str
    settings: Any
    task: Task
    stages: StageShapes
    refused: frozenset[str]


def encode(plan: Plan) -> dict[bytes, bytes | str]:
    fields: dict[bytes, bytes | str] = {b"plan": pickle.dumps(plan._replace(stages=()))}
    fields[b"stages"] = json.dumps(plan.shapes())
    for number, stage in enumerate(plan.stages):
        fields[b"stage:%d" % number] = pickle.dumps(stage._replace(tasks=()))
        fields.update({b"task:%d:%d" % (number, index): pickle.dumps(task) for index, task in enumerate(stage.tasks)})
    fields.update({holders_field(path): json.dumps(tasks) for path, tasks in plan.holders().items()})
    return fields


def decode(fields: Mapping[bytes, bytes]) -> Plan:
    stages = []
    for number, count in json.loads(fields[b"stages"]).values():
        tasks = [pickle.loads(fields[b"task:%d:%d" % (number, index)]) for index in range(count)]
        stages.append(pickle.loads(fields[b"stage:%d" % number])._replace(tasks=tasks))
    return pickle.loads(fields[b"plan"])._replace(stages=stages)


def fields_for(task: TaskId) -> list[bytes]:
    return [b"stages", b"stage:%d" % task[0], b"task:%d:%d" % task]


def assignment(values: Sequence[bytes], refused: frozenset[str], checksums: Mapping[str, str]) -> Assignment:
    """Builds an assignment from the values of `fields_for`."""
    shapes, pickled_stage, pickled_task = values
    stage: Stage = pickle.loads(pickled_stage)
    task = pickle.loads(pickled_task).with_checksums(checksums)
    return Assignment(stage.function, stage.settings, task, json.loads(shapes), refused)


def holders_field(path: str) -> bytes:
    return b"holders:" + os.fsencode(path)
