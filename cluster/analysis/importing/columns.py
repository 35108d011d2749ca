"""Decides from a frequency list's first rows where it starts, and which columns hold its keys and counts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from cluster.errors import Unreadable

KEY_NAMES = ("key", "word", "token", "term", "phrase", "ngram", "type")
COUNT_NAMES = ("count", "frequency", "freq", "freq.", "occurrences")
NUMBER = r'[ "]*[-+]?\d[\d.,eE+\x27’ \xa0\u202f\u2009]*"?\s*'

Row = Sequence[str]  # a cell that is missing is empty


class ListColumns(NamedTuple):
    """The names of the columns that are imported."""

    keys: str
    counts: str
    documents: str | None
    groups: tuple[str, ...]


def find_start(rows: Sequence[Row], header: str | None, given: Sequence[str]) -> tuple[int, Row | None]:
    """Returns the place of the first row of data, and the header if there is one.

    Data starts at the first row that has a number and is at least half full, or below a header above that.
    `header` is the value of --header, and `given` are the columns that the user named.
    """
    if header == "no":
        return 0, None
    filled = [sum(map(bool, row)) for row in rows]
    usual = mode(reversed(filled))
    full = [place for place, cells in enumerate(filled) if 2 * cells > usual]
    if header == "yes":
        return full[0] + 1, rows[full[0]]
    start = next((place for place in full if any(map(_is_number, rows[place]))), 0)
    known = set(map(_name, (*KEY_NAMES, *COUNT_NAMES, *given)))
    for place in reversed([place for place in full if place < start]):
        # One with fewer cells than the rows, as R's write.table has, would give them the wrong names.
        if not known.isdisjoint(map(_name, rows[place])) and (rows[place][-1] or not rows[start][-1]):
            return place + 1, rows[place]
    return start, None


def choose_columns(
    names: Sequence[str], header: Row | None, rows: Sequence[Row], key: str | None, count: str | None
) -> ListColumns:
    """Finds the columns of keys and counts among `names`, or raises Unreadable.

    `key` and `count` are the user's choices, if any, as cells of the header or as numbers from 1.
    """
    labels = dict(zip(names, map(_name, header or names), strict=True))
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    key, count = _named(labels, key, KEY_NAMES), _named(labels, count, COUNT_NAMES)
    numbers = {
        name: sum(map(_is_number, cells))
        for name, cells in columns.items()
        if name not in (key, count) and any(cells) and not (len(names) > 2 and _are_ranks(cells))
    }
    numeric = [name for name, found in numbers.items() if 2 * found >= len(rows)]
    count = count or _only([name for name in numeric if labels[name] == "n"] or numeric)
    numbers.pop(count or "", None)
    key = key or _only([name for name, found in numbers.items() if found < len(rows)] or list(numbers))
    if key is None or count is None or key == count:
        shown = ", ".join(f"{labels[name]}: {columns[name][0]!r:.40}" for name in names[:8])
        way_out = "say which are which with \0--key-column\0 and \0--count-column\0"
        way_out = way_out if len(names) > 1 else "if its rows have more cells, give their \0--separator\0"
        raise Unreadable(f"its columns ({shown}) don't show which is the key and which the count; {way_out}")
    # Our own output has the column `group` before its keys, or a column for each of several --by.
    groups = [name for name in names[: names.index(key)] if labels[name] != "size"]
    is_ours = (labels[key], labels.pop(count)) == ("key", "count") and (len(groups) > 1 or "group" in labels.values())
    return ListColumns(key, count, _named(labels, None, ["documents"]), tuple(groups) if is_ours else ())


def _named(labels: dict[str, str], given: str | None, usual: Sequence[str]) -> str | None:
    """Returns the column that the user gave, or else the first that has a usual name."""
    for wanted in usual if given is None else [_name(given)]:
        for name, label in labels.items():
            if label == wanted:
                return name
    if given is not None and not (given.isdecimal() and 0 < int(given) <= len(labels)):
        raise Unreadable(f"it has no column {given!r}, but {', '.join([*labels.values()][:20])}; give one of those")
    return given and list(labels)[int(given) - 1]


def _are_ranks(cells: Row) -> bool:
    """Whether a column numbers the rows: it rises from 0 or 1, perhaps with gaps."""
    numbers = [int(cell) for cell in map(_name, cells) if cell.isdecimal()]
    return 1 < len(cells) == len(numbers) and numbers[0] <= 1 and numbers == sorted(set(numbers))


def _is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def _name(cell: str) -> str:
    return cell.strip().strip('"').casefold()


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
