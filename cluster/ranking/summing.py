"""Turns partial counts into a ranking: in one process, or a partition in each reducer and then a merge."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa

from cluster import config
from cluster.options import Rows, Rule
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts
from cluster.ranking.matching import matching
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import merge_on_threads, merge_runs
from cluster.ranking.summaries import is_summary, subtotals, summary


@dataclass(frozen=True)
class Ranked:
    chunks: Iterator[pa.RecordBatch]  # sorted; can be read once
    tokens: int  # this and the next are taken before any filter
    distinct: int  # a key counts once for each group that has it


def rank(batches: Iterable[pa.RecordBatch], rows: Rows, *, rule: Rule, grouped: bool, memory: int) -> Ranked:
    """Sums and ranks counts that come in any order and may repeat a key, into the columns of `schema`.

    A negative count takes away from the others. A key whose sum is zero is gone.
    """
    ranked = rank_partition(batches, rows, rule=rule, memory=memory)
    if is_summary(rows):
        return replace(ranked, chunks=summary(map(Counts.from_arrow, ranked.chunks), rows, grouped, memory // 2))
    return ranked


def rank_partition(
    batches: Iterable[pa.RecordBatch],
    rows: Rows,
    *,
    rule: Rule,
    memory: int,
    pulse: Callable[[], None] = lambda: None,
) -> Ranked:
    """Ranks one partition into a run for `merge`. `pulse` is called often, and may raise."""
    tokens = 0

    def chunks() -> Iterator[Counts]:
        nonlocal tokens
        for chunk in map(Counts.from_arrow, batches):
            tokens += int(chunk.counts.sum())
            yield chunk

    row_filter = RowFilter.of(rows, rule)
    if is_summary(rows) or rows.match is not None:
        adder = Adder(memory // 2, pulse)
        sums = matching(adder.sums(chunks()), rows.match, pulse)
        if is_summary(rows):
            sums, row_filter = subtotals(sums, rows, rule), RowFilter()
        run = Adder(memory // 2, pulse).ranking(sums, row_filter)
    else:
        adder = Adder(memory, pulse)
        run = adder.ranking(chunks(), row_filter)
    return Ranked(map(Counts.to_arrow, run), tokens, adder.distinct)


def merge(
    runs: Sequence[Iterable[pa.RecordBatch]], rows: Rows, *, rule: Rule, grouped: bool
) -> Iterator[pa.RecordBatch]:
    """Yields the final rows, from the runs of reducers that were given the same `rows` and have no key in common."""
    chunked = [map(Counts.from_arrow, run) for run in runs]
    if is_summary(rows):
        yield from summary(chain.from_iterable(chunked), rows, grouped)
    else:
        is_short = rows.top or len(runs) < 2
        merged = merge_runs(chunked) if is_short else merge_on_threads([*chunked], config.cores())
        yield from map(Counts.to_arrow, RowFilter(rows.top).apply(merged))
