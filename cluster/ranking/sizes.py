"""Joins the rankings of a range of sizes into one, with the column `size`."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.ranking.counts import Strings


def join_sizes(
    rankings: Sequence[Iterable[pa.RecordBatch]], sizes: range | None, grouped: bool
) -> Iterator[pa.RecordBatch]:
    """Yields the rows by group, and then by size. Without `sizes` there is one ranking, which stays as it is."""
    if sizes is None:
        yield from rankings[0]
        return
    sized = [_with_size(ranking, size, grouped) for size, ranking in zip(sizes, rankings, strict=True)]
    for batches in [_by_group(sized)] if grouped else sized:
        yield from batches


def _with_size(ranking: Iterable[pa.RecordBatch], size: int, grouped: bool) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, ranking):
        yield batch.add_column(int(grouped), "size", arrow.from_numbers(np.full(len(batch), size, np.int64)))


def _by_group(rankings: list[Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Holds a batch of each ranking. Each round yields the batch that ends first, and all rows before its end."""
    heads = {place: head for place, ranking in enumerate(rankings) if (head := next(ranking, None))}
    while heads:
        groups = {place: Strings.from_arrow(head["group"]) for place, head in heads.items()}
        last_group, last_place = min((groups[place].at(len(head) - 1), place) for place, head in heads.items())
        parts = []
        for place, head in list(heads.items()):
            search = bisect_right if place <= last_place else bisect_left
            if end := search(range(len(head)), last_group, key=groups[place].at):
                parts.append(head.slice(0, end))
                if rest := head.slice(end) or next(rankings[place], None):
                    heads[place] = rest
                else:
                    del heads[place]
        yield parts[0] if len(parts) == 1 else pa.concat_batches(parts).sort_by("group")  # which is stable
