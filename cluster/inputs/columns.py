"""Finding the texts in an Arrow batch, with no Python per record. Where it gives up, `fields` decides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster.inputs import fields, report, strings
from cluster.options import Reading

Records = pa.RecordBatch | list[dict[str, Any]]


class Texts(NamedTuple):
    """Two large_string arrays without nulls, which may have holes."""

    texts: pa.Array
    groups: pa.Array | None


class Unusual(Exception):
    """These records must be looked at one by one."""


class Column(NamedTuple):
    """The values at the end of a path, nulls among them."""

    values: pa.Array
    groups: pa.Array | None
    rows: np.ndarray  # the record that each comes from

    def taken(self, values: pa.Array, places: np.ndarray) -> Column:
        return Column(values, None if self.groups is None else take(self.groups, places), self.rows[places])

    def where(self, keep: np.ndarray) -> Column:
        if keep.all():
            return self
        places = np.flatnonzero(keep)
        return self.taken(take(self.values, places), places)

    def rows_with_nulls(self) -> np.ndarray:
        whole = present(self.values) if self.groups is None else present(self.values) & present(self.groups)
        return self.rows[~whole]


def follow(records: pa.RecordBatch, reading: Reading) -> Column:
    start = Column(records.to_struct_array(), None, np.arange(len(records)))
    return _follow(start, reading.fields[0], fields.group_field(reading))


def _follow(column: Column, path: str | None, by: str | None) -> Column:
    values, kind = column.values, column.values.type
    if pa.types.is_dictionary(kind):
        return _follow(column._replace(values=values.dictionary_decode()), path, by)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _follow(_flattened(column), path, by)
    if path is None:
        return column._replace(values=_as_strings(values))
    if not pa.types.is_struct(kind):
        raise Unusual
    keys = [field.name for field in kind if not pa.types.is_null(field.type)]
    if (to_text := fields.step(keys, path)) is None:
        raise Unusual
    inner_by = None
    if by is not None:
        if (to_group := fields.step(keys, by)) is None:
            column = column._replace(groups=pa.nulls(len(values), pa.large_string()))
        elif (inner_by := fields.shared_rest(to_text, to_group)) is None:
            groups = _follow(Column(values, None, np.arange(len(values))), by, None)
            if len(groups.values) != len(values):
                raise Unusual
            column = column._replace(groups=groups.values)
    inner = values.flatten()[kind.names.index(to_text.key)]
    return _follow(column._replace(values=inner), to_text.rest, inner_by)


def _flattened(column: Column) -> Column:
    """An item for each item of each list, and a null for each list that has none."""
    lists = column.values
    lengths = np.diff(_numbers(lists.offsets)) * present(lists)
    items, places = lists.flatten(), np.repeat(np.arange(len(lists)), lengths)
    if len(empty := np.flatnonzero(lengths == 0)):
        places = np.concatenate([places, empty])
        order = np.argsort(places, kind="stable")
        items, places = take(pa.concat_arrays([items, pa.nulls(len(empty), items.type)]), order), places[order]
    return column.taken(items, places)


def _as_strings(values: pa.Array) -> pa.Array:
    kind = values.type
    if kind == pa.string():
        values = strings.widened(values)
    elif kind in (pa.binary(), pa.large_binary()):
        values = values.cast(pa.large_binary()).view(pa.large_string())
    elif kind in (pa.string_view(), pa.bool_(), pa.null(), pa.date32()) or pa.types.is_integer(kind):
        values = values.cast(pa.large_string())
    elif pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_decimal(kind):
        values = _spelled_by_python(values)
    elif kind != pa.large_string():
        raise Unusual
    return values


def _spelled_by_python(values: pa.Array) -> pa.Array:
    """Arrow spells these otherwise. As groups they repeat, so each distinct one is spelled once."""
    try:
        coded = values.dictionary_encode()
        texts = list(map(fields.as_text, coded.dictionary.to_pylist()))
    except (pa.ArrowException, KeyError, ValueError, OverflowError):
        raise Unusual from None
    return strings.with_nulls([None if text is None else text.encode() for text in texts]).take(coded.indices)


def texts_in(column: Column, records: int, tallies: Counter[str]) -> Texts:
    """The texts of so many records, without the nulls."""
    values, groups, rows = column.where(present(column.values))
    tallies[report.NO_FIELD] += records - int(np.count_nonzero(np.diff(rows, prepend=-1)))
    return Texts(values, None if groups is None else _tidied(groups, tallies))


def texts_from(found: Iterable[Sequence[tuple[str | None, str]]], reading: Reading, tallies: Counter[str]) -> Texts:
    """The same from each record's `fields.entries`."""
    texts: list[bytes] = []
    groups: list[bytes] = []
    for entries in found:
        before = len(texts)
        for text, group in entries:
            if text is not None:
                texts.append(_encoded(text, reading, tallies))
                groups.append(group.encode("utf-8", "surrogatepass"))
        tallies[report.NO_FIELD] += len(texts) == before
    grouped = fields.group_field(reading) is not None
    return Texts(strings.from_list(texts), _tidied(strings.from_list(groups), tallies) if grouped else None)


def _encoded(text: str, reading: Reading, tallies: Counter[str]) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        # JavaScript writes half an emoji when it shortens a string. That is valid JSON, but no character.
        mended, surrogates = strings.SURROGATE.subn(strings.HOLE_CHARACTER, text)
        tallies[report.HALF_CHARACTERS] += surrogates - reading.lenient * text.count(strings.HOLE_CHARACTER)
        return mended.encode("utf-8", "surrogateescape")


def _tidied(groups: pa.Array, tallies: Counter[str]) -> pa.Array:
    """Names that look the same make one group: composed, with no spaces around them, and empty for null."""
    import pyarrow.compute as pc

    if groups.null_count:
        groups = pc.coalesce(groups, strings.from_list([b""])[0])
    groups = pc.utf8_normalize(pc.utf8_trim_whitespace(strings.mended(groups)), "NFC")
    tallies[report.NO_GROUP] += int(np.count_nonzero(lengths_of(groups) == 0))
    return groups


def lengths_of(texts: pa.Array) -> np.ndarray:
    return np.diff(np.asarray(strings.buffers_of(texts)[1])) if len(texts) else np.zeros(0, np.int64)


def present(values: pa.Array) -> np.ndarray:
    if values.null_count in (0, len(values)):
        return np.full(len(values), values.null_count == 0)
    bits = np.unpackbits(np.frombuffer(values.buffers()[0], np.uint8), bitorder="little")
    return bits[values.offset : values.offset + len(values)].view(bool)


def take(values: pa.Array | pa.RecordBatch, places: np.ndarray) -> Any:
    return values.take(pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places.astype(np.int64))]))


def _numbers(values: pa.Array) -> np.ndarray:
    return np.frombuffer(values.buffers()[1], f"i{values.type.byte_width}")[values.offset :][: len(values)]


def chosen(names: Sequence[str], wanted: Sequence[str] | None) -> dict[str, str]:
    """The name in the file of each column that a graph reads, by the name that the graph uses for it."""
    if wanted is None:
        return {name: name for name in names}
    return {name: key for name in wanted if (key := fields.match(names, name)) is not None}


def projected(batch: pa.RecordBatch, names: Sequence[str], wanted: Sequence[str] | None) -> pa.RecordBatch:
    """`batch` holds the `chosen` of a file's columns."""
    keys = chosen(names, wanted)
    batch = batch.select(list(keys.values())).rename_columns(list(keys))
    if wanted is not None and len(keys) < len(wanted):
        for name in dict.fromkeys(names):
            if name not in keys.values():
                batch = batch.append_column(name, pa.nulls(len(batch)))
    return batch
