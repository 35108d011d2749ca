"""Sets the scanning kernel up for a rule, and keeps its buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cluster import config, native
from cluster.errors import Unreadable
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.sink import CUT_CONTEXT

_PRESETS = {"words": k.WORDS, "alnum": k.ALNUM, "letters": k.LETTERS, "whitespace": k.WHITESPACE}


def _mode_and_form(rule: Rule) -> tuple[int, int]:
    if rule.count != "words":
        return k.LINES if rule.count == "lines" else k.CHARS, 0
    mode = _PRESETS[rule.tokens] if rule.pattern is None else k.MATCHES
    return mode, (0 if rule.keep_case else k.LOWER) | (k.COMPOSE if mode == k.WORDS else 0)


class Scanner:
    def __init__(self, rule: Rule, breaks: int) -> None:
        self._mode, self.form = _mode_and_form(rule)
        self.state = np.zeros(k.SCANNER_FIELDS, np.int64)
        self.state[[k.MODE, k.FORM, k.BREAKS]] = self._mode, self.form, breaks
        self.state[[k.LONGEST, k.CONTEXT]] = config.LONGEST_ITEM, CUT_CONTEXT
        self._allocate(2 * k.CHUNK)
        self._matcher = None
        if rule.pattern is not None:
            from cluster.text.patterns import Matcher

            self._matcher = Matcher(rule.pattern)

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        size = memoryview(data).nbytes
        stop = min(stop, size)
        mode = k.LINES if self._matcher else self._mode
        place = native.load(k.__name__).first_cut(data, size, max(start, 0), stop, mode, CUT_CONTEXT)
        return place if place < stop else None

    def run(self, data: Any, offsets: np.ndarray, ending: int, step: Callable[[], int]) -> None:
        """Calls `step`, which runs a kernel that scans and makes any room that it wants, until it is through."""
        if len(offsets) < 2:
            return
        if offsets[0] < 0 or offsets[-1] > memoryview(data).nbytes or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets do not lie in order within the data")
        if self._matcher:
            data, offsets = self._matcher.keep_matches(data, offsets)
        self.state[[k.DATA, k.OFFSETS, k.TEXTS, k.ENDING]] = address(data), address(offsets), len(offsets) - 1, ending
        self.state[[k.TEXT, k.PLACE]] = 0, offsets[0]
        while (status := step()) != k.DONE:
            if status == k.WANTS_BUFFER:
                self._allocate(2 * int(self.state[k.SIZE]))
            elif status == k.TOO_LONG:
                raise Unreadable(self._too_long())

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
        if self._mode == k.LINES:
            return f"it has a line of over {limit}, the limit for --count lines; break the line, or leave the file out"
        return f"it has a word of over {limit}, the limit; leave the file out, or try other --tokens"
