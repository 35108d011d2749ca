"""Numbers for the names of groups, since the kernel's keys hold only those."""

from __future__ import annotations

import itertools
from collections import defaultdict

import numpy as np

from cluster.text.columns import padded

_BYTES_PER_NAME = 160  # besides its text: Python's objects, and the arrays that list it


class Groups:
    def __init__(self) -> None:
        self._coming: list[bytes] = []
        self.numbers = np.zeros(1, np.uint32)  # of the coming texts' groups, and a spare one
        self.forget()

    def __len__(self) -> int:
        return len(self._known)

    def name(self, names: list[bytes]) -> None:
        """The groups of the texts to come."""
        self._coming, self.numbers = names, np.zeros(len(names) + 1, np.uint32)
        self._number()

    def forget(self) -> None:
        """All but the groups of the coming texts, whose numbers change in place."""
        self._known: dict[bytes, int] = defaultdict(itertools.count().__next__)
        self.size = 0
        self.in_turn = True  # whether no group has come back after another, as with files
        self._number()

    def names(self) -> tuple[np.ndarray, np.ndarray]:
        """Their bytes and offsets, in the order of their numbers."""
        offsets = np.cumsum([0, *map(len, self._known)], dtype=np.int64)
        return padded(np.frombuffer(b"".join(self._known), np.uint8)), offsets

    def _number(self) -> None:
        known, numbers = len(self), self.numbers[:-1]
        numbers[:] = np.fromiter(map(self._known.__getitem__, self._coming), np.uint32, len(numbers))
        new = itertools.islice(reversed(self._known), len(self) - known)
        self.size += sum(map(len, new)) + _BYTES_PER_NAME * (len(self) - known)
        self.in_turn = self.in_turn and bool((np.diff(numbers.astype(np.int64), prepend=known - 1) >= 0).all())
