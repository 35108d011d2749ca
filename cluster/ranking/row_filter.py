"""Applies stop words, --min-count, --min-documents and --top to rows of counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from cluster.hashtable.names import Names
from cluster.options import Rows, Rule
from cluster.ranking.counts import Counts, kernels
from cluster.ranking.kernels import FilterState

NO_TOP, NO_LEAST = 2**63 - 1, -(2**63)


class RowFilter:
    """Says which rows to keep, in the form that kernels take. With no arguments, it keeps every row."""

    def __init__(
        self,
        top: int | None = None,
        min_count: int = NO_LEAST,
        stopwords: frozenset[str] = frozenset(),
        rule: Rule | None = None,
        min_documents: int = 0,
    ) -> None:
        self.state = FilterState(top=top or NO_TOP, min_count=min_count, min_documents=min_documents)
        if stopwords:
            assert rule, "the rule says how a key holds a stop word"
            self.state.set(
                stop_words=Names.of(stopwords).state,
                stop_span=1 + max(word.count(" ") for word in stopwords),
                window=rule.window,
                of_chars=rule.count == "chars",
            )

    @classmethod
    def of(cls, rows: Rows, rule: Rule) -> RowFilter:
        # No key has more documents than occurrences, so the least count also says where a ranking can be left.
        return cls(rows.top, max(rows.min_count, rows.min_documents), rows.stopwords, rule, rows.min_documents)

    def apply(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Yields a ranking's kept rows, reading no further than needed. Stop words alone need no order."""
        state, group = FilterState.from_buffer_copy(self.state), None
        for chunk in filter(len, chunks):
            if chunk.groups:
                if chunk.groups.at(0) != group:
                    state.kept = 0
                group = chunk.groups.at(len(chunk) - 1)
            rows = np.empty(len(chunk), np.uint32)
            kept = kernels().filter_rows(state, chunk.view, rows)
            yield from [chunk] if kept == len(chunk) else chunk.take(rows[:kept])
            if not chunk.groups and (state.kept == state.top or chunk.counts[-1] < state.min_count):
                return
