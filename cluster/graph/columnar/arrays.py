"""Loads the graph's kernels, and converts between columns and the arrays that they work on."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow, native

NUMBERS = (pa.int64(), pa.float64())
TEXTS = (pa.large_string(), pa.large_binary())


def kernels() -> Any:
    return native.load("cluster.graph.kernels")


def empty(size: int, dtype: type = np.int64) -> np.ndarray:
    """Allocates an array from Arrow's pool. With numpy's beside it, each would keep pages that the other needs."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def take(column: pa.Array, rows: np.ndarray) -> pa.Array:
    return column.take(arrow.from_integers(rows))


def nullable(numbers: np.ndarray, present: np.ndarray) -> pa.Array:
    """Makes a column of numbers, with None wherever `present` is false."""
    buffers = [arrow.bitmap(present), pa.py_buffer(numbers)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def numbers_in(column: pa.Array) -> np.ndarray:
    """Views a column of one of the NUMBERS."""
    return arrow.numbers_of(column, np.float64 if column.type == pa.float64() else np.int64)
