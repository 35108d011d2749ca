"""The map task of `matrix`. It counts with each document as a group, and sends the cells in blocks."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster import arrow, config
from cluster.analysis.matrix import CELLS, HEIGHT, Matrix
from cluster.analysis.sparse import Cells
from cluster.hashtable.names import Names
from cluster.inputs.texts import read_documents
from cluster.model import TaskContext
from cluster.options import Rule
from cluster.ranking.counts import Counts
from cluster.ranking.row_filter import RowFilter
from cluster.text.counting import TextCounter
from cluster.text.sink import Documents, Sinks

_BYTES_PER_CELL = 40  # while its block is put together
_MOST_HELD = 128 * config.MIB
_SHIFTS = 7 * np.arange(8)  # a group's name is its row in eight digits of seven bits, which makes it text


def matrix_task(context: TaskContext) -> None:
    matrix: Matrix = context.settings
    if matrix.rule.pattern is not None:
        context.uses("pattern")
    if matrix.rule.tokenizer is not None:
        context.uses("tokenizer")
    rules = matrix.rule.each(matrix.sizes)
    memory = matrix.sizing.memory // (2 * len(rules))
    blocks = [_BlockWriter(context, rule, matrix.stopwords, memory) for rule in rules]
    counters = [
        TextCounter(rule, grouped=True, memory=memory, emit=block.add)
        for rule, block in zip(rules, blocks, strict=True)
    ]
    sink = _RowNamer(counters)
    read_documents(context, matrix.reading, sink, keep_empty=True)
    for counter, block in zip(counters, blocks, strict=True):
        counter.finish()
        block.flush()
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


class _BlockWriter:
    """Gathers the counts of one size of window, and emits them as Cells whenever they fill `memory`."""

    def __init__(self, context: TaskContext, rule: Rule, stopwords: frozenset[str], memory: int) -> None:
        self._context, self._window, self._room = context, rule.window, min(memory, _MOST_HELD)
        self._filter = RowFilter(stopwords=stopwords, rule=rule)
        self._held: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._keys, self._size = Names(), 0

    def add(self, batch: pa.RecordBatch) -> None:
        for cells in self._filter.apply([Counts.from_arrow(batch)]):
            assert cells.groups
            names = np.frombuffer(cells.groups.used, np.int64)
            starts = np.flatnonzero(np.diff(names, prepend=-1))
            rows = names[starts].view(np.uint8).reshape(-1, 8) @ (1 << _SHIFTS)
            runs = np.column_stack([rows, np.diff(starts, append=len(names))])
            numbers = self._keys.number(cells.keys.text, cells.keys.offsets)
            self._held.append((runs, numbers, cells.counts.copy()))
            self._size += _BYTES_PER_CELL * len(cells)
        if self._size + self._keys.size > self._room:
            self.flush()

    def flush(self) -> None:
        if self._held:
            runs, numbers, counts = map(np.concatenate, zip(*self._held, strict=True))
            block = Cells.of(self._window, runs, numbers, counts, self._keys)
            self._held, self._keys, self._size = [], Names(), 0
            self._context.emit(CELLS, block.encode())
