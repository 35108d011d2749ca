"""Merges the reducers' sorted runs, in the submitter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from cluster.options import Rows, Rule
from cluster.ranking.counts import Counts
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import merge_runs
from cluster.ranking.summaries import is_summary, summary


def merge(
    runs: Sequence[Iterable[pa.RecordBatch]], rows: Rows, *, rule: Rule, grouped: bool
) -> Iterator[pa.RecordBatch]:
    """Yields the final rows, from the runs of reducers that were given the same `rows` and have no key in common."""
    chunked = [map(Counts.from_arrow, run) for run in runs]
    if is_summary(rows):
        yield from summary(chain.from_iterable(chunked), rows, grouped)
    else:
        yield from map(Counts.to_arrow, RowFilter(rows.top).apply(merge_runs(chunked, grouped)))
