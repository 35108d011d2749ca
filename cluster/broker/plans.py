"""Stores a plan as the fields of a hash, so that a worker fetches only its own task."""

from __future__ import annotations

import io
import json
import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cluster.model import Attachment, Plan, Stage, StageShapes, Task
from cluster.options.tokenizer_file import TokenizerFile
from cluster.scheduler.ledger import TaskId

Fetch = Callable[[bytes], bytes]  # reads one more field of the hash

_fetched: dict[bytes, TokenizerFile | Attachment] = {}  # those of the last stage that had any, by field


class Assignment(NamedTuple):
    """What a worker needs to run one task."""

    function: str
    settings: Any
    task: Task
    stages: StageShapes
    refused: frozenset[str]
    memory: int


def encode(plan: Plan) -> dict[bytes, bytes | str]:
    fields: dict[bytes, bytes | str] = {holders_field(path): json.dumps(some) for path, some in plan.holders().items()}
    fields[b"plan"] = _dumps(plan._replace(stages=()), fields)
    fields[b"stages"] = json.dumps(plan.shapes())
    for number, stage in enumerate(plan.stages):
        fields[b"stage:%d" % number] = _dumps(stage._replace(tasks=()), fields)
        fields.update({b"task:%d:%d" % (number, index): pickle.dumps(task) for index, task in enumerate(stage.tasks)})
    return fields


def decode(fields: Mapping[bytes, bytes]) -> Plan:
    stages = []
    for number, count in json.loads(fields[b"stages"]).values():
        tasks = [pickle.loads(fields[b"task:%d:%d" % (number, index)]) for index in range(count)]
        stages.append(_loads(fields[b"stage:%d" % number], fields.__getitem__)._replace(tasks=tasks))
    return _loads(fields[b"plan"], fields.__getitem__)._replace(stages=stages)


def fields_for(task: TaskId) -> list[bytes]:
    return [b"stages", b"stage:%d" % task[0], b"task:%d:%d" % task]


def assignment(values: Sequence[bytes], refused: frozenset[str], pins: Mapping[str, str], fetch: Fetch) -> Assignment:
    """Builds an assignment from the values of `fields_for`."""
    shapes, pickled_stage, pickled_task = values
    stage: Stage = _loads(pickled_stage, fetch)
    task = pickle.loads(pickled_task).with_pins(pins)
    return Assignment(stage.function, stage.settings, task, json.loads(shapes), refused, stage.memory)


def holders_field(path: str) -> bytes:
    return b"holders:" + os.fsencode(path)


def _dumps(value: Plan | Stage, fields: dict[bytes, bytes | str]) -> bytes:
    """Pickles a value. A tokenizer or an attachment has megabytes, so it gets a field of its own, once for the job."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> bytes | None:
            if isinstance(part, TokenizerFile):
                part.read()  # so that its pickle has the content
            elif not isinstance(part, Attachment):
                return None
            if (field := f"large:{part.digest if isinstance(part, Attachment) else part}".encode()) not in fields:
                fields[field] = pickle.dumps(part)
            return field

    Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _loads(pickled: bytes, fetch: Fetch) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, field: bytes) -> TokenizerFile | Attachment:
            used[field] = used.get(field) or _fetched.get(field) or pickle.loads(fetch(field))
            return used[field]

    used: dict[bytes, TokenizerFile | Attachment] = {}
    value = Unpickler(io.BytesIO(pickled)).load()
    if used:
        _fetched.clear()
        _fetched.update(used)
    return value
