"""The job of `cluster find --context`: numbers the tasks' rows, and puts them in order of their phrases."""

from __future__ import annotations

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.analysis.finding.matching import Lookup
from cluster.blobs.spill import SpillBuffer
from cluster.inputs import report
from cluster.inputs.records.arrays import take
from cluster.jobs.destination import Destination
from cluster.jobs.run import Run
from cluster.model import Job, Stage, Task
from cluster.output.figures import counted

ROUND_GROWTH = 4  # with --top, each round has this many times the tasks of the last
_WAYS = 64  # rows that outgrow memory are divided among this many temporary files


class ContextRows(NamedTuple):
    """What a task emits: rows whose column `phrase` holds numbers, or else the end of a piece."""

    path: str  # of a file of records that is cut among tasks; its rows' documents are numbered within the piece
    rows: pa.RecordBatch | None
    records: int = 0  # that the piece had


def within_top(phrases: np.ndarray, taken: np.ndarray, top: int) -> np.ndarray:
    """Returns the places of the rows that are among their phrases' first `top`, and adds them to `taken`."""
    rows = np.flatnonzero(taken[phrases] < top)
    rows = rows[np.argsort(phrases[rows], kind="stable")]
    ordered = phrases[rows]
    rows = np.sort(rows[taken[ordered] + np.arange(len(rows)) - np.searchsorted(ordered, ordered) < top])
    np.add.at(taken, phrases[rows], 1)
    return rows


@dataclass(frozen=True)
class ContextSearch(Lookup):
    """Gives a row for each occurrence. With --id, `reading.by` is that field."""

    context: int
    top: int | None

    def schema(self) -> pa.Schema:
        columns = dict.fromkeys(["phrase", "file", "document", "left", "match", "right"], pa.large_string())
        return pa.schema(columns if self.reading.by else columns | {"document": pa.int64()})

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        return [Stage("find", f"{__package__}.concordance:task", maps, self, keep=True)]

    def execute(self, run: Run) -> Iterable[pa.RecordBatch]:
        """Returns the rows in input order. With --top, it runs growing rounds of the maps until it has enough."""
        maps, records = self.maps(run), Counter[str]()
        if self.top is None:
            return _numbered(run.finish(self, partial(self.stages, maps)), records)
        taken, kept = np.zeros(self.phrases.size, np.int64), _buffer(self.sizing.memory // 4)
        size = run.runner.workers()
        while True:
            job = run.finish(self, partial(self.stages, maps[:size]))
            for batch in _numbered(job, records):
                batch = take(batch, within_top(arrow.numbers_of(batch["phrase"]), taken, self.top))
                kept.add(batch, batch.nbytes, pickle.dumps)
            run.read_all = bool((taken < self.top)[self.phrases.words > 0].any())  # a task stops early too
            if size >= len(maps) or not run.read_all:
                return kept.drain()
            run.release(job)
            left, later = {source.path: source for source in run.sources}, maps[size:]
            maps = [
                Task([p._replace(source=left[p.source.path]) for p in m.pieces if p.source.path in left]) for m in later
            ]
            size *= ROUND_GROWTH

    def why_run_again(self, destination: Destination) -> str | None:
        return None if self.top is None else "the job holds only its last round, so its input is read again"

    def with_spaces(self, run: Run) -> Iterator[pa.RecordBatch]:
        """Yields the rows with the spaces around each match, so that `left`, `match` and `right` join into the text."""
        for batch in _by_phrase(filter(len, run.value), range(self.phrases.size), self.sizing.memory // 8):
            run.tallies["rows"] += len(batch)
            yield batch.set_column(0, "phrase", self.phrases.texts.take(batch["phrase"]))

    def rows(self, run: Run) -> Iterator[pa.RecordBatch]:
        for batch in self.with_spaces(run):
            yield pa.record_batch([*batch.columns[:3], *map(pc.utf8_trim_whitespace, batch.columns[3:])], batch.schema)

    def figures(self, run: Run) -> list[str]:
        return [f"{counted(run.tallies['rows'], 'occurrence')} of {counted(self.phrases.size, 'phrase')}"]

    def terms(self) -> Mapping[str, str]:
        return {"\0--by\0": "\0--id\0", report.INTO_EMPTY_GROUP: ""}


def _numbered(job: Job, before: Counter[str]) -> Iterator[pa.RecordBatch]:
    """Yields a job's rows, with documents numbered within their files. `before` has each file's records so far."""
    for path, rows, records in map(pickle.loads, job.read("find", 0)):
        before[path] += records
        if rows and path:
            yield rows.set_column(2, "document", arrow.from_numbers(arrow.numbers_of(rows["document"]) + before[path]))
        elif rows:
            yield rows


def _buffer(memory: int = 0) -> SpillBuffer[pa.RecordBatch]:
    return SpillBuffer("the rows of \0--context\0", pickle.loads, memory)


def _by_phrase(batches: Iterator[pa.RecordBatch], phrases: range, memory: int) -> Iterator[pa.RecordBatch]:
    """Sorts rows stably by their phrases' numbers. Those that outgrow `memory` are first divided by range, on disk."""
    if len(phrases) == 1:
        yield from batches
        return
    held, size = [], 0
    while size <= memory and (batch := next(batches, None)):
        held.append(batch)
        size += batch.nbytes
    if size <= memory:
        yield from pa.Table.from_batches(held).sort_by("phrase").to_batches(1 << 16) if held else ()
        return
    step, buffers = -(-len(phrases) // _WAYS), defaultdict[int, SpillBuffer[pa.RecordBatch]](_buffer)
    for batch in chain(held, batches):
        ways = (arrow.numbers_of(batch["phrase"]) - phrases.start) // step
        for way in np.unique(ways):
            buffers[way].spill(pickle.dumps(take(batch, np.flatnonzero(ways == way))))
    del held
    for way in sorted(buffers):
        yield from _by_phrase(buffers[way].drain(), phrases[way * step :][:step], memory)
