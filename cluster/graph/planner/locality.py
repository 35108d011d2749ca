"""Leaves out the shuffle from a count of words by document, if no document lies in two tasks.

Such a count hardly shrinks as it is combined, so moving it would take longer than making it. Nothing is assumed of the
input: if the key is a file's name, tasks get whole files, and any other key is read beforehand, where that is cheap.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cluster.blobs.batching import batches_by_size
from cluster.graph.columnar.buckets import buckets_of
from cluster.graph.columnar.values import StepError
from cluster.graph.operators.base import OTHERS, Mapper
from cluster.graph.operators.local_reduce import LocalReduce
from cluster.graph.operators.reducers import Reduce
from cluster.graph.operators.tokens import CountEach
from cluster.graph.planner.steps import Program, Step
from cluster.graph.sources.files import DirectContext, Files, InputSummary, read_pieces
from cluster.inputs import splits
from cluster.inputs.formats import PARQUET, can_cut, type_of
from cluster.inputs.records import fields
from cluster.model import Piece, Source, Task
from cluster.options import Sizing

# The submitter works alone while it reads keys, and holds a hash of each.
MOST_PIECES = 4096
MOST_KEYS = 1 << 23
LARGEST_FILE_BUDGETS = 2  # a larger file is better shared out


def localize(
    program: Program, source: Step, files: Files, tasks: Sequence[Task], sizing: Sizing, budget: int
) -> tuple[Program, Sequence[Task]]:
    """Returns the program and one input's tasks, changed if possible to finish such counts in the input's stage."""
    keys = {step: key for step in program.steps.values() if (key := _key_in(source, step, program))}
    sources = list(dict.fromkeys(piece.source for task in tasks for piece in task.pieces))
    if not keys or not sources:
        return program, tasks
    key = min(keys.values(), key=len)
    # Tasks small enough to hold their counts in memory, and no fewer than there were.
    size = min(budget // splits.USUAL_COMPRESSION, sum(each.size for each in sources) // len(tasks)) + 1
    if files.name_column in key:
        if max(each.size for each in sources) > LARGEST_FILE_BUDGETS * budget:
            return program, tasks
        smaller = tasks if sizing.maps else _whole_files(sources, size)
        names = [piece.source.name for task in smaller for piece in task.pieces]
        apart = len(set(names)) == len(names) and len(smaller) <= MOST_PIECES
    else:
        if sum(each.size // size + 1 for each in sources) > MOST_PIECES:
            return program, tasks
        smaller = tasks if sizing.maps else splits.cut(sources, files.reading, Sizing(split_size=size), 1)
        apart = _is_cheap(key, files, sources, program.wanted()[source.id]) and _keys_are_apart(key, files, smaller)
    if not apart:
        return program, tasks
    local = {
        step.id: replace(step, action=LocalReduce(step.action, budget))
        for step, columns in keys.items()
        if isinstance(step.action, Reduce) and columns >= key
    }
    return replace(program, steps=program.steps | local), smaller


def _key_in(source: Step, step: Step, program: Program) -> frozenset[str]:
    """If `step` ends a count of each word, the columns of its key that come from `source` unchanged."""
    if not isinstance(step.action, Reduce) or step.window is not None:
        return frozenset()
    key, step = frozenset(step.action.keys), program.steps[step.inputs[0]]
    if not isinstance(step.action, CountEach):
        return frozenset()
    while isinstance(step.action, Mapper) and step.action.sets is not None:
        key, step = key.difference(step.action.sets), program.steps[step.inputs[0]]
    return key if step is source else frozenset()


def _whole_files(sources: Sequence[Source], size: int) -> list[Task]:
    groups = batches_by_size(sources, lambda source: source.size + splits.FILE_COST, size, overfill=True)
    return [Task([Piece(source, 0, source.size) for source in group]) for group in groups]


def _is_cheap(key: frozenset[str], files: Files, sources: Sequence[Source], wanted: frozenset[str]) -> bool:
    """Whether the key's columns can be read by themselves, and come out as they will in the tasks."""
    spellings = {fields.folded(name) for name in wanted - OTHERS - key}
    return spellings.isdisjoint(map(fields.folded, key)) and all(
        type_of(each, files.reading).format is PARQUET and can_cut(each, files.reading) for each in sources
    )


def _keys_are_apart(key: frozenset[str], files: Files, tasks: Sequence[Task]) -> bool:
    """Checks, by their hashes, that no key is in two tasks. A file's faults are left for its task to report."""
    summary, hashes, rows = InputSummary(), [], 0
    for number, task in enumerate(tasks, 1):
        own = [np.empty(0, np.int64)]
        try:
            for batch in read_pieces(DirectContext(task.pieces, summary), files, key):
                own.append(buckets_of(batch, sorted(key), 0))
                if (rows := rows + len(batch)) > MOST_KEYS:
                    return False
        except StepError:
            return False
        hashes.append(_distinct(own))
        # Looks at all so far each time their number has doubled, since a key that repeats mostly does so soon.
        if (number.bit_count() == 1 or number == len(tasks)) and len(_distinct(hashes)) < sum(map(len, hashes)):
            return False
    return not summary.refusals


def _distinct(parts: Sequence[np.ndarray]) -> np.ndarray:
    hashes = np.sort(np.concatenate(parts))
    return np.delete(hashes, np.flatnonzero(hashes[1:] == hashes[:-1]))
