"""How options are declared, checked against their types, and named in messages.

An error that leaves a `checked` function names Python's arguments. Other interfaces word it again when they show it.
"""

from __future__ import annotations

import inspect
import numbers
import os
import re
import reprlib
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeVar, Union, Unpack, cast, get_args, get_origin

from cluster.errors import ClusterError, UsageError
from cluster.messages import FLAG, Message, Wording

Checked = TypeVar("Checked", bound=Callable[..., Any])

_COLLECTIONS = (Iterable, Sequence, list, tuple)
_NOUNS: dict[Any, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    range: "a range",
    NoneType: "None",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a dict",
}


class Option(NamedTuple):
    """An option's declaration. `option_group` fills in the type, the heading, and the flag if it is just the name."""

    help: str
    metavar: str | None = None  # [GLOB=]... makes it an option that can apply to some files only
    flag: str = ""
    short: str | None = None
    choices: tuple[str, ...] = ()
    range: tuple[int, ...] = ()  # the least value, and the most if there is one
    type: Any = None
    heading: str = ""

    @property
    def repeated(self) -> bool:
        return Sequence[str] in get_args(self.type)

    @property
    def is_number(self) -> bool:
        return self.type in (int, int | None)

    @property
    def per_file(self) -> bool:
        return (self.metavar or "").startswith("[GLOB=]")


OPTIONS: dict[str, Option] = {}  # all that are declared, by name
_NAMES = {"--depth": "depth", "--interval": "interval"}  # by flag; these two belong to single commands


def option_group(heading: str) -> Callable[[Checked], Checked]:
    """Declares a TypedDict's own keys as options. Each is annotated as `Annotated[type, Option(...)]`."""

    def declare(group: Checked) -> Checked:
        for name, annotation in group.__annotations__.items():
            if name not in OPTIONS:
                kind, option = get_args(annotation)
                flag = option.flag or f"--{name.replace('_', '-')}"
                OPTIONS[name] = option._replace(flag=flag, type=kind, heading=heading)
                _NAMES.update(dict.fromkeys([flag, option.short or flag], name))
        return group

    return declare


def options_in(group: Any) -> dict[str, Option]:
    return {name: OPTIONS[name] for name in group.__annotations__}


@cache
def unpacked(function: Any) -> inspect.Signature:
    """Returns a function's signature, with a parameter for each option in place of `**options: Unpack[Group]`."""
    signature = inspect.signature(function)
    parameters = dict(signature.parameters)
    rest = parameters.get("options")
    if rest and get_origin(annotation := _type_of(function, rest.annotation)) is Unpack:
        del parameters["options"]
        for name, option in options_in(*get_args(annotation)).items():
            default = False if option.type is bool else None
            parameters[name] = inspect.Parameter(name, rest.KEYWORD_ONLY, default=default, annotation=option.type)
    return signature.replace(parameters=list(parameters.values()))


def wording(spell: Callable[[str, object], str | None], *, has_commands: bool = True) -> Wording:
    """Returns an interface's wording. `spell` takes an option's name and value, and gives None if it lacks it."""

    def option(flag: str, value: str = "") -> str | None:
        name = _NAMES.get(flag)
        return name and spell(name, _value_of(OPTIONS.get(name, Option("")), value))

    def word(term: str) -> str:
        if term.startswith("-"):
            return option(*term.split(" ", 1)) or term
        if "`" in term:
            return term if has_commands else ""
        can_be_followed = all(map(option, re.findall(FLAG, term)))
        return re.sub(FLAG, lambda flag: word(flag[0]), term) if can_be_followed else ""

    return word


def _value_of(option: Option, typed: str) -> object:
    """Returns the value that a shell would give an option: True for a switch, and None if the term names none."""
    if not typed:
        return option.type is bool or None
    return int(typed) if typed.isdecimal() and (option.is_number or option.range) else shlex.split(typed)[0]


in_python = wording(lambda name, value: f"`{name}`" if value is None else f"`{name}={value!r}`")


def for_python(message: object) -> Message:
    return Message(message, in_python)


class _Mismatch(Exception):
    """A value is not of the annotated type. Its argument is that value, or the item in it that is wrong."""


def checked(target: Checked) -> Checked:
    """Makes a function, or a class's constructor, raise UsageError for an unknown argument or one of the wrong type.

    One item stands for a list of one, and None for the default. A `list` or `tuple` takes any collection but a set,
    which has no order. `Annotated[type, "advice"]` adds to the message.
    """
    if isinstance(target, type):
        target.__init__ = checked(target.__init__)  # type: ignore[misc]
        return target
    name = target.__qualname__.removesuffix(".__init__")

    @wraps(target)
    def call(*given: Any, **options: Any) -> Any:
        signature = unpacked(target)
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
        try:
            return target(*bound.args, **bound.kwargs)
        except ClusterError as error:
            error.word(in_python)
            raise

    if "options" in target.__annotations__:
        call.__signature__ = unpacked(target)  # type: ignore[attr-defined]  # for help() and notebooks
    return cast(Checked, call)


@cache
def _type_of(function: Any, annotation: Any) -> Any:
    """Evaluates an annotation. That waits until an argument is given for it, so that no import pays for it."""
    return eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation


def _argument(name: str, function: Any, parameter: inspect.Parameter, value: Any) -> Any:
    if parameter.annotation is parameter.empty or value is parameter.default:
        return value
    if value is None and parameter.default is not parameter.empty:
        return parameter.default
    kind, advice = _type_of(function, parameter.annotation), ""
    if get_origin(kind) is Annotated:
        kind, advice = get_args(kind)
    return as_type(value, kind, f"{name}: `{parameter.name}`", advice)


def as_type(value: Any, kind: Any, what: str, advice: str = "") -> Any:
    """Returns an argument as `checked` would pass it on. Raises UsageError, which calls it `what`."""
    try:
        return _converted(value, kind)
    except _Mismatch as mismatch:
        [wrong] = mismatch.args
        if isinstance(wrong, re.Pattern) or type(wrong).__name__ == "Pattern":  # or the `regex` package's
            advice = "give a pattern as its text, with any flags in it, such as (?i)"
        found = _shown(value) if wrong is value else f"one that holds {_shown(wrong)}"
        message = f"{what} takes {_described(kind)}, not {found}"
        raise UsageError(f"{message}; {advice}" if advice else message) from None


def _converted(value: Any, kind: Any) -> Any:
    """Returns the value as that type, or raises _Mismatch."""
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
    """Returns a collection's items, but never a string's letters, a dict's keys or a frame's column names."""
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
