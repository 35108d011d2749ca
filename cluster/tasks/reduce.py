"""The reduce task: sums one partition of the partial counts, and sorts it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from cluster.model import TaskContext
from cluster.ranking.shuffle import decode, encode
from cluster.ranking.summing import rank_partition
from cluster.tasks.pruning import require_same_choice
from cluster.tasks.settings import ReduceSettings


def reduce_task(context: TaskContext) -> None:

    settings: ReduceSettings = context.settings
    ranked = rank_partition(
        _partial_counts(context),
        settings.rows,
        rule=settings.rule,
        grouped=settings.grouped,
        memory=settings.memory,
        pulse=lambda: context.progress(0),
    )
    context.tally("tokens", ranked.tokens)
    context.tally("distinct", ranked.distinct)
    for chunk in ranked.chunks:
        context.emit(context.index, encode(chunk))
        context.progress(0)


def _partial_counts(context: TaskContext) -> Iterator[pa.RecordBatch]:
    blobs = context.read("map", context.index)
    if reducers := context.settings.pruned_reducers:
        require_same_choice(context, reducers)
        blobs = chain(context.read("bound", context.index), blobs)
    yield from map(decode, blobs)
