"""The three ways to hold counts: by token, by tuple of ids, and by code point."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from cluster import config, native
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.columns import Column, padded, scratch_for
from cluster.text.scanner import Scanner
from cluster.text.table import Table

Emit = Callable[[pa.RecordBatch], None]

_BATCH_ROWS = 200_000
_BATCH_BYTES = 5 * config.MIB  # for each column of strings, unless one string is longer

# Where groups come one after another, as files do, counts of those that are over only crowd the cache.
_FEW_TUPLES, _SOME_GROUPS = 50_000, 16


class Counter(ABC):
    def __init__(self, scanner: Scanner, emit: Emit) -> None:
        self._kernels = native.load(k.__name__)
        self._scanner, self._emit = scanner, emit

    @abstractmethod
    def step(self) -> int:
        """Runs the kernel on the scanner's texts, and returns its status."""

    @abstractmethod
    def flush(self) -> None:
        """Emits the counts and forgets them."""

    def make_room(self) -> None:
        """For the chunk at which the kernel has stopped."""
        self.flush()

    def _export(self, export: Callable[..., int], place: int, end: int, names: tuple[str, ...] = ("key",)) -> None:
        """`export(place, *columns, counts)` fills a batch, and returns the place to go on from."""
        rows, size = min(end, _BATCH_ROWS), _BATCH_BYTES
        while place < end:
            columns, counts = [Column(rows, size) for _ in names], np.empty(rows, np.int64)
            place = export(place, *(column.state for column in columns), counts)
            if filled := len(columns[0]):
                arrays = [column.to_arrow() for column in columns]
                arrays.append(pa.Array.from_buffers(pa.int64(), filled, [None, pa.py_buffer(counts[:filled])]))
                self._emit(pa.RecordBatch.from_arrays(arrays, names=[*names, "count"]))
            size = max(_BATCH_BYTES, *(column.wanted_bytes for column in columns))


class CharCounter(Counter):
    def __init__(self, scanner: Scanner, emit: Emit) -> None:
        super().__init__(scanner, emit)
        self._totals, self._byte_totals = np.zeros(k.CODES, np.int64), np.zeros(k.BYTE_TOTALS, np.int64)

    def step(self) -> int:
        return self._kernels.count_chars(self._scanner.state, self._totals, self._byte_totals)

    def flush(self) -> None:
        self._export(lambda *batch: self._kernels.export_chars(self._totals, *batch), 0, k.CODES)
        self._totals = np.zeros(k.CODES, np.int64)


class TokenCounter(Counter):
    def __init__(self, scanner: Scanner, emit: Emit, memory: int) -> None:
        super().__init__(scanner, emit)
        self._memory, self._table, self._ids = memory, Table(memory), np.empty(k.BATCH, np.uint32)

    def step(self) -> int:
        return self._kernels.count_tokens(self._scanner.state, self._table.state, self._ids)

    def make_room(self) -> None:
        # An empty table takes a chunk whatever it needs.
        if len(self._table) and self._table.wanted_bytes() > self._memory:
            self.flush()
        else:
            self._table.grow()

    def flush(self) -> None:
        arguments = self._table.state, self._scanner.form, scratch_for(self._table.longest_key)
        self._export(lambda *batch: self._kernels.export_tokens(*arguments, *batch), k.HEAD, self._table.end)
        self._table = self._table.emptied()


class TupleCounter(Counter):
    """For windows, groups or both."""

    def __init__(self, scanner: Scanner, emit: Emit, memory: int, rule: Rule, grouped: bool) -> None:
        super().__init__(scanner, emit)
        self._memory, self._window, self._grouped = memory, rule.window, grouped
        self._tables = self._words, self._groups, self._tuples = [Table(memory) for _ in range(3)]
        self._buffers = {
            k.IDS: np.zeros(k.BATCH + 2 * k.MOST_WORDS, np.uint32),
            k.GROUP_IDS: np.zeros(k.CHUNK + 2, np.uint32),
            k.TUPLES: np.zeros((k.BATCH + 1) * (k.MOST_WORDS + 1), np.uint32),
            k.SPANS: np.zeros(2 * k.BATCH, np.uint32),
        }
        self._state = np.zeros(k.TUPLE_FIELDS, np.int64)
        self._state[[k.WINDOW, k.BAG, k.GROUPED, k.AHEAD]] = rule.window, rule.bag, grouped, -1
        self._state[list(self._buffers)] = [address(buffer) for buffer in self._buffers.values()]

    def name_groups(self, names: np.ndarray, offsets: np.ndarray) -> None:
        """Of the texts to come."""
        self._names = padded(names), offsets
        self._state[[k.NAMES, k.NAME_OFFSETS]] = [address(array) for array in self._names]

    def look_ahead(self) -> bool:
        """From now on, tokens only complete the windows that have begun. Returns whether any is still open."""
        if self._state[k.AHEAD] < 0:
            self._state[k.AHEAD] = self._window - 1
        wanted = int(self._state[k.AHEAD])
        return wanted > 0 and int(self._state[k.RUN]) > self._window - 1 - wanted

    def end_text(self) -> None:
        self._state[k.RUN], self._state[k.AHEAD] = 0, -1

    def step(self) -> int:
        return self._kernels.count_tuples(self._scanner.state, self._state, *(table.state for table in self._tables))

    def make_room(self) -> None:
        full = sum(table.wanted_bytes() for table in self._tables) + self._words.key_bytes > self._memory
        crowded = len(self._tuples) > _FEW_TUPLES and self._state[k.GROUP_RUNS] == len(self._groups) > _SOME_GROUPS
        # Fresh tables, which hold only the words of the open window, take a chunk whatever it needs.
        if crowded or (full and sum(map(len, self._tables)) >= self._window):
            self.flush()
        else:
            for table in self._tables:
                table.grow()

    def flush(self) -> None:
        open_window = self._buffers[k.IDS][k.MOST_WORDS - min(self._state[k.RUN], self._window - 1) : k.MOST_WORDS]
        open_words = [self._words.key(found) for found in open_window.tolist()]
        spellings = np.empty(k.GROWTH * self._words.key_bytes + k.PADDING, np.uint8)
        self._kernels.spell_words(
            self._words.state, self._scanner.form, scratch_for(self._words.longest_key), spellings
        )
        arguments = self._state, *(table.state for table in self._tables)

        def export(place: int, *batch: np.ndarray) -> int:
            return self._kernels.export_tuples(*arguments, place, *([] if self._grouped else [0]), *batch)

        self._export(export, k.HEAD, self._tuples.end, ("group", "key") if self._grouped else ("key",))
        self._tables = self._words, self._groups, self._tuples = [table.emptied() for table in self._tables]
        self._state[k.GROUP_RUNS] = self._state[k.LAST_GROUP] = 0
        open_window[:] = [self._words.add(word) for word in open_words]
