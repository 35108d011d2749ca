"""Adds the columns of --columns to a ranking's final rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.model import GroupTotals
from cluster.options import Rule
from cluster.ranking.counts import Counts
from cluster.ranking.vocabulary import token_column


def with_columns(
    batches: Iterable[pa.RecordBatch], names: Sequence[str], rule: Rule, totals: GroupTotals, size: int | None = None
) -> Iterator[pa.RecordBatch]:
    """Appends the named columns. `rank` and `coverage` run over the given rows, and start anew in each group.

    A ranking without groups has its total under the group "".
    """
    group, rank, covered = None, 0, 0  # of the last row so far
    for batch in filter(len, batches):
        counts = arrow.numbers_of(batch["count"])
        groups, lengths = Counts.from_arrow(batch).group_runs()
        starts = lengths.cumsum() - lengths
        ranks = np.arange(1, len(batch) + 1) - np.repeat(starts, lengths)
        sums = np.cumsum(counts)
        sums -= np.repeat(sums[starts] - counts[starts], lengths)
        if groups[0] == group:
            ranks[: lengths[0]] += rank
            sums[: lengths[0]] += covered
        group, rank, covered = groups[-1], ranks[-1], sums[-1]
        tokens = np.repeat([totals[name, size] for name in groups], lengths)
        columns = {"rank": ranks, "per_million": counts * 1e6 / tokens, "coverage": sums / tokens}
        for name in names:
            is_figure = name in columns
            added = arrow.from_numbers(columns[name]) if is_figure else token_column(name, batch["key"], rule.tokenizer)
            batch = batch.append_column(name, added)
        yield batch
