"""Turns strings, frames and data sets into Arrow tables of just the columns that a job needs.

No library of frames is imported here: if an object is one of theirs, the program has imported it already.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, filterfalse
from typing import Any, NamedTuple

import pyarrow as pa

from cluster.errors import MissingField, UsageError
from cluster.inputs.python import values
from cluster.inputs.records import arrays, fields
from cluster.inputs.records.json_values import JsonValues
from cluster.inputs.records.tree import Tree
from cluster.options import DEFAULT_FIELD
from cluster.options.conditions import split_part

DATASET_ROWS = 1000  # fetched at once from a Hugging Face data set


class Columns(NamedTuple):
    """The paths of the fields that a job counts, and of the others that it reads."""

    counted: Sequence[str]
    others: Sequence[str] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        """Every path that is read, with `url` as well for one such as `url:host`."""
        return tuple(dict.fromkeys([*self.counted, *self.others, *(split_part(path)[0] for path in self.others)]))

    @property
    def keys(self) -> fields.WantedKeys:
        return fields.WantedKeys.of(self.paths)

    def lacking(self, has: Callable[[str], Any]) -> list[str]:
        """Returns the paths that some data does not have."""
        others = (path for path in self.others if not (has(path) or has(split_part(path)[0])))
        return [*filterfalse(has, self.counted), *others]

    def missing(self, path: str, present: Iterable[str]) -> MissingField:
        way_out = "name one with \0--field\0" if path in self.counted else "name one of these"
        return MissingField(f"there is no column {path!r}, only {fields.listing(present) or 'none'}; {way_out}")

    def required(self, names: Sequence[str]) -> list[str]:
        """Returns the columns to read. Raises MissingField unless each path leads into one."""
        if lacking := self.lacking(partial(fields.steps, names)):
            raise self.missing(lacking[0], names)
        wanted = {key for path in self.paths for key, _ in fields.steps(names, path)}
        return [name for name in dict.fromkeys(names) if name in wanted]


def is_a(data: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, name) for name in classes))


def is_column(data: Any) -> bool:
    return (
        isinstance(data, pa.Array | pa.ChunkedArray)
        or is_a(data, "pandas", "Series", "Index")
        or is_a(data, "polars", "Series")
    )


def is_data_frame(data: Any) -> bool:
    return is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame")


def is_frame(data: Any) -> bool:
    """Whether it has rows and columns, in one of the libraries that we know or through Arrow's interface."""
    return not is_column(data) and (
        hasattr(type(data), "__arrow_c_stream__")
        or is_data_frame(data)
        or is_a(data, "polars", "LazyFrame")
        or is_a(data, "datasets", "Dataset", "IterableDataset")
        or is_a(data, "pyarrow.dataset", "Dataset")
    )


def from_texts(texts: Any) -> Iterator[pa.Table]:
    """Yields tables with the one column `text`."""
    if is_column(texts):
        column = _column(texts, "`texts`", Columns([DEFAULT_FIELD]).keys.inner, is_counted=True)
        _require_text(column, "`texts`", "")
        yield pa.table({DEFAULT_FIELD: column})
    else:
        yield from (pa.table({DEFAULT_FIELD: each}) for each in values.strings(texts, "`texts`"))


def from_records(data: Any, wanted: Columns) -> Iterator[pa.Table]:
    """Yields the rows of a frame, a data set or an iterable of dicts. The tables' types may differ."""
    for table in _from_frame(data, wanted) if is_frame(data) else _from_dicts(data, wanted):
        whole = {fields.match(table.column_names, path) for path in wanted.counted}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name in whole:
                _require_text(column, f"the column {name!r}", ", or name another with \0--field\0")
        yield table


def _from_frame(frame: Any, wanted: Columns) -> Iterator[pa.Table]:
    if is_data_frame(frame):
        named = named_columns(frame)
        yield _converted([named[place] for place in _places([name for name, _ in named], wanted)], wanted)
    elif is_a(frame, "polars", "LazyFrame"):
        # By number, as a name could be taken for a pattern.
        names = frame.collect_schema().names()
        for part in frame.select(sys.modules["polars"].nth(_places(names, wanted))).collect_batches():
            yield from _from_frame(part, wanted)
    elif is_a(frame, "datasets", "IterableDataset"):  # as dicts, since a map may change its columns and types
        frame = frame.select_columns(wanted.required(frame.column_names)) if frame.column_names else frame
        yield from _from_dicts(frame.with_format(None), wanted)
    elif is_a(frame, "datasets", "Dataset") and frame.format["type"] == "custom":  # a format would undo the transform
        yield from _from_dicts(frame, wanted)
    elif is_a(frame, "datasets", "Dataset"):
        frame = frame.select_columns(wanted.required(frame.column_names)).with_format("arrow")
        for part in frame.iter(DATASET_ROWS):
            yield part.combine_chunks()  # after a shuffle or a filter, each row comes as a chunk of its own
    elif is_a(frame, "pyarrow.dataset", "Dataset"):
        for batch in frame.to_batches(columns=wanted.required(frame.schema.names), use_threads=False):
            yield pa.Table.from_batches([batch])
    else:
        reader = pa.RecordBatchReader.from_stream(frame)
        places = _places(reader.schema.names, wanted)
        for batch in reader:
            yield pa.Table.from_batches([batch.select(places)])


def _from_dicts(records: Iterable[Any], wanted: Columns) -> Iterator[pa.Table]:
    """Converts dicts to tables of the wanted fields. A missing field shows only at the end of the records."""
    paths, keys, met = wanted.paths, wanted.keys, set[str]()
    first: list[dict[Any, Any]] = []  # for a message

    def row_of(record: Any) -> dict[str, Any]:
        if not isinstance(record, Mapping):
            raise UsageError(f"a record must be a dict, not a {type(record).__name__}; give dicts alone, or `texts`")
        if len(first) < fields.MOST_LISTED:
            first.append(dict(record))
        return {name: values.frozen(record[key], keys.inner) for key, name in _names_of(tuple(record), paths).items()}

    for batch in values.batched(map(row_of, records)):
        names = dict.fromkeys(chain.from_iterable(batch))
        table = _converted([(name, [record.get(name) for record in batch]) for name in names], wanted)
        trees = [Tree(each, keys) for each in table.to_batches()]
        met.update(reached := [path for path in paths if any(tree.follow(path).is_met for tree in trees)])
        # Or the reader would take these records for a file that lacks the field.
        nulls = {path: pa.nulls(len(batch), pa.large_string()) for path in wanted.lacking(reached.__contains__)}
        yield pa.table(dict(zip(names, table.columns, strict=True)) | nulls)
    if first and (lacking := wanted.lacking(met.__contains__)):
        every = fields.ALL_KEYS
        raise wanted.missing(lacking[0], Tree(JsonValues(values.as_json(first, every.inner), every), every).paths())


@lru_cache(maxsize=1024)
def _names_of(keys: tuple[Any, ...], paths: tuple[str, ...]) -> dict[Any, str]:
    """The keys that the paths lead into, each as its path spells it: records may differ in a key's letter case."""
    named, found = {values.spelled_name(key): key for key in keys}, dict[Any, str]()
    for path in paths:
        for name, rest in fields.steps(named, path):
            asked = path if rest is None else path[: -len(rest) - 1]
            found.setdefault(named[name], name if asked == fields.EVERY else asked)
    return found


def named_columns(frame: Any) -> list[tuple[str, Any]]:
    """Returns the columns of a pandas or Polars DataFrame. The named levels of its index are among them."""
    if is_a(frame, "polars", "DataFrame"):
        return [(column.name, column) for column in frame.get_columns()]
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    return [(values.spelled_name(name), column) for name, column in named]


def _places(names: Sequence[str], wanted: Columns) -> list[int]:
    required = set(wanted.required(names))
    return [place for place, name in enumerate(names) if name in required]


def _converted(named: Sequence[tuple[str, Any]], wanted: Columns) -> pa.Table:
    names = [name for name, _ in named]
    counted = {key for path in wanted.counted for key, _ in fields.steps(names, path)}
    columns = [
        _column(each, f"the column {name!r}", wanted.keys.inner, is_counted=name in counted) for name, each in named
    ]
    return pa.Table.from_arrays(columns, names)


def _column(column: Any, what: str, names: frozenset[str], *, is_counted: bool) -> pa.Array | pa.ChunkedArray:
    """Converts a column, with no copy if Arrow holds it already. `names` are the wanted keys of nested values."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, list):  # from dicts, and so frozen already
        return values.column(column, what, is_counted=is_counted)
    if is_a(column, "polars", "Series"):
        if not column.dtype.is_object():  # Arrow would get the objects' addresses
            with suppress(*values.UNCONVERTIBLE):
                return _with_plain_dictionary(pa.chunked_array(column))
        column = column.to_list()
    else:  # it is pandas'
        if column.dtype != object:
            with suppress(*values.UNCONVERTIBLE):
                converted = pa.array(column, from_pandas=True)
                # Periods and intervals would lose their spelling.
                if not isinstance(getattr(converted.type, "value_type", converted.type), pa.ExtensionType):
                    return converted
        column = column.tolist()
    column = [values.frozen(value, names) for value in column]
    return values.column(column, what, is_counted=is_counted)


def _with_plain_dictionary(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Decodes the views in a categorical's dictionary once, or the reader would for each batch."""
    if not pa.types.is_dictionary(column.type):
        return column
    return column.cast(pa.dictionary(column.type.index_type, pa.large_string()))


def _require_text(column: pa.Array | pa.ChunkedArray, what: str, other_way: str) -> None:
    kind = arrays.bare(column.type)
    while arrays.is_list(kind) and not pa.types.is_map(kind):
        kind = arrays.bare(kind.value_type)
    if not (arrays.is_string(kind) or pa.types.is_nested(kind) or pa.types.is_null(kind)) and (
        column.null_count < len(column)
    ):
        raise UsageError(f"{what} holds {kind} values, not text; convert them to strings{other_way}")
