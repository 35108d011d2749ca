"""Finds the texts in a whole Arrow batch at once. Where it gives up, `fields` takes the records one by one."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.errors import Unreadable
from cluster.inputs import report, strings
from cluster.inputs.records import arrays, fields
from cluster.inputs.records.arrays import take
from cluster.options import Reading

Records: TypeAlias = pa.RecordBatch | list[dict[str, Any]]


class Texts(NamedTuple):
    """Texts to count and the group of each, as large_string arrays without nulls. The texts may have holes."""

    texts: pa.Array
    groups: pa.Array | None
    rows: np.ndarray  # the record of its batch that each comes from; they never fall

    def taken(self, places: np.ndarray) -> Texts:
        groups = None if self.groups is None else take(self.groups, places)
        return Texts(take(self.texts, places), groups, self.rows[places])


class TextBatch(NamedTuple):
    """All the texts of some consecutive records. One record may have texts in several parts, or in none."""

    parts: list[Texts]
    records: int

    def in_order(self) -> list[Texts]:
        """Returns the texts as one part at most, record by record."""
        if len(parts := [part for part in self.parts if len(part.texts)]) < 2:
            return parts
        texts, groups, rows = zip(*parts, strict=True)
        joined = Texts(
            pa.concat_arrays(texts), None if groups[0] is None else pa.concat_arrays(groups), np.concatenate(rows)
        )
        return [joined.taken(np.argsort(joined.rows, kind="stable"))]


class NeedsSlowPath(Exception):
    """Raised when a batch must be read record by record, in Python."""


class FieldValues(NamedTuple):
    """The values at the end of a path, nulls among them."""

    values: pa.Array
    beside: Mapping[str, pa.Array]  # for each path of --by and --where, what it gives each value: a scalar, or a list
    rows: np.ndarray  # the record that each comes from

    def taken(self, values: pa.Array, places: np.ndarray) -> FieldValues:
        return FieldValues(values, {path: take(each, places) for path, each in self.beside.items()}, self.rows[places])

    def where(self, keep: np.ndarray) -> FieldValues:
        if keep.all():
            return self
        places = np.flatnonzero(keep)
        return self.taken(take(self.values, places), places)

    def rows_with_nulls(self) -> np.ndarray:
        found = [self.rows[~arrow.present(self.values)]]
        for values in self.beside.values():
            items, lengths = arrays.items_of(values) if arrays.is_list(values.type) else (values, 1)
            found.append(np.repeat(self.rows, lengths)[~arrow.present(items)])
        return np.concatenate(found)


def follow(records: pa.RecordBatch, paths: Sequence[str], beside: Mapping[str, bool]) -> list[FieldValues]:
    """Finds the texts at each end of each path, as `fields.entries_in` does. The batch must be decoded."""
    start, others = FieldValues(records.to_struct_array(), {}, np.arange(len(records))), {path: path for path in beside}
    found = [column for path in paths for column in _follow(start, path, others)]
    if any(beside[path] and arrays.is_list(each.type) for column in found for path, each in column.beside.items()):
        raise NeedsSlowPath
    return [column._replace(values=arrays.spelled(column.values)) for column in found]


def _follow(
    column: FieldValues, path: str | None, others: Mapping[str, str], in_list: bool = False
) -> Iterator[FieldValues]:
    """Yields the values at the end of a path through nested columns.

    `others` has what is left of each path that is read beside this one, for as long as they run together.
    """
    values = arrays.unlabelled(column.values)
    column, kind = column._replace(values=values), values.type
    if pa.types.is_map(kind):
        if others or path not in (fields.EVERY, f"{fields.EVERY}.{fields.TEXT}"):
            raise NeedsSlowPath  # each record has keys of its own
        entries = _flattened(column)
        yield from _follow(entries._replace(values=entries.values.flatten()[1]), path[2:] or None, {})
    elif arrays.is_list(kind):
        yield from _follow(_flattened(column), path, others, True)
    elif pa.types.is_struct(kind):
        keys = [field.name for field in kind if not pa.types.is_null(field.type)]
        onward = fields.steps(keys, fields.TEXT if path is None else path)
        if path is None and not (onward or in_list):
            raise NeedsSlowPath
        children = dict(zip(kind.names, values.flatten(), strict=True))
        rests = fields.shared_rests(keys, others)
        for key, rest in onward:
            shared = rests.get(key, {})
            ended = {name: _values_at(values, other) for name, other in others.items() if name not in shared}
            yield from _follow(FieldValues(children[key], {**column.beside, **ended}, column.rows), rest, shared)
    elif path is None or (arrays.is_string(kind) and fields.is_text(path)):
        ended = {name: _values_at(values, other) for name, other in others.items()}
        yield column._replace(beside={**column.beside, **ended})


def _values_at(values: pa.Array, path: str) -> pa.Array:
    """Returns what a path leads to from each value: scalars, or lists if it leads to several from any."""
    found = list(_follow(FieldValues(values, {}, np.arange(len(values))), path, {}))
    if len(found) > 1:
        raise NeedsSlowPath
    if not found or pa.types.is_null(found[0].values.type):
        return pa.nulls(len(values), pa.large_string())
    items, _, rows = found[0]
    return items if len(items) == len(values) else _lists(items, np.searchsorted(rows, np.arange(len(values) + 1)))


def _lists(items: pa.Array, offsets: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(arrow.from_integers(offsets), items)


def _flattened(column: FieldValues) -> FieldValues:
    """Replaces each list by its items, or by a null if it has none."""
    items, lengths = arrays.items_of(column.values)
    places = np.repeat(np.arange(len(lengths)), lengths)
    if len(empty := np.flatnonzero(lengths == 0)):
        places = np.concatenate([places, empty])
        order = np.argsort(places, kind="stable")
        items, places = take(pa.concat_arrays([items, pa.nulls(len(empty), items.type)]), order), places[order]
    return column.taken(items, places)


def values_from(
    found: Iterable[Sequence[fields.Entry] | None], beside: Mapping[str, bool], reading: Reading, tallies: Counter[str]
) -> tuple[FieldValues, int, int]:
    """Collects each record's `fields.entries_in`. Also returns the number of records, and of those that are None."""
    # In buffers, as one record may hold millions of short texts.
    texts, sizes, skipped = _Strings(), array("q"), 0
    others = {path: (_Strings(), array("q", [0])) for path in beside}
    for entries in found:
        sizes.append(len(entries or ()))
        skipped += entries is None
        for value, values_at in entries or ():
            texts.add(_encoded(value, reading, tallies) if isinstance(value, str) else value)
            for path in values_at:
                items, ends = others[path]
                for item in values_at[path] or (None,):
                    items.add(_encoded_name(item, reading) if isinstance(item, str) else item)
                ends.append(len(items.known))
    columns = {
        path: items.to_arrow() if beside[path] else _lists(items.to_arrow(), np.asarray(ends))
        for path, (items, ends) in others.items()
    }
    return FieldValues(texts.to_arrow(), columns, np.repeat(np.arange(len(sizes)), sizes)), len(sizes), skipped


class _Strings:
    """Builds an array of strings with nulls."""

    def __init__(self) -> None:
        self._data, self._ends, self.known = bytearray(), array("q", [0]), bytearray()

    def add(self, value: bytes | None) -> None:
        self._data += value or b""
        self._ends.append(len(self._data))
        self.known.append(value is not None)

    def to_arrow(self) -> pa.Array:
        return arrow.from_buffers(self._data, np.asarray(self._ends), arrow.bitmap(np.frombuffer(self.known, bool)))


def _encoded(value: str, reading: Reading, tallies: Counter[str]) -> bytes:
    try:
        return value.encode()
    except UnicodeEncodeError:
        # JavaScript writes half an emoji when it shortens a string. That is valid JSON, but no character.
        mended, surrogates = strings.SURROGATE.subn(strings.HOLE_CHARACTER, value)
        tallies[report.HALF_CHARACTERS] += surrogates - reading.lenient * value.count(strings.HOLE_CHARACTER)
        return mended.encode("utf-8", "surrogateescape")


def _encoded_name(name: str, reading: Reading) -> bytes:
    mended = name.replace(strings.HOLE_CHARACTER, "\ufffd") if reading.lenient else name
    return mended.encode("utf-8", "surrogatepass")


def require_distinct(names: Sequence[str], used: Iterable[str]) -> None:
    uses = Counter(names)
    for name in used:
        if uses[name] > 1:
            raise Unreadable(f"several columns are named {name!r}; rename all but one")


def chosen(names: Sequence[str], wanted: Sequence[str] | None) -> dict[str, str]:
    """The name in the file of each column that a graph reads, by the name that the graph uses for it."""
    if wanted is None:
        return {name: name for name in names}
    return {name: key for name in wanted if (key := fields.match(names, name)) is not None}


def projected(batch: pa.RecordBatch, names: Sequence[str], wanted: Sequence[str] | None) -> pa.RecordBatch:
    """Renames the `chosen` columns as they were asked for. If one is lacking, the file's others are added as nulls."""
    keys = chosen(names, wanted)
    batch = batch.select(list(keys.values())).rename_columns(list(keys))
    if wanted is not None and len(keys) < len(wanted):
        for name in dict.fromkeys(names):
            if name not in keys.values():
                batch = batch.append_column(name, pa.nulls(len(batch)))
    return batch


def with_defaults(records: Records, defaults: Mapping[str, str | None], *, has_schema: bool) -> Records:
    """Adds the columns that the records lack. Without a schema, it also fills the nulls among their own strings."""
    for name, value in defaults.items():
        if isinstance(records, list):
            keys = [fields.match(record, name) or name for record in records]
            own = list(map(dict.get, records, keys))
            if all(isinstance(each, str | None) for each in own):
                each_own = zip(records, keys, own, strict=True)
                records = [record | {key: value} if each is None else record for record, key, each in each_own]
        elif (key := fields.match(records.schema.names, name)) is None:
            records = records.append_column(name, arrays.repeated(value, len(records)))
        elif not has_schema and records[key].type in (pa.large_string(), pa.null()):
            filled = arrays.spelled(records[key]).fill_null(arrays.repeated(value, 1)[0])
            records = records.set_column(records.schema.get_field_index(key), key, filled)
    return records
