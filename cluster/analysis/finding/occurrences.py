"""Plain `cluster find`: each phrase's count and documents, in each group.

Tasks send Counts whose key is a phrase's number, with its count and its documents. A group that has none of the
phrases is shown too, so each also gets a row with the key NO_PHRASE.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cluster import arrow, native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import Lookup, PhraseSink, QueryIndex
from cluster.hashtable.names import Names
from cluster.inputs.records.arrays import repeated, take
from cluster.model import Blob, Job, TaskContext
from cluster.ranking.adding import Adder, Combiner
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.groups import split_groups, split_schema
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import whole_groups
from cluster.ranking.shuffle import pack, unpack

SUMS, CUT_FILES = range(2)  # partitions
NO_PHRASE = -1

_ROWS_AT_ONCE = 1 << 16
_MEMORY_PER_ROW = 1024  # a task holds this share of --memory in rows of groups before it sums and sends them
_NO_GROUP = arrow.from_list([b""])
_COLUMNS = pa.schema(
    {"group": pa.large_string(), "phrase": pa.large_string(), "count": pa.int64(), "documents": pa.int64()}
)


@dataclass(frozen=True)
class OccurrenceSearch(Lookup):
    """Gives a row for each group and phrase, by group and then in the list's order."""

    min_count: int

    def schema(self) -> pa.Schema:
        return split_schema(_COLUMNS, self.reading.by) if self.reading.by else _COLUMNS.remove(0)

    def collect(self, job: Job) -> Iterator[pa.RecordBatch]:
        by, size = self.reading.by, self.phrases.size
        always = [] if by else [_rows(_NO_GROUP, NO_PHRASE, 1, 0)]
        chunks = chain(always, map(unpack, job.read("find", SUMS)), _documents_in(job.read("find", CUT_FILES)))
        for summed, names, groups in whole_groups(Adder(self.sizing.memory // 2).ranking(chunks, RowFilter())):
            # Each row has a number, as if every group had all the phrases. One past the last stands for the absent.
            keys = summed.keys.used.view(np.int64)
            numbers = np.where(keys == NO_PHRASE, len(names) * size, groups * size + keys)
            order = np.argsort(numbers)
            numbers, found = numbers[order], (summed.columns * (keys != NO_PHRASE))[:, order]
            kept = numbers[found[0] >= self.min_count] if self.min_count else range(len(names) * size)
            for start in range(0, len(kept), _ROWS_AT_ONCE):
                some = kept[start : start + _ROWS_AT_ONCE]
                rows = np.arange(some.start, some.stop) if isinstance(some, range) else some
                places = np.searchsorted(numbers, rows)
                counts = map(arrow.from_integers, found[:, places] * (numbers[places] == rows))
                columns = [take(names, rows // size), take(self.phrases.texts, rows % size), *counts]
                yield split_groups(pa.record_batch(columns, _COLUMNS), by).select(self.schema().names)


class _CountingSink(PhraseSink):
    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index)
        self._sums, self._last_document = np.zeros(index.size, f.QuerySums), 0
        self._sums["query"] = np.arange(index.size)
        self._clear()

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        numbers, shared = self.documents.numbers, np.zeros(len(offsets) - 1, np.int64)
        if groups is not None:
            _, firsts, shared = np.unique(Names().number(*arrow.trimmed_buffers_of(groups)), True, True)
            # A record's texts of one group must be adjacent. Bringing all of a group's together also saves rows.
            if self.documents.records is not None and (shared[1:] < shared[:-1]).any():
                order = np.argsort(shared, kind="stable")
                data, offsets = arrow.buffers_of(take(arrow.from_buffers(data, offsets), order))
                numbers, shared = numbers[order], shared[order]
            groups = take(groups, firsts)
        self._begin(numbers, shared, groups)
        super().add_texts(data, offsets)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if not self.is_open:
            if not self.documents.pieces[0].is_whole:
                self.finish()
            self._group, first = group or "", np.zeros(1, np.int64)
            self._begin(first, first, None if group is None else repeated(group, 1))
        super().add_part(data)

    def end_text(self) -> None:
        super().end_text()
        if not (piece := self.documents.pieces[0]).is_whole:  # other tasks have the rest, so the client counts it
            phrases = self.index.phrases[self._sums["documents"][self.index.originals] > 0].astype(np.uint32)
            self._sums["documents"] = 0
            self.context.emit(CUT_FILES, pickle.dumps((piece.source.path, self._group, phrases)))

    def take(self, hits: np.ndarray) -> None:
        ended, add = np.empty(len(hits), f.QuerySums), native.load(f.__name__).sum_hits
        if rows := add(hits, len(hits), self._group_of_text, self._document_of_text, self._sums, ended):
            self._ended.append(ended[:rows].copy())
            self._held += rows

    def finish(self) -> None:
        """Sends all the sums so far. It may be called between any two documents."""
        rows = np.concatenate([*self._ended, self._sums[self._sums["count"] > 0]])
        self._sums[["group", "count", "documents"]], names = 0, pa.concat_arrays(self._names)
        sums = Combiner(self.job.sizing.memory // 4, lambda chunk: self.context.emit(SUMS, pack(chunk)))
        sums.add(_rows(names[1:], NO_PHRASE, 1, 0))
        for places, phrases in self.index.with_copies(rows["query"]):
            some = rows[places]
            sums.add(_rows(take(names, some["group"]), phrases, some["count"], some["documents"]))
            self.context.progress(0)
        sums.flush()
        self._clear()

    def _clear(self) -> None:
        self._ended: list[np.ndarray] = []  # sums that were handed over
        self._names = [_NO_GROUP]  # of the groups, by their numbers; one name may have several
        self._name_count, self._held = 1, 0

    def _begin(self, documents: np.ndarray, groups: np.ndarray, names: pa.Array | None) -> None:
        """Gives each of the next texts a group, which is a place in `names`, and a document within it."""
        if self._held > self.job.sizing.memory // _MEMORY_PER_ROW:
            self.finish()
        changes = np.append(True, (documents[1:] != documents[:-1]) | (groups[1:] != groups[:-1]))
        self._document_of_text, self._group_of_text = self._last_document + changes.cumsum(), groups
        self._last_document += len(documents)
        if names is not None:
            self._names.append(names)
            self._group_of_text = groups + self._name_count
            self._name_count, self._held = self._name_count + len(names), self._held + len(names) + names.nbytes // 64


task = _CountingSink.run_task


def _rows(groups: pa.Array, *numbers: ArrayLike) -> Counts:
    """Takes each row's phrase, count and documents, or one number for all the rows."""
    phrases, *columns = (np.full(len(groups), each, np.int64) for each in numbers)
    return Counts(Strings.from_arrow(groups), Strings.of_numbers(phrases), *columns)


def _documents_in(cut_files: Iterable[Blob]) -> Iterator[Counts]:
    """Counts each file once for each phrase that any of its pieces holds. A file's pieces come one after another."""
    for (_, group), pieces in groupby(map(pickle.loads, cut_files), lambda piece: piece[:2]):
        phrases = reduce(np.union1d, (some for *_, some in pieces))
        yield _rows(repeated(group, len(phrases)), phrases, 0, 1)
