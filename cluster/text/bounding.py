"""Counts text while it has few distinct keys, and goes over to bounding their counts once it has many."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.text.buckets import BucketSums, Hashing
from cluster.text.counters import Emit
from cluster.text.counting import TextCounter
from cluster.text.documents.counter import DocumentIds
from cluster.text.sink import Documents

# Words repeat far more than phrases, and are worth pruning only while one token in so many is new.
_TOKENS_PER_NEW_WORD = 4


class BoundingCounter:
    """A TextSink that ends in one of two ways, which depends only on the text.

    If `sums` is None at the end, it has counted everything into `emit_counts`. Otherwise every window is in `sums`, and
    `emit_samples` has had some occurrences of the most frequent keys, each batch with how many rows are worth keeping.
    """

    def __init__(
        self,
        hashing: Hashing,
        *,
        top: int | None,
        most_keys: int,
        grouped: bool,
        memory: int,
        emit_counts: Emit,
        emit_samples: Callable[[pa.RecordBatch, int], None],
        ids: DocumentIds,
    ) -> None:
        self._hashing, self._top, self._most_keys = hashing, top, most_keys
        self._emit_counts, self._emit_samples = emit_counts, emit_samples
        self._new_counter = partial(TextCounter, grouped=grouped, memory=memory)
        self._first = self._current = self._new_counter(hashing.rule, emit=self._take_first_counts, ids=ids)
        self._decided = self._first_is_closing = False
        self._first_tokens = self._next_decision = self._next_review = self._followed = 0
        self.sums: BucketSums | None = None
        self.next_cut = self._first.next_cut

    @property
    def bounded_tokens(self) -> int:
        """How many windows the text has, if they were not all counted."""
        return self._first_tokens + self.sums.windows if self.sums else 0

    def name_documents(self, documents: Documents) -> None:
        self._current.name_documents(documents)

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        self._review()
        self.end_text()
        self._current.add_texts(data, offsets, groups)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        self._review()
        if self._first_is_closing:  # the windows that it had begun end in this part
            self._first.look_ahead(data)
        self._current.add_part(data, group)

    def look_ahead(self, data: bytes | memoryview) -> bool:
        return self._current.look_ahead(data) & (not self._first_is_closing or self._first.look_ahead(data))

    def end_text(self) -> None:
        self._first.end_text()
        self._current.end_text()
        self._first_is_closing = False

    def finish(self) -> None:
        self._decided = True
        self._first.finish()
        if self._current is not self._first:
            self._current.finish()

    def _review(self) -> None:
        if self._first.counted >= self._next_decision:
            self._decide()
        if not self.sums:
            return
        if self._current is self._first:
            rule = replace(self._hashing.rule, documents=False)
            self._current = self._new_counter(rule, emit=self._take_samples, buckets=self.sums)
            self._first_is_closing = True
        if self._top and self.sums.windows >= self._next_review:
            self._next_review = self.sums.windows * 9 // 8
            self.sums.follow_fullest(self._wanted())

    def _decide(self) -> None:
        if not self._decided:
            counted, distinct = self._first.counted, self._first.distinct()
            self._next_decision = counted * 5 // 4
            if distinct > self._most_keys and (
                self._hashing.rule.window > 1 or _TOKENS_PER_NEW_WORD * distinct > counted
            ):
                self.sums, self._decided = BucketSums(self._hashing), True

    def _wanted(self) -> int:
        """How many keys are worth following: several for each row, since a task's top is not the job's."""
        wanted = 4 * (self._top or 0) * max(1, self._first.groups(), self._current.groups()) + 256
        self._followed = max(self._followed, min(wanted, 1 + (1 << self._hashing.bits) // 32))
        return self._followed

    def _take_first_counts(self, batch: pa.RecordBatch) -> None:
        self._decide()
        self._decided = True  # counts that have been emitted can't be taken back
        if not self.sums:
            self._emit_counts(batch)
            return
        batch = batch.drop_columns(["documents"] * self._hashing.rule.documents)
        self._first_tokens += int(arrow.numbers_of(batch["count"]).sum())
        self.sums.add(batch)
        self._take_samples(batch)

    def _take_samples(self, batch: pa.RecordBatch) -> None:
        if self._top:
            self._emit_samples(batch, self._wanted())
