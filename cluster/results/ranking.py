"""Reads pages, searches and samples of a sorted ranking on disk, fetching only the row groups that they need."""

from __future__ import annotations

import tempfile
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import text
from cluster.arguments import checked
from cluster.options import Rule
from cluster.options.values import require_range
from cluster.results import disk, parquet

ORDER = [("count", "descending"), ("key", "ascending")]


class Row(NamedTuple):
    rank: int  # from 1
    key: str
    occurrences: int


class RowWithDocuments(NamedTuple):
    rank: int
    key: str
    occurrences: int
    documents: int


class Page(NamedTuple):
    rows: list[Row | RowWithDocuments]
    matches: int  # on all pages together


class StoredRanking:
    """A ranking in a Parquet file, with `changes` (see `with_changes`) applied as it is read. Threads may share it."""

    def __init__(
        self,
        base: parquet.DataFile,
        rule: Rule,
        tokens: int,
        changes: pa.Table | None = None,
        changed_rows: Sequence[Sequence[int]] = (),
    ) -> None:
        self._rule = rule
        self.base, self.schema, self.tokens, self.changes = base, base.schema, tokens, changes
        self._changed = changed_rows or [(0, 0)] * len(base.sizes)
        self._change_starts = [0, *accumulate(cancelled + added for cancelled, added in self._changed)]
        sizes = (size - cancelled + added for size, (cancelled, added) in zip(base.sizes, self._changed, strict=True))
        self._starts = [0, *accumulate(sizes)]
        self.distinct = self._starts[-1]
        self._before = [0]  # the tokens above each row group, as far as they have been needed
        self._latest_search = ("", "", np.zeros(0, np.int64))

    @classmethod
    def temporary(cls, batches: Iterable[pa.RecordBatch], schema: pa.Schema, rule: Rule, tokens: int) -> StoredRanking:
        """Keeps sorted rows in a temporary file that has no name, and so goes when the ranking does."""
        with disk.explained("write a temporary file"), tempfile.TemporaryDirectory(prefix="cluster-") as folder:
            path = Path(folder) / "selection.parquet"
            parquet.write(path, schema, batches, durable=False)
            return cls(parquet.DataFile(path), rule, tokens)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for number in range(len(self.base.sizes)):
            yield from self._read(number).to_batches()

    def unsorted(self) -> Iterator[pa.RecordBatch]:
        """Yields rows that add up to the ranking, which is all that a sum needs. Some may be negative."""
        yield from self.base.batches()
        if self.changes is not None:
            yield from self.changes.to_batches()

    @checked
    def page(self, offset: int = 0, limit: int = 100, search: str = "") -> Page:
        """Returns rows by rank. With `search`, only those whose key holds that text in any letter case.

        If no key holds it as typed, it is sought as the rule would have counted it: `L’hiver ` finds `l'hiver`.
        """
        require_range("offset", offset, 0)
        require_range("limit", limit, 0)
        if not search:
            places = np.arange(min(offset, self.distinct), min(offset + limit, self.distinct))
            return Page(self._rows_at(places), self.distinct)
        _, matches = self.searched(search)
        return Page(self._rows_at(matches[offset : offset + limit]), len(matches))

    @checked
    def sample(self, points: int = 200) -> list[Row | RowWithDocuments]:
        """Returns rows from the first to the last, evenly spaced on a logarithmic scale of rank."""
        require_range("points", points, 0)
        if not self.distinct:
            return []
        return self._rows_at(np.unique(np.geomspace(1, self.distinct, points).round().astype(np.int64)) - 1)

    @checked
    def coverage(self, ranks: Iterable[int]) -> list[float]:
        """Returns for each rank the share of all tokens that the rows down to it have, as --columns coverage does."""
        shares, before = [], list(self._before)
        for rank in ranks:
            require_range("rank", rank, 1, self.distinct)
            number = bisect_right(self._starts, rank - 1) - 1
            while len(before) <= number:
                before.append(before[-1] + int(self._counts(len(before) - 1).sum()))
            shares.append(
                (before[number] + int(self._counts(number)[: rank - self._starts[number]].sum())) / self.tokens
            )
        self._before = before
        return shares

    def _counts(self, number: int) -> np.ndarray:
        return parquet.integers(self._read(number, ["count"])["count"])

    def _read(self, number: int, columns: Sequence[str] | None = None) -> pa.Table:
        """Returns one row group with its changes applied. It has at least these columns."""
        cancelled, added = self._changed[number]
        if self.changes is None or not cancelled + added:
            return self.base.read(number, columns)
        import pyarrow.compute as pc

        table = self.base.read(number)
        changes = self.changes.slice(self._change_starts[number], cancelled + added)
        kept = table.filter(pc.invert(pc.is_in(table["key"], changes["key"].slice(0, cancelled))))
        return pa.concat_tables([kept, changes.slice(cancelled)]).sort_by(ORDER)

    def _rows_at(self, places: np.ndarray) -> list[Row | RowWithDocuments]:
        rows, kind = [], RowWithDocuments if "documents" in self.schema.names else Row
        start = stop = 0
        for place in places.tolist():
            if place >= stop:
                number = bisect_right(self._starts, place) - 1
                start, stop = self._starts[number : number + 2]
                columns = self._read(number).columns
            rows.append(kind(place + 1, *(column[place - start].as_py() for column in columns)))
        return rows

    def searched(self, sought: str) -> tuple[str, np.ndarray]:
        """Returns the first spelling of the text that some key holds, and the places of those keys."""
        latest, spelling, places = self._latest_search
        if latest != sought:
            holding = cache(self._holding)
            for spelling in filter(None, _spellings(sought, self._rule)):
                if len(places := holding(spelling)):
                    break
            self._latest_search = (sought, spelling, places)
        return spelling, places

    def _holding(self, sought: str) -> np.ndarray:
        import pyarrow.compute as pc

        # Not by way of `to_numpy`, whose import of pandas would take as long as the search.
        found = [np.zeros(0, np.int64)]
        for number, start in enumerate(self._starts[:-1]):
            holds = pc.match_substring(self._read(number, ["key"])["key"].combine_chunks(), sought, ignore_case=True)
            found.append(parquet.integers(pc.indices_nonzero(holds)) + start)
        return np.concatenate(found)


def _spellings(sought: str, rule: Rule) -> Iterator[str]:
    """Yields the text as it was typed, then without the space around it, then as the rule would have counted it.

    A sign at either end is never dropped: `'s` finds the keys that end so, and `c++` does not find those with a `c`.
    """
    yield sought
    yield (sought := sought.strip())
    yield sought.replace("’", "'")
    if not (rule.has_plain_words and rule.tokens == "words"):  # other rules leave a text composed as they found it
        yield from (unicodedata.normalize(form, sought) for form in ("NFC", "NFD"))
    has_sign_at_end = any(unicodedata.category(char)[0] not in "LMN" for char in sought[:1] + sought[-1:])
    if rule.has_words and not has_sign_at_end and not (sought.isascii() and sought.isalpha()):
        words = text.words_of(sought, replace(rule, window=1).normalized())
        yield " ".join(sorted(words) if rule.bag else words)
