"""Scores stored pairs by how strongly their two words go together."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.analysis.scores import formulas, scoring
from cluster.analysis.scores.scoring import KeyTotals, Parts, counts_in
from cluster.analysis.wildcards import query_words
from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.hashtable.names import Names
from cluster.inputs.stopwords import load_stopwords
from cluster.options import CollocationOptions, describe
from cluster.options.values import checked_value
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.marginals import totals_by_row
from cluster.ranking.runs import spilled
from cluster.results.ranking import StoredRanking
from cluster.system.threads import ahead

MEASURES: dict[str, Callable[..., np.ndarray]] = {
    each.__name__: each for each in (formulas.pmi, formulas.t_score, formulas.log_likelihood, formulas.log_dice)
}
COLUMNS = pa.schema({"key": pa.large_string(), "count": pa.int64()} | dict.fromkeys(MEASURES, pa.float64()))
SPACE = ord(" ")


def figures(measure: Callable[..., np.ndarray], *columns: np.ndarray) -> list[np.ndarray]:
    """Returns the count and the scores of some rows. `measure` takes a score's name, and then their columns."""
    return [columns[0], *(measure(name, *columns) for name in MEASURES)]


def sort_key(measure: Callable[..., np.ndarray], sort: str, *columns: np.ndarray) -> np.ndarray:
    """Returns the values by which --sort orders some rows. Equal ones go by key."""
    return measure(sort, *columns) if sort in MEASURES else columns[0] * float(sort == "count")


class Collocations:
    """A selection of pairs, and the options that choose and sort them."""

    def __init__(self, part: Parts, options: Mapping[str, Any]) -> None:
        self.pairs = scoring.selected(part)
        self._rule, self._name = self.pairs.rule, self.pairs.results[0].snapshot.name
        if self._rule.window != 2:
            raise UsageError(f"{self._name} holds no pairs ({describe(self._rule)}); count it again with \0--ngram 2\0")
        self.rows, self._memory = scoring.rows_of(options, self._rule), scoring.memory_of(options)
        self._sort = checked_value("sort", options.get("sort") or "log_likelihood")
        self._score = partial(sort_key, self._measure, self._sort)
        self._word = None if (word := options.get("with_word")) is None else self._as_token(word)
        self._total = float(self.pairs.tokens * (1 + self._rule.bag))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows, with COLUMNS, by the falling value of the column that `sort` names."""
        return ahead(scoring.batch_of(chunk, partial(figures, self._measure), COLUMNS) for chunk in self._ranked())

    def _ranked(self) -> Iterable[Counts]:
        """Returns the sorted rows. Totalling every word is slow, so it first tries with the words that may matter."""
        ranking, key_totals, top = self.pairs.ranking(memory=self._memory), KeyTotals(), self.rows.top
        if ranking.distinct > scoring.COMMONEST and self._word is not None:
            for chunk in counts_in(ranking):
                for part in chunk.where(self._wanted(chunk)):
                    key_totals.choose(self._words(part).keys)
                if key_totals.names.size > self._memory // 8:
                    break
            else:
                return self._sorted(self._pairs_of(key_totals, ranking))
        elif top and top <= scoring.COMMONEST < ranking.distinct and self._sort == "log_likelihood":
            head = scoring.commonest(ranking, scoring.COMMONEST)
            key_totals.choose(words := self._words(head).keys)
            found = list(self._sorted(self._pairs_of(key_totals, ranking)))
            bound = self._bound(int(head.counts[-1]), int(key_totals.choose(words).max()), key_totals.largest_other)
            if scoring.has_top(found, self._score, top, bound):
                return found
        totals = ahead(totals_by_row(lambda: ahead(map(self._words, counts_in(ranking))), self._memory))
        return self._sorted(zip(totals, counts_in(ranking), strict=True))

    def _pairs_of(self, key_totals: KeyTotals, ranking: StoredRanking) -> Iterator[tuple[np.ndarray, Counts]]:
        """Yields the pairs that have both their words chosen, each chunk after the totals of its words."""

        def known() -> Iterator[Counts]:
            for chunk in counts_in(ranking):
                found = key_totals.count(self._words(chunk))
                yield from chunk.where(found[::2] & found[1::2] & self._wanted(chunk))

        for chunk in spilled(known()).drain():
            yield key_totals.choose(self._words(chunk).keys), chunk

    def _bound(self, count: int, common: int, other: int) -> float:
        """Returns the most that a pair of `count` or less can score, if one of its words totals `other` or less.

        Its words may never occur apart, or else be as common as can be and never meet.
        """
        count, common = count << self._rule.bag, max(common, other)
        if max(2 * count, common + other) > self._total:
            return np.inf
        return float(formulas.log_likelihood([count, 0], [count, common], [count, other], self._total).max())

    def _sorted(self, totalled: Iterable[tuple[np.ndarray, Counts]]) -> Iterator[Counts]:
        def with_totals() -> Iterator[Counts]:
            for totals, chunk in totalled:
                columns = [chunk.counts, totals[::2].copy(), totals[1::2].copy()]
                if self._rule.bag:
                    offsets, text = self._words(chunk).keys
                    columns.append((np.diff(Names().number(text, offsets))[::2] == 0).astype(np.int64))  # a word twice
                yield from chunk.with_columns(*columns).where(self._wanted(chunk))

        chunks = scoring.filtered(with_totals(), self.rows, self._rule)
        return scoring.by_score(chunks, self._score, self.rows.top, self._memory)

    def _measure(
        self, name: str, count: np.ndarray, first: np.ndarray, second: np.ndarray, doubled: Any = 0
    ) -> np.ndarray:
        # A bag is taken in both its orders, which are one and the same if it holds a word twice.
        return MEASURES[name](count << doubled, first, second, self._total)

    def _words(self, pairs: Counts) -> Counts:
        """Returns each pair's two words in turn. Unless they are from bags, no first word equals a second one."""
        text, starts = pairs.keys.used, pairs.keys.offsets - pairs.keys.offsets[0]
        edges, counts = np.empty(2 * len(starts) - 1, np.int64), np.empty(2 * len(pairs), np.int64)
        edges[::2], counts[::2], counts[1::2] = starts, pairs.counts, pairs.counts
        if self._rule.count == "chars":
            edges[1::2] = np.flatnonzero(text & 0xC0 != 0x80)[1::2]
            edges, text = edges + np.arange(1, len(edges) + 1) // 2, np.insert(text, edges[1::2], 0xFF)
            return Counts(None, Strings(edges, text), counts)
        spaces = np.flatnonzero(text == SPACE)
        if len(spaces) != len(pairs):
            key = pairs.keys.at(int(np.argmax(np.diff(np.searchsorted(spaces, starts))))).decode()
            raise UsageError(
                f"{self._name} has tokens that hold spaces, so a pair such as {key[:100]!r} can be split in more than"
                " one way; count it again with a rule whose tokens hold none"
            )
        edges[1::2] = spaces + 1
        if self._rule.bag:
            edges, text = edges - np.arange(1, len(edges) + 1) // 2, np.delete(text, spaces)
        return Counts(None, Strings(edges, text), counts)

    def _wanted(self, pairs: Counts) -> np.ndarray:
        """Applies --min-count and --with."""
        wanted = pairs.counts >= self.rows.min_count
        if (word := self._word) is not None:
            import pyarrow.compute as pc

            keys, gap = pairs.keys.to_arrow(), "" if self._rule.count == "chars" else " "
            parts = word.split("*") if self._rule.has_words else [word]
            token, holds = "[^ ]*".join(map(re.escape, parts)), pc.match_substring(keys, max(parts, key=len))
            fits = pc.match_substring_regex(keys.filter(holds), f"^{token}{gap}|{gap}{token}$")  # too slow for all
            wanted &= arrow.booleans_of(pc.replace_with_mask(holds, holds, fits))
        return wanted

    def _as_token(self, word: str) -> str:
        rule = replace(self._rule, window=1)
        tokens = query_words(word, rule) if rule.has_words else load_stopwords([word], rule)
        if len(tokens) != 1:
            found = ", ".join(map(repr, sorted(tokens))) or "none"
            raise UsageError(
                f"\0--with\0 takes one token, and by the rule of {self._name}, {word!r} has {found}; give one"
            )
        return min(tokens)


@checked
def collocations(part: Parts, **options: Unpack[CollocationOptions]) -> pa.Table:
    """Scores the pairs of a stored part that was counted with `ngram=2` or `bag=2`.

    Returns each pair's `count`, `pmi`, `t_score`, `log_likelihood` and `log_dice`. `with_word` is `--with`.
    """
    found = Collocations(part, options)
    return scoring.table_of(found.batches(), COLUMNS, options, found.pairs)
