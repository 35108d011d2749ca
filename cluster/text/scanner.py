"""Sets the scanning kernel up for a rule, and keeps its buffers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cluster import config, native
from cluster.errors import Unreadable
from cluster.native.library import address
from cluster.options import Rule
from cluster.options.languages import ELIDED_WORDS
from cluster.text import kernels as k
from cluster.text import segmenter
from cluster.text.sink import CUT_CONTEXT
from cluster.text.tokenizers import Data, TextTokenizer, tokenizer_for


class Scanner:
    """Feeds texts through a rule's tokenizer to a kernel. `breaks` says what ends a run of tokens."""

    def __init__(self, rule: Rule, breaks: int, tokenizer: TextTokenizer | None = None) -> None:
        self.tokenizer = tokenizer or tokenizer_for(rule)
        self.state = np.zeros(k.SCANNER_FIELDS, np.int64)
        self.state[[k.MODE, k.FORM, k.BREAKS]] = self.tokenizer.mode, self.tokenizer.form, breaks
        self.state[[k.WITHIN_SENTENCES, k.WITHIN_LINES]] = rule.within_sentences, rule.within_lines
        self.state[[k.LONGEST, k.CONTEXT]] = config.LONGEST_ITEM, CUT_CONTEXT
        if elided := ELIDED_WORDS.get(rule.language):
            self._elided = np.array([*elided.split(), ""], "S8")
            self.state[k.ELIDED] = address(self._elided)
        self._allocate(2 * k.CHUNK)

    def run(self, data: Data, offsets: np.ndarray, ending: int, step: Callable[[], int]) -> None:
        """Calls `step` until the texts are scanned. `step` runs a kernel, and makes any room that it wants."""
        if len(offsets) < 2:
            return
        if offsets[0] < 0 or offsets[-1] > len(np.frombuffer(data, np.uint8)) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets do not lie in order within the data")
        data, offsets = self.tokenizer.prepare(data, offsets)
        self.state[[k.DATA, k.OFFSETS, k.TEXTS, k.ENDING]] = address(data), address(offsets), len(offsets) - 1, ending
        self.state[[k.TEXT, k.PLACE]] = 0, offsets[0]
        self.state[k.SEGMENTER] = segmenter.current()
        while (status := step()) != k.DONE:
            if status == k.WANTS_BUFFER:
                self._allocate(2 * int(self.state[k.SIZE]))
            elif status == k.WANTS_SEGMENTER:
                self.state[k.SEGMENTER] = segmenter.start()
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
        self.capacity = capacity
        fields = [k.RAW, k.KINDS, k.FOLDED, k.MASKS, k.NEW_LINES]
        # The scanner looks one byte before the chunk.
        self._chunks = np.zeros((len(fields), k.PADDING + capacity + k.PADDING), np.uint8)
        self._edges = np.empty(2 * (capacity + k.PADDING), np.uint32)
        self.state[fields] = [(address(chunk) + k.PADDING) & -64 for chunk in self._chunks]
        self.state[[k.EDGES, k.CAPACITY]] = address(self._edges), capacity

    def _too_long(self) -> str:
        limit = f"{config.LONGEST_ITEM // config.MIB} MiB"
        if self.tokenizer.mode == k.LINES:
            return (
                f"it has a line of over {limit}, the limit for \0--count lines\0; break the line, or leave the file out"
            )
        return f"it has a word of over {limit}, the limit; leave the file out, or try other \0--tokens\0"
