"""Counts the output of a Tokenizer without making a record for each word."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow, text
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import group
from cluster.graph.columnar.values import TEXT
from cluster.graph.operators.base import Mapper, Wanted
from cluster.graph.operators.mappers import Tokenizer
from cluster.graph.operators.reducers import Combine, Count, Grouping
from cluster.options import Rule

TABLES_PER_BUDGET = 8


class Unsplit(Mapper):
    """Stands in for the Tokenizer, so that the step after it sees the columns that the user expects."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.needs, self.sets = tokenizer, tokenizer.needs, tokenizer.sets

    def reads(self, wanted: Wanted) -> Wanted:
        return self.tokenizer.reads(wanted)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        yield self.tokenizer.unsplit(batch)


def counter(tokenizer: Tokenizer, count: Count, grouping: Grouping, budget: int) -> Mapper:
    """Returns the step that combines `count` before the shuffle, for records that come from `Unsplit`."""
    kind = CountEach if tokenizer.into in count.counted(grouping) else _CountAll
    return kind(tokenizer, count, grouping, budget)


class _CountAll(Combine):
    """Counts the words of each group, where it does not matter which words they are."""

    def __init__(self, tokenizer: Tokenizer, count: Count, grouping: Grouping, budget: int) -> None:
        super().__init__(count, grouping, budget)
        self._tokenizer, self._into = tokenizer, count.into

    def partial(self, batch: Batch) -> Batch:
        counts = text.token_counts(batch[self._tokenizer.into], self._tokenizer.tokens, self._tokenizer.tokenizer)
        counts = np.maximum(counts - (self._tokenizer.ngram - 1), 0)
        counted = batches.with_column(super().partial(batch), self._into, arrow.from_integers(counts))
        return counted if counts.all() else batches.take(counted, np.flatnonzero(counts))


class CountEach(Mapper):
    """Counts each distinct word of each group, with the kernel of `cluster submit`."""

    def __init__(self, tokenizer: Tokenizer, count: Count, grouping: Grouping, budget: int) -> None:
        self.needs, self.sets = count.counted(grouping), (count.into,)
        self._word, self._into, self._budget = tokenizer.into, count.into, budget
        self._others = [name for name in self.needs if name != self._word]
        self._rule = Rule(
            tokens=tokenizer.tokens, keep_case=True, window=tokenizer.ngram, tokenizer=tokenizer.tokenizer
        )
        self._held = batches.Buffer()

    def reads(self, wanted: Wanted) -> Wanted:
        return frozenset(self.needs)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        if self._held.add(batch.select(self.needs)) >= self._budget:
            yield from self.finish()

    def finish(self) -> Iterator[Batch]:
        from cluster.text.counting import TextCounter

        if not self._held.batches:
            return
        batch = self._held.drain()
        yield self._named(batch.slice(0, 0), batch[self._word].slice(0, 0), pa.nulls(0, pa.int64()))
        if batch[self._word].null_count:
            batch = batch.filter(batch[self._word].is_valid())
        if not len(batch):
            return
        texts, groups = batch[self._word], group(batch, self._others)
        others, grouped = batches.take(batch.select(self._others), groups.firsts), groups.size > 1
        counted: list[Batch] = []

        def keep(counts: Batch) -> None:
            rows = arrow.numbers_of(counts["group"].cast(pa.int64())) if grouped else np.zeros(len(counts), np.int64)
            # Copies, since the kernel's batches lie in buffers that may be ten times their size.
            words, numbers = (pa.concat_arrays([counts[name]]) for name in ("key", "count"))
            counted.append(self._named(batches.take(others, rows), words, numbers))

        counter = TextCounter(self._rule, grouped=grouped, memory=TABLES_PER_BUDGET * self._budget, emit=keep)
        names = arrow.from_integers(groups.ids).cast(TEXT)
        for part in batches.slices(batches.build({"text": texts, "name": names}, len(texts))):
            data, offsets = arrow.buffers_of(part["text"])
            counter.add_texts(data, offsets, part["name"] if grouped else None)
            yield from _drained(counted)
        counter.finish()
        yield from _drained(counted)

    def _named(self, others: Batch, words: pa.Array, counts: pa.Array) -> Batch:
        columns = {name: words if name == self._word else others[name] for name in self.needs}
        return batches.build(columns | {self._into: counts}, len(words))


def _drained(waiting: list[Batch]) -> Iterator[Batch]:
    while waiting:
        yield waiting.pop(0)
