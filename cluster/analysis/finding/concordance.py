"""The task of `cluster find --context`: finds each occurrence, with the words around it as the text spells them."""

from __future__ import annotations

import pickle
import re
from itertools import groupby, pairwise, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import PhraseSink, QueryIndex
from cluster.analysis.finding.ordering import ContextRows, within_top
from cluster.analysis.finding.phrases import without_holes
from cluster.errors import Unreadable
from cluster.inputs.records.arrays import spans_of, take
from cluster.model import Blob, Piece, TaskContext
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents

_BATCH_BYTES = 4 * config.MIB
_ROW_BYTES = 64  # besides its text
_LINE = re.compile("[^\r\n\udcff]+")  # a pattern's match stays within one, and stops at a hole


class _Part(NamedTuple):
    data: bytes
    first: int  # the number of its first word
    is_gap: bool = False  # it stands for text without words that was too long to keep


class _ConcordanceSink(PhraseSink):
    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index, context.settings.context)
        self._width, self._lengths = self.job.context, self.job.phrases.words[index.phrases]
        self._taken, self._lacking = np.zeros(index.size, np.int64), len(np.unique(index.originals))
        self._parts: list[_Part] = []  # the end of the long text so far
        self._unmeasured = 0  # bytes that it has had since its size was checked
        self._waiting = np.empty(0, f.Hit)  # its hits, until their right context has come
        self.documents = Documents([], np.empty(0), None)

    def has_enough(self) -> bool:
        return not self._lacking and not len(self._waiting)

    def name_documents(self, documents: Documents) -> None:
        if self.documents.pieces != documents.pieces:
            self.finish()
        self.documents = documents

    def finish(self) -> None:
        if self.documents.records and (path := self._cut_path()):
            self.context.emit(0, pickle.dumps(ContextRows(path, None, self.documents.records)))

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        self._texts, self._ids, self._origin = (data, offsets), groups, self.words.scanned
        self._places: tuple[np.ndarray, np.ndarray] | None = None
        super().add_texts(data, offsets)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if not self._parts:
            self._ids = None if group is None else arrow.from_list([group.encode()])
            self._start = self.words.scanned
        self._parts.append(_Part(bytes(data), self.words.scanned))
        super().add_part(data)
        self._emit_waiting(self.words.scanned - self._width)
        while len(self._parts) > 1 and self._parts[1].first <= self.words.scanned - self.words.state.kept:
            del self._parts[0]
        self._unmeasured += len(data)
        if self._unmeasured > config.LONGEST_ITEM // 8:  # looking ahead brings too many parts to measure at each
            self._unmeasured = 0
            self._limit_parts()

    def _limit_parts(self) -> None:
        """Bounds the text that is held for contexts: past the limit, each part that has no words becomes a line end."""
        if _size_between(self._parts) > config.LONGEST_ITEM:
            pairs = pairwise(self._parts)
            kept = (_Part(b"\n", part.first, True) if part.first == after.first else part for part, after in pairs)
            self._parts = [*(part for part, _ in groupby(kept)), self._parts[-1]]
            if _size_between(self._parts) > config.LONGEST_ITEM:
                raise _too_long()

    def end_text(self) -> None:
        try:
            self._emit_waiting(self.words.scanned)
        finally:
            super().end_text()
            self._parts = []

    def take(self, hits: np.ndarray) -> None:
        if top := self.job.top:
            hits = hits[within_top(hits["query"], self._taken, top)]
            self._lacking -= int((self._taken[np.unique(hits["query"])] == top).sum())
        if self._parts:
            self._waiting = np.concatenate([self._waiting, hits])
            if len(self._waiting) * _ROW_BYTES > _BATCH_BYTES:
                self._emit_waiting(self.words.scanned - self._width)
        elif len(hits):
            self._places = self._places or _places_of_words(*self._texts, self.job.phrases.rule)
            self._emit(hits, self._texts[0], *self._places, self._origin)

    def _emit_waiting(self, stop: int) -> None:
        """Emits the long text's hits that end before the word `stop`."""
        ends = self._waiting["first_word"] + self._lengths[self._waiting["query"]]
        is_ready = ends <= stop
        hits, self._waiting = self._waiting[is_ready], self._waiting[~is_ready]
        if len(hits):
            first, last = hits["first_word"] - self._width, ends[is_ready] - 1 + self._width  # words that are shown
            parts = self._parts[max(np.searchsorted([part.first for part in self._parts], first.min()) - 1, 0) :]
            for gap in (part.first for part in parts if part.is_gap and self._start < part.first < self.words.scanned):
                if ((first < gap) & (gap <= last)).any():
                    raise _too_long()
            data = b"".join(part.data for part in parts)
            places = _places_of_words(data, np.array([0, len(data)]), self.job.phrases.rule)
            self._emit(hits, data, *places, parts[0].first)

    def _emit(self, hits: np.ndarray, data: Blob, spans: np.ndarray, text_ends: np.ndarray, origin: int) -> None:
        first, texts = hits["first_word"] - origin, hits["text"]
        last = first + self._lengths[hits["query"]] - 1
        before = np.maximum(first - self._width, np.append(-1, text_ends)[texts] + 1)
        after = np.minimum(last + self._width, text_ends[texts] - 1)
        edges = np.stack([spans[before, 0], spans[first, 0], spans[last, 1], spans[after, 1]])
        for places, phrases in self.index.with_copies(hits["query"]):
            for rows in starmap(slice, spans_of(edges[3, places] - edges[0, places] + _ROW_BYTES, _BATCH_BYTES)):
                columns = [arrow.from_integers(phrases[rows]), *self._files_and_documents(texts[places[rows]])]
                columns += [_spelled(data, *ends) for ends in pairwise(edges[:, places[rows]].tolist())]
                batch = pa.RecordBatch.from_arrays(columns, ["phrase", "file", "document", "left", "match", "right"])
                self.context.emit(0, pickle.dumps(ContextRows(self._cut_path() if self._ids is None else "", batch)))

    def _files_and_documents(self, texts: np.ndarray) -> tuple[pa.Array, pa.Array]:
        pieces, numbers, records = self.documents
        zeros = np.zeros(len(texts), np.int64)
        files, documents = (numbers[texts], zeros) if records is None else (zeros, numbers[texts])
        names = take(arrow.from_list([piece.source.name.encode() for piece in pieces]), files)
        return names, arrow.from_integers(documents + 1) if self._ids is None else take(self._ids, texts)

    def _cut_path(self) -> str:
        piece: Piece = self.documents.pieces[0]
        return "" if self.documents.records is None or piece.is_whole else piece.source.path


def _size_between(parts: list[_Part]) -> int:
    return sum(len(part.data) for part in parts[1:-1])


def _too_long() -> Unreadable:
    limit = config.LONGEST_ITEM // config.MIB
    return Unreadable(
        f"its words lie so far apart that a context needs over {limit} MiB, the limit\0; lower --context\0"
    )


task = _ConcordanceSink.run_task


def _places_of_words(data: Blob, offsets: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each word starts and ends in the data, and which of the words are the ends of texts."""
    spans = np.empty((offsets[-1] - offsets[0] + len(offsets), 2), np.int64)  # untouched pages cost nothing
    if rule.pattern is None:
        scanner, written = Scanner(rule, k.TEXT_BREAKS), np.zeros(1, np.int64)
        list_spans = native.load(f.__name__).list_spans
        scanner.run(data, offsets, k.TEXT_END, lambda: list_spans(scanner.state, spans, written))
        spans = spans[: written[0]]
    else:
        from cluster.text.dfa.matching import dfa_for, keep_matches

        dfa, view = dfa_for(rule.pattern), np.frombuffer(data, np.uint8)
        if dfa and (kept := keep_matches(dfa, view, offsets, False, address(spans))):
            spans = spans[: np.count_nonzero(kept[0][: kept[1][-1]] == k.HOLE) + len(offsets) - 1] - address(view)
        else:
            spans = np.concatenate([at + _matches(data[at:end], rule.pattern) for at, end in pairwise(offsets)])
    return spans, np.flatnonzero(spans[:, 0] == spans[:, 1])


def _matches(data: Blob, pattern: str) -> np.ndarray:
    """Returns the spans of a text's words by a pattern with no automaton. The scan has shown that it ends in time."""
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
    return without_holes(texts)
