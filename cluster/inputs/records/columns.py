"""Finds the texts in a whole Arrow batch at once. Where it gives up, `fields` takes the records one by one."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from cluster import arrow, text
from cluster.errors import Unreadable
from cluster.inputs import report, strings
from cluster.inputs.records import arrays, fields
from cluster.inputs.records.arrays import take
from cluster.options import Reading

Records: TypeAlias = pa.RecordBatch | list[dict[str, Any]]

_LIKE_A_BYTE = re.compile(rb"\\(?=x[89a-f][0-9a-f]|x5c)")
_NOT_VISIBLE_ASCII = re.compile(rb"[^!-~]|\\")


class Texts(NamedTuple):
    """Texts to count and the group of each, as large_string arrays without nulls. The texts may have holes."""

    texts: pa.Array
    groups: pa.Array | None
    rows: np.ndarray  # the record of its batch that each comes from; they never fall


class TextBatch(NamedTuple):
    """All the texts of some consecutive records. One record may have texts in several parts, or in none."""

    parts: list[Texts]
    records: int

    def in_order(self) -> list[Texts]:
        """Returns the texts as one part at most, record by record."""
        if len(parts := [part for part in self.parts if len(part.texts)]) < 2:
            return parts
        texts, groups, rows = zip(*parts, strict=True)
        order = np.argsort(joined := np.concatenate(rows), kind="stable")
        names = None if groups[0] is None else take(pa.concat_arrays(groups), order)
        return [Texts(take(pa.concat_arrays(texts), order), names, joined[order])]


class NeedsSlowPath(Exception):
    """Raised when a batch must be read record by record, in Python."""


class FieldValues(NamedTuple):
    """The values at the end of a path, nulls among them."""

    values: pa.Array
    groups: pa.Array | None
    rows: np.ndarray  # the record that each comes from

    def taken(self, values: pa.Array, places: np.ndarray) -> FieldValues:
        return FieldValues(values, None if self.groups is None else take(self.groups, places), self.rows[places])

    def where(self, keep: np.ndarray) -> FieldValues:
        if keep.all():
            return self
        places = np.flatnonzero(keep)
        return self.taken(take(self.values, places), places)

    def rows_with_nulls(self) -> np.ndarray:
        whole = arrow.present(self.values)
        return self.rows[~(whole if self.groups is None else whole & arrow.present(self.groups))]


def follow(records: pa.RecordBatch, reading: Reading) -> list[FieldValues]:
    """Finds the values at each end of each field's path, as `fields.entries` does. The batch must be decoded."""
    start, by = FieldValues(records.to_struct_array(), None, np.arange(len(records))), fields.group_field(reading)
    return [column for path in reading.fields for column in _follow(start, path, by)]


def _follow(column: FieldValues, path: str | None, by: str | None, in_list: bool = False) -> Iterator[FieldValues]:
    values = arrays.unlabelled(column.values)
    column, kind = column._replace(values=values), values.type
    if pa.types.is_map(kind):
        if by is not None or path not in (fields.EVERY, f"{fields.EVERY}.{fields.TEXT}"):
            raise NeedsSlowPath  # each record has keys of its own
        entries = _flattened(column)
        yield from _follow(entries._replace(values=entries.values.flatten()[1]), path[2:] or None, None)
    elif arrays.is_list(kind):
        yield from _follow(_flattened(column), path, by, True)
    elif pa.types.is_struct(kind):
        keys = [field.name for field in kind if not pa.types.is_null(field.type)]
        onward = fields.steps(keys, fields.TEXT if path is None else path)
        if path is None and not (onward or in_list):
            raise NeedsSlowPath
        shared, children = fields.shared_rests(keys, by), dict(zip(kind.names, values.flatten(), strict=True))
        grouped = column if shared.keys() >= {key for key, _ in onward} else _grouped(column, by)
        for key, rest in onward:
            yield from _follow(grouped._replace(values=children[key]), rest, shared.get(key))
    elif path is None or (arrays.is_string(kind) and fields.is_text(path)):
        yield _grouped(column, by)._replace(values=arrays.spelled(values))


def _grouped(column: FieldValues, by: str | None) -> FieldValues:
    """Adds the group that each value holds."""
    if by is None:
        return column
    size = len(column.values)
    found = list(_follow(FieldValues(column.values, None, np.arange(size)), by, None))
    if len(found) > 1 or (found and len(found[0].values) != size):
        raise NeedsSlowPath
    return column._replace(groups=found[0].values if found else pa.nulls(size, pa.large_string()))


def _flattened(column: FieldValues) -> FieldValues:
    """Replaces each list by its items, or by a null if it has none."""
    items, lengths = arrays.items_of(column.values)
    places = np.repeat(np.arange(len(lengths)), lengths)
    if len(empty := np.flatnonzero(lengths == 0)):
        places = np.concatenate([places, empty])
        order = np.argsort(places, kind="stable")
        items, places = take(pa.concat_arrays([items, pa.nulls(len(empty), items.type)]), order), places[order]
    return column.taken(items, places)


def texts_in(found: Sequence[FieldValues], records: int, tallies: Counter[str]) -> TextBatch:
    """Collects the texts that `follow` found in so many records, and tallies the records that have none."""
    found = [column.where(arrow.present(column.values)) for column in found]
    rows = [column.rows for column in found]
    tallies[report.NO_FIELD] += records - (int(np.count_nonzero(np.bincount(np.concatenate(rows)))) if rows else 0)
    parts = [Texts(values, None if by is None else _group_names(by, tallies), rows) for values, by, rows in found]
    return TextBatch(parts, records)


def texts_from(found: Iterable[Sequence[fields.Entry] | None], reading: Reading, tallies: Counter[str]) -> TextBatch:
    """Collects the texts from each record's `fields.entries`, and tallies those that have none. None is skipped."""
    # In buffers, as one record may hold millions of short texts.
    texts, groups, text_ends, group_ends = bytearray(), bytearray(), array("q", [0]), array("q", [0])
    grouped, sizes = fields.group_field(reading) is not None, array("q")
    for entries in found:
        before = len(text_ends)
        for value, group in entries or ():
            if value is not None:
                texts += value if isinstance(value, bytes) else _encoded(value, reading, tallies)
                text_ends.append(len(texts))
                if grouped:
                    groups += group if isinstance(group, bytes) else _encoded_group(group, reading)
                    group_ends.append(len(groups))
        sizes.append(len(text_ends) - before)
        tallies[report.NO_FIELD] += entries is not None and not sizes[-1]
    names = _group_names(arrow.from_buffers(groups, np.asarray(group_ends)), tallies) if grouped else None
    rows = np.repeat(np.arange(len(sizes)), sizes)
    return TextBatch([Texts(arrow.from_buffers(texts, np.asarray(text_ends)), names, rows)], len(sizes))


def _encoded(value: str, reading: Reading, tallies: Counter[str]) -> bytes:
    try:
        return value.encode()
    except UnicodeEncodeError:
        # JavaScript writes half an emoji when it shortens a string. That is valid JSON, but no character.
        mended, surrogates = strings.SURROGATE.subn(strings.HOLE_CHARACTER, value)
        tallies[report.HALF_CHARACTERS] += surrogates - reading.lenient * value.count(strings.HOLE_CHARACTER)
        return mended.encode("utf-8", "surrogateescape")


def _encoded_group(group: str, reading: Reading) -> bytes:
    mended = group.replace(strings.HOLE_CHARACTER, "\ufffd") if reading.lenient else group
    return mended.encode("utf-8", "surrogatepass")


def _group_names(groups: pa.Array, tallies: Counter[str]) -> pa.Array:
    """Names that look the same make one group: composed, with no spaces around them, and empty for null."""
    if not len(groups):
        return groups
    if groups.null_count:
        groups = groups.fill_null(arrow.from_list([b""])[0])
    data, offsets = arrow.buffers_of(groups)
    if not strings.all_valid(groups) or b"\\x" in bytes(data[offsets[0] : offsets[-1]]):
        groups = arrow.from_list(list(map(_escaped, arrow.to_list(groups))))
    groups = text.tidy(groups)
    tallies[report.NO_GROUP] += int(np.count_nonzero(lengths_of(groups) == 0))
    return groups


def _escaped(name: bytes) -> bytes:
    """Makes a name valid UTF-8 and keeps it distinct. Bytes are spelled as in file names, and their spaces too."""
    try:
        name.decode()
    except UnicodeDecodeError:
        return _NOT_VISIBLE_ASCII.sub(lambda byte: b"\\x%02x" % ord(byte[0]), name)
    return _LIKE_A_BYTE.sub(rb"\\x5c", name)


def lengths_of(texts: pa.Array) -> np.ndarray:
    return np.diff(arrow.offsets_of(texts))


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
