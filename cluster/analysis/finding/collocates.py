"""`cluster find --collocates`: the words near each phrase, scored against all the words.

Maps count both in one scan, and send them to reducers by key alone, so that a word's rows meet its total. The words
near a phrase are those of its windows, less those of its matches, which so have negative counts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import isqrt
from typing import Any, cast

import numpy as np
import pyarrow as pa

from cluster import native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import Lookup, PhraseSink, QueryIndex
from cluster.analysis.scores import scoring
from cluster.analysis.scores.collocations import COLUMNS, MEASURES, figures, sort_key
from cluster.hashtable.names import Names
from cluster.inputs.records.arrays import take
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.model import Job, Stage, Task, TaskContext
from cluster.options import Rows, Rule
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
TOTALS, _WORDS, _NEAR = range(3)


@dataclass(frozen=True)
class CollocateSearch(Lookup):
    """Scores the words within `span` of each phrase. The rows go by phrase, and then by the column `sort`."""

    span: int
    kept: Rows
    sort: str

    def schema(self) -> pa.Schema:
        return COLUMNS.insert(0, pa.field("phrase", pa.large_string()))

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        reducers = self.sizing.reducers or isqrt(len(maps)) or 1
        return [
            Stage("find", f"{__name__}:task", [Task(each.pieces, reducers) for each in maps], self),
            Stage("reduce", f"{__name__}:reduce_task", [Task()] * reducers, self, ("find",), keep=True),
        ]

    def collect(self, job: Job) -> Iterator[pa.RecordBatch]:
        score = partial(sort_key, _measure, self.sort)
        ranked = scoring.by_score(map(unpack, job.read("reduce", 0)), score, None, self.sizing.memory)
        for chunk in RowFilter(self.kept.top).apply(ranked):
            phrases = take(self.phrases.texts, _numbers(chunk))
            yield scoring.batch_of(chunk, partial(figures, _measure), COLUMNS).add_column(0, "phrase", phrases)

    rows = Kind.rows  # the tasks have tallied the matches

    def figures(self, run: Run) -> list[str]:
        return [f"{counted(run.tallies['matches'], 'occurrence')} of {counted(self.phrases.size, 'phrase')}"]


def _measure(name: str, count: Any, key_count: Any, places: Any, matches: Any, words: Any) -> np.ndarray:
    return MEASURES[name](count, matches if name == "log_dice" else places, key_count, words)


def _names(numbers: np.ndarray) -> Strings:
    """Returns names for groups, which sort as their numbers do."""
    return Strings.of_numbers(numbers.byteswap())


def _numbers(rows: Counts) -> np.ndarray:
    return rows.texts[0].used.view(">i8")


class _Counter(KeyCounter):
    """Holds the table in which our kernel counts."""

    def count(self, *states: object) -> int:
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
        self.words.state.wants_all = True  # a window may reach into the task's own words
        self._totals = np.zeros((2, job.phrases.size + 1), np.int64)  # places, or last all the words; and matches
        offsets, names = _names(np.arange(-1, 2 * index.size))
        self._counter = _Counter(self.words.scanner, self._send, job.sizing.memory // 2, Rule(), True, None)
        self._counter.name_groups(names, offsets)
        # A batch lists its own words, and for each query that it matches, those and a margin twice.
        most = (k.BATCH + 2 * self.margin) * (1 + 2 * min(index.size, k.BATCH * index.searches))
        self._queries = np.zeros(index.size, f.Neighbourhood)
        self._queries["length"] = job.phrases.words[index.phrases]
        self._near = f.NearState(
            span=job.span,
            group_numbers=cast(Names, self._counter.table.groups).number(names, offsets),
            queries=self._queries,
            edges=np.empty(2 * most, np.uint32),
            groups=np.empty(most, np.uint32),
        )

    def step(self) -> int:
        return self._counter.count(self.words.scanner.state, self.words.state, self.index.state, self._near)

    def finish(self) -> None:
        self._counter.flush()
        self._totals[1, self.index.phrases] = self._queries["matches"][self.index.originals]
        self.context.tally("matches", int(self._totals[1].sum()))
        self.context.emit(TOTALS, self._totals.tobytes())

    def _send(self, batch: pa.RecordBatch) -> None:
        rows = Counts.from_arrow(batch)
        near = np.flatnonzero((groups := _numbers(rows)) >= 0)
        for words in Counts(None, rows.keys, rows.counts).where(groups < 0):
            self._totals[0, -1] += words.counts.sum()
            self._scatter(words, _WORDS)
        for places, phrases in self.index.with_copies(groups[near] // 2):
            some = near[places]
            is_match = groups[some] % 2 == 1  # a query's first group has its windows, and its second its matches
            counts = np.where(is_match, -rows.counts[some], rows.counts[some])
            np.add.at(self._totals[0], phrases, counts)
            self._scatter(Counts(None, Strings.from_arrow(take(batch["key"], some)), counts, phrases), _NEAR)

    def _scatter(self, rows: Counts, partition: int) -> None:
        for reducer, blob in partitioned(rows, self.context.argument):
            self.context.emit(partition + 2 * reducer, blob)


task = _CollocateSink.run_task


def reduce_task(context: TaskContext) -> None:
    """Emits the rows that the options keep. Each has a phrase's number as its group, and the columns of `_measure`."""
    job: CollocateSearch = context.settings
    blobs = (np.frombuffer(blob, np.int64) for blob in context.read("find", TOTALS))
    places, matches = sum(blobs, np.zeros(2 * job.phrases.size + 2, np.int64)).reshape(2, -1)

    def read(partition: int) -> Iterator[Counts]:
        for blob in context.read("find", partition + 2 * context.index):
            context.progress(0)
            yield unpack(blob)

    def keys() -> Iterator[Counts]:
        return chain((Counts(None, rows.keys, 0 * rows.counts) for rows in pairs), read(_WORDS))

    near = (Counts(_names(rows.columns[1]), rows.keys, rows.counts) for rows in read(_NEAR))
    pairs = spilled(scoring.filtered(Adder(job.sizing.memory).sums(near), job.kept, Rule()))
    for rows, key_counts in zip(pairs, totals_by_row(keys, job.sizing.memory), strict=False):
        totals = places[_numbers(rows)], matches[_numbers(rows)], np.full(len(rows), places[-1])
        is_common = rows.counts >= (job.kept.min_count or 1)
        for common in rows.with_columns(rows.counts, key_counts, *totals).where(is_common):
            context.emit(0, pack(common))
