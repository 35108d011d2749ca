"""The two ways to hold counts: by key, and by code point."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from cluster import config, native
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.columns import Column, scratch_for
from cluster.text.groups import Groups
from cluster.text.scanner import Scanner
from cluster.text.table import Table

Emit = Callable[[pa.RecordBatch], None]

_BATCH_ROWS = 200_000
_BATCH_BYTES = 5 * config.MIB  # for each column of strings, unless one string is longer

# Where groups come one after another, the counts of those that are over only crowd the cache.
_KEYS_WORTH_A_FLUSH = 1 << 20


class CharCounter:
    def __init__(self, scanner: Scanner, emit: Emit) -> None:
        self._kernels, self._scanner, self._emit = native.load(k.__name__), scanner, emit
        self._totals, self._byte_totals = np.zeros(k.CODES, np.int64), np.zeros(k.BYTE_TOTALS, np.int64)

    def step(self) -> int:
        return self._kernels.count_chars(self._scanner.state, self._totals, self._byte_totals)

    def flush(self) -> None:
        rows = int(np.count_nonzero(self._totals))
        if rows:
            keys, counts = Column(rows, 4 * rows), np.empty(rows, np.int64)
            self._kernels.export_chars(self._totals, keys.state, counts)
            self._emit(_batch({"key": keys}, counts))
            self._totals[:] = 0


class KeyCounter:
    def __init__(self, scanner: Scanner, emit: Emit, memory: int, rule: Rule, grouped: bool) -> None:
        self._kernels, self._scanner, self._emit = native.load(k.__name__), scanner, emit
        self._window, self._groups = rule.window, Groups()
        self._memory_for_names = memory // 4 if grouped else 0
        self._memory = memory - self._memory_for_names
        self._buffers = {
            k.JOINED: np.empty(0, np.uint8),
            k.STARTS: np.zeros(k.BATCH + rule.window, np.uint32),
            k.ORDERS: np.zeros(rule.window, np.int64),
            k.SPANS: np.zeros(2 * k.BATCH, np.uint32),
            k.OWNERS: np.zeros(2 * k.BATCH + 1, np.uint32),
        }
        self._state = np.zeros(k.WINDOW_FIELDS, np.int64)
        self._state[[k.WINDOW, k.BAG, k.AHEAD]] = rule.window, rule.bag, -1
        self._allocate(0)

    def name_groups(self, names: list[bytes]) -> None:
        """Of the texts to come."""
        groups, known = self._groups, len(self._groups)
        groups.name(names)
        self._state[k.GROUP] = address(groups.numbers)
        crowded = groups.in_turn and self._table.counted > _KEYS_WORTH_A_FLUSH
        if 0 < known < len(groups) and (crowded or groups.size > self._memory_for_names):
            self.flush()

    def look_ahead(self) -> bool:
        """From now on, tokens only complete the windows that have begun. Returns whether any is still open."""
        if self._state[k.AHEAD] < 0:
            self._state[k.AHEAD] = self._window - 1
        wanted = int(self._state[k.AHEAD])
        return wanted > 0 and int(self._state[k.RUN]) > self._window - 1 - wanted

    def end_text(self) -> None:
        self._state[[k.RUN, k.CARRIED, k.AHEAD]] = 0, 0, -1

    def step(self) -> int:
        """Runs the kernel on the scanner's texts, and returns its status."""
        status = self._kernels.count_tokens(self._scanner.state, self._state, self._table.state)
        if status == k.WANTS_ROOM:
            self.flush()
            if self._table.wanted_room > self._table.room:
                self._allocate(2 * self._table.wanted_room)
        return status

    def flush(self) -> None:
        """Emits the counts and forgets them."""
        if self._table.counted:
            self._export(self._table.records(len(self._groups)))
            self._table.clear()
        if self._groups:
            self._groups.forget()

    def _allocate(self, room: int) -> None:
        self._table = Table(self._memory, room)
        carried = self._buffers[k.JOINED][: self._state[k.CARRIED]]
        for field in k.JOINED, k.KEYS:
            self._buffers[field] = np.empty(self._table.room + k.PADDING, np.uint8)
        self._buffers[k.JOINED][: len(carried)] = carried
        self._state[list(self._buffers)] = [address(buffer) for buffer in self._buffers.values()]

    def _export(self, records: np.ndarray) -> None:
        longest, names = self._table.longest_key, self._groups.names() if self._groups else None
        arguments = (
            self._state,
            self._scanner.form,
            scratch_for(longest),
            np.empty(k.GROWTH * longest + k.PADDING, "u1"),
        )
        longest_name = int(np.diff(names[1]).max()) if names else 0
        while rows := min(len(records), _BATCH_ROWS):
            columns = {}
            if names:
                groups = columns["group"] = Column(rows, max(_BATCH_BYTES, longest_name))
                self._kernels.export_groups(*names, records, rows, groups.state)
                rows = len(groups)
            keys = columns["key"] = Column(rows, max(_BATCH_BYTES, k.GROWTH * longest))
            counts = np.empty(rows, np.int64)
            self._kernels.export_keys(*arguments, records, rows, keys.state, counts)
            self._emit(_batch(columns, counts[: len(keys)]))
            records = records[len(keys) :]


def _batch(columns: dict[str, Column], counts: np.ndarray) -> pa.RecordBatch:
    arrays = [column.to_arrow().slice(0, len(counts)) for column in columns.values()]
    arrays.append(pa.Array.from_buffers(pa.int64(), len(counts), [None, pa.py_buffer(counts)]))
    return pa.RecordBatch.from_arrays(arrays, names=[*columns, "count"])
