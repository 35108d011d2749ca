"""Turns plain Python values into Arrow columns."""

from __future__ import annotations

import json
import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.config import MIB
from cluster.errors import UsageError
from cluster.inputs.records import fields

BATCH_BYTES = 2 * MIB
ITEM_BYTES = 64  # about what Python takes for any object
_NESTED = (list, tuple, set, np.ndarray, Mapping)
_ENCODER = json.JSONEncoder(ensure_ascii=False)
UNCONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def batched(items: Iterable[Any], size: int | None = None) -> Iterator[list[Any]]:
    """Yields the items in lists of just over `size` bytes."""
    batch, room = [], (size := size or BATCH_BYTES)
    for item in items:
        batch.append(item)
        room -= ITEM_BYTES + (len(item) if type(item) is str else _size(item))
        if room < 0:
            yield batch
            batch, room = [], size
    if batch:
        yield batch


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(ITEM_BYTES + _size(each) for each in value.values())
    return len(value) if isinstance(value, str | bytes | bytearray) else getattr(value, "nbytes", 0)


def spelled_name(name: Any) -> str:
    """Spells the name of a column or a key. One in several levels is a path."""
    return ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


class Json(bytes):
    """A nested value, written as JSON."""


def frozen(value: Any, names: frozenset[str]) -> Any:
    """Writes a nested value as JSON, with only what lies under the wanted keys. Any other value stays as it is."""
    return as_json(value, names) if type(value) is not str and isinstance(value, _NESTED) else value


def as_json(value: Any, names: frozenset[str]) -> Json:
    """Every scalar becomes a string, with its bytes unchanged, so that the reader judges them as it does a column's."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            named = zip(map(spelled_name, value), value.values(), strict=True)
            return {plain(name): plain(each) if fields.is_among(name, names) else None for name, each in named}
        if isinstance(value, _NESTED):
            return list(map(plain, value))
        return None if (encoded := _encoded(value)) is None else encoded.decode("latin-1")

    return Json(_ENCODER.encode(plain(value)).encode("latin-1"))


def strings(values: Iterable[Any], what: str, *, spell: bool = False) -> Iterator[pa.Array]:
    """Converts strings, bytes and missing values, a batch at a time. `what` names them in a message.

    Any other value is a mistake, unless it may be spelled with `str`. A lone surrogate is encoded as if it were a
    character, and left to the reader. Arrow's own converter would fail on one, and imports pandas.
    """
    done = 0
    for batch in batched(values):
        try:
            converted = arrow.from_list(list(map(str.encode, batch)))
        except (TypeError, UnicodeEncodeError):
            for position, value in enumerate(batch, done):
                if not (spell or isinstance(value, str | bytes | bytearray) or _is_missing(value)):
                    shown = f"`{type(value).__name__} {reprlib.repr(value)}` at position {position:,}"
                    raise UsageError(f"{what} holds {shown}, which is not text; make it a string") from None
            converted = arrow.with_nulls(list(map(_encoded, batch)))
        yield converted
        done += len(batch)


def _encoded(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.encode("utf-8", "surrogatepass")
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if _is_missing(value):
        return None
    return (str(value).lower() if isinstance(value, bool | np.bool_) else str(value)).encode()


def column(values: Sequence[Any], what: str, *, is_counted: bool) -> pa.Array | pa.ChunkedArray:
    """Converts `frozen` values. A scalar that is not counted is spelled, so that its neighbours can't change it."""
    if Json in set(map(type, values)):
        texts = [value if type(value) is Json else as_json(value, frozenset()) for value in values]
        return pa.json_(pa.large_string()).wrap_array(arrow.from_list(texts))
    return pa.chunked_array(strings(values, what, spell=not is_counted), pa.large_string())


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
