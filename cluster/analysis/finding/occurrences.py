"""Plain `cluster find`: each phrase's count and documents, in each group.

Tasks send Counts whose key is a phrase's number, with its count and its documents. A group that has none of the
phrases is shown too, so each also gets a row with the key NO_PHRASE.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cluster import arrow, native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import PhraseSink, QueryIndex, shared_index
from cluster.analysis.finding.phrases import PhraseList
from cluster.hashtable.names import Names
from cluster.inputs.records.arrays import take
from cluster.inputs.texts import read_documents
from cluster.model import Blob, TaskContext
from cluster.ranking.adding import Adder, Combiner
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import whole_groups
from cluster.ranking.shuffle import pack, unpack

SUMS, CUT_FILES = range(2)  # partitions
NO_PHRASE = -1

_ROWS_AT_ONCE = 1 << 16
_MEMORY_PER_ROW = 1024  # a task holds this share of --memory in rows of groups before it sums and sends them
_NO_GROUP = arrow.from_list([b""])


class _CountingSink(PhraseSink):
    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index)
        self._memory = context.settings.sizing.memory
        self._sums = np.zeros((self.index.size, f.SUM_WORDS), np.int64)
        self._ended: list[np.ndarray] = []  # sums that were handed over
        self._names = [_NO_GROUP]  # of the groups, by their numbers; one name may have several
        self._name_count, self._held, self._last_document = 1, 0, 0
        self._in_part, self._cut_file = False, ""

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
        if not self._in_part:
            if not (piece := self.documents.pieces[0]).is_whole:
                self.flush()
                self._cut_file = piece.source.path
            self._in_part, self._group, first = True, (group or "").encode(), np.zeros(1, np.int64)
            self._begin(first, first, None if group is None else arrow.from_list([self._group]))
        super().add_part(data)

    def end_text(self) -> None:
        super().end_text()
        if self._cut_file:  # other tasks have pieces of this document, so the client counts it
            phrases = self.index.phrases[self._sums[self.index.originals, f.DOCUMENTS] > 0].astype(np.uint32)
            self._sums[:, f.DOCUMENTS] = 0
            self.context.emit(CUT_FILES, pickle.dumps((self._cut_file, self._group, phrases)))
        self._in_part, self._cut_file = False, ""

    def take(self, hits: np.ndarray) -> None:
        if self.piece_end is not None:
            hits = hits[hits[:, f.FIRST_WORD] < self.piece_end]
        ended, add = np.empty((len(hits), f.SUM_WORDS), np.int64), native.load(f.__name__).sum_hits
        if rows := add(hits, len(hits), self._group_of_text, self._document_of_text, self._sums, ended):
            self._ended.append(ended[:rows].copy())
            self._held += rows

    def flush(self) -> None:
        """Sends all the sums. Call it between documents."""
        queries = np.flatnonzero(self._sums[:, f.COUNT])
        rows = self._sums[queries]
        rows[:, f.LAST_DOCUMENT], self._sums[queries, : f.LAST_DOCUMENT] = queries, 0
        rows, names = np.concatenate([*self._ended, rows]), pa.concat_arrays(self._names)
        sums = Combiner(self._memory // 4, lambda chunk: self.context.emit(SUMS, pack(chunk)))
        sums.add(_rows(names[1:], NO_PHRASE, 1, 0))
        for places, phrases in self.index.with_copies(rows[:, f.LAST_DOCUMENT]):
            some = rows[places]
            sums.add(_rows(take(names, some[:, f.GROUP]), phrases, some[:, f.COUNT], some[:, f.DOCUMENTS]))
            self.context.progress(0)
        sums.flush()
        self._ended, self._names, self._name_count, self._held = [], [_NO_GROUP], 1, 0

    def _begin(self, documents: np.ndarray, groups: np.ndarray, names: pa.Array | None) -> None:
        """Gives each of the next texts a group, which is a place in `names`, and a document within it."""
        if self._held > self._memory // _MEMORY_PER_ROW:
            self.flush()
        changes = np.append(True, (documents[1:] != documents[:-1]) | (groups[1:] != groups[:-1]))
        self._document_of_text, self._group_of_text = self._last_document + changes.cumsum(), groups
        self._last_document += len(documents)
        if names is not None:
            self._names.append(names)
            self._group_of_text = groups + self._name_count
            self._name_count, self._held = self._name_count + len(names), self._held + len(names) + names.nbytes // 64


def task(context: TaskContext) -> None:
    with shared_index(context) as index:
        sink = _CountingSink(context, index)
        read_documents(context, context.settings.reading, sink)
        sink.flush()


def rows_from(
    sums: Iterable[Blob], cut_files: Iterable[Blob], phrases: PhraseList, min_count: int, grouped: bool, memory: int
) -> Iterator[pa.RecordBatch]:
    """Yields the rows, by group and then in the list's order."""
    always = [] if grouped else [_rows(_NO_GROUP, NO_PHRASE, 1, 0)]
    chunks = chain(always, map(unpack, sums), _documents_in(cut_files))
    texts, size = phrases.texts, phrases.size
    for summed, names, groups in whole_groups(Adder(memory // 2).ranking(chunks, RowFilter())):
        # Each row has a number, as if every group had all the phrases. One past the last stands for the absent.
        keys = summed.keys.used.view(np.int64)
        numbers = np.where(keys == NO_PHRASE, len(names) * size, groups * size + keys)
        order = np.argsort(numbers)
        numbers, found = numbers[order], np.array(summed.columns)[:, order] * (keys[order] != NO_PHRASE)
        kept = numbers[found[0] >= min_count] if min_count else range(len(names) * size)
        for start in range(0, len(kept), _ROWS_AT_ONCE):
            some = kept[start : start + _ROWS_AT_ONCE]
            rows = np.arange(some.start, some.stop) if isinstance(some, range) else some
            places = np.searchsorted(numbers, rows)
            counts = map(arrow.from_integers, found[:, places] * (numbers[places] == rows))
            columns = [take(names, rows // size), take(texts, rows % size), *counts]
            yield pa.RecordBatch.from_arrays(columns, ["group", "phrase", "count", "documents"])


def _rows(groups: pa.Array, *numbers: ArrayLike) -> Counts:
    """Takes each row's phrase, count and documents, or one number for all the rows."""
    phrases, *columns = (np.full(len(groups), each, np.int64) for each in numbers)
    return Counts(Strings.from_arrow(groups), Strings.of_numbers(phrases), *columns)


def _documents_in(cut_files: Iterable[Blob]) -> Iterator[Counts]:
    """Counts each file once for each phrase that any of its pieces holds. A file's pieces come one after another."""
    for (_, group), pieces in groupby(map(pickle.loads, cut_files), lambda piece: piece[:2]):
        phrases = reduce(np.union1d, (some for *_, some in pieces))
        yield _rows(take(arrow.from_list([group]), np.zeros(len(phrases), np.int64)), phrases, 0, 1)
