"""Sums over many keys, for --totals and --classes.

A subtotal is a row of counts whose key is a class of characters, or is empty for a total. Each reducer has its own for
the same group, so no --top or --min-count can apply until they have been added up.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from cluster.config import DEFAULT_MEMORY
from cluster.options import Rows, Rule
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.row_filter import RowFilter


def is_summary(rows: Rows) -> bool:
    return rows.totals or rows.classes


def subtotals(chunks: Iterable[Counts], rows: Rows, rule: Rule) -> Iterator[Counts]:
    """Yields a subtotal for each row that holds no stop word."""
    for chunk in RowFilter(stopwords=rows.stopwords, rule=rule).apply(chunks):
        yield Counts(chunk.groups, Strings.blank(len(chunk)) if rows.totals else _classes(chunk.keys), chunk.counts)


def summary(
    chunks: Iterable[Counts], rows: Rows, grouped: bool, memory: int = DEFAULT_MEMORY
) -> Iterator[pa.RecordBatch]:
    """Yields the final rows, from subtotals in any order."""
    row_filter = RowFilter(rows.top, rows.min_count)
    if not rows.totals:
        yield from map(Counts.to_arrow, Adder(memory).ranking(chunks, row_filter))
    elif not grouped:
        total = sum(int(chunk.counts.sum()) for chunk in chunks)
        yield Counts(None, Strings.blank(1), np.array([total], np.int64)).to_arrow().select(["count"])
    else:
        # Ranked as if they were keys, the largest groups come first; as groups again, they sort by name.
        as_keys = (Counts(None, chunk.texts[0], chunk.counts) for chunk in chunks)
        largest = Adder(memory // 2).ranking(as_keys, row_filter)
        as_groups = (Counts(chunk.keys, Strings.blank(len(chunk)), chunk.counts) for chunk in largest)
        for chunk in Adder(memory // 2).ranking(as_groups, RowFilter()):
            yield chunk.to_arrow().select(["group", "count"])


def _classes(characters: Strings) -> Strings:
    from cluster.text import char_class

    coded = characters.to_arrow().dictionary_encode()
    return Strings.from_arrow(Strings.of(map(char_class, coded.dictionary.to_pylist())).to_arrow().take(coded.indices))
