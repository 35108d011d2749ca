"""Allocates the memory in which kernels write arrays of strings."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.text import kernels as k


def padded(data: np.ndarray) -> np.ndarray:
    """Returns a copy that kernels may read past the end of."""
    return np.concatenate([data, np.zeros(k.PADDING, np.uint8)])


def scratch_for(size: int) -> np.ndarray:
    """Allocates what normalising a token of this size may take. Pages that stay untouched cost nothing."""
    return np.empty(k.SCRATCH * size, np.uint32)


class StringBuilder:
    """An array of strings that a kernel fills, with room for `rows` strings of `size` bytes in all."""

    def __init__(self, rows: int, size: int) -> None:
        self._offsets, self._data = np.empty(rows + 1, np.int64), np.empty(size + k.PADDING, np.uint8)
        self._offsets[0] = 0
        self.state = k.StringColumn(offsets=self._offsets, data=self._data, most_rows=rows, most_bytes=size)

    def __len__(self) -> int:
        return self.state.rows

    def grown(self, rows: int, size: int) -> StringBuilder:
        """Returns a copy with room for as much again, and this much more."""
        data, offsets = self._content()
        column = StringBuilder(2 * len(offsets) + rows, 2 * len(data) + size)
        column._offsets[: len(offsets)], column._data[: len(data)], column.state.rows = offsets, data, len(self)
        return column

    def to_arrow(self, validity: pa.Buffer | None = None) -> pa.Array:
        return arrow.from_buffers(*self._content(), validity)

    def _content(self) -> tuple[np.ndarray, np.ndarray]:
        return self._data[: self._offsets[len(self)]], self._offsets[: len(self) + 1]
