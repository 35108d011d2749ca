"""Adds the columns of --columns to a ranking's final rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.ranking.counts import Counts
from cluster.ranking.runs import spilled

Tokens = Mapping[str, int]  # before any filter, for each group; a ranking without groups has the one group ""


def with_columns(batches: Iterable[pa.RecordBatch], names: Sequence[str], tokens: Tokens) -> Iterator[pa.RecordBatch]:
    """Appends the named columns. `rank` and `coverage` run over the given rows, and start anew in each group."""
    group, rank, covered = None, 0, 0  # of the last row so far
    for batch in filter(len, batches):
        counts = arrow.numbers_of(batch["count"])
        groups, starts = _groups(batch)
        lengths = np.diff(starts, append=len(batch))
        ranks = np.arange(1, len(batch) + 1) - np.repeat(starts, lengths)
        sums = np.cumsum(counts)
        sums -= np.repeat(sums[starts] - counts[starts], lengths)
        if groups[0] == group:
            ranks[: lengths[0]] += rank
            sums[: lengths[0]] += covered
        group, rank, covered = groups[-1], ranks[-1], sums[-1]
        totals = np.repeat([tokens[name] for name in groups], lengths) if set(names) - {"rank"} else 1
        columns = {"rank": ranks, "per_million": counts * 1e6 / totals, "coverage": sums / totals}
        for name in names:
            batch = batch.append_column(name, arrow.from_numbers(columns[name]))
        yield batch


def tokens_of_groups(batches: Iterable[pa.RecordBatch]) -> tuple[Iterator[pa.RecordBatch], Tokens]:
    """Adds up each group of a complete ranking. Returns its rows too, which wait in a temporary file."""
    tokens = Counter[str]()

    def tallied() -> Iterator[Counts]:
        for batch in filter(len, batches):
            groups, starts = _groups(batch)
            sums = np.add.reduceat(arrow.numbers_of(batch["count"]), starts)
            tokens.update(dict(zip(groups, sums.tolist(), strict=True)))
            yield Counts.from_arrow(batch)

    return map(Counts.to_arrow, spilled(tallied()).drain()), tokens


def _groups(batch: pa.RecordBatch) -> tuple[list[str], np.ndarray]:
    """Returns the groups in a batch, and the row at which each starts."""
    chunk = Counts.from_arrow(batch)
    starts = chunk.group_starts() or [0]
    return [chunk.groups.at(row).decode() if chunk.groups else "" for row in starts], np.array(starts)
