"""The map task: counts its pieces of the input, and scatters the partial counts over the reducers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import pyarrow as pa

from cluster import arrow
from cluster.inputs.texts import reader_for
from cluster.model import TaskContext
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.shuffle import scatter
from cluster.ranking.totals import GroupSums, remainders
from cluster.tasks.pruning import filter_of
from cluster.tasks.settings import GROUP_SUMS_MEMORY, OVERLAPS, MapSettings
from cluster.text.counting import TextCounter
from cluster.text.documents.counter import DocumentIds


def map_task(context: TaskContext) -> None:
    reader = cast(TaskContext, SecondRead(context)) if context.settings.pruning else context
    with map_sink(context) as sink:
        if sink:
            reader_for(context.settings.rule)(reader, context.settings.reading, sink)


@contextmanager
def map_sink(context: TaskContext) -> Iterator[TextCounter | None]:
    """Gives the counter for the task's text, or None if its bound task has counted everything already."""
    settings: MapSettings = context.settings
    if settings.rule.pattern is not None:
        context.uses("pattern")
    if settings.rule.tokenizer is not None:
        context.uses("tokenizer")
    buckets = filter_of(context) if settings.pruning else None
    if settings.pruning and not buckets:
        yield None
        return

    def send(batch: pa.RecordBatch) -> None:
        for partition, blob in scatter(batch, settings.reducers, settings.shard):
            context.emit(partition, blob)

    left_out = None  # for each group, its windows less those that were counted
    if buckets and settings.group_totals:
        left_out = GroupSums(GROUP_SUMS_MEMORY, lambda sums: send(remainders(sums, settings.rule.documents)))
        buckets.on_windows = lambda offsets, names, windows: left_out.add(
            Counts(None, Strings(offsets, names), windows)
        )

    def emit(batch: pa.RecordBatch) -> None:
        if buckets:  # the bound task has tallied these tokens, and so will the reducers
            context.tally("tokens", -int(arrow.numbers_of(batch["count"]).sum()))
        if left_out:
            left_out.add_rows(batch, -1)
        send(batch)

    grouped = bool(settings.reading.by)
    memory = settings.memory // 2 if buckets else settings.memory  # as in the bound task, whose pages it can then reuse
    ids = DocumentIds(context.index, context.argument)
    counter = TextCounter(settings.rule, grouped=grouped, memory=memory, emit=emit, buckets=buckets, ids=ids)
    yield counter
    counter.finish()
    if counter.spans_groups:
        context.tally(OVERLAPS)
    if buckets and left_out:
        buckets.report_windows()
        left_out.flush()


class SecondRead:
    """A task's context for reading files again, which have been tallied once."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context

    def tally(self, name: str, amount: int = 1) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
