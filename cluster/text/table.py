"""The memory of one of the kernel's hash tables; kernels/table.py gives the layout."""

from __future__ import annotations

import os

import numpy as np

from cluster import config, native
from cluster.native.library import address
from cluster.text import kernels as k

_SLOTS_PER_KEY = 2
_FRONT_SLOTS = 1 << 15
_REUSED_BYTES = 16 * config.MIB
_RESERVABLE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2  # Linux refuses more than it has
_SLACK = k.PADDING // 8


class Table:
    """`budget` is the address space to reserve for entries. Only the part in use takes memory."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._arena = np.zeros(k.HEAD, np.int64)
        self._index = self._front = np.zeros(0, np.int64)
        self._work = np.empty(k.WORK_WORDS, np.int64)
        self.state = np.zeros(k.TABLE_FIELDS, np.int64)
        self.state[[k.WORK, k.USED]] = address(self._work), k.HEAD

    def __len__(self) -> int:
        return int(self.state[k.KEYS])

    @property
    def end(self) -> int:
        """The place after the last entry."""
        return int(self.state[k.USED])

    @property
    def longest_key(self) -> int:
        """An upper bound."""
        return max(int(self.state[k.LONGEST_KEY]), 16)

    @property
    def key_bytes(self) -> int:
        """An upper bound, for all the keys together."""
        return int(self.state[k.KEY_BYTES]) + 16 * len(self)

    def wanted_bytes(self) -> int:
        """The most that it takes during `grow`, which may hold two indexes."""
        slots, words = self._wanted()
        old_slots = len(self._index) if slots > len(self._index) else 0
        return 8 * (old_slots + slots + min(slots, _FRONT_SLOTS) + words)

    def grow(self) -> None:
        """Makes the room that a kernel has asked for."""
        slots, words = self._wanted()
        if words + _SLACK > len(self._arena):
            arena = np.empty(max(2 * words, min(self._budget, _RESERVABLE) // 8) + _SLACK, np.int64)
            arena[: self.end] = self._arena[: self.end]
            self._arena = arena
        self.state[[k.ARENA, k.MOST_USED]] = address(self._arena), words
        if slots > len(self._index):
            old, self._index = self._index, np.zeros(slots, np.int64)
            self.state[[k.INDEX, k.SHIFT]] = address(self._index), 65 - slots.bit_length()
            self.state[k.MOST_KEYS] = slots // _SLOTS_PER_KEY
            native.load(k.__name__).fill_index(self.state, old, len(old))
        if len(self._front) < min(slots, _FRONT_SLOTS):
            self._front = np.zeros(min(slots, _FRONT_SLOTS), np.int64)
            self.state[[k.FRONT, k.FRONT_MASK]] = address(self._front), len(self._front) - 1

    def emptied(self) -> Table:
        """A small table is used again, which spares growing a new one. A large one gives its memory back."""
        if self.wanted_bytes() > min(self._budget // 4, _REUSED_BYTES):
            return Table(self._budget)
        self._index.fill(0)
        self._front.fill(0)
        self.state[[k.KEYS, k.KEY_BYTES, k.LONGEST_KEY, k.USED]] = 0, 0, 0, k.HEAD
        return self

    def key(self, found: int) -> bytes:
        buffer = np.empty(self.longest_key, np.uint8)
        return buffer[: native.load(k.__name__).copy_key(self.state, found, buffer)].tobytes()

    def add(self, key: bytes) -> int:
        """Counts one key, and returns its id."""
        kernels, found = native.load(k.__name__), np.zeros(1, np.uint32)
        if not kernels.has_room(self.state, 1, len(key)):
            self.grow()
        kernels.count_keys(self.state, key + bytes(k.PADDING), np.array([0, len(key)], np.uint32), 1, found)
        return int(found[0])

    def _wanted(self) -> tuple[int, int]:
        keys, words, most_words = self.state[[k.WANTED_KEYS, k.WANTED_USED, k.MOST_USED]].tolist()
        slots = max(len(self._index), 1 << (_SLOTS_PER_KEY * max(keys, 1)).bit_length())
        step = max(words // 16, min(self._budget // 32, config.MIB) // 8)
        return slots, most_words if words <= most_words else words + step
