"""Turns plain Python values into Arrow columns."""

from __future__ import annotations

import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.config import MIB
from cluster.errors import UsageError
from cluster.inputs.records import fields

BATCH_BYTES = 2 * MIB
ITEM_BYTES = 64  # about what Python takes for any object
_LISTS = (list, tuple, set, np.ndarray)
_NESTED = (*_LISTS, Mapping)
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


def spelled_name(name: Any) -> str:
    """Spells the name of a column or a key. One in several levels is a path."""
    return ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


@lru_cache(maxsize=1024)
def keys_on(paths: tuple[str | None, ...], keys: tuple[Any, ...]) -> list[tuple[str, Any, tuple[str | None, ...]]]:
    """Returns the keys that the paths lead into, each after its name and before what is left of those paths.

    The name is spelled as in a path, since records may differ in a key's letter case, which one column must not.
    """
    named = {spelled_name(key): key for key in keys}
    names: dict[str, str] = {}
    rests: dict[str, list[str | None]] = {}
    for path in (fields.TEXT if path is None else path for path in paths):
        for name, rest in fields.steps(named, path):
            rests.setdefault(name, []).append(rest)
            if (asked := path if rest is None else path[: -len(rest) - 1]) != fields.EVERY:
                names.setdefault(name, asked)
    return [(names.get(name, name), named[name], tuple(rests[name])) for name in rests]


def projected(value: Any, paths: tuple[str | None, ...], in_dict: bool = False) -> Any:
    """Copies those parts of a nested value that lie on the paths; None stands for a path's end.

    Scalars inside it become UTF-8, so that one record's types can't clash with another's, or change their spelling.
    """
    if isinstance(value, str):
        return _encoded(value)
    if isinstance(value, Mapping):
        found = {name: projected(value[key], rests, True) for name, key, rests in keys_on(paths, tuple(value))}
        # At a path's end, the reader will object to one that has no text, and name its keys.
        return found or (dict.fromkeys(map(spelled_name, value)) if value and None in paths else None)
    if isinstance(value, _LISTS):
        return [projected(item, paths, in_dict) for item in value]
    return _encoded(value) if in_dict else value


def strings(values: Sequence[Any], what: str, first: int, *, spell: bool = False) -> pa.Array:
    """Converts strings, bytes and missing values. Any other value is a mistake, unless it may be spelled with `str`.

    `what` and `first`, the position of the first value, are for messages. A lone surrogate is encoded as if it were a
    character, and left to the reader. Arrow's own converter would fail on one, and imports pandas.
    """
    with suppress(TypeError, UnicodeEncodeError):
        return arrow.from_list(list(map(str.encode, values)))
    encoded: list[bytes | None] = []
    for position, value in enumerate(values, first):
        if isinstance(value, str | bytes | bytearray) or _is_missing(value) or (spell and not is_nested(value)):
            encoded.append(_encoded(value))
        else:
            shown = f"{type(value).__name__} {reprlib.repr(value)}"
            raise UsageError(f"{what} holds `{shown}` at position {position:,}, which is not text; make it a string")
    return arrow.with_nulls(encoded)


def _encoded(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.encode("utf-8", "surrogatepass")
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if _is_missing(value):
        return None
    return (str(value).lower() if isinstance(value, bool | np.bool_) else str(value)).encode()


def column(values: Sequence[Any], what: str, *, is_counted: bool) -> pa.Array | pa.ChunkedArray:
    """Converts values of any kind. A scalar that is not counted is spelled, so that its neighbours can't change it."""
    if all(map(_is_missing, values)):
        return pa.nulls(len(values))
    if any(issubclass(kind, _NESTED) for kind in set(map(type, values))):
        try:
            return inferred(values, what)
        except UsageError:
            return inferred(_aligned(values), what)
    chunks, done = [], 0
    for batch in batched(values):
        chunks.append(strings(batch, what, done, spell=not is_counted))
        done += len(batch)
    return pa.chunked_array(chunks)


def _aligned(values: Sequence[Any]) -> list[Any]:
    """Gives values one shape, as Arrow needs, without changing their texts.

    A value among lists is put in a list, and a text among dicts in a dict.
    """
    values = [_encoded(value) if isinstance(value, str) or _is_missing(value) else value for value in values]
    if any(isinstance(value, list) for value in values):
        lists = [value if isinstance(value, list) else [value] for value in values]
        items = iter(_aligned(list(chain.from_iterable(lists))))
        return [list(islice(items, len(each))) for each in lists]
    keys = dict.fromkeys(key for value in values if isinstance(value, dict) for key in value)
    if not keys or not all(isinstance(value, dict | bytes | None) for value in values):
        return list(values)
    text = fields.match(keys, fields.TEXT) or fields.TEXT
    dicts = [value if isinstance(value, dict) else {text: value} for value in values]
    columns = {key: _aligned([each.get(key) for each in dicts]) for key in [*keys, text]}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def inferred(values: Any, what: str) -> pa.Array | pa.ChunkedArray:
    """Converts values to the type that Arrow finds for them."""
    try:
        return pa.array(values, from_pandas=True)
    except UNCONVERTIBLE as error:
        raise UsageError(f"Arrow can't convert {what} (`{error}`); give its values one type, such as str") from None


def is_nested(value: Any) -> bool:
    return type(value) is not str and isinstance(value, _NESTED)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
