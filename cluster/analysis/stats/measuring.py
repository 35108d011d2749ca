"""The map task of `stats`. It measures documents, and sends the partial sums that `profiles` describes to reducers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.analysis.stats import kernels
from cluster.analysis.stats.job import Stats
from cluster.analysis.stats.profiles import BYTES, CHARACTERS, CUT_FILE, TOKENS
from cluster.inputs.texts import read_documents
from cluster.model import TaskContext
from cluster.ranking.shuffle import scatter
from cluster.text import kernels as k
from cluster.text.counting import TextCounter
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents

_MOST_HELD = 4 * config.MIB  # of measures, before they are summed
_BYTES_PER_ARRAY = 1024


def stats_task(context: TaskContext) -> None:
    sink = _Measurer(context, *context.settings)
    read_documents(context, context.settings[0].reading, sink, keep_empty=True)
    sink.finish()


class _Measurer:
    """The DocumentSink of `stats`. Its *measures* have four rows: each text's document, words, bytes and characters."""

    def __init__(self, context: TaskContext, stats: Stats, reducers: int) -> None:
        self._context, self._reducers, self._model = context, reducers, None
        if stats.rule.pattern is not None:
            context.uses("pattern")
        if stats.model is not None:
            context.uses("tokenizer")
            grouped, memory = bool(stats.reading.by), stats.sizing.memory // 2
            self._model = TextCounter(stats.model, grouped=grouped, memory=memory, emit=self._emit_tokens)
        self._scanner = Scanner(replace(stats.rule, keep_case=True), k.TEXT_BREAKS)
        self._held: list[np.ndarray] = []
        self._groups: list[pa.Array] = []
        self._size = self._next_document = 0
        self._long: tuple[np.ndarray, pa.Array | None] | None = None  # the long text's measures so far, and its group

    def name_documents(self, documents: Documents) -> None:
        self._documents = documents

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        """Returns the first place that is a safe cut both for words and for the model's tokens."""
        cut = self._scanner.tokenizer.next_cut(data, start, stop)
        while self._model and cut is not None and (later := self._model.next_cut(data, cut, stop)) != cut:
            cut = None if later is None else self._scanner.tokenizer.next_cut(data, later, stop)
        return cut

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        if self._model:
            self._model.add_texts(data, offsets, groups)
        self._hold(self._measure(data, offsets), groups)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if self._model:
            self._model.add_part(data, group)
        measures = self._measure(data, np.array([0, memoryview(data).nbytes], np.int64))
        groups = None if group is None else arrow.from_list([group.encode()])
        self._long = measures + (self._long[0] if self._long else 0), groups

    def look_ahead(self, data: bytes | memoryview) -> bool:
        return True

    def end_text(self) -> None:
        if self._model:
            self._model.end_text()
        if self._long:
            (measures, groups), self._long, [piece] = self._long, None, self._documents.pieces
            if piece.is_whole:
                self._hold(measures, groups)
            else:
                measures[1] += piece.start == 0
                keys = [CUT_FILE - self._context.argument[piece.source.path], BYTES, CHARACTERS]
                self._emit(groups, np.array([[0, 0, 0], keys, measures[1:, 0]]))

    def finish(self) -> None:
        if self._held:
            self._flush()
        if self._model:
            self._model.finish()

    def _measure(self, data: bytes | memoryview, offsets: np.ndarray) -> np.ndarray:
        measures, count = np.zeros((4, len(offsets) - 1), np.int64), native.load(k.__name__).count_per_text
        self._scanner.run(data, offsets, k.TEXT_END, lambda: count(self._scanner.state, measures[1]))
        native.load(kernels.__name__).measure_texts(data, offsets, len(offsets) - 1, measures[2], measures[3])
        return measures

    def _hold(self, measures: np.ndarray, groups: pa.Array | None) -> None:
        measures[0] = self._documents.numbered_from(self._next_document)
        self._next_document = measures[0, -1] + 1
        self._held.append(measures)
        self._groups += [] if groups is None else [groups]
        self._size += measures.nbytes + (0 if groups is None else groups.nbytes) + _BYTES_PER_ARRAY
        if self._size > _MOST_HELD:
            self._flush()

    def _flush(self) -> None:
        documents, words, sizes, characters = np.concatenate(self._held, axis=1)
        names, groups = _numbered(pa.concat_arrays(self._groups) if self._groups else None, len(words))
        self._held, self._groups, self._size = [], [], 0
        totals = _totals(groups, BYTES, sizes), _totals(groups, CHARACTERS, characters)
        if documents[-1] - documents[0] + 1 < len(documents):  # a record is a document in each group of its texts
            pairs = documents * (groups.max() + 1) + groups
            _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
            groups, words = groups[firsts], _sums(places, words)
        span = words.max() + 1
        pairs, counts = np.unique(groups * span + words, return_counts=True)
        self._emit(names, np.hstack([*totals, [*np.divmod(pairs, span), counts]]))

    def _emit_tokens(self, batch: pa.RecordBatch) -> None:
        names, groups = _numbered(batch["group"] if "group" in batch.schema.names else None, len(batch))
        self._emit(names, _totals(groups, TOKENS, arrow.numbers_of(batch["count"])))

    def _emit(self, names: pa.Array | None, sums: np.ndarray) -> None:
        """Sends partial sums, in three rows: the place of each one's group among the names, its key and its count."""
        groups, keys, counts = np.ascontiguousarray(sums)
        columns = {} if names is None else {"group": names.take(arrow.from_integers(groups))}
        columns |= {"key": arrow.from_buffers(keys, 8 * np.arange(len(keys) + 1)), "count": arrow.from_integers(counts)}
        for partition, blob in scatter(pa.RecordBatch.from_arrays([*columns.values()], [*columns]), self._reducers):
            self._context.emit(partition, blob)


def _numbered(groups: pa.Array | None, size: int) -> tuple[pa.Array | None, np.ndarray]:
    """Returns the distinct groups, and each one's place among them."""
    if groups is None:
        return None, np.zeros(size, np.int64)
    encoded = groups.dictionary_encode()
    return encoded.dictionary, arrow.numbers_of(encoded.indices, np.int32).astype(np.int64)


def _totals(groups: np.ndarray, key: int, amounts: np.ndarray) -> np.ndarray:
    totals = _sums(groups, amounts)
    return np.array([np.arange(len(totals)), np.full(len(totals), key), totals])


def _sums(places: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    sums = np.zeros(places.max() + 1, np.int64)
    np.add.at(sums, places, amounts)
    return sums
