"""Applies stop words, --min-count, --min-documents and --top to rows of counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from cluster.hashtable.names import Names
from cluster.options import Rows, Rule
from cluster.ranking.counts import Counts, kernels
from cluster.ranking.kernels import KEPT, MIN_COUNT, MIN_DOCUMENTS, OF_CHARS, STOP_SPAN, STOP_WORDS, TOP, WINDOW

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
        self.top = top
        self.state = np.zeros(KEPT + 1, np.int64)
        self.state[[TOP, MIN_COUNT, MIN_DOCUMENTS]] = top or NO_TOP, min_count, min_documents
        if stopwords:
            assert rule, "the rule says how a key holds a stop word"
            self.state[[WINDOW, OF_CHARS]] = rule.window, rule.count == "chars"
            self._stopwords = Names.of(stopwords)
            self.state[STOP_WORDS] = self._stopwords.state.ctypes.data
            self.state[STOP_SPAN] = 1 + max(word.count(" ") for word in stopwords)

    @classmethod
    def of(cls, rows: Rows, rule: Rule) -> RowFilter:
        # No key has more documents than occurrences, so the least count also says where a ranking can be left.
        return cls(rows.top, max(rows.min_count, rows.min_documents), rows.stopwords, rule, rows.min_documents)

    def apply(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Yields a ranking's kept rows, reading no further than needed. Stop words alone need no order."""
        state, group = self.state.copy(), None
        for chunk in filter(len, chunks):
            if chunk.groups:
                if chunk.groups.at(0) != group:
                    state[KEPT] = 0
                group = chunk.groups.at(len(chunk) - 1)
            yield from _kept(state, chunk)
            if not chunk.groups and (state[KEPT] == state[TOP] or chunk.counts[-1] < state[MIN_COUNT]):
                return


def _kept(row_filter: np.ndarray, chunk: Counts) -> Iterable[Counts]:
    tests_rows = row_filter[TOP] != NO_TOP or row_filter[STOP_WORDS] or row_filter[MIN_DOCUMENTS]
    if not tests_rows and chunk.counts.min() >= row_filter[MIN_COUNT]:
        return [chunk]
    rows = np.empty(len(chunk), np.uint32)
    return chunk.take(rows[: kernels().filter_rows(row_filter, chunk.view, rows)])
