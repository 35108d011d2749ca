"""The map task: counts its pieces of the input, and scatters the partial counts over the reducers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from cluster.model import TaskContext
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.matching import matching
from cluster.ranking.shuffle import scatter
from cluster.ranking.totals import GroupSums, remainders
from cluster.tasks.pruning import filter_of, first_counts
from cluster.tasks.reading import counter_for
from cluster.tasks.settings import GROUP_SUMS_MEMORY, OVERLAPS, MapSettings
from cluster.text.counting import TextCounter


@contextmanager
def map_sink(context: TaskContext) -> Iterator[TextCounter | None]:
    """Gives the counter for the task's text, or None if its bound task has counted all that can be printed."""
    settings: MapSettings = context.settings
    pruning = settings.pruning

    def send(batch: pa.RecordBatch) -> None:
        for partition, blob in scatter(batch, settings.reducers, settings.shard):
            context.emit(partition, blob)

    left_out = None  # for each group, its windows less those that were sent

    def send_kept(batch: pa.RecordBatch) -> None:
        assert pruning
        for rows in matching([Counts.from_arrow(batch)], pruning.rows.match):
            context.tally("tokens", -rows.counts.sum())  # the bound task has tallied these, and so will the reducers
            if left_out:
                left_out.add_rows(rows.to_arrow(), -1)
            send(rows.to_arrow())

    buckets = filter_of(context) if pruning else None
    if pruning and not buckets:
        for batch in first_counts(context, context.index):
            send_kept(batch)
        yield None
        return
    if buckets and settings.group_totals:
        left_out = GroupSums(GROUP_SUMS_MEMORY, lambda sums: send(remainders(sums, settings.rule.documents)))
        buckets.on_windows = lambda offsets, names, windows: left_out.add(
            Counts(None, Strings(offsets, names), windows)
        )
    counter = counter_for(context, send_kept if pruning else send, buckets)
    yield counter
    counter.finish()
    if counter.spans_groups:
        context.tally(OVERLAPS)
    if buckets and left_out:
        buckets.report_windows()
        left_out.flush()
