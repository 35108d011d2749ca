"""The tokenizers, which say what a text's tokens are and where the text may be cut.

All of them end in the scanning kernel. One that the kernel can't run finds its tokens in `prepare`, and passes them on
with HOLE bytes between them, as `PatternTokenizer` does. To add one, name it in `tokenizer_for`, and give
tests/unit/text/test_tokenizers.py a rule that uses it.
"""

from __future__ import annotations

from itertools import pairwise
from os import PathLike
from typing import Protocol

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.options import Rule
from cluster.options.languages import DOTLESS_LANGUAGES
from cluster.options.tokenizer_file import TokenizerFile
from cluster.text import kernels as k
from cluster.text.sink import CUT_CONTEXT, HOLE

Data = bytes | memoryview | np.ndarray

_PRESETS = {"words": k.WORDS, "alnum": k.ALNUM, "letters": k.LETTERS, "whitespace": k.WHITESPACE}

# A line end would end a token in the kernel, so a piece holds bytes that UTF-8 never uses instead.
HIDDEN, SHOWN = bytes.maketrans(b"\r\n", b"\xc0\xc1"), bytes.maketrans(b"\xc0\xc1", b"\r\n")


class TextTokenizer(Protocol):
    mode: int  # what the kernel takes for a token in the prepared texts, such as WORDS or MATCHES
    form: int  # how it turns a token into a key: some of LOWER, COMPOSE and DOTLESS

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        """Returns the texts as the kernel should scan them: as many as it was given, with their line ends.

        MATCHES must also have a line end wherever --within-sentences stops a window.
        """

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        """Returns the first safe cut in `start <= place < stop`, as `TextSink.next_cut` describes."""

    def restore(self, keys: pa.Array) -> pa.Array:
        """Returns the kernel's keys as users see them, where `prepare` had to write tokens otherwise."""
        return keys


def tokenizer_for(rule: Rule) -> TextTokenizer:
    if rule.count != "words":
        return PresetTokenizer(k.LINES if rule.count == "lines" else k.CHARS, 0)
    if rule.tokenizer is not None:
        return ModelTokenizer(rule.tokenizer, rule.within_lines)
    if rule.is_pieces:
        return Splitter(rule.tokens)
    form = 0 if rule.keep_case else k.LOWER | (k.DOTLESS if rule.language in DOTLESS_LANGUAGES else 0)
    if rule.pattern is not None:
        return PatternTokenizer(rule, form)
    return PresetTokenizer(_PRESETS[rule.tokens], form | (k.COMPOSE if rule.tokens == "words" else 0))


class PresetTokenizer(TextTokenizer):
    """Leaves all the work to the kernel, which knows each preset of `--tokens`, lines and characters."""

    def __init__(self, mode: int, form: int) -> None:
        self.mode, self.form = mode, form

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        return data, offsets

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return _first_cut(data, start, stop, self.mode)


class PatternTokenizer(TextTokenizer):
    """Takes the matches of `--pattern` for tokens. A match may need its whole line, so only line ends are cuts."""

    def __init__(self, rule: Rule, form: int) -> None:
        from cluster.text.dfa.matching import dfa_for  # `regex` is slow to import
        from cluster.text.patterns import Matcher, SentenceMatcher

        assert rule.pattern is not None
        self.mode, self.form = k.MATCHES, form
        by_sentence = rule.within_sentences and rule.window > 1
        self._matcher = SentenceMatcher(rule.pattern, rule.within_lines) if by_sentence else Matcher(rule.pattern)
        self._dfa, self._within_lines = None if by_sentence else dfa_for(rule.pattern), rule.within_lines

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        from cluster.text.dfa.matching import keep_matches

        view = np.frombuffer(data, np.uint8)
        kept = keep_matches(self._dfa, view, offsets, self._within_lines) if self._dfa else None
        return kept or self._matcher.keep_matches(view.data, offsets)

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return _first_cut(data, start, stop, k.LINES)


class Splitter(TextTokenizer):
    """Takes the pieces of `--tokens gpt2`, `llama3` or `o200k` for tokens."""

    def __init__(self, name: str) -> None:
        from cluster.text.pieces import tables_for  # `regex` is slow to import

        self.mode, self.form, self._kernels = k.MATCHES, 0, native.load(k.__name__)
        self._classes, self._moves, self._cuts = tables_for(name)

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        marked, ends = np.empty(2 * (offsets[-1] - offsets[0]) + k.PADDING, np.uint8), np.zeros(len(offsets), np.int64)
        self._kernels.split_pieces(self._classes, self._moves, HIDDEN, data, offsets, len(offsets) - 1, marked, ends)
        return marked, ends

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        stop = min(stop, memoryview(data).nbytes - 3)
        place = self._kernels.first_cut_between(self._classes, self._cuts, data, max(start, 4), stop)
        return place if place < stop else None

    def restore(self, keys: pa.Array) -> pa.Array:
        data, offsets = arrow.trimmed_buffers_of(keys)
        return arrow.from_buffers(data.tobytes().translate(SHOWN), offsets)


class ModelTokenizer(TextTokenizer):
    """Takes the tokens of `--tokenizer`. With `within_lines`, each line is encoded as a text of its own."""

    # A line end would end a token in the kernel. These are not UTF-8, and sort as the line ends do, which bags need.
    _LINE_ENDS = ((b"\n", b"\t\xf4\xf4"), (b"\r", b"\f\xf4\xf4"))

    def __init__(self, file: str | PathLike[str], within_lines: bool = False) -> None:
        from cluster.text.model.encoder import encoder_for

        self.mode, self.form, self.encoder = k.MATCHES, 0, encoder_for(TokenizerFile.of(file))
        self._within_lines, self._hid_line_ends = within_lines, False

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        view, hole = np.frombuffer(data, np.uint8).data, bytes([HOLE])
        parts: list[bytes] = []
        line_ends, text_ends = [], [0]  # as numbers of parts
        for start, end in pairwise(offsets.tolist()):
            text = bytes(view[start:end])
            for line in text.replace(b"\r", b"\n").split(b"\n") if self._within_lines else [text]:
                parts += [part for some in self.encoder.stretches(line) for part in some.split(hole)]
                line_ends.append(len(parts))
            line_ends.pop()
            text_ends.append(len(parts))
        # A megabyte at a time, since the lists of a long record's tokens would take many times its size.
        firsts = np.unique(np.cumsum([0, *map(len, parts)])[:-1] // config.MIB, return_index=True)[1].tolist()
        spelled, starts = bytearray(), [np.zeros(1, np.int64)]
        for first, last in pairwise([*firsts, len(parts)]):
            ids, token_starts = self.encoder.encode(hole.join([*parts[first:last], b""]))
            tokens, places = self.encoder.spell(ids)
            spellings = arrow.from_list([self._hidden(token) + hole for token in tokens])
            some, edges = arrow.trimmed_buffers_of(spellings.take(arrow.from_integers(places)))
            starts.append(len(spelled) + edges[token_starts[1:]])
            spelled += some.data
        places, written = np.concatenate(starts), np.frombuffer(spelled, np.uint8)
        ends = places[text_ends] + np.searchsorted(line_ends, text_ends)
        return np.insert(written, places[line_ends], ord("\n")) if line_ends else written, ends

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        if self._within_lines:
            return _first_cut(data, start, stop, k.LINES)
        # A reader would keep the blank, and can't say whether a part begins its text.
        return None if self.encoder.drops_blank else self.encoder.next_cut(data, start, stop)

    def restore(self, keys: pa.Array) -> pa.Array:
        if self._hid_line_ends:
            import pyarrow.compute as pc

            for shown, hidden in self._LINE_ENDS:
                keys = pc.replace_substring(keys.view(pa.large_binary()), hidden, shown).view(pa.large_string())
        return keys

    def _hidden(self, token: bytes) -> bytes:
        for shown, hidden in self._LINE_ENDS:
            if shown[0] in token:
                token, self._hid_line_ends = token.replace(shown, hidden), True
        return token


def _first_cut(data: bytes | memoryview, start: int, stop: int, mode: int) -> int | None:
    size = memoryview(data).nbytes
    stop = min(stop, size)
    place = native.load(k.__name__).first_cut(data, size, max(start, 0), stop, mode, CUT_CONTEXT)
    return place if place < stop else None
