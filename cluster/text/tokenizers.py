"""The tokenizers, which say what a text's tokens are and where the text may be cut.

All of them end in the scanning kernel. One that the kernel can't run finds its tokens in `prepare`, and passes them on
with HOLE bytes between them, as `PatternTokenizer` does. To add one, name it in `tokenizer_for`, and give
tests/unit/text/test_tokenizers.py a rule that uses it.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from cluster import native
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.sink import CUT_CONTEXT

Data = bytes | memoryview | np.ndarray

_PRESETS = {"words": k.WORDS, "alnum": k.ALNUM, "letters": k.LETTERS, "whitespace": k.WHITESPACE}


class TextTokenizer(Protocol):
    mode: int  # what the kernel takes for a token in the prepared texts, such as WORDS or MATCHES
    form: int  # how it turns a token into a key: LOWER, COMPOSE, both or 0

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        """Returns the texts as the kernel should scan them: as many as it was given, with their line ends.

        MATCHES must also have a line end wherever --within-sentences stops a window.
        """

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        """Returns the first safe cut in `start <= place < stop`, as `TextSink.next_cut` describes."""


def tokenizer_for(rule: Rule) -> TextTokenizer:
    if rule.count != "words":
        return PresetTokenizer(k.LINES if rule.count == "lines" else k.CHARS, 0)
    form = 0 if rule.keep_case else k.LOWER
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
        from cluster.text.patterns import Matcher, SentenceMatcher  # `regex` is slow to import

        assert rule.pattern is not None
        self.mode, self.form = k.MATCHES, form
        by_sentence = rule.within_sentences and rule.window > 1
        self._matcher = SentenceMatcher(rule.pattern, rule.within_lines) if by_sentence else Matcher(rule.pattern)

    def prepare(self, data: Data, offsets: np.ndarray) -> tuple[Data, np.ndarray]:
        return self._matcher.keep_matches(np.frombuffer(data, np.uint8).data, offsets)

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return _first_cut(data, start, stop, k.LINES)


def _first_cut(data: bytes | memoryview, start: int, stop: int, mode: int) -> int | None:
    size = memoryview(data).nbytes
    stop = min(stop, size)
    place = native.load(k.__name__).first_cut(data, size, max(start, 0), stop, mode, CUT_CONTEXT)
    return place if place < stop else None
