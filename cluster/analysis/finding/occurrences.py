"""Plain `cluster find`: each phrase's count and documents, in each group.

Tasks send rows as a count does, so that the client can sum them with the same code. A row's key is a 32-bit *cell*: 0
to say that its group exists, else 2 times the phrase's number, plus 2 for its count or 3 for its documents.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import PhraseSink, QueryIndex, shared_index
from cluster.analysis.finding.phrases import PhraseList
from cluster.hashtable.names import Names
from cluster.inputs.records.arrays import take
from cluster.inputs.texts import read_documents
from cluster.model import Blob, TaskContext
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.shuffle import pack, unpack

SUMS, CUT_FILES = range(2)  # partitions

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
            phrases = np.flatnonzero(self._sums[self.index.originals, f.DOCUMENTS]).astype(np.uint32)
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
        present = np.arange(1, len(names))
        chunks = [_chunk(take(names, present), np.zeros_like(present), np.ones_like(present))]
        for chunk in Adder(True, self._memory // 4, lambda: self.context.progress(0)).sums(
            chain(chunks, self._chunks(rows, names))
        ):
            self.context.emit(SUMS, pack(chunk))
        self._ended, self._names, self._name_count, self._held = [], [_NO_GROUP], 1, 0

    def _chunks(self, rows: np.ndarray, names: pa.Array) -> Iterator[Counts]:
        for places, phrases in self.index.with_copies(rows[:, f.LAST_DOCUMENT]):
            some, cells = rows[places], 2 * phrases
            groups = take(names, some[:, f.GROUP])
            yield from (_chunk(groups, cells + 2, some[:, f.COUNT]), _chunk(groups, cells + 3, some[:, f.DOCUMENTS]))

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
    always = [] if grouped else [_chunk(_NO_GROUP, np.zeros(1), np.ones(1))]
    chunks = chain(always, map(unpack, sums), _documents_in(cut_files, phrases.size))
    texts, size = phrases.texts, phrases.size
    for names, groups, cells, amounts in _whole_groups(Adder(True, memory // 2).ranking(chunks, RowFilter())):
        # Each row has a number, as if every group had all the phrases. One past the last stands for the absent.
        numbers, places = np.unique(groups * size + cells // 2, return_inverse=True)
        numbers, found = np.append(numbers, len(names) * size), np.zeros((2, len(numbers) + 1), np.int64)
        found[cells % 2, places] = amounts
        kept = numbers[found[0] >= min_count] if min_count else range(len(names) * size)
        for start in range(0, len(kept), _ROWS_AT_ONCE):
            some = kept[start : start + _ROWS_AT_ONCE]
            rows = np.arange(some.start, some.stop) if isinstance(some, range) else some
            places = np.searchsorted(numbers, rows)
            counts = map(arrow.from_integers, found[:, places] * (numbers[places] == rows))
            columns = [take(names, rows // size), take(texts, rows % size), *counts]
            yield pa.RecordBatch.from_arrays(columns, ["group", "phrase", "count", "documents"])


def _chunk(groups: pa.Array, cells: np.ndarray, amounts: np.ndarray) -> Counts:
    keys = Strings(np.arange(0, 4 * len(cells) + 1, 4), cells.astype("<u4").view(np.uint8))
    return Counts(Strings.from_arrow(groups), keys, np.ascontiguousarray(amounts, np.int64))


def _documents_in(cut_files: Iterable[Blob], size: int) -> Iterator[Counts]:
    """Counts each file once for each phrase that any of its pieces holds. A file's pieces come one after another."""
    for (_, group), pieces in groupby(map(pickle.loads, cut_files), lambda piece: piece[:2]):
        held = np.zeros(size, bool)
        for *_, some in pieces:
            held[some] = True
        phrases = np.flatnonzero(held)
        yield _chunk(take(arrow.from_list([group]), np.zeros_like(phrases)), 2 * phrases + 3, np.ones_like(phrases))


def _whole_groups(chunks: Iterable[Counts]) -> Iterator[tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]]:
    """Yields some groups' names, and for each of their rows the group's place, the cell less 2, and the amount."""
    held: list[Counts] = []
    for chunk in chunks:
        if last := chunk.group_starts()[-1]:
            yield _joined([*held, chunk.slice(0, last)])
            held = []
        elif held and held[0].texts[0].at(0) != chunk.texts[0].at(0):
            yield _joined(held)
            held = []
        held.append(chunk.slice(last, len(chunk)))
    if held:
        yield _joined(held)


def _joined(chunks: list[Counts]) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
    rows = Counts.from_arrow(pa.concat_batches([chunk.to_arrow() for chunk in chunks]))
    starts, cells = np.array(rows.group_starts()), rows.keys.used.view("<u4").astype(np.int64) - 2
    groups, real = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows))), cells >= 0
    return take(rows.texts[0].to_arrow(), starts), groups[real], cells[real], rows.counts[real]
