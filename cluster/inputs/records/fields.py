"""The names of fields: which keys a path's parts match, and how messages list them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from cluster import text
from cluster.errors import Unreadable

MOST_LISTED = 12
TEXT = "text"  # the key that an object at the end of a path stands for
EVERY = "*"


class WantedKeys(NamedTuple):
    """The folded keys that some paths may take: in a record itself, and further in. `*` stands for any.

    A reader may leave out all that lies under other keys.
    """

    top: frozenset[str]
    inner: frozenset[str]

    @classmethod
    def of(cls, paths: Iterable[str]) -> WantedKeys:
        top, inner = set[str](), {TEXT}
        for parts in (path.split(".") for path in paths):
            for start, end in combinations(range(len(parts) + 1), 2):  # since a key may hold dots
                (inner if start else top).add(folded(".".join(parts[start:end])))
        return cls(frozenset(top), frozenset(inner))


ALL_KEYS = WantedKeys(frozenset(EVERY), frozenset(EVERY))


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


def is_among(key: str, names: frozenset[str]) -> bool:
    return EVERY in names or folded(key) in names


def require_distinct(columns: Iterable[str]) -> None:
    for name, uses in Counter(columns).items():
        if uses > 1:
            raise Unreadable(f"several columns are named {name!r}; rename all but one")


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
