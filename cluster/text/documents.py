"""Counts keys with their documents, and marks the rows of the documents that other rows may share.

docs/architecture.md says why that is exact.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.native.structs import address, word_of
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.buckets import BucketFilter
from cluster.text.counters import Emit, KeyCounter
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents

_LOW_HALF = 0xFFFFFFFF
_MOST_AT_ONCE = 1 << 31  # keys and documents between two flushes: an entry has 32 bits for each
_TASK_SHIFT = 44  # an id has a task's number above these bits, and the number of a document in that task below


class DocumentIds(NamedTuple):
    """Gives a task's documents negative ids that no other document of the job has."""

    task: int
    cut_files: Mapping[str, int]  # see `splits.numbering_cut_files`

    def of(self, number: int, file: str | None) -> int:
        """Takes the document's number in the task, and its path if it is a file. A cut file has one id in all tasks."""
        if file is not None and file in self.cut_files:
            return ~(self.cut_files[file] << _TASK_SHIFT)
        return ~(self.task << _TASK_SHIFT | number + 1)


class DocumentCounter(KeyCounter):
    """Emits the column `documents` too. Where it is negative, it is the id of one *open* document that holds the key.

    The first and the last document in the table are open: they may go on in another task, or after a flush.
    """

    def __init__(
        self,
        scanner: Scanner,
        emit: Emit,
        memory: int,
        rule: Rule,
        grouped: bool,
        buckets: BucketFilter | None,
        ids: DocumentIds,
    ) -> None:
        super().__init__(scanner, emit, memory, rule, grouped, buckets)
        self._ids = ids
        self.spans_groups = False  # whether some document has had texts in several groups
        self._state.documents = self._own = k.DocumentState(of_keys=np.empty(k.BATCH, np.uint32))
        self._documents: Documents | None = None  # of the texts being counted
        self._numbers = np.full(1, -1)  # theirs among all this counter's documents
        self._first = 0, 0  # the number and the id of the table's first document

    def name_documents(self, documents: Documents) -> None:
        if not len(documents.numbers):
            return
        before, last = self._documents, int(self._numbers[-1])
        is_cut = before and before.records is None and before.pieces[-1].source.path in self._ids.cut_files
        if (is_cut and last != self._first[0]) or self._front.counted + last - self._first[0] > _MOST_AT_ONCE:
            self.flush()
        self._documents, self._numbers = documents, documents.numbered_from(last + 1)
        self._own.set(of_texts=self._numbers.astype(np.uint32))
        self._texts = np.arange(len(self._numbers) + 1, dtype=np.uint32)
        self._state.set(group=self._texts)
        if self._buckets:
            self._buckets.keep_text_ends(len(self._numbers))
        if not before:
            self._first = self._current()

    def _use_groups(self, numbers: np.ndarray) -> None:
        self._own.set(groups=(groups := numbers[: len(self._numbers)]))
        self.spans_groups |= bool(((groups[1:] != groups[:-1]) & (self._numbers[1:] == self._numbers[:-1])).any())

    def step(self) -> int:
        if self._front.counted > _MOST_AT_ONCE:
            self.flush()
        return super().step()

    def flush(self) -> None:
        super().flush()
        if self._documents:
            self._first = self._current()

    def _emit_rows(self, keys: pa.RecordBatch, sums: np.ndarray, items: np.ndarray) -> None:
        seen, last = np.empty(len(sums), np.int64), self._current()
        self._kernels.list_documents(items, len(seen), seen)
        counts, documents = sums & _LOW_HALF, sums >> 32
        for (number, id), numbers in {last: seen >> 32, self._first: seen}.items():  # once, if they are one
            holds = (numbers ^ number) & _LOW_HALF == 0
            # A key that other documents hold too gives one occurrence to a row of the open document's own.
            shared = np.flatnonzero(holds & (documents > 1))
            documents[holds & (documents == 1)] = id
            counts[shared] -= 1
            documents[shared] -= 1
            if len(shared):
                ones = np.ones(len(shared), np.int64)
                self._emit(_with_numbers(keys.take(arrow.from_numbers(shared)), ones, id * ones))
        self._emit(_with_numbers(keys, counts, documents))

    def _current(self) -> tuple[int, int]:
        """Returns the number and the id of the latest document."""
        assert self._documents
        pieces, _, records = self._documents
        text = min((word_of(self._state.group) - address(self._texts)) // 4, len(self._numbers) - 1)
        number = int(self._numbers[text])
        return number, self._ids.of(number, pieces[text].source.path if records is None else None)


def _with_numbers(keys: pa.RecordBatch, counts: np.ndarray, documents: np.ndarray) -> pa.RecordBatch:
    return keys.append_column("count", arrow.from_numbers(counts)).append_column(
        "documents", arrow.from_numbers(documents)
    )
