"""Counts text under a rule, within a memory budget."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster import config
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.columns import buffers_of
from cluster.text.counters import CharCounter, Counter, Emit, TokenCounter, TupleCounter
from cluster.text.scanner import Scanner

_MOST_MEMORY = 16 * config.GIB  # ids have 32 bits


class Tally:
    """A TextSink. It emits batches of (group,) key and count whenever its tables fill `memory`, and at `finish`.

    Keys are final, but one may come more than once, even within a batch: whoever takes them sums.
    """

    def __init__(self, rule: Rule, *, grouped: bool, memory: int, emit: Emit) -> None:
        memory = min(memory, _MOST_MEMORY)
        self._grouped = grouped
        self._tuples: TupleCounter | None = None
        self._counter: Counter
        if grouped or rule.window > 1:
            self._scanner = Scanner(rule, k.LINE_BREAKS if rule.window > 1 and rule.within_lines else k.TEXT_BREAKS)
            self._counter = self._tuples = TupleCounter(self._scanner, emit, memory, rule, grouped)
        else:
            self._scanner = Scanner(rule, k.NO_BREAKS)
            if rule.count == "chars":
                self._counter = CharCounter(self._scanner, emit)
            else:
                self._counter = TokenCounter(self._scanner, emit, memory)

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return self._scanner.next_cut(data, start, stop)

    def add_texts(self, data: bytes | memoryview, offsets: memoryview, groups: pa.Array | None = None) -> None:
        self.end_text()
        edges = np.frombuffer(offsets, np.int64)
        if self._tuples and self._grouped:
            if groups is None or len(groups) < len(edges) - 1:
                raise ValueError("each text needs a group")
            self._tuples.name_groups(*buffers_of(groups))
        self._scanner.run(data, edges, k.TEXT_END, self._counter.step, self._counter.make_room)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if self._tuples and self._grouped:
            name = np.frombuffer((group or "").encode(), np.uint8)
            self._tuples.name_groups(name, np.array([0, len(name)], np.int64))
        self._count_part(data)

    def look_ahead(self, data: bytes | memoryview) -> bool:
        if self._tuples and self._tuples.look_ahead():
            self._count_part(data)
            return not self._tuples.look_ahead()
        return True

    def end_text(self) -> None:
        if self._tuples:
            self._tuples.end_text()

    def finish(self) -> None:
        self.end_text()
        self._counter.flush()

    def _count_part(self, data: bytes | memoryview) -> None:
        offsets = np.array([0, memoryview(data).nbytes], np.int64)
        self._scanner.run(data, offsets, k.FILLER, self._counter.step, self._counter.make_room)
