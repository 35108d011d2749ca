"""Compares the counts of two stored parts, key by key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from cluster.analysis.scores import formulas, scoring
from cluster.analysis.scores.scoring import Parts, counts_in, where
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
        self.rows, self._memory = scoring.rows_of(options, self.a), scoring.memory_of(options)
        self._tokens, self._packing = (self.a.tokens, self.b.tokens), scoring.Packing(2)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows, with COLUMNS, by falling log-likelihood."""
        return ahead(scoring.batch_of(chunk, self._figures, COLUMNS) for chunk in self._ranked(self.rows.top, False))

    def keywords(self, top: int) -> tuple[pa.Table, pa.Table]:
        """Returns the first rows among the keys that are relatively commoner in A, and among those commoner in B."""
        found = list(self._ranked(top, True))
        table = pa.Table.from_batches([scoring.batch_of(chunk, self._figures, COLUMNS) for chunk in found], COLUMNS)
        in_a = sum(int((self._lead(chunk.counts) > 0).sum()) for chunk in found)
        return table.slice(0, in_a), table.slice(in_a)

    def commonest(self, top: int) -> pa.Table:
        """Returns the rows of the keys that are among the `top` commonest of either side, by falling log-likelihood."""
        heads = [Counts.from_arrow(next(filter(len, each.batches()))[:top].select([0, 1])) for each in self._rankings]
        found = self._sorted([_rows_with(each, heads) for each in self._rankings], None, False)
        return pa.Table.from_batches([scoring.batch_of(chunk, self._figures, COLUMNS) for chunk in found], COLUMNS)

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
            heads = [scoring.commonest(a), scoring.commonest(b)]
            in_b = in_background(_rows_with, b, heads)
            found = list(self._sorted([_rows_with(a, heads), in_b.result()], top, sided))
            bound = formulas.keyness([heads[0].counts[-1], 0], [0, heads[1].counts[-1]], *self._tokens).max()
            if scoring.has_top(found, self._score, top * (1 + sided), bound):
                return found
        return self._sorted([counts_in(a), counts_in(b)], top, sided)

    def _sorted(self, sides: list[Iterable[Counts]], top: int | None, sided: bool) -> Iterator[Counts]:
        # The sides are joined by adding up their packed counts.
        packed = (
            replace(chunk, counts=self._packing.pack(chunk.counts, column))
            for column, side in enumerate(sides)
            for chunk in self._reported(side)
        )
        joined = Adder(False, self._memory // 2).sums(packed)
        chunks = scoring.filtered(self._common_enough(self._reported(joined)), self.rows, self.a.rule)
        chunks = self._by_side(chunks) if sided else chunks
        return scoring.by_score(chunks, self._score, top, self._memory, grouped=sided)

    def _reported(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        for chunk in chunks:
            self._progress(SumPhase.ADDING, 0, 0)
            yield chunk

    def _common_enough(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        for chunk in chunks:
            a, b = self._packing.unpack(chunk.counts)
            yield from where(chunk, a >= self.rows.min_count - b)

    def _by_side(self, chunks: Iterable[Counts]) -> Iterator[Counts]:
        """Puts each key in the group of the side on which it is relatively commoner."""
        for chunk in chunks:
            lead = self._lead(chunk.counts)
            for side, is_on_it in zip(b"ab", (lead > 0, lead < 0), strict=True):
                for part in where(chunk, is_on_it):
                    yield replace(part, groups=Strings(np.arange(len(part) + 1), np.full(len(part), side, np.uint8)))

    def _lead(self, packed: np.ndarray) -> np.ndarray:
        """Returns a number that is positive for a key that is relatively commoner in A, and negative for one in B."""
        a, b = self._packing.unpack(packed)
        return a * float(self.b.tokens) - b * float(self.a.tokens)

    def _score(self, packed: np.ndarray) -> np.ndarray:
        a, b = self._packing.unpack(packed)
        return formulas.keyness(a, b, *self._tokens)

    def _figures(self, packed: np.ndarray) -> list[np.ndarray]:
        a, b = self._packing.unpack(packed)
        shares = map(formulas.per_million, (a, b), self._tokens)
        return [a, b, *shares, self._score(packed), formulas.log_ratio(a, b, *self._tokens)]


def _rows_with(ranking: StoredRanking, heads: list[Counts]) -> list[Counts]:
    """Returns the rows of a ranking whose keys are among those of `heads`."""
    key_totals = scoring.KeyTotals()
    for head in heads:
        key_totals.choose(head.keys)
    rows = (part for chunk in counts_in(ranking) for part in where(chunk, key_totals.count(chunk)))
    return list(Adder(False, scoring.LEAST_MEMORY).sums(rows))  # which gathers them into a few chunks


@checked
def compare(a: Parts, b: Parts, **options: Unpack[CompareOptions]) -> pa.Table:
    """Compares two stored parts, such as `books` and `letters:data/1900`. Either may be a list, which is added up.

    Returns each key's counts, its frequencies per million, `log_likelihood` and `log_ratio`.
    """
    comparison = Comparison(a, b, options)
    return scoring.table_of(comparison.batches(), COLUMNS, options, comparison.a, comparison.b)
