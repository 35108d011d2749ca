"""Turns plain Python values into Arrow columns."""

from __future__ import annotations

import reprlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.config import MIB
from cluster.errors import UsageError

BATCH_BYTES = 2 * MIB
ITEM_BYTES = 64  # about what Python takes for any object
UNCONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def batched(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Yields the items in lists of bounded size."""
    batch, room = [], BATCH_BYTES
    for item in items:
        batch.append(item)
        room -= ITEM_BYTES + (len(item) if type(item) is str else _size(item))
        if room < 0:
            yield batch
            batch, room = [], BATCH_BYTES
    if batch:
        yield batch


def _size(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(ITEM_BYTES + _size(each) for each in (value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes | bytearray) else getattr(value, "nbytes", 0)


def strings(values: Sequence[Any], what: str, first: int, *, spell: bool = False) -> pa.Array:
    """Converts strings, bytes and missing values. Any other value is a mistake, unless it may be spelled with `str`.

    `what` and `first`, the position of the first value, are for messages. A lone surrogate is encoded as if it were a
    character, and left to the reader. Arrow's own converter would fail on one, and imports pandas.
    """
    with suppress(TypeError, UnicodeEncodeError):
        return arrow.from_list(list(map(str.encode, values)))
    encoded: list[bytes | None] = []
    for position, value in enumerate(values, first):
        if isinstance(value, str):
            encoded.append(value.encode("utf-8", "surrogatepass"))
        elif _is_missing(value):
            encoded.append(None)
        elif isinstance(value, bytes | bytearray):
            encoded.append(bytes(value))
        elif spell and not _is_nested(value):
            encoded.append((str(value).lower() if isinstance(value, bool | np.bool_) else str(value)).encode())
        else:
            shown = f"{type(value).__name__} {reprlib.repr(value)}"
            raise UsageError(f"{what} holds `{shown}` at position {position:,}, which is not text; make it a string")
    return arrow.with_nulls(encoded)


def column(values: Sequence[Any], what: str, *, is_counted: bool) -> pa.Array | pa.ChunkedArray:
    """Converts values of any kind. A scalar that is not counted is spelled, so that its neighbours can't change it."""
    example = next((value for value in values if not _is_missing(value)), None)
    if example is None:
        return pa.nulls(len(values))
    if _is_nested(example):
        return inferred(values, what)
    chunks, done = [], 0
    for batch in batched(values):
        chunks.append(strings(batch, what, done, spell=not is_counted))
        done += len(batch)
    return pa.chunked_array(chunks)


def inferred(values: Any, what: str) -> pa.Array | pa.ChunkedArray:
    """Converts values to the type that Arrow finds for them."""
    try:
        return pa.array(values, from_pandas=True)
    except UNCONVERTIBLE as error:
        raise UsageError(f"Arrow can't convert {what} (`{error}`); give its values one type, such as str") from None


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | tuple | set | np.ndarray)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
