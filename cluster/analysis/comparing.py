"""Compares the counts of two stored parts, key by key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.analysis import formulas
from cluster.analysis.scoring import (
    Parts,
    Scored,
    by_score,
    counts_in,
    kept,
    rows_of,
    selected,
    share_of_memory,
    table_of,
    taken,
)
from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.options import CompareOptions
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts
from cluster.results.ranking import StoredRanking
from cluster.results.selecting import require_same_rule
from cluster.system.threads import ahead

COLUMNS = pa.schema(
    {"key": pa.large_string(), "count_a": pa.int64(), "count_b": pa.int64()}
    | dict.fromkeys(["per_million_a", "per_million_b", "log_likelihood", "log_ratio"], pa.float64())
)

# The two sides are joined by adding them up, with each one's count in bits of its own.
# A count of LARGE or more does not fit there, and is replaced by LARGE plus its place in a list.
BITS = 31
LARGE = 1 << BITS - 1
COMMONEST = 8192  # keys of each side, among which the top is first looked for


class Comparison:
    """Two selections that were counted by one rule, and the options that choose among their keys."""

    def __init__(self, a: Parts, b: Parts, options: Mapping[str, Any]) -> None:
        self.a, self.b = selected(a), selected(b)
        require_same_rule(self.a.results[0].snapshot, self.b.results[0].snapshot)
        for side, which in (self.a, "first"), (self.b, "second"):
            if not side.tokens:
                raise UsageError(f"the {which} part has no tokens, so there is nothing to compare; choose another")
        self.rows, self._memory = rows_of(options, self.a), share_of_memory(options, 2)
        self._large: list[int] = []

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows, with COLUMNS, by falling log-likelihood."""
        for keys, numbers in by_score(self._candidates(self.rows.top, sided=False), self.rows.top, self._memory):
            yield self._batch(keys, numbers[0])

    def keywords(self, top: int) -> tuple[pa.Table, pa.Table]:
        """Returns the first rows among the keys that are relatively commoner in A, and among those commoner in B."""
        found = list(by_score(self._candidates(top, sided=True), top, self._memory, grouped=True))
        table = pa.Table.from_batches([self._batch(keys, numbers[0]) for keys, numbers in found], COLUMNS)
        in_a = sum(int((self._lead(numbers[0]) > 0).sum()) for _, numbers in found)
        return table.slice(0, in_a), table.slice(in_a)

    def _candidates(self, top: int | None, *, sided: bool) -> Iterator[Scored]:
        """Yields the keys that may be among the first `top`, of all or of each side.

        A key scores most if one side lacks it. So if enough of the commonest keys beat the best that a rarer one could
        do, the rest need not be joined.
        """
        rankings = [side.ranking(memory=self._memory) for side in (self.a, self.b)]
        if top and top <= COMMONEST < max(ranking.distinct for ranking in rankings):
            heads = [next(filter(len, ranking.batches()))[:COMMONEST] for ranking in rankings]
            a, b = (head["count"][-1].as_py() for head in heads)
            bound = formulas.keyness([a, 0], [0, b], self.a.tokens, self.b.tokens).max() * (1 + 1e-9)  # for rounding
            found, above = (
                list(self._scored(rankings, sided, pa.concat_arrays([h["key"] for h in heads]))),
                Counter[Any](),
            )
            for chunk in found:
                above[chunk.group] += int((chunk.scores > bound).sum())
            if min(above.values()) >= top:
                yield from found
                return
        yield from ahead(self._scored(rankings, sided))

    def _scored(self, rankings: list[StoredRanking], sided: bool, only: pa.Array | None = None) -> Iterator[Scored]:
        for chunk in Adder(False, self._memory).sums(self._packed(rankings, only)):
            a, b = self._unpacked(chunk.counts)
            wanted, lead = a >= self.rows.min_count - b, self._lead(chunk.counts) if sided else 0
            for side, is_on_it in [("a", lead > 0), ("b", lead < 0)] if sided else [(None, True)]:
                places = kept(chunk.keys, wanted & is_on_it, self.rows, self.a.rule)
                scores = formulas.keyness(a[places], b[places], self.a.tokens, self.b.tokens)
                yield Scored(taken(chunk.keys, places), scores, [chunk.counts[places]], side)

    def _packed(self, rankings: list[StoredRanking], only: pa.Array | None) -> Iterator[Counts]:
        for ranking, shift in zip(rankings, (BITS, 0), strict=True):
            batches = ahead(ranking.batches())
            for chunk in counts_in(b if only is None else b.filter(pc.is_in(b["key"], only)) for b in batches):
                counts, large = chunk.counts.copy(), np.flatnonzero(chunk.counts >= LARGE)
                counts[large] = LARGE + len(self._large) + np.arange(len(large))
                self._large += chunk.counts[large].tolist()
                yield replace(chunk, counts=counts << shift)

    def _lead(self, both: np.ndarray) -> np.ndarray:
        """Returns a number that is positive for a key that is relatively commoner in A, and negative for one in B."""
        a, b = self._unpacked(both)
        return a * float(self.b.tokens) - b * float(self.a.tokens)

    def _unpacked(self, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sides = both >> BITS, both & (1 << BITS) - 1
        for counts in sides if self._large else ():
            counts[counts >= LARGE] = np.array(self._large)[counts[counts >= LARGE] - LARGE]
        return sides

    def _batch(self, keys: pa.Array, both: np.ndarray) -> pa.RecordBatch:
        (a, b), tokens = self._unpacked(both), (self.a.tokens, self.b.tokens)
        shares = map(formulas.per_million, (a, b), tokens)
        columns = [a, b, *shares, formulas.keyness(a, b, *tokens), formulas.log_ratio(a, b, *tokens)]
        return pa.record_batch([keys, *map(arrow.from_numbers, columns)], schema=COLUMNS)


@checked
def compare(a: Parts, b: Parts, **options: Unpack[CompareOptions]) -> pa.Table:
    """Compares two stored parts, such as `books` and `letters:data/1900`. Either may be a list, which is added up.

    Returns each key's counts, its frequencies per million, `log_likelihood` and `log_ratio`.
    """
    comparison = Comparison(a, b, options)
    return table_of(comparison.batches(), COLUMNS, options, comparison.a, comparison.b)
