"""Finding the texts in a record, as plain Python. `columns` does the same for a whole Arrow batch."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from cluster.errors import Unreadable
from cluster.inputs.visit import Visit
from cluster.options import Reading

MOST_LISTED = 12


class BadRecord(Exception):
    """What is wrong with one record. --lenient skips it."""


class Step(NamedTuple):
    key: str
    rest: str | None  # the path that is left to follow inside it


def group_field(reading: Reading) -> str | None:
    return None if reading.by == "file" else reading.by


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def match(keys: Collection[str], name: str) -> str | None:
    """The key that a name stands for: itself, or the one that differs only in letter case and spaces around it."""
    if name in keys:
        return name
    wanted = folded(name)
    alike = [key for key in keys if folded(key) == wanted]
    if len(alike) > 1:
        raise Unreadable(f"the fields {listing(alike)} all match {name!r}; spell it exactly as one of them")
    return alike[0] if alike else None


def step(keys: Collection[str], path: str) -> Step | None:
    """The first step along `a.b.c`. A key may hold dots itself, and the longest one wins."""
    end = len(path)
    while end >= 0:
        if (key := match(keys, path[:end])) is not None:
            return Step(key, path[end + 1 :] if end < len(path) else None)
        end = path.rfind(".", 0, end)
    return None


def shared_rest(to_text: Step, to_group: Step | None) -> str | None:
    """The group's path inside the text's, if both go the same way: `turns.who` then names each of `turns.say`."""
    return to_group.rest if to_group and to_text.rest is not None and to_group.key == to_text.key else None


def entries(value: Any, path: str | None, by: str | None = None, group: str = "") -> Iterator[tuple[str | None, str]]:
    """Each text at the end of the path, with its group. A field that is there but holds nothing gives None."""
    if isinstance(value, list):
        for item in value or [None]:
            yield from entries(item, path, by, group)
    elif path is None:
        yield as_text(value), group
    elif isinstance(value, dict) and (to_text := step(value, path)):
        inner_by = None
        if by is not None and (inner_by := shared_rest(to_text, step(value, by))) is None:
            group = _only_text(value, by)
        yield from entries(value[to_text.key], to_text.rest, inner_by, group)


def _only_text(value: dict[str, Any], by: str) -> str:
    groups = {text for text, _ in entries(value, by) if text is not None}
    if len(groups) > 1:
        raise BadRecord(f"the field {by!r} holds several values, and --by needs one")
    return groups.pop() if groups else ""


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        raise BadRecord(f"the field holds an object, not text (to name a part of it, add a dot and {listing(value)})")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    return None if value != value else str(value)  # NaN is how pandas writes "missing"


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


def no_such_field(visit: Visit, present: Iterable[str]) -> Unreadable:
    wanted = " or ".join(map(repr, visit.reading.fields))
    return Unreadable(
        f"it has no field {wanted}, only {listing(present) or 'empty records'}; "
        f"add one with --field, or if it holds no records, read it with {visit.advice('--as', 'text')}"
    )


def listing(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(repr(name if len(name) <= 40 else f"{name[:37]}...") for name in distinct[:MOST_LISTED])
    return shown + (" and more" if len(distinct) > MOST_LISTED else "")
