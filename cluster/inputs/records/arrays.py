"""Arrow arrays of any type: their nulls, their items, their size once decoded, and their values' spelling."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from itertools import pairwise
from uuid import UUID

import numpy as np
import pyarrow as pa
from pyarrow import types

from cluster import arrow, text
from cluster.errors import Unreadable
from cluster.inputs import strings

_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType, pa.MapType)
_SHARING = (pa.DictionaryType, pa.RunEndEncodedType, pa.ListViewType, pa.LargeListViewType)
_LIKE_A_BYTE = re.compile(rb"\\(?=x[89a-f][0-9a-f]|x5c)")
_NOT_VISIBLE_ASCII = re.compile(rb"[^!-~]|\\")
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def take(values: pa.Array, places: np.ndarray) -> pa.Array:
    return values.take(arrow.from_integers(places))


def gathered(values: pa.Array, places: np.ndarray) -> pa.Array:
    """Takes values that are not null. Strings that lie end to end already, as most texts do, are not copied."""
    if len(places) and values.type in (pa.string(), pa.large_string()):
        data, offsets = arrow.buffers_of(arrow.widened(values))
        starts, ends = offsets[places], offsets[1:][places]
        if (starts[1:] == ends[:-1]).all():
            return arrow.from_buffers(data, np.append(starts[:1], ends))
    return take(values, places)


def spread(values: pa.Array, is_there: np.ndarray) -> pa.Array:
    """Puts the values at the marked places of a longer array, with nulls between them."""
    if is_there.all():
        return values
    places = [arrow.bitmap(is_there), pa.py_buffer(is_there.cumsum() - 1)]
    return values.take(pa.Array.from_buffers(pa.int64(), len(is_there), places))


def repeated(value: str | None, size: int) -> pa.Array:
    return take(arrow.with_nulls([None if value is None else value.encode()]), np.zeros(size, np.int64))


def _numbers(values: pa.Array) -> np.ndarray:
    kind = f"{'u' if types.is_unsigned_integer(values.type) else 'i'}{values.type.byte_width}"
    return arrow.numbers_of(values, kind)


def bare(kind: pa.DataType) -> pa.DataType:
    """The type of the values, however they are encoded or labelled."""
    if isinstance(kind, pa.BaseExtensionType):
        return bare(kind.storage_type)
    return bare(kind.value_type) if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType) else kind


def is_list(kind: pa.DataType) -> bool:
    """Whether it is any sort of list, or a map, which is a list of keys with values."""
    return isinstance(kind, _LISTS)


def is_string(kind: pa.DataType) -> bool:
    """Whether its values are text or bytes."""
    if isinstance(kind, pa.UuidType) or types.is_decimal(kind := bare(kind)):
        return False
    return kind in _STRINGS or kind in _VIEWS or types.is_fixed_size_binary(kind)


def _spans(lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each list starts among `lists.values`, and its length. A null has none."""
    if not len(lists):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if types.is_fixed_size_list(lists.type):
        starts, lengths = (lists.offset + np.arange(len(lists))) * lists.type.list_size, lists.type.list_size
    elif isinstance(lists.type, _SHARING):
        starts, lengths = _numbers(lists.offsets), _numbers(lists.sizes)
    else:
        starts, lengths = _numbers(lists.offsets)[:-1], np.diff(_numbers(lists.offsets))
    return starts.astype(np.int64), lengths * arrow.present(lists).astype(np.int64)


def items_of(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The items of all the lists, and how many each has."""
    lengths = _spans(lists)[1]
    if types.is_map(lists.type):  # Arrow can't flatten one
        kind, entries = pa.list_(lists.values.type), [lists.values]
        lists = pa.Array.from_buffers(kind, len(lists), lists.buffers()[:2], offset=lists.offset, children=entries)
    return lists.flatten() if lengths.any() else lists.values.slice(0, 0), lengths


def is_encoded(kind: pa.DataType) -> bool:
    """Whether values may share their bytes, at any depth, or some Python class would give them their meaning."""
    if isinstance(kind, (*_SHARING, pa.ExtensionType)):
        return True
    if isinstance(kind, pa.BaseExtensionType):
        return is_encoded(kind.storage_type)
    return kind in _VIEWS or any(is_encoded(kind.field(index).type) for index in range(kind.num_fields))


def decoded(values: pa.Array) -> pa.Array:
    """Expands dictionaries, runs and views into plain arrays. Ask `sizes` first: they may be far larger."""
    kind = values.type
    if not is_encoded(kind):
        return values
    if isinstance(kind, pa.BaseExtensionType):
        storage = decoded(values.storage)
        return pa.json_(storage.type).wrap_array(storage) if isinstance(kind, pa.JsonType) else storage
    if kind in _VIEWS:
        return values.cast(_VIEWS[kind]) if len(values) else pa.nulls(0, _VIEWS[kind])
    if types.is_dictionary(kind):
        dictionary = decoded(values.dictionary)
        places = _numbers(values.indices)
        if len(values) and not values.null_count and (np.diff(places := places.astype(int)) == 1).all():
            return dictionary[places[0] : places[-1] + 1]  # texts seldom repeat, and then need no copy
        return dictionary.take(values.indices)
    if types.is_run_end_encoded(kind):
        return take(decoded(values.values), _runs(values))
    # No bitmap unless there are nulls: some versions of Arrow abort if a map's keys come to have one.
    buffers = [arrow.bitmap(arrow.present(values)) if values.null_count else None]
    if types.is_struct(kind):
        children = list(map(decoded, values.flatten()))
        kind = pa.struct(zip(kind.names, (child.type for child in children), strict=True))
    elif is_list(kind):
        items, lengths = items_of(values)
        children, offsets = [decoded(items)], np.concatenate([[0], np.cumsum(lengths)])
        if types.is_map(kind):
            keys, inner = children[0].flatten()
            kind, offsets = pa.map_(keys.type, inner.type), offsets.astype(np.int32)
            children = [pa.Array.from_buffers(kind.field(0).type, len(keys), [None], children=[keys, inner])]
        else:
            kind = pa.large_list(children[0].type)
        buffers.append(pa.py_buffer(offsets))
    else:
        raise _unsupported(kind)
    return pa.Array.from_buffers(kind, len(values), buffers, children=children)


def _runs(values: pa.Array) -> np.ndarray:
    return np.searchsorted(_numbers(values.run_ends), values.offset + np.arange(len(values)), "right")


def sizes(values: pa.Array) -> np.ndarray:
    """About how many bytes each value takes once it is decoded."""
    kind, own = values.type, np.full(len(values), 8.0)
    if values.null_count == len(values):
        return own
    if isinstance(kind, pa.BaseExtensionType):
        return sizes(values.storage)
    if kind in _STRINGS:
        return own + np.diff(arrow.offsets_of(values))
    if kind in _VIEWS:
        lengths = np.frombuffer(values.buffers()[1], np.int32)[4 * values.offset :: 4][: len(values)]
        return own + lengths * arrow.present(values)
    if types.is_dictionary(kind) and kind.value_type in _STRINGS:  # with no work for the values that it does not use
        known, offsets = arrow.present(values), arrow.offsets_of(values.dictionary)
        places = _numbers(values.indices).astype(np.int64) * known
        return own + (offsets[places + 1] - offsets[places]) * known
    if types.is_dictionary(kind):
        return np.where(known := arrow.present(values), sizes(values.dictionary)[_numbers(values.indices) * known], own)
    if types.is_run_end_encoded(kind):
        return sizes(values.values)[_runs(values)]
    if types.is_struct(kind):
        return sum(map(sizes, values.flatten()), own)
    if is_list(kind):
        starts, lengths = _spans(values)
        first = starts.min()
        totals = np.concatenate([[0], np.cumsum(sizes(values.values[first : (starts + lengths).max()]))])
        return own + totals[starts + lengths - first] - totals[starts - first]
    return own + (kind.byte_width if types.is_fixed_size_binary(kind) else 0)


def spans_of(row_sizes: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """Runs of rows, each of about `size` bytes."""
    cuts = np.flatnonzero(np.diff((np.cumsum(row_sizes) - row_sizes) // size)) + 1
    return pairwise([0, *cuts.tolist(), len(row_sizes)])


def unlabelled(values: pa.Array) -> pa.Array:
    """An extension array's storage. A UUID keeps its label, for its spelling."""
    is_labelled = isinstance(values.type, pa.BaseExtensionType) and not isinstance(values.type, pa.UuidType)
    return values.storage if is_labelled else values


def spelled(values: pa.Array) -> pa.Array:
    """Decoded scalars as large strings, which need not be UTF-8. NaN, pandas' mark for a missing value, is null."""
    kind = values.type
    if kind in (pa.string(), pa.large_string()):
        return arrow.widened(values)
    if is_string(kind):
        return values.cast(pa.large_binary()).view(pa.large_string())
    if kind in (pa.bool_(), pa.null()) or types.is_integer(kind) or types.is_date(kind) or types.is_decimal(kind):
        return values.cast(pa.large_string())
    if types.is_nested(kind) or types.is_interval(kind):
        raise _unsupported(kind)
    # As groups these repeat, so each distinct one is spelled once.
    coded = (values.storage if kind == pa.uuid() else values.view(pa.binary(kind.byte_width))).dictionary_encode()
    texts = [_spelling(kind, raw) for raw in coded.dictionary.to_pylist()]
    return arrow.with_nulls([None if text is None else text.encode() for text in texts]).take(coded.indices)


def _spelling(kind: pa.DataType, raw: bytes) -> str | None:
    """Spells a value as Python does. Arrow's own spelling varies with pandas' presence and the time zone data."""
    if types.is_floating(kind):
        fraction = np.frombuffer(raw, f"f{len(raw)}")[0]
        return None if fraction != fraction else repr(float(np.format_float_scientific(fraction)))
    if kind == pa.uuid():
        return str(UUID(bytes=raw))
    seconds, nanoseconds = divmod(int.from_bytes(raw, "little", signed=True) * _NANOSECONDS[kind.unit], 10**9)
    digits = f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""
    if types.is_duration(kind):
        return f"{datetime.timedelta(seconds=seconds)}{digits}"
    day, _, time = str(np.datetime64(seconds, "s")).partition("T")
    return f"{time}{digits}" if types.is_time(kind) else f"{day} {time}{digits}{'+00:00' if kind.tz else ''}"


def names(values: pa.Array) -> pa.Array:
    """Spells scalars as names, which are equal if they look the same: composed, trimmed, and empty for null."""
    if not len(values := spelled(values)):
        return values
    if values.null_count:
        values = values.fill_null(arrow.from_list([b""])[0])
    data, offsets = arrow.buffers_of(values)
    if not strings.all_valid(values) or b"\\x" in bytes(data[offsets[0] : offsets[-1]]):
        values = arrow.from_list(list(map(_escaped, arrow.to_list(values))))
    return text.tidy(values)


def _escaped(name: bytes) -> bytes:
    """Makes a name valid UTF-8 and keeps it distinct. Bytes are spelled as in file names, and their spaces too."""
    try:
        name.decode()
    except UnicodeDecodeError:
        return _NOT_VISIBLE_ASCII.sub(lambda byte: b"\\x%02x" % ord(byte[0]), name)
    return _LIKE_A_BYTE.sub(rb"\\x5c", name)


def lengths_of(texts: pa.Array) -> np.ndarray:
    return np.diff(arrow.offsets_of(texts))


def _unsupported(kind: pa.DataType) -> Unreadable:
    return Unreadable(f"values of the type {str(kind)[:60]} can't be read; write that column as strings")
