"""The map task of `matrix`. It counts with each document as a group, and sends the cells in blocks."""

from __future__ import annotations

import pickle

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.analysis.matrix import kernels
from cluster.analysis.matrix.job import HEIGHT, Matrix
from cluster.analysis.matrix.sparse import Cells, narrowed
from cluster.hashtable.names import Names
from cluster.inputs.texts import read_documents
from cluster.model import TaskContext
from cluster.options import Rule
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.row_filter import RowFilter
from cluster.text.counting import TextCounter
from cluster.text.sink import Documents, Sinks
from cluster.text.strings import list_tokens

_BYTES_PER_CELL = 24  # while its block is put together
_SHORT_TEXT = 32 * config.KIB
_MOST_HELD = 256 * config.MIB
_SHIFTS = 7 * np.arange(8)  # a group's name is its row in eight digits of seven bits, which makes it text


def matrix_task(context: TaskContext) -> None:
    matrix: Matrix = context.settings
    if matrix.rule.pattern is not None:
        context.uses("pattern")
    if matrix.rule.tokenizer is not None:
        context.uses("tokenizer")
    rules = matrix.rule.each(matrix.sizes)
    memory = matrix.sizing.memory // (2 * len(rules))
    counters = [_CellCounter(context, rule, matrix.stopwords, memory) for rule in rules]
    sink = _RowNamer(counters)
    read_documents(context, matrix.reading, sink, keep_empty=True)
    for counter in counters:
        counter.finish()
    context.emit(HEIGHT, np.array([sink.height, sink.continues], np.int64).tobytes())


class _RowNamer(Sinks):
    """A DocumentSink that passes each text on with its document's row, from 0 in each task, as its group."""

    height = 0
    continues = False  # whether the first row is the last of the task before, which had the start of that file

    def name_documents(self, documents: Documents) -> None:
        if len(rows := documents.numbered_from(self.height)):
            self.continues |= documents.records is None and documents.pieces[0].start > 0
            self.height = int(rows[-1]) + 1
            self._names = (rows[:, None] >> _SHIFTS & 0x7F).astype(np.uint8)

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        super().add_texts(data, offsets, arrow.from_buffers(self._names.ravel(), 8 * np.arange(len(offsets))))

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        super().add_part(data, self._names.tobytes().decode())


class _CellCounter(TextCounter):
    """Counts one size of window with each row as a group, and emits the counts as Cells whenever they fill `memory`."""

    def __init__(self, context: TaskContext, rule: Rule, stopwords: frozenset[str], memory: int) -> None:
        super().__init__(rule, grouped=True, memory=memory, emit=self._add_counts)
        self._context, self._rule, self._room = context, rule, min(memory, _MOST_HELD)
        self._filter = RowFilter(stopwords=stopwords, rule=rule)
        self._lists_words = rule.window == 1 and rule.count == "words" and not (rule.tokenizer or stopwords)
        self._held: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._vocabulary, self._cells = Names(), 0

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        # A short text repeats few of its words, so a table that sums them first costs more than it saves.
        most = min(_SHORT_TEXT * (len(offsets) - 1), self._room // _BYTES_PER_CELL)
        if self._lists_words and offsets[-1] - offsets[0] <= most:
            words = list_tokens(np.frombuffer(data, np.uint8), offsets, self._rule)
            ones = np.ones(len(words.values), np.int64)
            self._add(Strings.from_arrow(groups), arrow.offsets_of(words), Strings.from_arrow(words.values), ones)
        else:
            super().add_texts(data, offsets, groups)

    def finish(self) -> None:
        super().finish()
        self._flush()

    def _add_counts(self, batch: pa.RecordBatch) -> None:
        for cells in self._filter.apply([Counts.from_arrow(batch)]):
            assert cells.groups
            self._add(cells.groups, np.arange(len(cells) + 1), cells.keys, cells.counts.copy())

    def _add(self, groups: Strings, edges: np.ndarray, keys: Strings, counts: np.ndarray) -> None:
        """Adds keys and their counts as cells, overwriting `counts`. `edges` says where each group's keys start."""
        names = np.frombuffer(groups.used, np.int64)
        starts = np.flatnonzero(np.diff(names, prepend=-1))
        rows, lengths = names[starts].view(np.uint8).reshape(-1, 8) @ (1 << _SHIFTS), np.empty(len(starts), np.int64)
        numbers, edges = self._vocabulary.number(keys.text, keys.offsets), edges[np.append(starts, -1)]
        sum_cells = native.load(kernels.__name__).sum_cells
        size = sum_cells(numbers, counts, edges, len(rows), self._vocabulary.values, self._cells, lengths)
        self._held.append((np.column_stack([rows, lengths]), numbers[:size].copy(), narrowed(counts[:size])))
        self._cells += size + len(rows)
        if _BYTES_PER_CELL * self._cells + self._vocabulary.size > self._room:
            self._flush()

    def _flush(self) -> None:
        if self._held:
            runs, numbers, counts = map(np.concatenate, zip(*self._held, strict=True))
            block = Cells.of(runs, numbers, counts, self._vocabulary)
            self._held, self._vocabulary, self._cells = [], Names(), 0
            self._context.emit(self._rule.window, pickle.dumps(block, pickle.HIGHEST_PROTOCOL))
