"""Finds the texts in one record of plain Python values. `columns` does the same for a whole Arrow batch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from cluster import text
from cluster.errors import Unreadable
from cluster.inputs.open_piece import OpenPiece

MOST_LISTED = 12
TEXT = "text"  # the key that an object at the end of a path stands for
EVERY = "*"

# A text, and the values beside it, by their paths. Bytes come from Arrow, and may not be UTF-8. A field that is there
# but holds nothing gives None.
Entry = tuple[str | bytes | None, Mapping[str, Collection[str | bytes]]]
_NOTHING: Mapping[str, Any] = {}


class BadRecord(Exception):
    """What is wrong with one record. --lenient skips it."""


class _NoText(BadRecord):
    """A path ends at an object that has no text."""


class Spelled(str):
    """The spelling of a value that is not a string, such as a fraction or a date."""


class PathStep(NamedTuple):
    key: str
    rest: str | None  # the path that is left to follow inside it


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """A name without its letter case and the spaces around it, by our own tables, so that all workers match alike."""
    if name.isascii():
        return name.strip(" \t\n\v\f\r").lower()
    from cluster import arrow

    lowered = text.tidy(text.lower(arrow.from_list([name.encode("utf-8", "surrogatepass")])))
    return arrow.to_list(lowered)[0].decode("utf-8", "surrogatepass").replace("ς", "σ").replace("ß", "ss")


def match(keys: Collection[str], name: str) -> str | None:
    """The key that a name stands for: itself, or the one that differs only in letter case and spaces around it."""
    if name in keys:
        return name
    wanted = folded(name)
    alike = [key for key in keys if folded(key) == wanted]
    if len(alike) > 1:
        raise Unreadable(f"the fields {listing(alike)} all match {name!r}; spell it exactly as one of them")
    return alike[0] if alike else None


def step(keys: Collection[str], path: str) -> PathStep | None:
    """The first step along `a.b.c`. A key may hold dots itself, and the longest one wins."""
    end = len(path)
    while end >= 0:
        if (key := match(keys, path[:end])) is not None:
            return PathStep(key, path[end + 1 :] if end < len(path) else None)
        end = path.rfind(".", 0, end)
    return None


def steps(keys: Collection[str], path: str) -> list[PathStep]:
    """Returns the first steps along a path: one at most, unless `*` leads to every key."""
    if path[:1] == EVERY and path[1:2] in ("", "."):
        return [PathStep(key, path[2:] or None) for key in keys]
    found = step(keys, path)
    return [found] if found else []


def is_text(path: str) -> bool:
    """Whether all that is left of a path is a final `text`, which a string stands for."""
    return folded(path) == TEXT


def shared_rests(keys: Collection[str], others: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Returns, for each key, the rest of each path that goes through it.

    That is how `turns.who` comes to name each text of `turns.say`.
    """
    shared: dict[str, dict[str, str]] = {}
    for name, path in others.items():
        for key, rest in steps(keys, path) if "." in path else ():
            if rest is not None:
                shared.setdefault(key, {})[name] = rest
    return shared


def entries_in(record: dict[str, Any], paths: Iterable[str], beside: Mapping[str, bool], always: bool) -> list[Entry]:
    """Finds a record's texts. `beside` has the other paths to read, and whether each may give a text only one value.

    With `always`, a record that lacks the fields gives one entry all the same.
    """
    others = {path: path for path in beside} if beside else _NOTHING
    found: list[Entry] = []
    for path in paths:
        try:
            found += entries(record, path, others)
        except _NoText as error:
            raise BadRecord(f"the field {path!r} {error}") from None
    if always and not found:
        found = [(None, _values_at(record, others))]
    for _, values in found if beside else ():
        for path in values:
            if len(values[path]) > 1 and beside[path]:
                raise BadRecord(f"the field {path!r} holds several values, and --by needs one")
    return found


def entries(
    value: Any,
    path: str | None,
    others: Mapping[str, str] = _NOTHING,
    beside: Mapping[str, Collection[str | bytes]] = _NOTHING,
    in_list: bool = False,
) -> Iterator[Entry]:
    """Each text at the end of the path. `others` has what is left of the paths that have run along with it so far."""
    if isinstance(value, list):
        for item in value or [None]:
            yield from entries(item, path, others, beside, True)
    elif isinstance(value, dict):
        onward = steps(value, TEXT if path is None else path)
        if path is None and not (onward or in_list):
            way_out = f"to count its parts, add `.*` to --field, or a dot and one of {listing(value) or 'its keys'}"
            raise _NoText(f"holds an object with no {TEXT!r} ({way_out})")
        shared = shared_rests(value, others) if others and onward else _NOTHING
        ended: dict[tuple[str, ...], Mapping[str, Collection[str | bytes]]] = {}  # with `*`, many keys have the same
        for key, rest in onward:
            inner = shared.get(key, _NOTHING)
            if others and (going_on := tuple(inner)) not in ended:
                stopping = {name: others[name] for name in others if name not in inner} if inner else others
                ended[going_on] = {**beside, **_values_at(value, stopping)}
            yield from entries(value[key], rest, inner, ended[going_on] if others else beside)
    elif path is None or (type(value) in (str, bytes) and is_text(path)):
        yield _as_text(value), {**beside, **_values_at(value, others)} if others else beside


def _values_at(value: Any, paths: Mapping[str, str]) -> dict[str, Collection[str | bytes]]:
    found: dict[str, Collection[str | bytes]] = {}
    for name, path in paths.items():
        try:
            found[name] = {text: None for text, _ in entries(value, path) if text is not None}
        except BadRecord:
            inner = listing(each for each in paths_in(value) if folded(each).startswith(folded(path) + "."))
            raise BadRecord(f"the field {name!r} holds an object (name a part of it: {inner or '{}'})") from None
    return found


def _as_text(value: Any) -> str | bytes | None:
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)


def has(record: dict[str, Any], path: str) -> bool:
    """Whether the path leads to anything, even a null."""
    try:
        return any(entries(record, path))
    except BadRecord:
        return True


def paths_in(value: Any, prefix: str = "") -> Iterator[str]:
    """Every path that --field could take, with repeats."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from paths_in(inner, f"{prefix}{key}.")
    elif isinstance(value, list) and value:
        for item in value:
            yield from paths_in(item, prefix)
    elif prefix:
        yield prefix[:-1]


def no_such_field(piece: OpenPiece, present: Iterable[str]) -> Unreadable:
    wanted = " or ".join(map(repr, piece.reading.fields))
    way_out = "name one with --field"
    if piece.format.is_text:
        way_out += f", or if it holds no records, read it with {piece.advice('--as', 'text')}"
    return Unreadable(f"it has no field {wanted}, only {listing(present) or 'empty records'}; {way_out}")


def first_names(names: Iterable[str]) -> list[str]:
    """Returns as many distinct names as `listing` shows, and one more."""
    distinct: dict[str, None] = {}
    for name in names:
        distinct[name if len(name) <= 60 else f"{name[:57]}..."] = None
        if len(distinct) > MOST_LISTED:
            break
    return list(distinct)


def listing(names: Iterable[str]) -> str:
    distinct = first_names(names)
    return ", ".join(map(repr, distinct[:MOST_LISTED])) + (" and more" if len(distinct) > MOST_LISTED else "")
