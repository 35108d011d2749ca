"""Holds a TextCounter's counts: by key in a hash table, or by code point in an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.hashtable.kernels import ENTRY_WORDS
from cluster.hashtable.names import Names
from cluster.hashtable.table import HashTable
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
        if len(codes := np.flatnonzero(self._totals)):
            keys = arrow.from_list([chr(code).encode() for code in codes.tolist()])
            self._emit(pa.RecordBatch.from_arrays([keys, arrow.from_numbers(self._totals[codes])], ["key", "count"]))
            self._totals[codes] = 0


class KeyCounter:
    def __init__(
        self, scanner: Scanner, emit: Emit, memory: int, rule: Rule, grouped: bool, buckets: BucketFilter | None
    ) -> None:
        self._kernels, self._scanner, self._emit = native.load(k.__name__), scanner, emit
        self.table = HashTable(memory, grouped, extra=rule.documents, seen_in=rule.documents)
        self._buckets, self._form = buckets, scanner.tokenizer.form
        self._batch_bytes = min((1 + rule.window) * _BATCH_BYTES_PER_TOKEN, max(memory // 32, 5 * config.MIB))
        slots = min(max(1 << (memory // _MEMORY_PER_SLOT).bit_length(), _LEAST_SLOTS), _MOST_SLOTS)
        self._front = k.FrontCache(
            slots=np.zeros((slots, ENTRY_WORDS + rule.documents), np.int64),
            shift=65 - slots.bit_length(),
            work=np.empty(k.WORK_WORDS, np.int64),
        )
        starts, spans, groups, first_words = np.zeros((4, 2 * k.BATCH), np.uint32)
        self._state = k.WindowState(
            window=rule.window,
            bag=rule.bag,
            gap=rule.count != "chars",
            ahead=-1,
            starts=starts,
            orders=np.empty(rule.window, np.int64),
            spans=spans,
            groups=groups,
            first_words=first_words,
        )
        if (rule.bag and rule.window > 1) or rule.documents:  # tokens are then normalised before they are counted
            remembered = np.zeros(k.REMEMBERED_WORDS << k.REMEMBERED_BITS, np.int64)
            self._state.set(remembered=remembered, lone=np.zeros(3, np.uint32))
            self._form = 0
        self._joined = np.empty(0, np.uint8)
        self._fit_buffers()
        self._in_turn = True  # whether no group has come back after another
        self._group_names = np.empty(0, np.uint8), np.zeros(1, np.int64)  # of the texts being counted
        self._group_numbers = np.zeros(1, np.uint32)  # theirs, after that of the text before them

    def name_groups(self, text: np.ndarray, offsets: np.ndarray) -> None:
        """Sets the group of each text in the next scan, and may flush first."""
        if self._buckets:
            self._buckets.name_groups(text, offsets)
        groups, last = cast(Names, self.table.groups), self._group_numbers[-1:]
        self._group_names, numbers = (text, offsets), np.concatenate([last, groups.number(text, offsets)])
        self._group_numbers = numbers
        self._use_groups(numbers[1:])
        self._in_turn = self._in_turn and bool((numbers[:-1] <= numbers[1:]).all())
        crowded = self._in_turn and numbers[-1] > numbers[0] and self._front.counted > _KEYS_WORTH_A_FLUSH
        if crowded or self.table.is_full():
            self.flush()

    def look_ahead(self) -> bool:
        """Lets further tokens only complete the windows that have begun. Returns whether any is still open."""
        state = self._state
        if state.ahead < 0:
            state.ahead = state.window - 1
        return state.ahead > 0 and state.run + state.ahead >= state.window

    def end_text(self) -> None:
        self._state.set(run=0, carried=0, ahead=-1)
        if self._buckets:
            self._buckets.state.token_run = 0

    def step(self) -> int:
        """Runs the kernel on the scanner's texts, and returns its status."""
        if self._buckets:
            self._buckets.prepare(len(self.table.groups or ()))
        buckets = self._buckets and self._buckets.state
        status = self._kernels.count_tokens(self._scanner.state, self._state, self._front, self.table.state, buckets)
        if status == k.WANTS_ROOM:
            if self.table.is_full():
                self.flush()
            if self.table.make_room():
                self._fit_buffers()
        return status

    def flush(self) -> None:
        """Emits the counts and forgets them."""
        if self._front.counted:
            self._kernels.empty_front(self._front, self.table.state)
            self._export(*self.table.list_sums())
        self.table.clear()
        if self.table.groups is not None:
            self._group_numbers[1:], self._in_turn = self.table.groups.number(*self._group_names), True

    def _use_groups(self, numbers: np.ndarray) -> None:
        self._state.set(group=numbers)

    def _fit_buffers(self) -> None:
        carried = self._joined[: self._state.carried]
        self._joined, bags = np.empty((2, self.table.state.room + k.PADDING), np.uint8)
        self._joined[: len(carried)] = carried
        self._state.set(joined=self._joined, keys=bags if self._state.bag else self._joined)

    def _export(self, items: np.ndarray, spare: np.ndarray) -> None:
        if names := self.table.groups:
            # A group's name then crosses the server once for all its rows.
            names.gather(names.listed(), items, spare)
            items = spare
        scratch, size = scratch_for(self.table.state.longest_key), self._batch_bytes
        while rows := min(len(items), _BATCH_ROWS):
            groups, keys, counts = StringBuilder(rows, size), StringBuilder(rows, size), np.empty(rows, np.int64)
            if names:
                self._kernels.export_groups(names.state, items, rows, groups.state)
                rows = len(groups)
            self._kernels.export_keys(self._form, scratch, items, rows, keys.state, counts)
            if rows := len(keys):
                named = pa.RecordBatch.from_arrays([self._scanner.tokenizer.restore(keys.to_arrow())], ["key"])
                if names:
                    named = named.add_column(0, "group", groups.to_arrow().slice(0, rows))
                self._emit_rows(named, counts[:rows], items)
            items, size = items[rows:], max(self._batch_bytes, groups.state.wanted_bytes, keys.state.wanted_bytes)

    def _emit_rows(self, keys: pa.RecordBatch, sums: np.ndarray, items: np.ndarray) -> None:
        """Emits the rows of some groups and keys, given the first word of their entries and their items."""
        self._emit(keys.append_column("count", arrow.from_numbers(sums)))
