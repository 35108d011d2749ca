"""Leaves out the shuffle from a reducer of words by document, if no document lies in two tasks.

Such records hardly shrink as they are combined, so moving them takes about as long as making them. Nothing is assumed
of the input: its keys are read beforehand, which is cheap in Parquet.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cluster.graph.columnar.buckets import buckets_of
from cluster.graph.columnar.values import StepError
from cluster.graph.operators.base import Mapper, Wanted
from cluster.graph.operators.mappers import Tokenizer
from cluster.graph.operators.reducers import LocalReduce, Reducer
from cluster.graph.planner.steps import Program, Step
from cluster.graph.sources.data import InputSplits
from cluster.graph.sources.files import DirectContext, Files, InputSummary, read_pieces
from cluster.inputs import splits
from cluster.inputs.formats import PARQUET, type_of
from cluster.inputs.records import fields
from cluster.model import Task
from cluster.options import Sizing

# The submitter works alone while it reads keys, and holds a hash of each.
MOST_PIECES = 4096
MOST_KEYS = 1 << 23


def localize(program: Program, source: Step, given: InputSplits, budget: int) -> tuple[Program, InputSplits]:
    """Returns the program and one input's tasks, changed if possible to finish such a reducer in the input's stage."""
    sources = list(dict.fromkeys(piece.source for task in given.tasks for piece in task.pieces))
    # Tasks small enough to hold their words in memory, and no fewer than there were.
    size = min(budget // splits.USUAL_COMPRESSION, given.size // len(given.tasks)) + 1
    if not (files := given.files) or not sources or len(sources) + given.size // size > MOST_PIECES:
        return program, given
    for step in program.steps.values():
        if (
            isinstance(step.action, Reducer)
            and step.action.combines
            and (key := _document_key(source, step, program) - {files.name_column})
            and _has_one_spelling(key, program.wanted()[source.id])
            and all(type_of(each, files.reading)[:2] == (PARQUET, None) for each in sources)  # and not compressed
            and _keys_are_apart(key, files, tasks := splits.cut(sources, files.reading, Sizing(split_size=size), 1))
        ):
            local = replace(step, action=LocalReduce(step.action, budget))
            return replace(program, steps=program.steps | {step.id: local}), given._replace(tasks=tasks)
    return program, given


def _document_key(source: Step, step: Step, program: Program) -> Wanted:
    """Returns the columns of a reducer's key that come unchanged from `source`, through a Tokenizer."""
    assert isinstance(step.action, Reducer)
    key, has_words = frozenset(step.action.keys), False
    while isinstance((step := program.steps[step.inputs[0]]).action, Mapper) and step.action.sets is not None:
        key = key.difference(step.action.sets)
        has_words |= type(step.action) is Tokenizer
    return key if has_words and step is source else frozenset()


def _has_one_spelling(key: Wanted, wanted: Wanted) -> bool:
    """Whether no step names these columns in another letter case, so that by themselves they are read the same."""
    return set(map(fields.folded, key)).isdisjoint(map(fields.folded, wanted - key))


def _keys_are_apart(key: Wanted, files: Files, tasks: Sequence[Task]) -> bool:
    """Checks, by their hashes, that no key is in two tasks. A file's faults are left for its task to report."""
    summary, seen, rows = InputSummary(), [], 0
    for number, task in enumerate(tasks, 1):
        own = [np.empty(0, np.int64)]
        try:
            for batch in read_pieces(DirectContext(task.pieces, summary), files, key):
                own.append(buckets_of(batch, sorted(key), 0))
                if (rows := rows + len(batch)) > MOST_KEYS:
                    return False
        except StepError:
            return False
        seen.append(np.unique(np.concatenate(own)))
        # Looks at all so far each time their number has doubled, since a key that repeats mostly does so soon.
        if (number.bit_count() == 1 or number == len(tasks)) and not np.diff(np.sort(np.concatenate(seen))).all():
            return False
    return not summary.refusals
