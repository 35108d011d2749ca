"""Holds a TextCounter's counts: by key in a hash table, or by code point in an array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.hashtable.kernels import ENTRY_WORDS
from cluster.hashtable.names import Names
from cluster.hashtable.table import HashTable
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.buckets import BucketFilter
from cluster.text.builder import StringBuilder, scratch_for
from cluster.text.scanner import Scanner

Emit = Callable[[pa.RecordBatch], None]

# A batch is divided among all reducers, and each blob has a fixed cost. So long keys get more bytes, not fewer rows.
_BATCH_ROWS = 200_000
_BATCH_BYTES_PER_TOKEN = 3 * config.MIB  # for each column of strings, unless one string is longer

# The front cache should fit a core's own cache, and have a slot for each of the table's segments.
_LEAST_SLOTS, _MOST_SLOTS, _MEMORY_PER_SLOT = 128, 1 << 15, 2048

# Where groups come one after another, as files do, the counts of those that are over only crowd the cache.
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
            keys, counts = StringBuilder(rows, 4 * rows), np.empty(rows, np.int64)
            self._kernels.export_chars(self._totals, keys.state, counts)
            self._emit(pa.RecordBatch.from_arrays([keys.to_arrow(), arrow.from_numbers(counts)], ["key", "count"]))
            self._totals[:] = 0


class KeyCounter:
    def __init__(
        self, scanner: Scanner, emit: Emit, memory: int, rule: Rule, grouped: bool, buckets: BucketFilter | None
    ) -> None:
        self._kernels, self._scanner, self._emit = native.load(k.__name__), scanner, emit
        self.table = HashTable(memory, grouped, extra=rule.documents, seen_in=rule.documents)
        self._window, self._buckets = rule.window, buckets
        self._batch_bytes = min((1 + rule.window) * _BATCH_BYTES_PER_TOKEN, max(memory // 32, 5 * config.MIB))
        slots = min(max(1 << (memory // _MEMORY_PER_SLOT).bit_length(), _LEAST_SLOTS), _MOST_SLOTS)
        self._slots = np.zeros((slots, ENTRY_WORDS + rule.documents), np.int64)
        self._work, self._form = np.empty(k.WORK_WORDS, np.int64), scanner.tokenizer.form
        self._front = np.zeros(k.FRONT_FIELDS, np.int64)
        self._front[[k.SLOTS, k.SHIFT, k.WORK]] = address(self._slots), 65 - slots.bit_length(), address(self._work)
        self._buffers: dict[int, np.ndarray] = {
            k.JOINED: np.empty(0, np.uint8),
            k.STARTS: np.zeros(k.BATCH + rule.window, np.uint32),
            k.ORDERS: np.empty(rule.window, np.int64),
            k.SPANS: np.empty(2 * k.BATCH, np.uint32),
            k.GROUPS: np.empty(k.BATCH, np.uint32),
            k.FIRST_WORDS: np.empty(k.BATCH, np.uint32),
        }
        self._state = np.zeros(k.WINDOW_FIELDS, np.int64)
        self._state[[k.WINDOW, k.BAG, k.GAP, k.AHEAD]] = rule.window, rule.bag, rule.count != "chars", -1
        self._fit_buffers()
        self._in_turn = True  # whether no group has come back after another
        self._group_names = np.empty(0, np.uint8), np.zeros(1, np.int64)  # of the texts being counted
        self._group_numbers = np.zeros(1, np.uint32)  # theirs, after that of the text before them

    @property
    def counted(self) -> int:
        """How many keys it has counted since it last emitted, with repeats."""
        return int(self._front[k.COUNTED])

    def name_groups(self, text: np.ndarray, offsets: np.ndarray) -> None:
        """Sets the group of each text in the next scan, and may flush first."""
        if self._buckets:
            self._buckets.name_groups(text, offsets)
        groups, last = cast(Names, self.table.groups), self._group_numbers[-1:]
        self._group_names, numbers = (text, offsets), np.concatenate([last, groups.number(text, offsets)])
        self._group_numbers, self._state[k.GROUP] = numbers, address(numbers[1:])
        self._in_turn = self._in_turn and bool((numbers[:-1] <= numbers[1:]).all())
        crowded = self._in_turn and numbers[-1] > numbers[0] and self.counted > _KEYS_WORTH_A_FLUSH
        if crowded or self.table.is_full():
            self.flush()

    def look_ahead(self) -> bool:
        """Lets further tokens only complete the windows that have begun. Returns whether any is still open."""
        if self._state[k.AHEAD] < 0:
            self._state[k.AHEAD] = self._window - 1
        wanted = int(self._state[k.AHEAD])
        return wanted > 0 and int(self._state[k.RUN]) > self._window - 1 - wanted

    def end_text(self) -> None:
        self._state[[k.RUN, k.CARRIED, k.AHEAD]] = 0, 0, -1
        if self._buckets:
            self._buckets.end_text()

    def step(self) -> int:
        """Runs the kernel on the scanner's texts, and returns its status."""
        if self._buckets:
            self._buckets.prepare(self._scanner.capacity, len(self.table.groups or ()))
        buckets = self._buckets.state if self._buckets else 0
        status = self._kernels.count_tokens(self._scanner.state, self._state, self._front, self.table.state, buckets)
        if status == k.WANTS_ROOM:
            if self.table.is_full():
                self.flush()
            if self.table.make_room():
                self._fit_buffers()
        return status

    def flush(self) -> None:
        """Emits the counts and forgets them."""
        if self.counted:
            self._kernels.empty_front(self._front, self.table.state)
            self._export(*self.table.list_sums())
        self.table.clear()
        if self.table.groups is not None:
            self._group_numbers[1:], self._in_turn = self.table.groups.number(*self._group_names), True

    def _fit_buffers(self) -> None:
        carried = self._buffers[k.JOINED][: self._state[k.CARRIED]]
        for field in k.JOINED, k.BAGS:
            self._buffers[field] = np.empty(self.table.room + k.PADDING, np.uint8)
        self._buffers[k.JOINED][: len(carried)] = carried
        self._state[list(self._buffers)] = [address(buffer) for buffer in self._buffers.values()]

    def _export(self, items: np.ndarray, spare: np.ndarray) -> None:
        if names := self.table.groups:
            # A group's name then crosses the server once for all its rows.
            names.gather(names.listed(), items, spare)
            items = spare
        longest, size = self.table.longest_key, self._batch_bytes
        spare_key = np.empty(k.GROWTH * longest + k.PADDING, np.uint8)
        arguments = self._state, self._form, scratch_for(longest), spare_key
        while rows := min(len(items), _BATCH_ROWS):
            columns, counts = {}, np.empty(rows, np.int64)
            if names:
                groups = columns["group"] = StringBuilder(rows, size)
                self._kernels.export_groups(names.state, items, rows, groups.state)
                rows = len(groups)
            keys = columns["key"] = StringBuilder(rows, size)
            self._kernels.export_keys(*arguments, items, rows, keys.state, counts)
            if len(keys):
                *arrays, raw = (column.to_arrow().slice(0, len(keys)) for column in columns.values())
                named = pa.RecordBatch.from_arrays([*arrays, self._scanner.tokenizer.restore(raw)], list(columns))
                for batch in self._rows(named, counts[: len(keys)], items):
                    self._emit(batch)
            items, size = (
                items[len(keys) :],
                max(self._batch_bytes, *(column.wanted_bytes for column in columns.values())),
            )

    def _rows(self, keys: pa.RecordBatch, sums: np.ndarray, items: np.ndarray) -> Iterator[pa.RecordBatch]:
        """Yields the rows to emit for some groups and keys, given the first word of their entries and their items."""
        yield keys.append_column("count", arrow.from_numbers(sums))
