"""Compares the counts of two stored parts, key by key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cluster.analysis.scores import formulas, scoring
from cluster.analysis.scores.scoring import Parts, counts_in
from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.options import CompareOptions
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.results.ranking import StoredRanking
from cluster.results.selecting import ProgressCallback, SumPhase, require_same_rule, silent
from cluster.system.threads import ahead, in_background

COLUMNS = pa.schema(
    {"key": pa.large_string(), "count_a": pa.int64(), "count_b": pa.int64()}
    | dict.fromkeys(["per_million_a", "per_million_b", "log_likelihood", "log_ratio"], pa.float64())
)


class Comparison:
    """Two selections that were counted by one rule, and the options that choose among their keys."""

    def __init__(self, a: Parts, b: Parts, options: Mapping[str, Any], progress: ProgressCallback = silent) -> None:
        self.a, self.b, self._progress = scoring.selected(a), scoring.selected(b), progress
        require_same_rule(self.a.results[0].snapshot, self.b.results[0].snapshot)
        for side, which in (self.a, "first"), (self.b, "second"):
            if not side.tokens:
                raise UsageError(f"the {which} part has no tokens, so there is nothing to compare; choose another")
        self.rows, self._memory = scoring.rows_of(options, self.a.rule), scoring.memory_of(options)
        for side in (self.a, self.b) if self.rows.documents else ():
            if cause := side.why_no_documents():
                raise UsageError(cause)
        self._tokens, self._pulse = (self.a.tokens, self.b.tokens), partial(progress, SumPhase.ADDING, 0, 0)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows, with COLUMNS, by falling log-likelihood."""
        return ahead(scoring.batch_of(chunk, self._figures, COLUMNS) for chunk in self._ranked(self.rows.top, False))

    def keywords(self, top: int) -> tuple[pa.Table, pa.Table]:
        """Returns the first rows among the keys that are relatively commoner in A, and among those commoner in B."""
        found = list(self._ranked(top, True))
        table, in_a = self._table(found), sum(int((self._lead(*chunk.columns) > 0).sum()) for chunk in found)
        return table.slice(0, in_a), table.slice(in_a)

    def commonest(self, top: int) -> pa.Table:
        """Returns the rows of the keys that are among the `top` commonest of either side, by falling log-likelihood."""
        heads = [scoring.commonest(each, top) for each in self._rankings]
        return self._table(self._sorted([self._rows_with(each, heads) for each in self._rankings], None, False))

    def _table(self, chunks: Iterable[Counts]) -> pa.Table:
        return pa.Table.from_batches([scoring.batch_of(chunk, self._figures, COLUMNS) for chunk in chunks], COLUMNS)

    @cached_property
    def _rankings(self) -> list[StoredRanking]:
        return [side.ranking(memory=self._memory, progress=self._progress) for side in (self.a, self.b)]

    def _ranked(self, top: int | None, sided: bool) -> Iterable[Counts]:
        """Returns the first `top` rows, of all or of each side.

        A key scores most if one side lacks it. So if enough of the commonest keys beat the best that a rarer one could
        do, the rest need not be joined.
        """
        a, b = self._rankings
        if top and top <= scoring.COMMONEST < max(a.distinct, b.distinct):
            heads = [scoring.commonest(each, scoring.COMMONEST) for each in (a, b)]
            in_b = in_background(self._rows_with, b, heads)
            found = list(self._sorted([self._rows_with(a, heads), in_b.result()], top, sided))
            bound = self._score([heads[0].counts[-1], 0], [0, heads[1].counts[-1]]).max()
            if scoring.has_top(found, self._score, top * (1 + sided), bound):
                return found
        return self._sorted([counts_in(each, self.rows.documents) for each in (a, b)], top, sided)

    def _sorted(self, sides: list[Iterable[Counts]], top: int | None, sided: bool) -> Iterator[Counts]:
        joined = Adder(self._memory // 2, self._pulse).sums(_in_columns(*sides))
        chunks = (part for chunk in joined for part in self._common(chunk))
        kept = scoring.filtered(chunks, self.rows, self.a.rule)
        return scoring.by_score(self._by_side(kept) if sided else kept, self._score, top, self._memory)

    def _common(self, chunk: Counts) -> Iterable[Counts]:
        """Applies --min-count and --min-documents, and leaves only the two counts."""
        self._pulse()
        a, b, *documents = chunk.columns
        wanted = (a >= self.rows.min_count - b) & (sum(documents) >= self.rows.min_documents)
        return chunk.with_columns(a, b).where(wanted)

    def _rows_with(self, ranking: StoredRanking, heads: list[Counts]) -> list[Counts]:
        """Returns the rows of a ranking whose keys are among those of `heads`."""
        key_totals = scoring.KeyTotals()
        for head in heads:
            key_totals.choose(head.keys)
        chunks = counts_in(ranking, self.rows.documents)
        rows = (part for chunk in chunks for part in chunk.where(key_totals.count(chunk)))
        return list(Adder(scoring.LEAST_MEMORY).sums(rows))  # which gathers them into a few chunks

    def _by_side(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Puts each key in the group of the side on which it is relatively commoner."""
        for chunk in chunks:
            lead = self._lead(*chunk.columns)
            for side, is_on_it in enumerate([lead > 0, lead < 0]):
                for part in chunk.where(is_on_it):
                    yield Counts(Strings.of_numbers(np.full(len(part), side)), part.keys, *part.columns)

    def _lead(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Returns a number that is positive for a key that is relatively commoner in A, and negative for one in B."""
        return a * float(self.b.tokens) - b * float(self.a.tokens)

    def _score(self, a: ArrayLike, b: ArrayLike) -> np.ndarray:
        return formulas.keyness(a, b, *self._tokens)

    def _figures(self, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        shares = map(formulas.per_million, (a, b), self._tokens)
        return [a, b, *shares, self._score(a, b), formulas.log_ratio(a, b, *self._tokens)]


def _in_columns(a: Iterable[Counts], b: Iterable[Counts]) -> Iterator[Counts]:
    """Gives each side's counts a column of their own, so that adding up the rows joins the sides."""
    yield from (chunk.with_columns(chunk.counts, 0 * chunk.counts, *chunk.columns[1:]) for chunk in a)
    yield from (chunk.with_columns(0 * chunk.counts, *chunk.columns) for chunk in b)


@checked
def compare(a: Parts, b: Parts, **options: Unpack[CompareOptions]) -> pa.Table:
    """Compares two stored parts, such as `books` and `letters:data/1900`. Either may be a list, which is added up.

    Returns each key's counts, its frequencies per million, `log_likelihood` and `log_ratio`.
    """
    comparison = Comparison(a, b, options)
    return scoring.table_of(comparison.batches(), COLUMNS, options, comparison.a, comparison.b)
