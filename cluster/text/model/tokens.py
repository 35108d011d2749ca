"""Gives the kernel a model's tokens. A text is cut into pieces, and each distinct piece is encoded once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from os import PathLike

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.hashtable.kernels import SLACK
from cluster.hashtable.names import Names
from cluster.options.tokenizer_file import TokenizerFile
from cluster.text import kernels as k
from cluster.text.model import kernels
from cluster.text.model.encoder import END, encoder_for
from cluster.text.model.kernels import LINE_END
from cluster.text.tokenizers import HIDDEN, SHOWN, Data, TextTokenizer, first_cut

_AT_ONCE = 256 * config.KIB  # of pieces: the lists of a long text's pieces would take many times its size
_MOST_REMEMBERED = config.GIB  # a span has 31 bits for its start
_MARKING_LINES = bytes.maketrans(b"\r\n", bytes([LINE_END, LINE_END]))
_FOR_ENCODING = SHOWN.replace(bytes([LINE_END]), END)
# A line end would end a token in the kernel. These are not UTF-8, and sort as the line ends do, which bags need.
_LINE_ENDS = ((b"\n", b"\t\xf4\xf4"), (b"\r", b"\f\xf4\xf4"))


class ModelTokenizer(TextTokenizer):
    """Takes the tokens of `--tokenizer`, and remembers those of each piece within `memory`.

    With `within_lines`, each line is encoded as a text of its own.
    """

    mode, form = k.MATCHES, 0

    def __init__(self, file: str | PathLike[str], memory: int = 64 * config.MIB, within_lines: bool = False) -> None:
        self.encoder, self._memory, self._within_lines = encoder_for(TokenizerFile.of(file)), memory, within_lines
        self._forget()

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        marked, ends = self._mark_pieces(data, offsets)
        spelled, spelled_ends, edges = bytearray(), np.zeros_like(ends), ends[:1]
        for start in range(0, len(marked), _AT_ONCE):
            edges = np.append(edges[-1], start + 1 + np.flatnonzero(marked[start : start + _AT_ONCE] >= LINE_END))
            tokens, places = self._tokens_of(marked, edges)
            texts = slice(*np.searchsorted(ends, edges[[0, -1]], "right"))  # those that end with one of these pieces
            spelled_ends[texts] = len(spelled) + places[np.searchsorted(edges, ends[texts])]
            spelled += tokens.data[: places[-1]]
        return memoryview(spelled), spelled_ends

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        if self._within_lines:
            return first_cut(data, start, stop, k.LINES)
        # A reader would keep the blank, and can't say whether a part begins its text.
        return None if self.encoder.drops_blank else self.encoder.next_cut(data, start, stop)

    def restore(self, keys: pa.Array) -> pa.Array:
        return _replaced(keys, [pair[::-1] for pair in _LINE_ENDS])

    @cached_property
    def _spellings(self) -> pa.Array:
        """Each id's token as the kernel takes it: with its line ends hidden, and a HOLE after it."""
        data, offsets = arrow.trimmed_buffers_of(_replaced(self.encoder.vocabulary, _LINE_ENDS))
        return arrow.from_buffers(np.insert(data, offsets[1:], k.HOLE), offsets + np.arange(len(offsets)))

    def _mark_pieces(self, data: Data, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copies texts with a HOLE or a LINE_END after each piece. Raises Unreadable if one is too long."""
        if self._within_lines:
            data, offsets = bytes(data[offsets[0] : offsets[-1]]).translate(_MARKING_LINES), offsets - offsets[0]
        marked, ends = np.empty(2 * (offsets[-1] - offsets[0]) + len(offsets), np.uint8), np.zeros_like(offsets)
        tables = *self.encoder.cuts, HIDDEN, self.encoder.drops_blank
        native.load(kernels.__name__).mark_pieces(data, offsets, len(offsets) - 1, *tables, marked, ends)
        for start in range(0, ends[-1] - config.LONGEST_ENCODED, config.MIB):
            if marked[start : start + config.LONGEST_ENCODED + 1].max() < LINE_END:
                self.encoder.check_length(config.LONGEST_ENCODED + 1)
        return marked[: ends[-1]], ends

    def _tokens_of(self, marked: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the pieces' tokens with a HOLE after each, and offsets that say whose they are."""
        if self._pieces.size + len(self._tokens) > min(self._memory, _MOST_REMEMBERED):
            self._forget()
        known = self._pieces.state.end
        numbers = self._pieces.number(marked, edges)
        if len(unknown := np.flatnonzero(numbers >= known)):
            new, firsts = np.unique(numbers[unknown], return_index=True)
            pieces = arrow.from_buffers(marked, edges).take(arrow.from_numbers(unknown[firsts]))
            self._pieces.values[new] = self._learn(*arrow.trimmed_buffers_of(pieces))
        spans, places = self._pieces.values.take(numbers), np.zeros_like(edges)
        tokens = np.empty((spans & 0xFFFFFFFF).sum() + SLACK, np.uint8)
        native.load(kernels.__name__).copy_spans(self._tokens, spans, len(spans), places, tokens)
        return tokens, places

    def _forget(self) -> None:
        self._pieces, self._tokens = Names(), bytearray(SLACK)  # a piece's value is its span of the tokens

    def _learn(self, pieces: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Encodes some pieces, adds their tokens to those that it remembers, and returns their spans."""
        ids, starts = self.encoder.encode(pieces.tobytes().translate(_FOR_ENCODING))
        tokens, edges = arrow.trimmed_buffers_of(self._spellings.take(arrow.from_numbers(ids)))
        ends_line, first = pieces[offsets[1:] - 1] == LINE_END, len(self._tokens) - SLACK
        self._tokens[first:first] = np.insert(tokens, edges[starts[1:][ends_line]], ord("\n")).data
        sizes = np.diff(edges[starts]) + ends_line
        return ((first + sizes.cumsum() - sizes) << 32) | sizes


class PieceTokenizer(ModelTokenizer):
    """Gives the kernel pieces in place of single tokens, which is quicker. `encoding` then counts their tokens."""

    prepare = ModelTokenizer._mark_pieces

    def encoding(self, emit: Callable[[pa.RecordBatch], None]) -> Callable[[pa.RecordBatch], None]:
        """Returns a function that takes counts of pieces, and passes the counts of their tokens to `emit`."""

        def encode(pieces: pa.RecordBatch) -> None:
            if self.encoder.is_unigram:  # in order, pieces find their part of its large trie in the cache
                pieces = pieces.sort_by("key")
            data, offsets = arrow.trimmed_buffers_of(pieces["key"])
            ids, starts = self.encoder.encode(np.insert(data, offsets[1:], k.HOLE).tobytes().translate(SHOWN))
            if len(ids):
                emit(_token_counts(pieces, self.encoder.vocabulary, ids, np.diff(starts)))

        return encode


def _token_counts(pieces: pa.RecordBatch, vocabulary: pa.Array, ids: np.ndarray, sizes: np.ndarray) -> pa.RecordBatch:
    """Sums the pieces' counts by token. `ids` are the tokens of all the pieces, and each has `sizes` of them."""
    columns = {"key": vocabulary}
    if "group" in pieces.schema.names:
        groups = pieces["group"].dictionary_encode()
        numbers = np.repeat(arrow.numbers_of(groups.indices, np.int32).astype(np.int64), sizes)
        rows, ids = np.unique(numbers * len(vocabulary) + ids, return_inverse=True)
        group, key = map(arrow.from_integers, np.divmod(rows, len(vocabulary)))
        columns = {"group": groups.dictionary.take(group), "key": vocabulary.take(key)}
    counts = np.zeros(len(columns["key"]), np.int64)
    np.add.at(counts, ids, np.repeat(arrow.numbers_of(pieces["count"]), sizes))
    batch = pa.RecordBatch.from_arrays([*columns.values(), arrow.from_numbers(counts)], names=[*columns, "count"])
    return batch.take(arrow.from_numbers(np.flatnonzero(counts)))


def _replaced(strings: pa.Array, pairs: Iterable[tuple[bytes, ...]]) -> pa.Array:
    for old, new in pairs:
        if old[-1] in arrow.trimmed_buffers_of(strings)[0]:
            import pyarrow.compute as pc

            strings = pc.replace_substring(strings.view(pa.large_binary()), old, new).view(pa.large_string())
    return strings
