"""Gives the kernel a model's single tokens in the order of the text, which --documents needs, as their ids."""

from __future__ import annotations

from os import PathLike

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.hashtable.kernels import SLACK
from cluster.hashtable.names import Names
from cluster.text.kernels import CHARS
from cluster.text.model import kernels
from cluster.text.model.pieces import PieceTokenizer
from cluster.text.tokenizers import HIDDEN, Data

# An id is written like one character of four bytes: a first of seven bits, and three that continue it with six each.
_SHIFTS, _MASKS, _MARKS = np.array([[18, 12, 6, 0], [0x7F, 0x3F, 0x3F, 0x3F], [0, 0x80, 0x80, 0x80]])
_MOST_REMEMBERED = 1 << 30  # bytes of pieces and their tokens, whose places have 31 bits


class IdTokenizer(PieceTokenizer):
    """Remembers each piece's tokens, within `memory`, so that only a new piece is encoded."""

    def __init__(self, file: str | PathLike[str], memory: int) -> None:
        super().__init__(file)
        self.mode, self._memory, self._kernels = CHARS, min(memory, _MOST_REMEMBERED), native.load(kernels.__name__)
        self._forget()

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        self.check_lengths(data, offsets)
        if self._pieces.size + self._ids.nbytes > self._memory:
            self._forget()
        size, ends = offsets[-1] - offsets[0], np.zeros(len(offsets), np.int64)
        text, starts = np.empty(size + SLACK, np.uint8), np.empty(size + 1, np.int64)
        tables = *self.encoder.cuts, HIDDEN, self.encoder.drops_blank
        self._kernels.list_pieces(data, offsets, len(offsets) - 1, *tables, text, starts, ends)
        spans, work = np.empty(ends[-1], np.int64), np.empty(4 * kernels.BATCH, np.int64)
        self._kernels.find_spans(self._pieces.state, text, starts, len(spans), work, spans)
        if len(unknown := np.flatnonzero(spans == 0)):
            pieces = arrow.from_buffers(text, starts[: len(spans) + 1]).take(arrow.from_numbers(unknown))
            numbers = self._pieces.number(*arrow.trimmed_buffers_of(pieces))
            # Numbers rise in the order of first sight.
            new = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=0))
            self._learn(numbers[new], pieces.take(arrow.from_numbers(new)))
            spans[unknown] = self._pieces.values[numbers]
        written = np.empty(int(spans.view(np.uint32)[::2].sum()) + SLACK, np.uint8)
        self._kernels.copy_spans(self._ids, spans, ends, len(ends), written)
        return written, ends

    def restore(self, keys: pa.Array) -> pa.Array:
        ids = ((arrow.trimmed_buffers_of(keys)[0].reshape(-1, 4) & _MASKS) << _SHIFTS).sum(axis=1)
        tokens, places = self.encoder.spell(ids)
        return arrow.from_list(tokens).take(arrow.from_integers(places))

    def _forget(self) -> None:
        # A piece's value is its span of the ids: a start, which is never 0, and a size, in the halves of a number.
        self._pieces, self._ids, self._used = Names(), np.empty(1, np.uint8), 1

    def _learn(self, numbers: np.ndarray, pieces: pa.Array) -> None:
        ids, offsets = self._encode(pieces)
        start, self._used = self._used, self._used + 4 * len(ids)
        if self._used + SLACK > len(self._ids):
            self._ids = np.concatenate([self._ids[:start], np.empty(2 * self._used + SLACK - start, np.uint8)])
        self._ids[start : self._used] = (ids[:, None] >> _SHIFTS & _MASKS | _MARKS).ravel()
        self._pieces.values[numbers] = (start + 4 * offsets[:-1]) << 32 | 4 * np.diff(offsets)
