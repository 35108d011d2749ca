"""The reduce task: sums one partition of the partial counts, and sorts it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from cluster.errors import ClusterError
from cluster.model import TaskContext
from cluster.output.parts import Draft, PartsFolder
from cluster.ranking.filtering import schema
from cluster.ranking.groups import split_groups, split_schema
from cluster.ranking.open_documents import closed
from cluster.ranking.shuffle import decode, encode, pack
from cluster.ranking.sizes import join_sizes
from cluster.ranking.summing import Ranked, merge, rank_partition
from cluster.ranking.totals import GroupSums
from cluster.tasks.repartition import blobs_for_reducer
from cluster.tasks.settings import GROUP_SUMS_MEMORY, ReduceSettings


def reduce_task(context: TaskContext) -> None:
    """Emits the sorted rows. If the job has an output folder, a first blob names the draft that holds them instead."""
    settings: ReduceSettings = context.settings
    ranked, draft = _rank(context), None
    if settings.folder:
        try:
            if settings.folder.is_open():
                draft = write_run(settings.folder, _pulsed(context, ranked), settings)
        except ClusterError:
            ranked = _rank(context)  # for the client, which writes the draft or says why nobody can
        context.emit(context.index, json.dumps(draft).encode())
    context.tally("tokens", ranked.tokens)
    context.tally("distinct", ranked.distinct)
    for chunk in _pulsed(context, ranked):
        context.emit(context.index, encode(chunk))


def write_run(folder: PartsFolder, run: Iterable[pa.RecordBatch], settings: ReduceSettings) -> Draft:
    """Writes one reducer's rows to a draft."""
    rows = merge([run], settings.rows, rule=settings.rule, grouped=settings.grouped)
    sizes = range(settings.rule.window, settings.rule.window + 1) if settings.sized else None
    columns = schema(settings.rows, settings.grouped, settings.sized)
    batches = (split_groups(batch, settings.by) for batch in join_sizes([rows], sizes, settings.grouped))
    return folder.write(batches, split_schema(columns, settings.by))


def _pulsed(context: TaskContext, ranked: Ranked) -> Iterator[pa.RecordBatch]:
    for chunk in ranked.chunks:
        yield chunk
        context.progress(0)


def _rank(context: TaskContext) -> Ranked:
    settings: ReduceSettings = context.settings
    batches: Iterable[pa.RecordBatch] = map(decode, blobs_for_reducer(context))
    if settings.group_totals:
        sums = GroupSums(GROUP_SUMS_MEMORY, lambda some: context.emit(settings.reducers, pack(some)))
        batches = sums.passing(batches)
    memory, pulse = settings.memory, partial(context.progress, 0)
    if settings.rule.documents:
        memory //= 2
        batches = closed(batches, settings.grouped, memory, pulse)
    return rank_partition(batches, settings.rows, rule=settings.rule, memory=memory, pulse=pulse)
