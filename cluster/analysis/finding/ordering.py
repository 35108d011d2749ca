"""The client's half of `cluster find --context`: numbers the tasks' rows, and puts them in order of their phrases."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.analysis.finding.phrases import PhraseList
from cluster.blobs.spill import SpillBuffer
from cluster.model import Blob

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


class Concordance:
    """Gathers the tasks' rows, in input order, and gives them back by phrase."""

    def __init__(self, phrases: PhraseList, top: int | None, memory: int) -> None:
        self._phrases, self._top, self._memory = phrases, top, memory // 4
        self._taken, self._records_before = np.zeros(phrases.size, np.int64), Counter[str]()
        self._kept = _buffer(self._memory)  # with --top
        self._streamed: Iterable[pa.RecordBatch] = ()

    def add(self, blobs: Iterable[Blob]) -> None:
        """Takes a job's blobs. Without --top there is one job, and they are read only with the rows."""
        if self._top is None:
            self._streamed = self._numbered(blobs)
            return
        for batch in self._numbered(blobs):
            batch = batch.take(arrow.from_integers(within_top(_numbers(batch), self._taken, self._top)))
            self._kept.add(batch, batch.nbytes, pickle.dumps)

    def is_full(self) -> bool:
        return bool((self._taken == self._top)[self._phrases.words > 0].all())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self.with_spaces():
            trimmed = map(pc.utf8_trim_whitespace, batch.columns[3:])
            yield pa.RecordBatch.from_arrays([*batch.columns[:3], *trimmed], schema=batch.schema)

    def with_spaces(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows with the spaces around each match, so that `left`, `match` and `right` join into the text."""
        texts = self._phrases.texts
        for batch in _by_phrase(self._kept.drain() if self._top else self._streamed, range(len(texts)), self._memory):
            yield batch.set_column(0, "phrase", texts.take(batch["phrase"]))

    def _numbered(self, blobs: Iterable[Blob]) -> Iterator[pa.RecordBatch]:
        for path, rows, records in map(pickle.loads, blobs):
            if rows is None:
                self._records_before[path] += records
            elif path:
                numbers = arrow.numbers_of(rows["document"]) + self._records_before[path]
                yield rows.set_column(2, "document", arrow.from_numbers(numbers))
            else:
                yield rows


def _buffer(memory: int) -> SpillBuffer[pa.RecordBatch]:
    return SpillBuffer("the rows of \0--context\0", pickle.loads, memory)


def _numbers(batch: pa.RecordBatch) -> np.ndarray:
    return arrow.numbers_of(batch["phrase"])


def _by_phrase(batches: Iterable[pa.RecordBatch], phrases: range, memory: int) -> Iterator[pa.RecordBatch]:
    """Sorts rows stably by their phrases' numbers. Those that outgrow `memory` are first divided by range, on disk."""
    if len(phrases) == 1:
        yield from filter(len, batches)
        return
    step, held, size = -(-len(phrases) // _WAYS), list[pa.RecordBatch](), 0
    ranges = [(phrases[start : start + step], _buffer(0)) for start in range(0, len(phrases), step)]

    def in_order() -> Iterator[pa.RecordBatch]:
        """Yields the held rows of each range."""
        rows = pa.concat_batches(held)
        held.clear()
        order = np.argsort(_numbers(rows), kind="stable")
        for part in np.split(order, np.searchsorted(_numbers(rows)[order], [some.start for some, _ in ranges[1:]])):
            yield rows.take(arrow.from_integers(part))

    def spill() -> None:
        for (_, buffer), rows in zip(ranges, in_order() if held else (), strict=False):
            buffer.spill(pickle.dumps(rows))

    has_spilled = False
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) > memory // 2:
            spill()
            has_spilled, size = True, 0
    if has_spilled:
        spill()
        for some, buffer in ranges:
            yield from _by_phrase(buffer.drain(), some, memory)
    elif held:
        yield from filter(len, in_order())
