"""The sums of as many keys as fit in memory. `kernels/table.py` gives the layout."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cluster.config import GIB, MIB
from cluster.native.memory import reserve
from cluster.ranking import kernels as layout
from cluster.ranking.counts import Counts, build, kernels

LARGEST = 16 * GIB  # bytes: a record's index has 32 bits
FIRST_RESERVE = 256 * MIB  # for records; pages that are never written cost nothing
BYTES_PER_ENTRY = 36  # besides its record: its share of the slots while they double, or later its two items in the sort


class Table:
    def __init__(self, grouped: bool, memory: int, seed: int) -> None:
        self.grouped = grouped
        self.memory = min(memory, LARGEST)
        self.state = np.zeros(layout.SEED + 1, np.int64)
        self.state[layout.USED], self.state[layout.SEED] = layout.FIRST_RECORD, seed
        self._slots = np.zeros(0, np.int64)
        self._records = np.zeros(layout.FIRST_RECORD, np.int64)
        self._scratch = np.empty(3 * layout.BLOCK_ROWS, np.int64)

    def __len__(self) -> int:
        return int(self.state[layout.KEYS])

    def is_full(self) -> bool:
        """One key never fills it, since nothing could be split off."""
        return len(self) > 1 and 8 * int(self.state[layout.USED]) + BYTES_PER_ENTRY * self._entries() > self.memory

    def add(self, counts: Counts) -> None:
        entries = len(counts) * len(counts.texts)
        self._reserve_slots(self._entries() + entries)
        # One more record's worth lets the sort load whole words at the end of the last key.
        self._reserve_words(int(self.state[layout.USED]) + (entries + 1) * layout.RECORD_WORDS + counts.text_bytes // 8)
        kernels().add_rows(self.state, counts.view, self._scratch)

    def drain(self, sieve: np.ndarray, size: int, *, ordered: bool) -> Iterator[Counts]:
        """The rows that the sieve keeps, in chunks. The table gives up its memory, and is of no further use."""
        records = self._records
        self._slots = self._records = np.empty(0, np.int64)
        items = reserve(2 * len(self)).reshape(-1, 2)
        rows = kernels().list_records(self.state, sieve, items, np.zeros(layout.SMALL_COUNT + 1, np.int64))
        if ordered:
            rows = self._sort(items[:rows], int(sieve[layout.TOP]))

        def fill(out: np.ndarray, done: int) -> bool:
            kernels().export_rows(records, items[done:], rows - done, out)
            return bool(done + out[layout.ROWS] < rows)

        return build(fill, self.grouped, size)

    def _sort(self, items: np.ndarray, top: int) -> int:
        arguments = self.state, items, reserve(items.size), len(items), top, np.empty(layout.SORT_WORDS, np.int64)
        if self.grouped:
            return kernels().sort_items_by_group(*arguments, np.empty(4 * self.state[layout.GROUPS], np.int64))
        return kernels().sort_items(*arguments)

    def _entries(self) -> int:
        return len(self) + int(self.state[layout.GROUPS])

    def _reserve_slots(self, entries: int) -> None:
        bits = max(entries * 3 // 2, 1).bit_length()
        if 1 << bits > len(self._slots):
            old, self._slots = self._slots, reserve(1 << bits)
            self.state[layout.SLOTS], self.state[layout.SLOT_BITS] = self._slots.ctypes.data, bits
            kernels().move_slots(self.state, old, len(old))

    def _reserve_words(self, words: int) -> None:
        if words > len(self._records):
            used = self._records[: self.state[layout.USED]]
            ample = min(max(4 * words, FIRST_RESERVE // 8), self.memory // 8)
            self._records = reserve(max(ample, words + words // 4))
            self._records[: len(used)] = used
            self.state[layout.RECORDS] = self._records.ctypes.data
