"""The tokenizers, which say what a text's tokens are and where the text may be cut.

All of them end in the scanning kernel. One that the kernel can't run finds its tokens in `prepare`, and passes them on
with HOLE bytes between them, as `PatternTokenizer` does. To add one, name it in `scanner.tokenizer_for`, and
give tests/unit/text/test_tokenizers.py a rule that uses it.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.sink import CUT_CONTEXT

Data = bytes | memoryview | np.ndarray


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


class PresetTokenizer(TextTokenizer):
    """Leaves all the work to the kernel, which knows each preset of `--tokens`, lines and characters."""

    def __init__(self, mode: int, form: int) -> None:
        self.mode, self.form = mode, form

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        return data, offsets

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return first_cut(data, start, stop, self.mode)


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
        return first_cut(data, start, stop, k.LINES)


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


def first_cut(data: bytes | memoryview, start: int, stop: int, mode: int) -> int | None:
    """Returns the first safe cut for one of the kernel's modes."""
    size = memoryview(data).nbytes
    stop = min(stop, size)
    place = native.load(k.__name__).first_cut(data, size, max(start, 0), stop, mode, CUT_CONTEXT)
    return place if place < stop else None
