"""Applies stop words, --min-count and --top to rows of counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from cluster.hashtable.names import Names
from cluster.options import Rule
from cluster.ranking.counts import Counts, kernels
from cluster.ranking.kernels import KEPT, MIN_COUNT, OF_CHARS, STOP_SPAN, STOP_WORDS, TOP, WINDOW

NO_TOP, NO_LEAST = 2**63 - 1, -(2**63)


class RowFilter:
    """Says which rows to keep, in the form that kernels take. With no arguments, it keeps every row."""

    def __init__(
        self,
        top: int | None = None,
        min_count: int = NO_LEAST,
        stopwords: frozenset[str] = frozenset(),
        rule: Rule | None = None,
    ) -> None:
        self.top = top
        self.state = np.zeros(KEPT + 1, np.int64)
        self.state[[TOP, MIN_COUNT]] = top or NO_TOP, min_count
        if stopwords:
            assert rule, "the rule says how a key holds a stop word"
            self.state[[WINDOW, OF_CHARS]] = rule.window, rule.count == "chars"
            self._stopwords = Names.of(stopwords)
            self.state[STOP_WORDS] = self._stopwords.state.ctypes.data
            self.state[STOP_SPAN] = 1 + max(word.count(" ") for word in stopwords)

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
    if row_filter[TOP] == NO_TOP and not row_filter[STOP_WORDS] and chunk.counts.min() >= row_filter[MIN_COUNT]:
        return [chunk]
    rows = np.empty(len(chunk), np.uint32)
    return chunk.take(rows[: kernels().filter_rows(row_filter, chunk.view, rows)])
