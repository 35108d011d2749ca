"""`cluster find --collocates`: the words near each phrase, scored against all the words.

Maps count both in one scan, and send them to reducers by key alone, so that a word's rows meet its total.

Whether a place counts depends on the words on both sides of it, and a reader can only look ahead. So a piece of a long
text leaves its first few places to the piece before.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import isqrt

import numpy as np
import pyarrow as pa

from cluster import native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import PhraseSink, QueryIndex, shared_index
from cluster.analysis.finding.phrases import PhraseList
from cluster.analysis.scores import scoring
from cluster.analysis.scores.collocations import COLUMNS, MEASURES, figures, sort_key
from cluster.inputs.records.arrays import take
from cluster.inputs.texts import read_documents
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.model import Job, JobKind, Stage, Task, TaskContext
from cluster.native.library import address
from cluster.options import Rows
from cluster.output.figures import counted
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.marginals import totals_by_row
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.runs import spilled
from cluster.ranking.shuffle import pack, partitioned, unpack
from cluster.text import kernels as k
from cluster.text.counters import KeyCounter

# The partition for the maps' totals. Each reducer then has one for all the words, and one for those near a phrase.
TOTALS = 0
_NO_END = 1 << 62


@dataclass(frozen=True)
class CollocateSearch(Kind):
    """Scores the words within `span` of each phrase. The rows go by phrase, and then by the column `sort`."""

    name = JobKind.FIND
    phrases: PhraseList
    span: int
    kept: Rows
    sort: str

    def schema(self) -> pa.Schema:
        return COLUMNS.insert(0, pa.field("phrase", pa.large_string()))

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        reducers = self.sizing.reducers or isqrt(len(maps)) or 1
        settings = replace(self, sizing=replace(self.sizing, reducers=reducers))
        return [
            Stage("find", f"{__name__}:map_task", maps, settings),
            Stage("reduce", f"{__name__}:reduce_task", [Task()] * reducers, settings, ("find",), keep=True),
        ]

    def collect(self, job: Job) -> Iterator[pa.RecordBatch]:
        score = partial(sort_key, _measure, self.sort)
        ranked = scoring.by_score(map(unpack, job.read("reduce", 0)), score, None, self.sizing.memory)
        for chunk in RowFilter(self.kept.top).apply(ranked):
            phrases = take(self.phrases.texts, _numbers(chunk.texts[0]))
            yield scoring.batch_of(chunk, partial(figures, _measure), COLUMNS).add_column(0, "phrase", phrases)

    def figures(self, run: Run) -> list[str]:
        return [f"{counted(run.tallies['matches'], 'occurrence')} of {counted(self.phrases.size, 'phrase')}"]


def _measure(name: str, *columns: np.ndarray) -> np.ndarray:
    count, key_count, places, matches, words = columns
    return MEASURES[name](count, matches if name == "log_dice" else places, key_count, words)


def _names(numbers: np.ndarray) -> Strings:
    """Returns names for groups, which sort as their numbers do."""
    return Strings.of_numbers(numbers.astype(np.int64).byteswap())


def _numbers(names: Strings) -> np.ndarray:
    return names.used.view(">i8").astype(np.int64)


class _Counter(KeyCounter):
    """Holds the table in which our kernel counts."""

    def count(self, *states: np.ndarray) -> int:
        self._form = 0  # the words are already normalised
        status = native.load(f.__name__).count_collocates(*states, self._front, self.table.state)
        if status == f.WANTS_TABLE_ROOM:
            if self.table.is_full():
                self.flush()
            self.table.make_room()
        return status


class _CollocateSink(PhraseSink):
    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        job: CollocateSearch = context.settings
        super().__init__(context, index, job.span)
        self._job, self._margin = job, job.span + index.longest - 1
        self._totals = np.zeros((2, job.phrases.size + 1), np.int64)  # places, or last all the words; and matches
        rule, groups = replace(job.phrases.rule, window=1), _names(np.arange(-1, index.size))
        self._counter = _Counter(self.words.scanner, self._send, job.sizing.memory // 2, rule, True, None)
        self._counter.name_groups(groups.text, groups.offsets)
        assert self._counter.table.groups is not None
        words = k.BATCH + 2 * self._margin  # that a batch can list for one query
        most = k.BATCH + words * min(index.size, 2 * job.span * index.searches)
        self._buffers = {
            f.GROUP_NUMBERS: self._counter.table.groups.number(groups.text, groups.offsets),
            f.NEIGHBOURS: np.zeros((index.size, f.NEIGHBOUR_WORDS), np.int64),
            f.OPEN: np.empty(index.size, np.int64),
            f.PLACE_EDGES: np.empty(2 * most, np.uint32),
            f.PLACE_GROUPS: np.empty(most, np.uint32),
        }
        self._buffers[f.NEIGHBOURS][:, f.LENGTH] = job.phrases.words[index.phrases]
        self._near = np.zeros(f.NEAR_FIELDS, np.int64)
        self._near[[f.SPAN, f.OWN_STOP, *self._buffers]] = job.span, _NO_END, *map(address, self._buffers.values())

    def step(self) -> int:
        return self._counter.count(self.words.scanner.state, self.words.state, self.index.state, self.hits, self._near)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if not self.is_open and self.documents.pieces[0].start:
            self._near[f.OWN_FIRST] = self.words.scanned + self._margin
        if self.piece_end is not None:
            self._near[f.OWN_STOP] = self.piece_end + self._margin
        super().add_part(data)

    def look_ahead(self, data: bytes | memoryview, margin: int = 0) -> bool:
        return super().look_ahead(data, self._margin + self._job.span)

    def end_text(self) -> None:
        super().end_text()
        self._near[[f.OWN_FIRST, f.OWN_STOP]] = 0, _NO_END

    def finish(self) -> None:
        self._counter.flush()
        self._totals[1, self.index.phrases] = self._buffers[f.NEIGHBOURS][self.index.originals, f.MATCHES]
        self.context.tally("matches", int(self._totals[1].sum()))
        self.context.emit(TOTALS, self._totals.tobytes())

    def _send(self, batch: pa.RecordBatch) -> None:
        rows, reducers = Counts.from_arrow(batch), self._job.sizing.reducers or 1
        queries = _numbers(rows.texts[0])
        near = np.flatnonzero(queries >= 0)
        for words in Counts(None, rows.keys, rows.counts).where(queries < 0):
            self._totals[0, -1] += words.counts.sum()
            for reducer, blob in partitioned(words, reducers):
                self.context.emit(1 + 2 * reducer, blob)
        for places, phrases in self.index.with_copies(queries[near]):
            keys, counts = Strings.from_arrow(take(batch["key"], near[places])), rows.counts[near[places]]
            np.add.at(self._totals[0], phrases, counts)
            for reducer, blob in partitioned(Counts(None, keys, counts, phrases), reducers):
                self.context.emit(2 + 2 * reducer, blob)


def map_task(context: TaskContext) -> None:
    with shared_index(context) as index:
        sink = _CollocateSink(context, index)
        read_documents(context, context.settings.reading, sink)
        sink.finish()


def reduce_task(context: TaskContext) -> None:
    """Emits the rows that the options keep. Each has a phrase's number as its group, and the columns of `_measure`."""
    job: CollocateSearch = context.settings
    memory, pairs = job.sizing.memory, spilled()
    blobs = (np.frombuffer(blob, np.int64) for blob in context.read("find", TOTALS))
    places, matches = sum(blobs, np.zeros(2 * job.phrases.size + 2, np.int64)).reshape(2, -1)

    def read(partition: int) -> Iterator[Counts]:
        for blob in context.read("find", partition + 2 * context.index):
            context.progress(0)
            yield unpack(blob)

    sums = Adder(memory).sums(Counts(_names(rows.columns[1]), rows.keys, rows.counts) for rows in read(2))
    common = (part for rows in sums for part in rows.where(rows.counts >= job.kept.min_count))
    for rows in scoring.filtered(common, job.kept, replace(job.phrases.rule, window=1)):
        pairs.spill(pack(rows))

    def keys() -> Iterator[Counts]:
        return chain((Counts(None, rows.keys, 0 * rows.counts) for rows in pairs), read(1))

    for rows, key_counts in zip(pairs, totals_by_row(keys, memory), strict=False):
        phrases = _numbers(rows.texts[0])
        totals = places[phrases], matches[phrases], np.full(len(rows), places[-1])
        context.emit(0, pack(rows.with_columns(rows.counts, key_counts, *totals)))
