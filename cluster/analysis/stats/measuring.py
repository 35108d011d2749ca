"""The tasks of `stats`. Maps measure documents, and reducers add up the sums that `profiles` describes."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.analysis.stats import kernels
from cluster.analysis.stats.job import Stats
from cluster.analysis.stats.profiles import DOCUMENTS, SUMMED, TOKENS, WORDS
from cluster.inputs.texts import read_documents
from cluster.model import TaskContext
from cluster.ranking.adding import Adder, Combiner
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.shuffle import pack, partitioned, unpack
from cluster.text import kernels as k
from cluster.text.counting import TextCounter
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents, Sinks, common_cut


def stats_task(context: TaskContext) -> None:
    stats, reducers = context.settings
    measurers = [_Measurer(context, stats, reducers, place) for place in range(stats.profiles)]
    sinks: list[Any] = [sink for measurer in measurers for sink in (*measurer.counters, measurer)]
    read_documents(context, stats.reading, Sinks(sinks), keep_empty=True)
    for sink in sinks:
        sink.finish()


def reduce_task(context: TaskContext) -> None:
    adder = Adder(context.settings, lambda: context.progress(0))
    for chunk in adder.ranking(map(unpack, context.read("map", context.index)), RowFilter()):
        context.emit(context.index, pack(chunk))


class _Measurer:
    """The DocumentSink of one of the job's `profiles`. Its `counters` must get the same text, and finish before it."""

    def __init__(self, context: TaskContext, stats: Stats, reducers: int, place: int) -> None:
        memory, self._length = stats.sizing.memory // stats.profiles, SUMMED.index(stats.lengths)
        self._context, self._memory, self.counters = context, memory // 4, list[TextCounter]()
        self._partitions = range(place, reducers * stats.profiles, stats.profiles)
        self._scanners = {WORDS: Scanner(replace(stats.rule, keep_case=True), k.TEXT_BREAKS)}
        if stats.rule.pattern is not None:
            context.uses("pattern")
        if stats.models:
            from cluster.text.model.tokens import ModelTokenizer

            context.uses("tokenizer")
            model, grouped = stats.models[place], bool(stats.reading.by)
            assert model.tokenizer
            if self._length == TOKENS:
                self._scanners[TOKENS] = Scanner(model, k.TEXT_BREAKS, ModelTokenizer(model.tokenizer, memory // 2))
            else:  # totals alone take half the time
                self.counters.append(TextCounter(model, grouped=grouped, memory=memory // 2, emit=self._add_tokens))
        self._sums = Combiner(self._memory, self._emit)

    def name_documents(self, documents: Documents) -> None:
        self._documents, self._is_first_part = documents, documents.pieces[0].start == 0

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return common_cut([scanner.tokenizer for scanner in self._scanners.values()], data, start, stop)

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        numbers = self._documents.numbers
        texts = _rows(groups, Strings.of_numbers(numbers), self._measure(data, offsets))
        # A record with several texts is one document in each of their groups.
        for rows in Adder(self._memory).sums([texts]) if (numbers[1:] == numbers[:-1]).any() else [texts]:
            rows.columns[DOCUMENTS][:] = 1
            self._sums.add(Counts(rows.groups, Strings.of_numbers(rows.columns[self._length]), *rows.columns))

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        columns = self._measure(data, np.array([0, memoryview(data).nbytes], np.int64))
        columns[DOCUMENTS], self._is_first_part = self._is_first_part, False
        path = Strings.from_arrow(arrow.from_list([os.fsencode(self._documents.pieces[0].source.path)]))
        self._sums.add(Counts(Strings.of([group or ""]), path, *columns))

    def look_ahead(self, data: bytes | memoryview) -> bool:
        return True

    def end_text(self) -> None:
        pass

    def finish(self) -> None:
        self._sums.flush()

    def _measure(self, data: bytes | memoryview, offsets: np.ndarray) -> np.ndarray:
        """Returns the columns of SUMMED with each text as a document."""
        documents, _, sizes, characters, _ = columns = np.zeros((len(SUMMED), len(offsets) - 1), np.int64)
        documents[:] = 1
        for column, scanner in self._scanners.items():
            columns[column] = scanner.count_tokens(data, offsets)
        native.load(kernels.__name__).measure_texts(data, offsets, len(sizes), sizes, characters)
        return columns

    def _add_tokens(self, batch: pa.RecordBatch) -> None:
        columns = np.zeros((len(SUMMED), len(batch)), np.int64)
        columns[TOKENS] = arrow.numbers_of(batch["count"])
        groups = batch["group"] if "group" in batch.schema.names else None
        self._sums.add(_rows(groups, Strings.blank(len(batch)), columns))

    def _emit(self, sums: Counts) -> None:
        for partition, blob in partitioned(sums, len(self._partitions)):
            self._context.emit(self._partitions[partition], blob)


def _rows(groups: pa.Array | None, keys: Strings, columns: np.ndarray) -> Counts:
    return Counts(Strings.blank(columns.shape[1]) if groups is None else Strings.from_arrow(groups), keys, *columns)
