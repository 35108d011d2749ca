"""Scores stored pairs by how strongly their two words go together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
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
from cluster.inputs.stopwords import load_stopwords
from cluster.options import CollocationOptions, checked_value, describe
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.marginals import totals_by_row
from cluster.system.threads import ahead

MEASURES: dict[str, Callable[..., np.ndarray]] = {
    each.__name__: each for each in (formulas.pmi, formulas.t_score, formulas.log_likelihood, formulas.log_dice)
}
COLUMNS = pa.schema({"key": pa.large_string(), "count": pa.int64()} | dict.fromkeys(MEASURES, pa.float64()))
SPACE = ord(" ")


class Collocations:
    """A selection of pairs, and the options that choose and sort them."""

    def __init__(self, part: Parts, options: Mapping[str, Any]) -> None:
        self.pairs = selected(part)
        self._rule, self._name = self.pairs.rule, self.pairs.results[0].snapshot.name
        if self._rule.window != 2:
            raise UsageError(f"{self._name} holds no pairs ({describe(self._rule)}); count it again with --ngram 2")
        self.rows, self._memory = rows_of(options, self.pairs), share_of_memory(options, 2)
        self._sort = checked_value("sort", options.get("sort") or "log_likelihood")
        self._word = None if (word := options.get("with_word")) is None else self._as_token(word)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows, with COLUMNS, by the falling value of the column that `sort` names."""
        for keys, numbers in by_score(ahead(self._scored()), self.rows.top, self._memory):
            counts, *cells = numbers
            columns = [np.ascontiguousarray(counts), *(self._measure(name, *cells) for name in MEASURES)]
            yield pa.record_batch([keys, *map(arrow.from_numbers, columns)], schema=COLUMNS)

    def _scored(self) -> Iterator[Scored]:
        ranking = self.pairs.ranking(memory=self._memory)

        def words() -> Iterator[Counts]:
            chunks = ahead(counts_in(ranking.batches()))
            return ahead(Counts(None, self._words(chunk.keys), np.repeat(chunk.counts, 2)) for chunk in chunks)

        # Every pair adds to the totals of its words, and only then are any left out, or sorted in half the memory.
        for totals, chunk in zip(
            ahead(totals_by_row(words, 2 * self._memory)), ahead(counts_in(ranking.batches())), strict=True
        ):
            wanted = chunk.counts >= self.rows.min_count
            if self._word is not None:
                wanted &= self._holding(chunk.keys, self._word)
            places = kept(chunk.keys, wanted, self.rows, self._rule)
            keys, counts = taken(chunk.keys, places), chunk.counts[places]
            # A bag is taken in both its orders, which are one and the same if it holds a word twice.
            together = counts << self._is_doubled(keys) if self._rule.bag else counts
            cells = [together, totals[2 * places], totals[2 * places + 1]]
            plain = counts * float(self._sort == "count")  # equal scores go by key
            yield Scored(keys, self._measure(self._sort, *cells) if self._sort in MEASURES else plain, [counts, *cells])

    def _measure(self, name: str, *cells: np.ndarray) -> np.ndarray:
        return MEASURES[name](*cells, float(self.pairs.tokens * (1 + self._rule.bag)))

    def _words(self, keys: Strings) -> Strings:
        """Returns each key's two words in turn. Unless they are from bags, a first word differs from any second one."""
        text, starts = keys.used, keys.offsets - keys.offsets[0]
        edges, before = np.repeat(starts, 2)[:-1], np.arange(2 * len(starts) - 1)
        if self._rule.count == "chars":
            edges[1::2] = np.flatnonzero(text & 0xC0 != 0x80)[1::2]
            return Strings(edges + (before + 1) // 2, np.insert(text, edges[1::2], 0xFF))
        spaces = np.flatnonzero(text == SPACE)
        if len(spaces) >= len(starts):
            key = keys.at(int(np.argmax(np.diff(np.searchsorted(spaces, starts))))).decode()
            raise UsageError(
                f"{self._name} has tokens that hold spaces, so a pair such as {key[:100]!r} can be split in more than"
                " one way; count it again with a rule whose tokens hold none"
            )
        edges[1::2] = spaces + 1
        return Strings(edges - (before + 1) // 2, np.delete(text, spaces)) if self._rule.bag else Strings(edges, text)

    def _is_doubled(self, keys: Strings) -> np.ndarray:
        words, firsts = self._words(keys).to_arrow(), np.arange(0, 2 * len(keys.offsets) - 2, 2)
        return arrow.booleans_of(pc.equal(*(words.take(arrow.from_numbers(firsts + side)) for side in (0, 1))))

    def _holding(self, keys: Strings, word: str) -> np.ndarray:
        texts, gap = keys.to_arrow(), "" if self._rule.count == "chars" else " "
        return arrow.booleans_of(pc.or_(pc.starts_with(texts, word + gap), pc.ends_with(texts, gap + word)))

    def _as_token(self, word: str) -> str:
        tokens = load_stopwords([word], replace(self._rule, window=1), self.pairs.rule_version)
        if len(tokens) != 1:
            found = ", ".join(map(repr, sorted(tokens))) or "none"
            raise UsageError(f"--with takes one token, and by the rule of {self._name}, {word!r} has {found}; give one")
        return min(tokens)


@checked
def collocations(part: Parts, **options: Unpack[CollocationOptions]) -> pa.Table:
    """Scores the pairs of a stored part that was counted with `ngram=2` or `bag=2`.

    Returns each pair's `count`, `pmi`, `t_score`, `log_likelihood` and `log_dice`. `with_word` is `--with`.
    """
    found = Collocations(part, options)
    return table_of(found.batches(), COLUMNS, options, found.pairs)
