"""Arrow's strings as kernels read and write them. Nothing here imports pandas or pyarrow.compute."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster.native.library import address
from cluster.text import kernels as k


def buffers_of(strings: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of an array of strings, and 64-bit offsets into them, from 0. A null is an empty string."""
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.combine_chunks()
    if strings.type not in (pa.string(), pa.large_string()):
        strings = strings.cast(pa.large_string())
    if strings.null_count:
        strings = strings.fill_null("")
    if not len(strings):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = strings.buffers()
    kind = np.dtype(np.int32 if strings.type == pa.string() else np.int64)
    offsets = np.frombuffer(offset_buffer, kind, len(strings) + 1, strings.offset * kind.itemsize).astype(np.int64)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def padded(data: np.ndarray) -> np.ndarray:
    """A copy that kernels may read past the end of."""
    return np.concatenate([data, np.zeros(k.PADDING, np.uint8)])


def scratch_for(size: int) -> np.ndarray:
    """What normalising a token of this size may take. Pages that stay untouched cost nothing."""
    return np.empty(k.SCRATCH * size, np.uint32)


class Column:
    """Room for `rows` strings, of `size` bytes in all."""

    def __init__(self, rows: int, size: int) -> None:
        self._offsets = np.empty(rows + 1, np.int64)
        self._offsets[0] = 0
        self._data = np.empty(size + k.PADDING, np.uint8)
        self.state = np.zeros(k.COLUMN_FIELDS, np.int64)
        self.state[[k.COLUMN_OFFSETS, k.COLUMN_DATA]] = address(self._offsets), address(self._data)
        self.state[[k.MOST_ROWS, k.MOST_BYTES]] = rows, size

    def __len__(self) -> int:
        return int(self.state[k.ROWS])

    @property
    def wanted_bytes(self) -> int:
        """For what the kernel last tried to add."""
        return int(self.state[k.WANTED_BYTES])

    def grown(self, rows: int, size: int) -> Column:
        """A copy with room for as much again, and this much more."""
        offsets, data = self._content()
        column = Column(2 * len(offsets) + rows, 2 * len(data) + size)
        column._offsets[: len(offsets)], column._data[: len(data)], column.state[k.ROWS] = offsets, data, len(self)
        return column

    def to_arrow(self, validity: pa.Buffer | None = None) -> pa.Array:
        return pa.Array.from_buffers(pa.large_string(), len(self), [validity, *map(pa.py_buffer, self._content())])

    def _content(self) -> tuple[np.ndarray, np.ndarray]:
        return self._offsets[: len(self) + 1], self._data[: self._offsets[len(self)]]
