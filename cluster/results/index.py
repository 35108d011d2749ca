"""The index of a result says where each file's (or group's) table lies, and what folders their names make."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import compress
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.inputs import naming
from cluster.inputs.filesystems.urls import is_url, store_name
from cluster.ranking.groups import values_of
from cluster.results.parquet import integers

# Sorted by name. A group's rows are `rows` in a row from row `start` of the catalogue's `tables[table]`.
INDEX = pa.schema(
    [("name", pa.large_string()), *((name, pa.int64()) for name in ("tokens", "input_bytes", "table", "start", "rows"))]
)

_EMPTY = "(none)"  # an empty value in a path
_IN_A_PATH = re.compile(r"[%/\0]|^\((?=none\)\Z)")  # what a value can't hold there
_AFTER_SLASH = chr(ord("/") + 1)


class Entry(NamedTuple):
    """A file, folder or group of a result, with its totals."""

    path: str  # selects it
    name: str  # the last part of the path
    is_folder: bool
    files: int
    tokens: int
    input_bytes: int

    def marked(self, text: str) -> str:
        """Returns `text`, which is its path or name, with a slash at the end if it is a folder."""
        return _prefix(text) if self.is_folder else text


class Index:
    """A result's groups in name order. A folder's files are neighbours, so two bisections find them.

    With several --by, a group's name is a path of its values, such as `en/2021`.
    """

    def __init__(self, table: pa.Table, by: Sequence[str]) -> None:
        self.has_folders, self._is_nested = len(by) > 1 or "file" in by, len(by) > 1
        self._starts_with_file = "file" in by[:1]
        self.groups: list[str] = table["name"].to_pylist()
        self.names = self.groups  # as parts spell them
        if self._is_nested:
            paths = [_path_of(group, by) for group in self.groups]
            table = table.take(arrow.from_integers(sorted(range(len(paths)), key=paths.__getitem__)))
            self.names, self.groups = sorted(paths), table["name"].to_pylist()
        self.table = table
        self.tokens, self.input_bytes = integers(table["tokens"]), integers(table["input_bytes"])

    def find(self, path: str) -> str | None:
        """Returns a path's stored spelling, or None if it is absent: `data/`, `./data` and `data` are one.

        The empty path is the top folder or, in a result that is by a field, the empty group.
        """
        for spelling in (path.rstrip("/") or path, spelled(path)) if self.has_folders else (path,):
            if any(self._spans(spelling)) or (self.has_folders and not spelling):
                return spelling
        return None

    def readable(self, path: str, start: int = 0) -> str:
        """Returns a stored path from `start` on, with its values as the records have them: `AC/DC`, not `AC%2FDC`."""
        if not self._is_nested or "%" not in path:
            return path[start:]
        file = values_of(self.groups[bisect_left(self.names, path)])[0] if self._starts_with_file else ""
        escaped = max(start, len(file))
        return path[start:escaped] + unquote(path[escaped:])

    def matching(self, glob: str, names: Iterable[str]) -> list[str]:
        """Returns the names that a glob matches, or whose folders it does. A field's value has no folders."""
        if not self.has_folders:
            return [name for name in names if fnmatchcase(name, glob)]
        return list(filter(re.compile(naming.glob_regex(spelled(glob)) + r"(?:/|\Z)", re.DOTALL).match, names))

    def chosen(self, paths: Iterable[str]) -> np.ndarray:
        """Returns a mask of the groups at or under any of these stored paths."""
        mask = np.zeros(len(self.names), bool)
        for path in paths:
            for span in self._spans(path):
                mask[span.start : span.stop] = True
        return mask

    def sizes(self, chosen: np.ndarray) -> dict[str, int]:
        return dict(compress(zip(self.groups, self.input_bytes.tolist(), strict=True), chosen))

    def row_ranges(self, chosen: np.ndarray) -> list[list[int]]:
        """Locates the chosen groups' rows as (table, start, stop), in name order, with neighbours joined."""
        table, start, rows = (integers(self.table[name]) for name in ("table", "start", "rows"))
        chosen = np.flatnonzero(chosen & (rows > 0))
        if self._is_nested:  # paths may sort otherwise than their groups, which all lie in one table
            chosen = chosen[np.argsort(start[chosen])]
        table, start, stop = table[chosen], start[chosen], (start + rows)[chosen]
        first = (np.diff(table, prepend=-1) != 0) | (start != np.roll(stop, 1))
        return list(np.c_[table[first], start[first], stop[np.roll(first, -1)]].tolist())

    def children(self, path: str | None) -> Iterator[Entry]:
        """Lists what lies directly in a folder, in name order. A file or group lists itself, and None the top."""
        itself, inside = (range(0), range(len(self.names))) if path is None else self._spans(path)
        yield from map(self.file, itself)
        prefix, place = _prefix(path or ""), inside.start
        while place < inside.stop:
            rest = self.names[place][len(prefix) :]
            name, slash, _ = rest.partition("/") if self.has_folders else (rest, "", "")
            if slash and not prefix and is_url(rest):
                name = store_name(rest)
                slash = rest[len(name) :][:1]
            stop = bisect_left(self.names, prefix + name + _AFTER_SLASH, place) if slash else place + 1
            name = name or slash  # the root of absolute paths
            yield self._entry(prefix + name, name, bool(slash), range(place, stop))
            place = stop

    def file(self, place: int) -> Entry:
        """Returns the file or group at this place, named by its whole path."""
        return self._entry(self.names[place], self.names[place], False, range(place, place + 1))

    def _entry(self, path: str, name: str, is_folder: bool, span: range) -> Entry:
        tokens, size = (int(column[span.start : span.stop].sum()) for column in (self.tokens, self.input_bytes))
        return Entry(path, name, is_folder, len(span), tokens, size)

    def _spans(self, path: str) -> tuple[range, range]:
        """Returns the places of the group of that very name, and of the groups under it."""
        if self.has_folders and not path:
            return range(0), range(len(self.names))
        prefix = _prefix(path)
        inside = self._between(prefix, prefix[:-1] + _AFTER_SLASH) if self.has_folders else range(0)
        return self._between(path, path + "\0"), inside

    def _between(self, first: str, after: str) -> range:
        return range(bisect_left(self.names, first), bisect_left(self.names, after))


def _path_of(group: str, by: Sequence[str]) -> str:
    """Joins a group's values with slashes. Only a file that comes first keeps slashes of its own."""
    values = values_of(group)
    escaped = [_IN_A_PATH.sub(lambda match: f"%{ord(match[0]):02X}", value) or _EMPTY for value in values]
    return "/".join([values[0] if by[0] == "file" else escaped[0], *escaped[1:]])


def spelled(path: str) -> str:
    """Spells a path as a count names it."""
    plain = naming.printable(naming.tidy(path))
    return "" if plain == "." else plain


def lineage(path: str) -> list[str]:
    """Lists every path that selects this one: the top, the folders above it, and itself."""
    first = len(store_name(path)) if is_url(path) else 0
    return ["", *(path[: place or 1] for place in range(first, len(path)) if path[place] == "/"), path]


def _prefix(path: str) -> str:
    return path if path[-1:] in ("", "/") else path + "/"
