"""Joins the values of several --by into the one string that the engine takes for a group, and splits it again.

A NUL stands between the values. Within them, the bytes 0 and 1 are escaped as 1 1 and 1 2. So joined groups are equal
only if all their values are, and they sort as their values do. The value of a single --by is the group as it stands.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

import pyarrow as pa

from cluster import arrow

Columns = TypeVar("Columns", pa.RecordBatch, pa.Table)

SEPARATOR = "\0"
_ESCAPES = (("\1", "\1\2"), ("\0", "\1\1"))
_RESERVED = ("group", "size", "key", "count", "documents")  # the columns of a ranking


def join_values(values: Sequence[str]) -> str:
    """Returns the group that has these values."""
    if len(values) == 1:
        return values[0]
    return SEPARATOR.join(reduce(lambda text, pair: text.replace(*pair), _ESCAPES, value) for value in values)


def values_of(group: str) -> list[str]:
    """Undoes `join_values`, for a group of several."""
    return [re.sub("\1(.)", lambda match: chr(ord(match[1]) - 1), value) for value in group.split(SEPARATOR)]


def join_groups(columns: Sequence[pa.Array]) -> pa.Array:
    """Returns each row's group, from large_string columns of values without nulls."""
    if len(columns) == 1:
        return columns[0]
    import pyarrow.compute as pc

    separator = arrow.from_list([SEPARATOR.encode()])[0]
    return pc.binary_join_element_wise(*(_replaced(column, _ESCAPES) for column in columns), separator)


def split_groups(rows: Columns, by: Sequence[str]) -> Columns:
    """Replaces the column `group` by one for each of several --by, named as in `split_schema`."""
    if len(by) < 2:
        return rows
    import pyarrow.compute as pc

    place, columns = rows.schema.get_field_index("group"), rows.columns
    lists, unescapes = pc.split_pattern(rows["group"], SEPARATOR), [pair[::-1] for pair in reversed(_ESCAPES)]
    places = arrow.from_integers(range(len(by)))
    columns[place : place + 1] = (_replaced(pc.list_element(lists, each), unescapes) for each in places)
    return type(rows).from_arrays(columns, schema=split_schema(rows.schema, by))


def split_schema(schema: pa.Schema, by: Sequence[str]) -> pa.Schema:
    """Names a column after each of several --by, in place of `group`. A name that is taken gets `by_` before it."""
    if len(by) < 2:
        return schema
    place, taken = schema.get_field_index("group"), {*_RESERVED, *schema.names}
    for later, name in enumerate(by, place + 1):
        while name in taken:
            name = f"by_{name}"
        taken.add(name)
        schema = schema.insert(later, schema.field(place).with_name(name))
    return schema.remove(place)


def _replaced(values: pa.Array, pairs: Sequence[tuple[str, str]]) -> pa.Array:
    if arrow.trimmed_buffers_of(values)[0].min(initial=2) > 1:
        return values
    import pyarrow.compute as pc

    return reduce(lambda each, pair: pc.replace_substring(each, *pair), pairs, values)
