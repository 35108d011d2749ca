"""`cluster find --context`: each occurrence with the words around it, as the text spells them.

A reader can look ahead of its piece but not behind it. So a piece has the occurrences whose left context begins in it,
and the first piece also those that are nearer than that to the text's start.
"""

from __future__ import annotations

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, config, native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import PhraseSink
from cluster.analysis.finding.phrases import PhraseList, without_holes
from cluster.blobs.spill import SpillBuffer
from cluster.errors import Unreadable
from cluster.inputs.records.arrays import take
from cluster.inputs.texts import read_documents
from cluster.model import Blob, Piece, TaskContext
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents

_BATCH_BYTES = 4 * config.MIB
_ROW_BYTES = 64  # besides its text
_WAYS = 64  # rows that outgrow memory are divided among this many temporary files
_LINE = re.compile("[^\r\n\udcff]+")  # a pattern's match stays within one, and stops at a hole


class _Message(NamedTuple):
    """What a task emits: rows whose column `phrase` holds numbers, or else the end of a piece."""

    path: str  # of a file of records that is cut among tasks; its rows' documents are numbered within the piece
    rows: pa.RecordBatch | None
    records: int = 0  # that the piece had


class _Part(NamedTuple):
    data: bytes
    first: int  # the number of its first word


class _ConcordanceSink(PhraseSink):
    def __init__(self, context: TaskContext, phrases: PhraseList, width: int, top: int | None) -> None:
        super().__init__(context, phrases)
        self._rule, self._lengths, self._width, self._top = phrases.rule, phrases.words, width, top
        self._taken = np.zeros(self.index.size, np.int64)
        self._lacking = int(np.count_nonzero(self.index.originals == np.arange(self.index.size)))
        self._parts: list[_Part] = []  # the end of the long text so far
        self._waiting = np.empty((0, f.HIT_WORDS), np.int64)  # its hits, until their right context has come
        self.documents = Documents([], np.empty(0), None)

    def has_enough(self) -> bool:
        return not self._lacking and not len(self._waiting)

    def name_documents(self, documents: Documents) -> None:
        if self.documents.records and self.documents.pieces != documents.pieces and (path := self._cut_path()):
            self.context.emit(0, pickle.dumps(_Message(path, None, self.documents.records)))
        self.documents = documents

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        self._texts, self._ids, self._origin = (data, offsets), groups, self.words.scanned
        self._places: tuple[np.ndarray, np.ndarray] | None = None
        super().add_texts(data, offsets)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if not self._parts:
            self._ids = None if group is None else arrow.from_list([group.encode()])
            self._own_from = self.words.scanned + (self._width if self.documents.pieces[0].start else 0)
        self._parts.append(_Part(bytes(data), self.words.scanned))
        super().add_part(data)
        self._emit_waiting(self.words.scanned - self._width)
        while len(self._parts) > 1 and self._parts[1].first <= self.words.scanned - self._reach:
            del self._parts[0]
        if sum(len(part.data) for part in self._parts[1:-1]) > config.LONGEST_ITEM:
            limit = config.LONGEST_ITEM // config.MIB
            raise Unreadable(f"a phrase with its context could take over {limit} MiB of it, the limit; leave it out")

    def look_ahead(self, data: bytes | memoryview, margin: int = 0) -> bool:
        return super().look_ahead(data, 2 * self._width)

    def end_text(self) -> None:
        self._emit_waiting(self.words.scanned)
        super().end_text()
        self._parts = []

    def take(self, hits: np.ndarray) -> None:
        if self._parts:
            stop = np.inf if self.piece_end is None else self.piece_end + self._width
            hits = hits[(hits[:, f.FIRST_WORD] >= self._own_from) & (hits[:, f.FIRST_WORD] < stop)]
        if self._top:
            hits = hits[within_top(hits[:, f.NEEDLE], self._taken, self._top)]
            self._lacking -= int((self._taken[np.unique(hits[:, f.NEEDLE])] == self._top).sum())
        if self._parts:
            self._waiting = np.concatenate([self._waiting, hits])
            if len(self._waiting) * _ROW_BYTES > _BATCH_BYTES:
                self._emit_waiting(self.words.scanned - self._width)
        elif len(hits):
            self._places = self._places or _places_of_words(*self._texts, self._rule)
            self._emit(hits, self._texts[0], *self._places, self._origin)

    @property
    def _reach(self) -> int:
        return self.index.longest + 2 * self._width

    def _emit_waiting(self, stop: int) -> None:
        """Emits the long text's hits that end before the word `stop`."""
        is_ready = self._waiting[:, f.FIRST_WORD] + self._lengths[self._waiting[:, f.NEEDLE]] <= stop
        hits, self._waiting = self._waiting[is_ready], self._waiting[~is_ready]
        if len(hits):
            first = np.searchsorted([part.first for part in self._parts], hits[:, f.FIRST_WORD].min() - self._width)
            parts = self._parts[max(first - 1, 0) :]
            data = b"".join(part.data for part in parts)
            self._emit(hits, data, *_places_of_words(data, np.array([0, len(data)]), self._rule), parts[0].first)

    def _emit(self, hits: np.ndarray, data: Blob, spans: np.ndarray, text_ends: np.ndarray, origin: int) -> None:
        places, phrases = self.index.with_copies(hits[:, f.NEEDLE])
        first, texts = hits[places, f.FIRST_WORD] - origin, hits[places, f.HIT_TEXT]
        last = first + self._lengths[phrases] - 1
        before = np.maximum(first - self._width, np.append(-1, text_ends)[texts] + 1)
        after = np.minimum(last + self._width, text_ends[texts] - 1)
        edges = np.stack([spans[before, 0], spans[first, 0], spans[last, 1], spans[after, 1]])
        pieces, numbers, records = self.documents
        files = arrow.from_list([piece.source.name.encode() for piece in pieces])
        batches = (edges[3] - edges[0] + _ROW_BYTES).cumsum() // _BATCH_BYTES
        for rows in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(batches)) + 1):
            file, document = numbers[texts[rows]], np.zeros(len(rows), np.int64)
            if records is not None:
                file, document = document, file
            ids = arrow.from_integers(document + 1) if self._ids is None else take(self._ids, texts[rows])
            columns = [arrow.from_integers(phrases[rows]), take(files, file), ids]
            columns += [_spelled(data, starts, stops) for starts, stops in pairwise(edges[:, rows].tolist())]
            batch = pa.RecordBatch.from_arrays(columns, ["phrase", "file", "document", "left", "match", "right"])
            self.context.emit(0, pickle.dumps(_Message(self._cut_path() if self._ids is None else "", batch)))

    def _cut_path(self) -> str:
        piece: Piece = self.documents.pieces[0]
        return "" if self.documents.records is None or piece.is_whole else piece.source.path


def task(context: TaskContext) -> None:
    settings = context.settings
    sink = _ConcordanceSink(context, settings.phrases, settings.context, settings.top)
    read_documents(context, settings.reading, sink, until=sink.has_enough)
    sink.name_documents(Documents([], np.empty(0), None))


def _places_of_words(data: Blob, offsets: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each word starts and ends in the data, and which of the words are the ends of texts."""
    if rule.pattern is None:
        scanner, written = Scanner(rule, k.TEXT_BREAKS), np.zeros(1, np.int64)
        spans = np.empty((offsets[-1] - offsets[0] + len(offsets), 2), np.int64)  # untouched pages cost nothing
        scanner.run(
            data, offsets, k.TEXT_END, lambda: native.load(f.__name__).list_spans(scanner.state, spans, written)
        )
        spans = spans[: written[0]]
    else:
        spans = np.concatenate([start + _matches(data[start:end], rule.pattern) for start, end in pairwise(offsets)])
    return spans, np.flatnonzero(spans[:, 0] == spans[:, 1])


def _matches(data: Blob, pattern: str) -> np.ndarray:
    """Does as `list_spans` for one text and a pattern, which the scan has already run on it in good time."""
    import regex

    text, find = str(data, errors="surrogateescape"), regex.compile(pattern).finditer
    spans = [
        (line.start() + start, line.start() + end)
        for line in _LINE.finditer(text)
        for start, end in sorted(match.span() for match in find(line[0]) if match[0])
    ]
    characters = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80), len(data))
    return characters[np.array([*spans, (len(text), len(text))])]


def _spelled(data: Blob, starts: list[int], stops: list[int]) -> pa.Array:
    texts = arrow.from_list([data[start:stop] for start, stop in zip(starts, stops, strict=True)])  # type: ignore[misc]
    return pc.utf8_trim_whitespace(without_holes(texts))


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
        return bool((self._taken == self._top).all())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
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
    return SpillBuffer("the rows of --context", pickle.loads, memory)


def _numbers(batch: pa.RecordBatch) -> np.ndarray:
    return arrow.numbers_of(batch["phrase"])


def _by_phrase(batches: Iterable[pa.RecordBatch], phrases: range, memory: int) -> Iterator[pa.RecordBatch]:
    """Sorts rows stably by their phrases' numbers. Those that outgrow `memory` are first divided by range, on disk."""
    if len(phrases) == 1:
        yield from filter(len, batches)
        return
    step, held, size = -(-len(phrases) // _WAYS), list[pa.RecordBatch](), 0
    ranges = [(phrases[start : start + step], _buffer(0)) for start in range(0, len(phrases), step)]

    def in_order() -> Iterator[tuple[SpillBuffer[pa.RecordBatch], pa.RecordBatch]]:
        rows = pa.concat_batches(held)
        held.clear()
        order = np.argsort(_numbers(rows), kind="stable")
        parts = np.split(order, np.searchsorted(_numbers(rows)[order], [some.start for some, _ in ranges[1:]]))
        for (_, buffer), part in zip(ranges, parts, strict=True):
            yield buffer, rows.take(arrow.from_integers(part))

    has_spilled = False
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) > memory // 2:
            for buffer, rows in in_order():
                buffer.spill(pickle.dumps(rows))
            has_spilled, size = True, 0
    for buffer, rows in in_order() if held else ():
        if has_spilled:
            buffer.spill(pickle.dumps(rows))
        elif len(rows):
            yield rows
    for some, buffer in ranges if has_spilled else ():
        yield from _by_phrase(buffer.drain(), some, memory)
