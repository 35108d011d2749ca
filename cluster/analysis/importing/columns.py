"""Decides which columns of a frequency list hold its keys and counts, from its first rows. Every cell is text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.errors import Unreadable

KEY_NAMES = ("key", "word", "token", "term", "phrase", "ngram", "type")
COUNT_NAMES = ("count", "frequency", "freq", "occurrences")

_NUMBER = r'^[\s"]*[-+]?\d[\d.,eE+\x27’\p{Zs}]*[\s"]*$'
_LEAST_ROWS = 3  # that show the order of a ranking


class ListColumns(NamedTuple):
    """The names of the columns that are imported."""

    keys: str
    counts: str
    documents: str | None = None
    groups: tuple[str, ...] = ()


def choose_columns(rows: pa.RecordBatch, key: str | None, count: str | None) -> ListColumns:
    """Finds the columns of keys and counts, or raises Unreadable.

    `key` and `count` are the user's choices, if any, as names or as numbers from 1.
    """
    names = rows.schema.names
    if key is None and count is None and (ours := _of_ranking(rows)):
        return ours
    key, count = named(names, key, KEY_NAMES), named(names, count, COUNT_NAMES)
    filled = [name for name in names if matches(rows[name], r"(?s).").any()]
    numbers = {name: matches(rows[name], _NUMBER).sum() for name in filled if name not in (key, count)}
    if key is None and count is None and len(numbers) == 2 and min(numbers.values()) < len(rows):
        count = max(reversed(numbers), key=numbers.__getitem__)
        del numbers[count]
    if key is None and count is not None:
        texts = [name for name, found in numbers.items() if found < len(rows)] or list(numbers)
        key = texts[0] if len(texts) == 1 else None
    elif count is None and key is not None and len(numbers) == 1:
        [count] = numbers
    if key is None or count is None or key == count:
        row = ", ".join(f"{name}: {value!r:.40}" for name, value in list(rows[:1].to_pylist()[0].items())[:8])
        way_out = "say which are which with --key-column and --count-column"
        way_out = way_out if len(filled) > 1 else "if its rows have more cells, give their --separator"
        raise Unreadable(f"its columns ({row}) don't show which is the key and which the count; {way_out}")
    return ListColumns(key, count, named([name for name in names if name != count], None, ["documents"]))


def named(names: Sequence[str], given: str | None, usual: Sequence[str]) -> str | None:
    """Returns the column that the user gave, or else the first that has a usual name."""
    for wanted in [given] if given is not None else usual:
        for name in names:
            if name.casefold() == wanted.casefold():
                return name
    if given is not None and not (given.isdecimal() and 0 < int(given) <= len(names)):
        raise Unreadable(f"it has no column {given}, but {', '.join(names[:20])}; give one of those")
    return None if given is None else names[int(given) - 1]


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return arrow.booleans_of(pc.match_substring_regex(texts, pattern))


def without_nulls(texts: pa.Array) -> pa.Array:
    return arrow.from_buffers(*arrow.trimmed_buffers_of(texts))


def _of_ranking(rows: pa.RecordBatch) -> ListColumns | None:
    """Recognises our own output: any groups, the key, its count and more numbers, in the order of a ranking."""
    names = rows.schema.names
    has_header = names != [str(number) for number in range(1, len(names) + 1)]
    if has_header:
        place = names.index("key") if "key" in names else -1
    else:
        texts = (place for place, cells in enumerate(rows.columns) if not matches(cells, r"^\d[\d.e+-]*$").all())
        place = max(texts, default=-1)
    if not 0 <= place < len(names) - 1 or len(names) < 3:
        return None
    before, (key, count, *after) = names[:place], names[place:]
    groups = tuple(name for name in before if name != "size")
    ours = ListColumns(key, count, named(after, None, ["documents"]), groups)
    if has_header and len(groups) < 2:
        return ours if count == "count" and groups == ("group",) else None
    if (counts := _integers(rows[count])) is None:
        return None
    table = pa.table(
        {name: without_nulls(rows[name]) for name in (*before, key)} | {count: arrow.from_numbers(-counts)}
    )
    order = pc.sort_indices(table, [(name, "ascending") for name in (*before, count, key)])
    if (arrow.numbers_of(order) != np.arange(len(rows))).any():
        return None
    if has_header:
        return ours if count == "count" else None
    # A list of words with their years or tags can be in that order too, but has more words than years or tags.
    different = [len(rows[name].unique()) for name in names[: place + 1]]
    if len(rows) < _LEAST_ROWS or counts.min() == counts.max() or max(different[:-1], default=0) >= different[-1]:
        return None
    if not after or (numbers := _integers(rows[after[0]])) is None or _are_ranks(numbers, rows.select(before)):
        return ours
    return ours._replace(documents=after[0]) if (numbers <= counts).all() else None


def _are_ranks(numbers: np.ndarray, groups: pa.RecordBatch) -> bool:
    """Whether the numbers run from 1 in each group."""
    starts = np.zeros(len(numbers) - 1, bool)
    for cells in groups.columns:
        starts |= arrow.booleans_of(pc.not_equal(cells[1:], cells[:-1]))
    return bool(numbers[0] == 1 and (numbers[1:] == np.where(starts, 1, numbers[:-1] + 1)).all())


def _integers(cells: pa.Array) -> np.ndarray | None:
    return arrow.numbers_of(cells.cast(pa.int64())) if matches(cells, r"^\d{1,18}$").all() else None
