"""The part of a result that a page's address selects.

The address holds the state of the result's tree: `tick` for each click, `open` for each folder toggled, `from` for the
page of a large folder, and `file` for a search. On a page with two trees, these names end in a suffix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from cluster.dashboard import tree
from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import Operation


class ResultView:
    """The latest version of a result, and what is ticked of it."""

    def __init__(self, backend: Backend, query: Fields, name: str, suffix: str = "") -> None:
        self.query, self.suffix = query, suffix
        self.opened = opened = backend.cache.open(name)
        self.name, self.catalogue = opened.result.name, opened.result.catalogue
        self.clicks = tuple(query.getlist(f"tick{suffix}"))
        self.ticks, self.selection = opened.ticks(self.clicks), opened.select(self.clicks)
        self.ticked = sorted(opened.result.index.readable(path) or "(none)" for path in self.ticks.whole)

    def answer(self, work: Callable[[Operation], object], *question: object, **options: Any) -> Operation:
        """Runs `work` on the selection in the background, unless it has answered the same `question` before."""
        return self.opened.answer(self.query, (self.clicks, *question), work, **options)

    def lines(self) -> tuple[Iterable[tree.TreeLine | tree.Pager], int | None]:
        """Returns the lines of the tree; or those of a search's files under their whole paths, and how many match."""
        opened, query, ticks = self.opened, self.query, self.ticks
        if text := query.text(f"file{self.suffix}"):
            entries, matches = opened.result.search(text, tree.PAGE)
            return tree.found(opened.readable(entries), ticks, has_folders=opened.result.index.has_folders), matches
        pages = (value.partition(":") for value in query.getlist(f"from{self.suffix}"))
        starts = {folder: int(start[:18]) for start, _, folder in pages if start.isdecimal()}
        return tree.lines(opened.children, ticks, query.getlist(f"open{self.suffix}"), starts), None
