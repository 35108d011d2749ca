"""Converts Python values to Arrow columns and back, unchanged.

Numbers, text, bytes, booleans and naive dates and times become Arrow's own types. Arrow would alter the rest (a tuple
into a list, a dict into one with its neighbours' keys), so those travel pickled, in a column of type `Objects`.
"""

from __future__ import annotations

import datetime
import pickle
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from cluster import arrow

TEXT = pa.large_string()
NATIVE = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: TEXT,
    bytes: pa.large_binary(),
    datetime.date: pa.date32(),
    datetime.datetime: pa.timestamp("us"),
    datetime.time: pa.time64("us"),
    datetime.timedelta: pa.duration("us"),
}
KINDS = (
    (pa.types.is_large_string, "str"),
    (pa.types.is_integer, "int"),
    (pa.types.is_floating, "float"),
    (pa.types.is_null, "None"),
    (pa.types.is_boolean, "bool"),
    (pa.types.is_large_binary, "bytes"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time"),
    (pa.types.is_duration, "timedelta"),
    (pa.types.is_decimal, "Decimal"),
    (pa.types.is_struct, "dict"),
    (pa.types.is_nested, "list"),
)


class StepError(Exception):
    """The records or a user's function don't suit a step. Whoever runs the step adds its name."""


class _Object(pa.ExtensionScalar):
    def as_py(self, **options: Any) -> Any:
        return pickle.loads(self.value.as_py()) if self.is_valid else None


class Objects(pa.ExtensionType):
    """Pickled values, all of one `kind`."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        super().__init__(pa.large_binary(), "cluster.objects")

    def __arrow_ext_serialize__(self) -> bytes:
        return self.kind.encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> Objects:
        return cls(serialized.decode())

    def __arrow_ext_scalar_class__(self) -> type:
        return _Object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Objects) and other.kind == self.kind

    def __hash__(self) -> int:
        return hash(self.kind)


pa.register_extension_type(Objects(""))


def kind_of(arrow_type: pa.DataType) -> str:
    """Returns Python's name for the type of a column's values."""
    if isinstance(arrow_type, Objects):
        return arrow_type.kind
    if pa.types.is_timestamp(arrow_type):
        return "zoned datetime" if arrow_type.tz else "datetime"
    return next((kind for matches, kind in KINDS if matches(arrow_type)), str(arrow_type))


def values_of(column: pa.Array) -> list[Any]:
    """Returns a column's values, as `to_pylist` does, but quicker."""
    if isinstance(column.type, Objects):
        return [None if value is None else pickle.loads(value) for value in column.storage.to_pylist()]
    return column.to_pylist()


def column_of(name: str, values: list[Any]) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(each, np.number | np.bool_ | np.character) for each in types):
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        types = set(map(type, values)) - {type(None)}
    if not types:
        return pa.nulls(len(values))
    if types == {int, float}:
        return _floats(name, values)
    kinds = {_python_kind(each) for each in types}
    if kinds <= {"datetime", "time"}:
        kinds = {("zoned " if each.tzinfo else "") + _python_kind(type(each)) for each in values if each is not None}
    if len(kinds) > 1:
        raise mixed(name, *kinds)
    (kind,) = kinds
    if len(types) == 1 and (native := NATIVE.get(types.pop())) and not kind.startswith("zoned"):
        try:
            return pa.array(values, native)
        except UnicodeEncodeError as error:
            raise StepError(f"column {name!r} holds text that is not Unicode ({error}); keep it as bytes") from None
        except (OverflowError, pa.ArrowInvalid):
            pass  # too large for 64 bits
    return _objects(name, values, kind)


def mixed(name: str, *kinds: str) -> StepError:
    return StepError(f"column {name!r} mixes {' and '.join(sorted(kinds))}; convert its values to one type")


def common_type(name: str, left: pa.DataType, right: pa.DataType) -> pa.DataType:
    """Returns the type that holds the values of both, or raises StepError."""
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    kinds = {kind_of(left), kind_of(right)}
    if kinds == {"int", "float"}:
        return pa.float64()
    if len(kinds) > 1:
        raise mixed(name, *kinds)
    return Objects(kinds.pop())


def converted(name: str, column: pa.Array, target: pa.DataType) -> pa.Array:
    """Converts a column to `target`, which came from `common_type`."""
    if column.type == target:
        return column
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), target)
    if isinstance(target, Objects):
        return _objects(name, values_of(column), target.kind)
    if column.type == pa.int64():
        with suppress(pa.ArrowInvalid):  # Arrow refuses every integer past 2**53, exact or not
            return column.cast(target)
    return _floats(name, values_of(column))


def adopted(name: str, column: pa.Array) -> pa.Array:
    """Converts a column from outside to the one type that steps use for its kind of values."""
    given = column.type
    if pa.types.is_dictionary(given):
        return adopted(name, column.dictionary).take(column.indices)
    if pa.types.is_string(given):
        return arrow.widened(column)
    if pa.types.is_string_view(given):
        return column.cast(TEXT)
    if pa.types.is_binary(given) or pa.types.is_binary_view(given) or pa.types.is_fixed_size_binary(given):
        return column.cast(pa.large_binary())
    if given == pa.uint64() or "_view" in str(given):  # Arrow can't take rows from nested views
        return column_of(name, column.to_pylist())
    if pa.types.is_integer(given) and given != pa.int64():
        return column.cast(pa.int64())
    if pa.types.is_floating(given) and given != pa.float64():
        return column.cast(pa.float64())
    return column


def exported(name: str, column: pa.Array, target: pa.DataType | None = None) -> pa.Array:
    """Converts a column to a type that any reader of Arrow knows."""
    if not isinstance(column.type, Objects):
        return column
    try:
        values = values_of(column)
        plain = pa.array(values, pa.decimal256(76) if column.type.kind == "int" else target)
        _require_kept(values, plain.to_pylist())
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise not_for_arrow(name, error) from None
    return plain


def not_for_arrow(name: str, cause: Exception) -> StepError:
    return StepError(f"column {name!r} fits no table ({cause}); convert it in a mapper, or iterate over the records")


def _require_kept(before: Any, after: Any) -> None:
    """Raises if Arrow has changed a value in a list or dict, as it does bytes into text, or True into 1.0."""
    if isinstance(before, dict):
        for key, value in before.items():
            _require_kept(value, after.get(key))
    elif isinstance(before, list | tuple | set):
        for pair in zip(before, after, strict=True):
            _require_kept(*pair)
    elif isinstance(before, bool | str | bytes | datetime.date) and (
        before != after or isinstance(before, bool) != isinstance(after, bool)
    ):
        raise TypeError(f"{before!r:.50} would become {after!r:.50}")


def _python_kind(python_type: type) -> str:
    bases = (dict, list, tuple, datetime.datetime)
    return next((base for base in bases if issubclass(python_type, base)), python_type).__name__


def _floats(name: str, values: list[Any]) -> pa.Array:
    for value in values:
        if type(value) is int and (value.bit_length() > 1023 or float(value) != value):
            problem = f"column {name!r} mixes int and float, and no float is exactly {value}"
            raise StepError(f"{problem}; convert to one type")
    return pa.array([None if value is None else float(value) for value in values], pa.float64())


def _objects(name: str, values: list[Any], kind: str) -> pa.Array:
    try:
        pickled = [None if value is None else cloudpickle.dumps(value) for value in values]
    except Exception as error:
        raise StepError(f"column {name!r} holds a value that can't be pickled ({error}); use plain data") from None
    return pa.ExtensionArray.from_storage(Objects(kind), pa.array(pickled, pa.large_binary()))
