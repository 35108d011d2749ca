"""Makes columns of the values inside dicts, for steps that name them with dots, as in `meta.author`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.errors import Unreadable
from cluster.graph.columnar import arrays, batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.values import Objects, StepError, adopted, column_of, values_of
from cluster.graph.operators.base import Mapper, Wanted
from cluster.inputs.records import fields

_ABSENT = object()


class Unnest(Mapper):
    """Fills the columns of these dotted names from the dicts of other columns, wherever they are None."""

    fixed_schema = False  # a dict with the key may come in any batch

    def __init__(self, names: tuple[str, ...]) -> None:
        self.sets: tuple[str, ...] = names

    def reads(self, wanted: Wanted) -> Wanted:
        return wanted.union(outer for name in self.sets for outer, _ in _cuts(name))

    def apply(self, batch: Batch) -> Iterator[Batch]:
        for name in self.sets:
            for outer, path in _cuts(name):
                own = batch[name] if name in batch.schema.names else None
                if outer in batch.schema.names and (own is None or own.null_count):
                    try:
                        inner = _column_at(name, batch[outer], path)
                    except Unreadable as error:
                        raise StepError(str(error)) from None
                    if inner is not None:
                        batch = batches.with_column(batch, name, inner if own is None else _filled(name, own, inner))
        yield batch


def _cuts(name: str) -> list[tuple[str, str]]:
    """Returns each way to read a name as a column and a path within it, with the longest column first."""
    return [(name[:place], name[place + 1 :]) for place in reversed(range(len(name))) if name[place] == "."]


def _column_at(name: str, column: pa.Array, path: str | None) -> pa.Array | None:
    """Returns the values at the end of a path, or None if no record has that path."""
    if path is None:
        return adopted(name, column)
    if pa.types.is_struct(column.type):
        step = fields.step(column.type.names, path)
        return step and _column_at(name, column.flatten()[column.type.names.index(step.key)], step.rest)
    if isinstance(column.type, Objects):
        found = [_value_at(value, path) for value in values_of(column)]
    elif pa.types.is_nested(column.type):
        found = [_value_at(value, path) for value in column.to_pylist(maps_as_pydicts="lossy")]
    else:
        return None
    if all(value is _ABSENT for value in found):
        return None
    return column_of(name, [None if value is _ABSENT else value for value in found])


def _value_at(value: Any, path: str | None) -> Any:
    if path is None:
        return value
    if isinstance(value, list):
        return [found for item in value if (found := _value_at(item, path)) is not _ABSENT] or _ABSENT
    if not isinstance(value, dict):
        return _ABSENT
    if path in value:
        return value[path]
    step = fields.step([key for key in value if isinstance(key, str)], path)
    return _value_at(value[step.key], step.rest) if step else _ABSENT


def _filled(name: str, own: pa.Array, others: pa.Array) -> pa.Array:
    """Returns the values of `own` and, where those are None, of `others`."""
    both = batches.concat([batches.build({name: each}, len(each)) for each in (own, others)])[name]
    return arrays.take(both, np.arange(len(own)) + np.where(arrow.present(own), 0, len(own)))
