"""Opens a stored result for Python users."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Unpack

import pyarrow as pa

from cluster.arguments import checked, in_python
from cluster.errors import Refusal
from cluster.options import RowOptions
from cluster.options.values import groupings_of, require_range
from cluster.ranking.filtering import schema
from cluster.ranking.groups import split_groups
from cluster.results.index import Entry
from cluster.results.selecting import SelectedResult, Selection
from cluster.results.snapshot import Snapshot

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


class Matches(NamedTuple):
    entries: list[Entry]
    matches: int  # also those past the limit


class Result(Snapshot):
    """A result as it stood when it was opened. Call `cluster.result` again to see a later version."""

    @property
    def refusals(self) -> list[Refusal]:
        """The files that were refused and so are not counted, by name."""
        return [Refusal(*refusal, in_python) for refusal in super().refusals]

    def __repr__(self) -> str:
        return f"cluster.result({self.name!r})"

    @checked
    def select(self, under: Paths = None) -> Selection:
        """Selects these files and folders, each file once. None is everything, and an empty list is nothing."""
        if isinstance(under, str | os.PathLike):
            under = [under]
        return Selection([SelectedResult(self, None if under is None else [os.fspath(path) for path in under])])

    @checked
    def table(self, under: Paths = None, **options: Unpack[RowOptions]) -> pa.Table:
        """Returns the rows that `cluster show` prints."""
        chosen, by = self.select(under), groupings_of(options.get("by"))
        rows = chosen.rows_of(options)
        return split_groups(pa.Table.from_batches(chosen.ranked(rows, by).chunks, schema(rows, bool(by))), by)

    @checked
    def children(self, path: str | None = None) -> list[Entry]:
        """Lists what lies directly in a folder, or at the top, with totals. A file or group lists itself."""
        return list(self.index.children(None if path is None else self.find(path)))

    @checked
    def search(self, text: str, limit: int = 100) -> Matches:
        """Finds the first files, or groups, whose path holds `text` in any letter case."""
        require_range("limit", limit, 0)
        text = _folded(text)
        places = [place for place, path in enumerate(self.index.names) if text in _folded(self.index.readable(path))]
        return Matches(list(map(self.index.file, places[:limit])), len(places))

    @checked
    def walk(self, path: str | None = None, depth: int | None = None) -> Iterator[tuple[int, Entry]]:
        """Yields everything under a folder, each with its depth from 1, and each folder before what it holds."""
        if depth is not None:
            require_range("\0--depth\0", depth, 1)

        def below(entries: Iterable[Entry], level: int) -> Iterator[tuple[int, Entry]]:
            for entry in entries:
                yield level, entry
                if entry.is_folder and level != depth:
                    yield from below(
                        (one for one in self.index.children(entry.path) if one.path != entry.path), level + 1
                    )

        return below(self.children(path), 1)


def _folded(text: str) -> str:
    """Evens out letter case and composition. Names that were saved on macOS are often decomposed."""
    return unicodedata.normalize("NFC", text).replace("İ", "i").casefold()


@checked
def result(name: str) -> Result:
    """Opens a stored result. It needs no server."""
    return Result(name)
