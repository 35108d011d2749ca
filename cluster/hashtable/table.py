"""Allocates and grows a hash table for the kernels; kernels/segments.py says how the table works."""

from __future__ import annotations

import os

import numpy as np

from cluster import config, native
from cluster.hashtable import kernels as k
from cluster.hashtable.names import Names
from cluster.native.memory import reserve
from cluster.native.structs import address

_MOST_SEGMENTS = 128  # more would crowd the cache with their ends
_LEAST_ROOM = 64 * config.KIB  # that is worth another segment
# Linux refuses to reserve more memory than it has, and an index has 32 bits.
_MOST_BUDGET = min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2, 16 * config.GIB)


class HashTable:
    """Sums counts by key. It reserves about `budget` bytes, more for huge keys, but takes only what it fills."""

    def __init__(self, budget: int, grouped: bool, extra: int = 0, seen_in: bool = False) -> None:
        self._budget, self._kernels = min(budget, _MOST_BUDGET), native.load(k.__name__)
        self.groups = Names() if grouped else None
        self.state = k.TableState(
            short=k.SHORT_GROUPED_KEY if grouped else k.SHORT_KEY,
            extra=extra,
            seen_in=seen_in,
            longest_key=k.SHORT_KEY,
            work=np.empty(2 * k.AT_ONCE, np.int64),
        )
        self._lay_out(8 * k.ENTRY_WORDS)

    def is_full(self) -> bool:
        """Says whether the table should be emptied. One key never fills it, since nothing could be split off."""
        if self.groups is not None and len(self.groups) > 1 and self.groups.size > self._budget // 8:
            listed = 2 * 8 * self._segments["end"].sum()  # the entries, and as much again for their two lists
            return bool(self.state.full or self.groups.size + listed > self._budget)
        return bool(self.state.full)

    def add(self, text: np.ndarray, offsets: np.ndarray, columns: object, groups: np.ndarray | None = None) -> int:
        """Adds rows, given the addresses of their columns and their groups' numbers. Returns how many fitted."""
        row, rows = 0, len(offsets) - 1
        while True:
            row = self._kernels.add_rows(self.state, text, offsets, groups, columns, row, rows)
            if row == rows or not self.make_room():
                return row

    def make_room(self) -> bool:
        """Merges segments if a kernel has asked for more room in each, and returns whether one had."""
        if self.state.wanted_room <= self.state.room:
            return False
        old = [self._entries[segment, k.ENTRY_WORDS : end] for segment, end in enumerate(self._segments["end"])]
        self._lay_out(self.state.wanted_room * 5 // 4)
        for number, entries in enumerate(old):
            segment = number * len(self._segments) // len(old)
            end = self._segments["end"][segment] = self._segments["end"][segment] + len(entries)
            self._entries[segment, end - len(entries) : end] = entries
        return True

    def list_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns an item for each key, and a spare list as long. Both last until the table changes or is dropped."""
        size = self._kernels.list_sums(self.state, self._items)
        return self._items[:size], self._items[size : 2 * size]

    def clear(self) -> None:
        self.groups = None if self.groups is None else Names()
        self._empty_segments()

    def _empty_segments(self) -> None:
        self._entries[:, : k.ENTRY_WORDS] = 0
        self._segments[["summed", "end"]] = k.ENTRY_WORDS
        self._segments["limit"] = min(k.LEAST_LIMIT, self.state.most_words)
        self.state.full = 0

    def _lay_out(self, room: int) -> None:
        # The entries get less than half of the budget, as two lists of them may take as much.
        total = self._budget * 7 // 16
        segments = min(1 << max(total // (4 * max(room, _LEAST_ROOM)), 1).bit_length() - 1, _MOST_SEGMENTS)
        size = max(total // segments, 4 * room)
        words = (size + size // 4 + 2 * k.SLACK) // 64 * 8 + 8  # of a segment with its room, in whole cache lines
        sizes = segments * words, words // 2, segments * words
        entries, index, items = np.split(reserve(sum(sizes)), np.cumsum(sizes[:-1]))
        self._entries, self._items = entries.reshape(segments, words), items.reshape(-1, k.ITEM_WORDS)
        self._segments = np.empty(segments, k.Segment)
        self._segments["entries"] = address(entries) + 8 * words * np.arange(segments)
        self.state.set(
            segments=self._segments, segment_count=segments, index=index, most_words=size // 8, room=size // 4
        )
        self._empty_segments()
