"""The memory of the counting kernel's table; kernels/front.py and kernels/parts.py say how it works."""

from __future__ import annotations

import os

import numpy as np

from cluster import config, native
from cluster.native.library import address
from cluster.native.memory import reserve
from cluster.text import kernels as k

# The front, and a part with its index, should each fit a core's own cache. More parts would crowd it with their ends.
_MOST_SLOTS, _MOST_PARTS = 1 << 15, 128
_RECORD_BYTES = 8 * k.RECORD_WORDS
_LEAST_ROOM = 64 * config.KIB
# Linux refuses to reserve more memory than it has, and a part's index has 32 bits.
_MOST_BUDGET = min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2, 16 * config.GIB)


class Table:
    """Reserves `budget` bytes, but takes only what it fills. Any one batch of keys may take up to `room`."""

    def __init__(self, budget: int, room: int = 0) -> None:
        # The rest is for the room that each part has beyond its share, or later for the list of records.
        shares, room = min(budget, _MOST_BUDGET) * 2 // 3, max(room, _LEAST_ROOM)
        parts = min(_power_of_two(shares // (4 * room)), _MOST_PARTS)
        slots = min(max(_power_of_two(shares // (8 * _RECORD_BYTES)), 2), _MOST_SLOTS)
        share, self.room = shares // parts, max(room, shares // (4 * parts))
        words = (share + self.room + slots // parts * _RECORD_BYTES + k.PADDING) // 64 * 8
        self._records = reserve(parts * words).reshape(parts, words)
        self._parts = np.empty((parts, k.PART_FIELDS), np.int64)
        self._parts[:, k.RECORDS] = address(self._records) + 8 * words * np.arange(parts)
        self._buffers = {
            k.FRONT: reserve(slots * k.RECORD_WORDS),
            k.PARTS: self._parts,
            k.INDEX: reserve(words // 2),
            k.WORK: np.empty(k.WORK_WORDS, np.int64),
        }
        self.state = np.zeros(k.TABLE_FIELDS, np.int64)
        self.state[list(self._buffers)] = [address(buffer) for buffer in self._buffers.values()]
        self.state[[k.FRONT_SHIFT, k.PART_SHIFT]] = 65 - slots.bit_length(), (slots // parts).bit_length() - 1
        self.state[[k.PART_COUNT, k.SHARE, k.ROOM]] = parts, share // 8, self.room
        self.clear()

    @property
    def counted(self) -> int:
        """Keys, with repeats."""
        return int(self.state[k.COUNTED])

    @property
    def wanted_room(self) -> int:
        return int(self.state[k.WANTED_ROOM])

    @property
    def longest_key(self) -> int:
        """An upper bound."""
        return int(self.state[k.LONGEST_KEY])

    def records(self, groups: int) -> np.ndarray:
        """The address of each key's record, group by group if there are any. Call `clear` when they have been read."""
        kernels = native.load(k.__name__)
        listed, ends = reserve(kernels.sum_all(self.state)), np.zeros(groups + 1, np.int64)
        if groups:
            kernels.list_records(self.state, 0, ends[1:], groups)
            np.cumsum(ends, out=ends)
        kernels.list_records(self.state, listed, ends, groups)
        return listed[: ends[-1]]

    def clear(self) -> None:
        self._parts[:, [k.SUMMED, k.END]] = k.RECORD_WORDS
        self._parts[:, k.LIMIT] = min(k.LEAST_LIMIT, self.state[k.SHARE])
        self.state[[k.FULL, k.COUNTED, k.LONGEST_KEY]] = 0, 0, k.SHORT_KEY


def _power_of_two(number: int) -> int:
    """The greatest that is not above it, or 1."""
    return 1 << max(number, 1).bit_length() - 1
