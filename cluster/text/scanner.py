"""Sets the scanning kernel up for a rule, and keeps its buffers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cluster import config, native
from cluster.errors import Unreadable
from cluster.native.structs import address
from cluster.options import Rule
from cluster.options.languages import DOTLESS_LANGUAGES, ELIDED_WORDS
from cluster.text import kernels as k
from cluster.text import segmenter
from cluster.text.builder import scratch_for
from cluster.text.sink import CUT_CONTEXT
from cluster.text.tokenizers import Data, PatternTokenizer, PresetTokenizer, Splitter, TextTokenizer

_PRESETS = {"words": k.WORDS, "alnum": k.ALNUM, "letters": k.LETTERS, "whitespace": k.WHITESPACE}


def tokenizer_for(rule: Rule) -> TextTokenizer:
    if rule.count != "words":
        return PresetTokenizer(k.LINES if rule.count == "lines" else k.CHARS, 0)
    if rule.tokenizer is not None:
        from cluster.text.model.tokens import ModelTokenizer

        return ModelTokenizer(rule.tokenizer, within_lines=rule.within_lines)
    if rule.is_pieces:
        return Splitter(rule.tokens)
    form = 0 if rule.keep_case else k.LOWER | (k.DOTLESS if rule.language in DOTLESS_LANGUAGES else 0)
    if rule.pattern is not None:
        return PatternTokenizer(rule, form)
    return PresetTokenizer(_PRESETS[rule.tokens], form | (k.COMPOSE if rule.tokens == "words" else 0))


class Scanner:
    """Feeds texts through a rule's tokenizer to a kernel. `breaks` says what ends a run of tokens."""

    def __init__(self, rule: Rule, breaks: int, tokenizer: TextTokenizer | None = None) -> None:
        self.tokenizer = tokenizer or tokenizer_for(rule)
        elided = ELIDED_WORDS.get(rule.language)
        self.state = k.ScanState(
            mode=self.tokenizer.mode,
            form=self.tokenizer.form,
            elided=elided and np.array([*elided.split(), ""], "S8"),
            breaks=breaks,
            within_sentences=rule.within_sentences,
            within_lines=rule.within_lines,
            longest=config.LONGEST_ITEM,
            context=CUT_CONTEXT,
        )
        self._allocate(2 * k.CHUNK)

    def run(self, data: Data, offsets: np.ndarray, ending: int, step: Callable[[], int]) -> None:
        """Calls `step` until the texts are scanned. `step` runs a kernel, and makes any room that it wants."""
        if len(offsets) < 2:
            return
        if offsets[0] < 0 or offsets[-1] > len(np.frombuffer(data, np.uint8)) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets do not lie in order within the data")
        data, offsets = self.tokenizer.prepare(data, offsets)
        self.state.set(
            data=address(data),  # so that the state does not keep it
            offsets=offsets,
            texts=len(offsets) - 1,
            ending=ending,
            text=0,
            place=offsets[0],
            segmenter=segmenter.current(),
        )
        while (status := step()) != k.DONE:
            if status == k.WANTS_BUFFER:
                self._allocate(2 * self.state.size)
            elif status == k.WANTS_SEGMENTER:
                self.state.segmenter = segmenter.start()
            elif status == k.RUN_TOO_LONG:
                raise Unreadable(
                    f"it has over {k.LONGEST_RUN // config.MIB} MiB of Chinese, Japanese, Thai or the like with no "
                    "space, punctuation or line end, the limit; break it into lines, or use \0--count chars\0"
                )
            elif status == k.TOO_LONG:
                raise Unreadable(self._too_long())

    def count_tokens(self, data: Data, offsets: np.ndarray) -> np.ndarray:
        """Returns how many tokens each text has. The scanner must have TEXT_BREAKS."""
        counts, count = np.zeros(len(offsets) - 1, np.int64), native.load(k.__name__).count_per_text
        self.run(data, offsets, k.TEXT_END, lambda: count(self.state, counts))
        return counts

    def _allocate(self, capacity: int) -> None:
        self.capacity, longest = capacity, min(capacity, config.LONGEST_ITEM)
        # The scanner looks one byte before the chunk.
        chunks = np.zeros((5, k.PADDING + capacity + k.PADDING), np.uint8)
        raw, kinds, folded, masks, new_lines = (chunk[k.PADDING - address(chunk) % 64 :] for chunk in chunks)
        self.state.set(
            capacity=capacity,
            raw=raw,
            kinds=kinds,
            folded=folded,
            masks=masks,
            new_lines=new_lines,
            edges=np.empty(2 * (capacity + k.PADDING), np.uint32),
            word=np.empty(k.GROWTH * longest + k.PADDING, np.uint8),
            scratch=scratch_for(longest),
        )

    def _too_long(self) -> str:
        limit = f"{config.LONGEST_ITEM // config.MIB} MiB"
        if self.tokenizer.mode == k.LINES:
            return (
                f"it has a line of over {limit}, the limit for \0--count lines\0; break the line, or leave the file out"
            )
        return f"it has a word of over {limit}, the limit; leave the file out, or try other \0--tokens\0"
