"""Chooses which rows of a ranking are shown, and in which columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa

from cluster.options import Rows, Rule
from cluster.ranking.counts import Counts
from cluster.ranking.matching import matching
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.summaries import is_summary, subtotals, summary
from cluster.ranking.vocabulary import with_unused

_TYPES = dict.fromkeys(["group", "key", "text"], pa.large_string())
_TYPES |= dict.fromkeys(["per_million", "coverage", "dispersion"], pa.float64())


def schema(rows: Rows, grouped: bool, sized: bool = False) -> pa.Schema:
    """Returns the final rows' columns: `group` and `size` if asked for, `key` unless totals are, `count`, and more."""
    wanted = {"group": grouped, "size": sized, "key": not rows.totals, "count": True, "documents": rows.documents}
    return pa.schema([(name, _TYPES.get(name, pa.int64())) for name in [*filter(wanted.get, wanted), *rows.columns]])


def select(batches: Iterable[pa.RecordBatch], rows: Rows, *, rule: Rule, grouped: bool) -> Iterator[pa.RecordBatch]:
    """Applies `rows`, but for its columns, to a complete, sorted ranking. It reads no further than it must."""
    chunks: Iterable[Counts] = map(Counts.from_arrow, batches)
    if rows.lists_unused(rule):
        chunks = with_unused(chunks, rule.tokenizer)
    if rows.max_count is not None:
        chunks = (part for chunk in chunks for part in chunk.where(chunk.counts <= rows.max_count))
    chunks = matching(chunks, rows.match)
    if is_summary(rows):
        return summary(subtotals(chunks, rows, rule), rows, grouped)
    return map(Counts.to_arrow, RowFilter.of(rows, rule).apply(chunks))
