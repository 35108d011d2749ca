"""Chooses a matrix's columns: those of `vocabulary`, or those that `min_documents`, `min_count` and `top` keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from cluster.analysis.matrix.sparse import Cells
from cluster.errors import UsageError
from cluster.inputs.records.arrays import take
from cluster.options import Rows, Rule
from cluster.ranking.counts import CHUNK_BYTES, Counts, Strings
from cluster.ranking.open_documents import closed
from cluster.ranking.summing import rank


def checked_keys(vocabulary: list[str], rule: Rule, sizes: range | None) -> tuple[Strings, list[int]]:
    """Returns the keys in code point order, and the place of each. Refuses one that would always get zeros."""
    places = {key: place for place, key in enumerate(sorted(vocabulary))}
    if len(places) < len(vocabulary):
        raise UsageError(f"`vocabulary` holds {Counter(vocabulary).most_common(1)[0][0]!r} twice; give each key once")
    for key in vocabulary if rule.has_plain_words else ():
        if key.count(" ") + 1 not in (sizes or [rule.window]) or not (rule.keep_case or key == key.lower()):
            raise UsageError(
                f"`vocabulary` holds {key!r}, which this rule never gives; "
                "give the \0--ngram\0 and \0--keep-case\0 that the keys were made with"
            )
    return Strings.of(places), [places[key] for key in vocabulary]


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
    keys = take(block.keys.to_arrow(), block.columns[apart])
    ids = ~np.repeat(rows, lengths * is_split[rows])
    yield Counts(None, Strings.from_arrow(keys), block.counts[apart].astype(np.int64), ids)
