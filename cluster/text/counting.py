"""Counts text under a rule, within a memory budget."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster import arrow, config
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.buckets import BucketFilter
from cluster.text.counters import CharCounter, Emit, KeyCounter
from cluster.text.documents import DocumentCounter, DocumentIds
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents
from cluster.text.tokenizers import TextTokenizer

_PART = config.MIB  # of a long text, for a model's tokens: they take several times their text's size


class TextCounter:
    """The TextSink that counts. It emits batches of (group,) key and count when it fills `memory`, and at `finish`.

    Keys are final, but one may come more than once, even within a batch: whoever takes them sums. If the rule has
    `documents`, it needs `ids` and must be told each text's, and `DocumentCounter` says what it emits.
    """

    def __init__(
        self,
        rule: Rule,
        *,
        grouped: bool,
        memory: int,
        emit: Emit,
        buckets: BucketFilter | None = None,
        ids: DocumentIds | None = None,
    ) -> None:
        if rule.window > 1:
            breaks = k.LINE_BREAKS if rule.within_lines or rule.within_sentences else k.TEXT_BREAKS
        else:
            breaks = k.TEXT_BREAKS if grouped or rule.documents else k.NO_BREAKS
        tokenizer: TextTokenizer | None = None
        if rule.tokenizer:
            from cluster.text.model.tokens import ModelTokenizer, PieceTokenizer

            # Several pieces of one document may hold a token, so their documents can't be added.
            if rule.is_vocabulary and not rule.documents:
                pieces = PieceTokenizer(rule.tokenizer)
                tokenizer, emit = pieces, pieces.encoding(emit)
            else:
                tokenizer, memory = ModelTokenizer(rule.tokenizer, memory // 4, rule.within_lines), memory * 3 // 4
        self._scanner, self._grouped, self._has_model = Scanner(rule, breaks, tokenizer), grouped, bool(tokenizer)
        self._keys: KeyCounter | None = None
        if rule.documents:
            assert ids
            self._keys = DocumentCounter(self._scanner, emit, memory, rule, grouped, buckets, ids)
        elif rule.count != "chars" or breaks != k.NO_BREAKS:
            self._keys = KeyCounter(self._scanner, emit, memory, rule, grouped, buckets)
        self._counter = self._keys or CharCounter(self._scanner, emit)

    @property
    def spans_groups(self) -> bool:
        """Whether it has counted a document that has texts in several groups."""
        return isinstance(self._keys, DocumentCounter) and self._keys.spans_groups

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return self._scanner.tokenizer.next_cut(data, start, stop)

    def name_documents(self, documents: Documents) -> None:
        if isinstance(self._keys, DocumentCounter):
            self._keys.name_documents(documents)

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        self.end_text()
        if self._keys and self._grouped:
            assert groups is not None
            self._keys.name_groups(*arrow.trimmed_buffers_of(groups))
        if self._has_model:
            offsets = self._count_long_texts(memoryview(data), offsets)
        self._scanner.run(data, offsets, k.TEXT_END, self._counter.step)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if self._keys and self._grouped:
            self._keys.name_groups(*arrow.buffers_from([(group or "").encode()]))
        self._count_part(data)

    def look_ahead(self, data: bytes | memoryview) -> bool:
        if self._keys and self._keys.look_ahead():
            self._count_part(data)
            return not self._keys.look_ahead()
        return True

    def end_text(self) -> None:
        if self._keys:
            self._keys.end_text()

    def finish(self) -> None:
        self.end_text()
        self._counter.flush()

    def _count_long_texts(self, data: memoryview, offsets: np.ndarray) -> np.ndarray:
        """Counts as far as the last cut of the last long text, a part at a time. Returns the offsets of the rest."""
        offsets, done = offsets.copy(), 0
        for text in np.flatnonzero(np.diff(offsets) > _PART).tolist():
            self._scanner.run(data, offsets[done : text + 1], k.TEXT_END, self._counter.step)
            while cut := self.next_cut(rest := data[offsets[text] : offsets[text + 1]], _PART, len(rest)):
                self._count_part(rest[:cut])
                offsets[text] += cut
            done = text
        return offsets[done:]

    def _count_part(self, data: bytes | memoryview) -> None:
        offsets = np.array([0, memoryview(data).nbytes], np.int64)
        self._scanner.run(data, offsets, k.FILLER, self._counter.step)
