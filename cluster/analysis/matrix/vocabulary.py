"""Drops the columns of a matrix that `min_documents`, `min_count` or `top` leave out, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.analysis.matrix.sparse import Cells
from cluster.options import Rows, Rule
from cluster.ranking.counts import CHUNK_BYTES, Counts, Strings
from cluster.ranking.open_documents import closed
from cluster.ranking.summing import rank


def kept_cells(read: Callable[[], Iterator[Cells]], height: int, wanted: Rows, memory: int) -> list[Cells]:
    """Returns the blocks with only the keys that a ranking of them would show. Each call of `read` gives them all."""
    runs = np.zeros(height, np.int64)
    for block in read() if wanted.min_documents > 1 else ():
        np.add.at(runs, block.runs[:, 0], 1)
    sums = (part.to_arrow() for block in read() for each in _sums(block, runs > 1) for part in each.cut(CHUNK_BYTES))
    ranked = rank(
        closed(sums, False, memory // 8, lambda: None), wanted, rule=Rule(), grouped=False, memory=memory // 4
    )
    keys = pa.chunked_array([chunk["key"] for chunk in ranked.chunks], pa.large_string())
    kept = Strings.from_arrow(keys.combine_chunks().sort())
    return [block.keeping(kept) for block in read()]


def _sums(block: Cells, is_split: np.ndarray) -> Iterator[Counts]:
    """Yields each key's count and documents. A row that `is_split` among runs is an open document, as in a count."""
    rows, lengths = block.runs.T
    apart, size = np.repeat(is_split[rows], lengths), len(block.keys.offsets) - 1
    columns, counts = block.columns[~apart], block.counts[~apart]
    totals = np.bincount(columns, counts, size).astype(np.int64)
    yield Counts(None, block.keys, totals, np.bincount(columns, minlength=size))
    keys = block.keys.to_arrow().take(arrow.from_integers(block.columns[apart].astype(np.int64)))
    ids = ~np.repeat(rows, lengths * is_split[rows])
    yield Counts(None, Strings.from_arrow(keys), block.counts[apart].astype(np.int64), ids)
