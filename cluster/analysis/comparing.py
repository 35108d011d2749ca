"""Compares the counts of two stored parts, key by key."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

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
from cluster.options import CompareOptions, Rows
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts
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


class Comparison:
    """Two selections that were counted by one rule, and the options that choose among their keys."""

    def __init__(self, a: Parts, b: Parts, options: Mapping[str, Any]) -> None:
        self.a, self.b = selected(a), selected(b)
        require_same_rule(self.a.results[0].snapshot, self.b.results[0].snapshot)
        for side, which in (self.a, "first"), (self.b, "second"):
            if not side.tokens:
                raise UsageError(f"the {which} part has no tokens, so there is nothing to compare; choose another")
        self.rows, self._memory = rows_of(options, self.a), share_of_memory(options, 3)
        self._large: list[int] = []

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows, with COLUMNS, by falling log-likelihood."""
        for keys, numbers in by_score(ahead(self._scored()), self.rows.top, self._memory):
            yield self._batch(keys, numbers[0])

    def keywords(self, top: int) -> tuple[pa.Table, pa.Table]:
        """Returns the first rows among the keys that are relatively commoner in A, and among those commoner in B."""

        def sided() -> Iterator[Scored]:
            for keys, scores, (both,), _ in ahead(self._scored()):
                a, b = self._unpacked(both)
                lead = a * float(self.b.tokens) - b * float(self.a.tokens)
                for side, places in ("a", np.flatnonzero(lead > 0)), ("b", np.flatnonzero(lead < 0)):
                    is_a = np.full(len(places), side == "a", np.int64)
                    yield Scored(taken(keys, places), scores[places], [both[places], is_a], side)

        found = list(by_score(sided(), top, self._memory, grouped=True))
        table = pa.Table.from_batches([self._batch(keys, numbers[0]) for keys, numbers in found], COLUMNS)
        in_a = sum(int(numbers[1].sum()) for _, numbers in found)
        return table.slice(0, in_a), table.slice(in_a)

    def _scored(self) -> Iterator[Scored]:
        for chunk in Adder(False, self._memory).sums(ahead(self._packed())):
            a, b = self._unpacked(chunk.counts)
            places = kept(chunk.keys, a >= self.rows.min_count - b, self.rows, self.a.rule)
            scores = formulas.keyness(a[places], b[places], self.a.tokens, self.b.tokens)
            yield Scored(taken(chunk.keys, places), scores, [chunk.counts[places]])

    def _packed(self) -> Iterator[Counts]:
        for side, shift in (self.a, BITS), (self.b, 0):
            for chunk in counts_in(side.ranked(Rows(), memory=self._memory).chunks):
                counts, large = chunk.counts.copy(), np.flatnonzero(chunk.counts >= LARGE)
                counts[large] = LARGE + len(self._large) + np.arange(len(large))
                self._large += chunk.counts[large].tolist()
                yield replace(chunk, counts=counts << shift)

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
