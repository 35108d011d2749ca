"""Checks the arguments of the public Python API against its type annotations."""

from __future__ import annotations

import inspect
import numbers
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Protocol, TypeVar, Union, cast, get_args, get_origin

from cluster.errors import UsageError

Checked = TypeVar("Checked", bound=Callable[..., Any])

_COLLECTIONS = (Iterable, Sequence, list, tuple)
_NOUNS: dict[Any, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    NoneType: "None",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a dict",
}


class _Mismatch(Exception):
    """A value is not of the annotated type. Its argument is that value, or the item in it that is wrong."""


def checked(target: Checked, name: str | None = None) -> Checked:
    """Makes a function, or a class's constructor, raise UsageError for an unknown argument or one of the wrong type.

    One item stands for a list of one, and None for the default. A `list` or `tuple` takes any collection but a set,
    which has no order. `Annotated[type, "advice"]` adds to the message.
    """
    if isinstance(target, type):
        target.__init__ = checked(target.__init__, target.__name__)  # type: ignore[misc]
        return target
    name = name or target.__qualname__.removesuffix(".__init__")

    @wraps(target)
    def call(*given: Any, **options: Any) -> Any:
        signature = _signature(target)
        try:
            bound = signature.bind(*given, **options)
        except TypeError as error:
            raise UsageError(_unbound(name, signature, options, error)) from None
        for key, value in bound.arguments.items():
            parameter = signature.parameters[key]
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound.arguments[key] = tuple(_argument(name, target, parameter, each) for each in value)
            elif parameter.kind is not parameter.VAR_KEYWORD:
                bound.arguments[key] = _argument(name, target, parameter, value)
        return target(*bound.args, **bound.kwargs)

    return cast(Checked, call)


_signature = cache(inspect.signature)


@cache
def _type_of(function: Any, annotation: Any) -> Any:
    """Evaluated only when an argument is given for it, so that no import pays for it."""
    return eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation


def _argument(name: str, function: Any, parameter: inspect.Parameter, value: Any) -> Any:
    if parameter.annotation is parameter.empty or value is parameter.default:
        return value
    if value is None and parameter.default is not parameter.empty:
        return parameter.default
    kind, advice = _type_of(function, parameter.annotation), ""
    if get_origin(kind) is Annotated:
        kind, advice = get_args(kind)
    try:
        return _converted(value, kind)
    except _Mismatch as mismatch:
        [wrong] = mismatch.args
        if isinstance(wrong, re.Pattern) or type(wrong).__name__ == "Pattern":  # or the `regex` package's
            advice = "give a pattern as its text, with any flags in it, such as (?i)"
        found = _shown(value) if wrong is value else f"one that holds {_shown(wrong)}"
        message = f"{name}: `{parameter.name}` takes {_described(kind)}, not {found}"
        raise UsageError(f"{message}; {advice}" if advice else message) from None


def _converted(value: Any, kind: Any) -> Any:
    """The value as that type. Raises _Mismatch."""
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        if isinstance(value, str) and "\0" in value and os.PathLike[str] in inner:
            raise _Mismatch(value)
        wrong = value
        for each in sorted(inner, key=lambda each: get_origin(each) in _COLLECTIONS):
            try:
                return _converted(value, each)
            except _Mismatch as mismatch:
                wrong = wrong if mismatch.args[0] is value else mismatch.args[0]
        raise _Mismatch(wrong)
    if origin in _COLLECTIONS:
        items = [_converted(item, inner[0]) for item in _items(value, ordered=origin in (list, tuple))]
        return tuple(items) if origin is tuple or isinstance(value, tuple) else items
    if origin in (bool, int, float) and getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()  # numpy's
    if not _is(value, origin, inner):
        raise _Mismatch(value)
    return bool(value) if origin is bool else value


def _is(value: Any, origin: Any, inner: tuple[Any, ...]) -> bool:
    if origin is bool:
        return isinstance(value, int) and value in (0, 1)
    if origin in (int, float):
        return isinstance(value, int if origin is int else numbers.Real) and not isinstance(value, bool)
    if origin is os.PathLike:
        return isinstance(value, os.PathLike) and isinstance(os.fspath(value), str)
    if origin is Literal:
        return isinstance(value, str) and value in inner
    if origin is Mapping:
        return isinstance(value, Mapping) and all(isinstance(key, inner[0]) for key in value)
    if Protocol in origin.__bases__:
        return all(hasattr(value, method) for method in vars(origin) if method[0] != "_")
    return origin is Any or isinstance(value, origin)


def _items(value: Any, *, ordered: bool) -> Iterable[Any]:
    """Python would iterate over a string's letters, a dict's keys or a frame's column names. None of them is meant."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    is_set, is_frame = isinstance(value, set | frozenset), {"columns", "column_names"} & set(dir(type(value)))
    if isinstance(value, Mapping | bytes | bytearray) or is_frame or (is_set and ordered and len(set(value)) > 1):
        raise _Mismatch(value)
    return sorted(value, key=str) if is_set else value


def _described(kind: Any) -> str:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        single = [_described(each) for each in inner if get_origin(each) not in _COLLECTIONS and each is not NoneType]
        return " or ".join(single + ["a list of these"] * any(get_origin(each) in _COLLECTIONS for each in inner))
    if origin in _COLLECTIONS:
        return f"{_described(inner[0])} or a list of these"
    if origin is Literal:
        return f"one of {', '.join(inner)}"
    return _NOUNS.get(origin) or f"a {origin.__module__}.{origin.__name__}"


def _shown(value: Any) -> str:
    kind = type(value)
    return reprlib.repr(value) if kind.__module__ == "builtins" else f"a value of type {kind.__name__}"


def _unbound(name: str, signature: inspect.Signature, options: Mapping[str, Any], error: TypeError) -> str:
    import difflib

    parameters = signature.parameters.values()
    known = [each.name for each in parameters if each.name not in ("self", "cls") and each.kind != each.VAR_POSITIONAL]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for option in () if takes_any else options:
        if option not in known:
            close = difflib.get_close_matches(option, known, 1)
            way_out = f"did you mean `{close[0]}`?" if close else f"it has {', '.join(known) or 'none'}"
            return f"{name} has no option `{option}`; {way_out}"
    return f"{name}: {error}; see help({name})"
