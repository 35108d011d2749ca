"""Counts single tokens quickly: the kernel counts the pieces between cuts, and each distinct piece is encoded once."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.text.counters import Emit
from cluster.text.model import kernels
from cluster.text.sink import HOLE
from cluster.text.tokenizers import HIDDEN, SHOWN, Data, ModelTokenizer


class PieceTokenizer(ModelTokenizer):
    """Gives the kernel pieces in place of tokens. `encoding` turns their counts into those of the tokens."""

    def check_lengths(self, data: Data, offsets: np.ndarray) -> None:
        """Refuses a text with too long a piece now, while its file is known."""
        view = np.frombuffer(data, np.uint8).data
        for text in np.flatnonzero(np.diff(offsets) > config.LONGEST_ENCODED):
            list(self.encoder.stretches(bytes(view[offsets[text] : offsets[text + 1]])))

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        self.check_lengths(data, offsets)
        marked, ends = np.empty(2 * (offsets[-1] - offsets[0]) + 1, np.uint8), np.zeros(len(offsets), np.int64)
        tables = *self.encoder.cuts, HIDDEN, self.encoder.drops_blank
        native.load(kernels.__name__).mark_pieces(data, offsets, len(offsets) - 1, *tables, marked, ends)
        return marked, ends

    def encoding(self, emit: Emit) -> Emit:
        """Returns a function that takes counts of pieces, and passes the counts of their tokens to `emit`."""

        def encode(pieces: pa.RecordBatch) -> None:
            if self.encoder.is_unigram:  # in order, pieces find their part of its large trie in the cache
                pieces = pieces.sort_by("key")
            ids, offsets = self._encode(pieces["key"])
            if len(ids):
                emit(_token_counts(pieces, *self.encoder.spell(ids), np.diff(offsets)))

        return encode

    def _encode(self, pieces: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        data, offsets = arrow.trimmed_buffers_of(pieces)
        return self.encoder.encode(np.insert(data, offsets[1:], HOLE).tobytes().translate(SHOWN))


def _token_counts(pieces: pa.RecordBatch, tokens: list[bytes], keys: np.ndarray, sizes: np.ndarray) -> pa.RecordBatch:
    """Sums the pieces' counts by token. `keys` numbers the tokens of all the pieces, and each has `sizes` of them."""
    columns = {"key": arrow.from_list(tokens)}
    if "group" in pieces.schema.names:
        groups = pieces["group"].dictionary_encode()
        numbers = np.repeat(arrow.numbers_of(groups.indices, np.int32).astype(np.int64), sizes)
        rows, keys = np.unique(numbers * len(tokens) + keys, return_inverse=True)
        group, key = map(arrow.from_integers, np.divmod(rows, len(tokens)))
        columns = {"group": groups.dictionary.take(group), "key": columns["key"].take(key)}
    counts = np.zeros(len(columns["key"]), np.int64)
    np.add.at(counts, keys, np.repeat(arrow.numbers_of(pieces["count"]), sizes))
    return pa.RecordBatch.from_arrays([*columns.values(), arrow.from_numbers(counts)], names=[*columns, "count"])
