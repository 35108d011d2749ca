"""Allocates and grows a set of names for the kernels."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from cluster import arrow, native
from cluster.hashtable import kernels as k

_AT_ONCE = 1 << 14  # room is made for so many new names at a time, though most may be known
_BYTES_PER_NAME = 64  # besides its entry: its slots in the index, and its items in a sort


class Names:
    """A set of strings, such as groups' names or stop words, in which each has a number.

    At each name's number, `values` has a word for the caller's use, which is 0 at first. Adding a name may move it.
    """

    def __init__(self) -> None:
        self._kernels = native.load(k.__name__)
        self.values = np.zeros(k.ENTRY_WORDS, np.int64)
        self.state = k.NameSet(end=k.ENTRY_WORDS, scratch=bytearray(2 * k.SLACK))
        self._make_room(0, 0)

    @classmethod
    def of(cls, strings: Iterable[str]) -> Names:
        names = cls()
        names.number(*arrow.buffers_from([string.encode() for string in strings]))
        return names

    def __len__(self) -> int:
        return self.state.count

    @property
    def size(self) -> int:
        """The bytes of memory that the set takes."""
        return 8 * self.state.end + _BYTES_PER_NAME * len(self)

    def number(self, text: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Returns each string's number, adding those that are new. Numbers rise in the order of first sight."""
        numbers = np.empty(len(offsets) - 1, np.uint32)
        for start in range(0, len(numbers), _AT_ONCE):
            some = offsets[start : start + _AT_ONCE + 1]
            self._make_room(len(some), int(some[-1] - some[0]))
            self._kernels.number_names(self.state, text, some, len(some) - 1, numbers[start:])
        return numbers

    def listed(self) -> np.ndarray:
        """Returns an item (see ITEM_WORDS) for each name, in the order of their numbers."""
        items = np.empty((len(self), k.ITEM_WORDS), np.int64)
        self._kernels.list_names(self.state, items)
        return items

    def gather(self, order: np.ndarray, items: np.ndarray, target: np.ndarray) -> None:
        """Copies the items of keys group by group, in the order of a list of the names. It works only once."""
        self._kernels.gather_groups(self.state, order, items, len(items), target)

    def _make_room(self, names: int, size: int) -> None:
        end = self.state.end
        words = end + names * (k.ENTRY_WORDS + 1) + (size + k.SLACK) // 8
        if words > len(self.values):
            old, self.values = self.values, np.empty(2 * words, np.int64)
            self.values[:end] = old[:end]
            self.state.set(entries=self.values)
        if 2 * (len(self) + names) >= self.state.mask:
            slots = 2 << (len(self) + names).bit_length()
            self.state.set(index=np.empty(slots, np.uint32), mask=slots - 1)
            self._kernels.index_names(self.state)
