"""Counts text under a rule, within a memory budget."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from cluster import config, native
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.columns import Column, buffers_of, scratch_for
from cluster.text.scanner import Scanner
from cluster.text.table import Table

_BATCH_ROWS = 200_000
_BATCH_BYTES = 5 * config.MIB  # for each column of strings, unless one string is longer
_MOST_MEMORY = 16 * config.GIB  # ids have 32 bits


class Tally:
    """A TextSink. It emits batches of (group,) key and count whenever its tables fill `memory`, and at `finish`.

    Keys are final, but one may come more than once, even within a batch: whoever takes them sums.
    """

    def __init__(self, rule: Rule, *, grouped: bool, memory: int, emit: Callable[[pa.RecordBatch], None]) -> None:
        self._kernels = native.load(k.__name__)
        self._window, self._grouped, self._memory, self._emit = rule.window, grouped, min(memory, _MOST_MEMORY), emit
        self._counts_tuples = grouped or rule.window > 1
        if rule.window > 1 and rule.within_lines:
            self._scanner = Scanner(rule, k.LINE_BREAKS)
        else:
            self._scanner = Scanner(rule, k.TEXT_BREAKS if self._counts_tuples else k.NO_BREAKS)
        self._ids = np.zeros(k.BATCH + 2 * k.MOST_WORDS, np.uint32)
        self._buffers = {
            k.IDS: self._ids,
            k.GROUP_IDS: np.zeros(k.CHUNK + 2, np.uint32),
            k.TUPLES: np.zeros((k.BATCH + 1) * (k.MOST_WORDS + 1), np.uint32),
            k.SPANS: np.zeros(2 * k.BATCH, np.uint32),
        }
        self._state = np.zeros(k.TUPLE_FIELDS, np.int64)
        self._state[[k.WINDOW, k.BAG, k.GROUPED, k.AHEAD]] = rule.window, rule.bag, grouped, -1
        self._state[list(self._buffers)] = [address(buffer) for buffer in self._buffers.values()]
        self._group = ""  # of the long text
        self._start_tables()

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return self._scanner.next_cut(data, start, stop)

    def add_texts(self, data: bytes | memoryview, offsets: memoryview, groups: pa.Array | None = None) -> None:
        self.end_text()
        edges = np.frombuffer(offsets, np.int64)
        if self._grouped and (groups is None or len(groups) != max(len(edges) - 1, 0)):
            raise ValueError("each text needs a group")
        self._count(data, edges, k.TEXT_END, buffers_of(groups) if self._grouped else None)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        self._group = group or ""
        self._count_part(data)

    def look_ahead(self, data: bytes | memoryview) -> bool:
        if self._state[k.AHEAD] < 0:
            self._state[k.AHEAD] = self._window - 1
        if self._has_open_window():
            self._count_part(data)
        return not self._has_open_window()

    def end_text(self) -> None:
        self._state[[k.RUN, k.AHEAD]] = 0, -1

    def finish(self) -> None:
        self.end_text()
        self._flush()

    def _has_open_window(self) -> bool:
        """Whether the current run of tokens began before the look ahead, and has a window still to complete."""
        wanted = int(self._state[k.AHEAD])
        return wanted > 0 and int(self._state[k.RUN]) > self._window - 1 - wanted

    def _count_part(self, data: bytes | memoryview) -> None:
        name = np.frombuffer(self._group.encode(), np.uint8)
        groups = (name, np.array([0, len(name)], np.int64)) if self._grouped else None
        self._count(data, np.array([0, memoryview(data).nbytes], np.int64), k.FILLER, groups)

    def _count(
        self, data: bytes | memoryview, offsets: np.ndarray, ending: int, groups: tuple[np.ndarray, np.ndarray] | None
    ) -> None:
        if groups is not None:
            names = np.concatenate([groups[0], np.zeros(k.PADDING, np.uint8)])
            self._state[[k.NAMES, k.NAME_OFFSETS]] = address(names), address(groups[1])
        self._scanner.run(data, offsets, ending, self._step, self._make_room)

    def _step(self) -> int:
        if self._counts_tuples:
            tables = self._words.state, self._groups.state, self._tuples.state
            return self._kernels.count_tuples(self._scanner.state, self._state, *tables)
        return self._kernels.count_tokens(self._scanner.state, self._words.state, self._ids)

    def _start_tables(self) -> None:
        self._words, self._groups, self._tuples = (Table(self._memory) for _ in range(3))

    def _make_room(self) -> None:
        tables = [self._words, self._groups, self._tuples] if self._counts_tuples else [self._words]
        spellings = self._words.key_bytes if self._counts_tuples else 0
        full = sum(table.wanted_bytes() for table in tables) + spellings > self._memory
        # Fresh tables, which hold only the words of the open window, take a chunk whatever it needs.
        if full and sum(map(len, tables)) >= self._window:
            self._flush()
        else:
            for table in tables:
                table.grow()

    def _flush(self) -> None:
        open_window = self._ids[k.MOST_WORDS - min(int(self._state[k.RUN]), self._window - 1) : k.MOST_WORDS]
        open_words = [self._words.key(found) for found in open_window.tolist()]
        words, scratch = self._words.state, scratch_for(self._words.longest_key)
        if not self._counts_tuples:
            self._export(self._words, self._kernels.export_tokens, self._scanner.form, scratch)
        elif len(self._tuples):
            spellings = np.empty(k.GROWTH * self._words.key_bytes + k.PADDING, np.uint8)
            self._kernels.spell_words(words, self._scanner.form, scratch, spellings)
            self._export(self._tuples, self._kernels.export_tuples, self._state, words, spellings, self._groups.state)
        self._start_tables()
        open_window[:] = [self._words.add(word) for word in open_words]

    def _export(self, table: Table, export: Callable[..., int], *arguments: object) -> None:
        place, size = k.HEAD, _BATCH_BYTES
        while place < table.end:
            rows = min(len(table), _BATCH_ROWS)
            columns = {name: Column(rows, size) for name in ("group", "key")[not self._grouped :]}
            counts = np.empty(rows, np.int64)
            names = [columns.get("group", columns["key"]).state] if self._counts_tuples else []
            place = export(table.state, place, *arguments, *names, columns["key"].state, counts)
            if rows := len(columns["key"]):
                arrays = {name: column.to_arrow() for name, column in columns.items()}
                arrays["count"] = pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(counts[:rows])])
                self._emit(pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays)))
                size = _BATCH_BYTES
            else:
                size = max(column.wanted_bytes for column in columns.values())
