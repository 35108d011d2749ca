"""Leaves out the shuffle from a reducer of words by document, if no document lies in two tasks.

Such records hardly shrink as they are combined, so moving them takes about as long as making them. Nothing is assumed
of the input: its keys are read beforehand, which is cheap in Parquet.
"""

from __future__ import annotations

from collections.abc import Sequence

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
from cluster.inputs.records.fields import folded
from cluster.model import Task
from cluster.options import Sizing

# The submitter works alone while it reads keys, and holds a hash of each.
MOST_PIECES = 4096
MOST_KEYS = 1 << 23


def localize(program: Program, source: Step, given: InputSplits, budget: int) -> InputSplits:
    """Returns an input's tasks. If they can be cut so that they finish such a reducer, its step is changed too."""
    sources = list(dict.fromkeys(piece.source for task in given.tasks for piece in task.pieces))
    # Tasks small enough to hold their words in memory, and no fewer than there were.
    size = min(budget // splits.USUAL_COMPRESSION, given.size // len(given.tasks)) + 1
    if not (files := given.files) or not sources or len(sources) + given.size // size > MOST_PIECES:
        return given
    for step in program.values():
        if (
            isinstance(reducer := step.action, Reducer)
            and reducer.combines
            and (key := _document_key(source, step, reducer, program) - {files.name_column})
            # Read alone, a column that a step also names in another letter case might be another one.
            and set(map(folded, key)).isdisjoint(map(folded, source.wanted - key))
            and all(type_of(each, files.reading)[:2] == (PARQUET, None) for each in sources)  # and not compressed
            and _keys_are_apart(key, files, tasks := splits.cut(sources, files.reading, Sizing(split_size=size), 1))
        ):
            step.action = LocalReduce(reducer, budget)
            return given._replace(tasks=tasks)
    return given


def _document_key(source: Step, step: Step, reducer: Reducer, program: Program) -> Wanted:
    """Returns the columns of a reducer's key that come unchanged from `source`, through a Tokenizer."""
    key, has_words = frozenset(reducer.keys), False
    while isinstance(mapper := (step := program[step.inputs[0]]).action, Mapper) and mapper.sets is not None:
        key = key.difference(mapper.sets)
        has_words |= type(mapper) is Tokenizer
    return key if has_words and step is source else frozenset()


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
