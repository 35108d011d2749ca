"""Lays out a result's files as a tree with tick boxes. Only open or partly ticked folders are ever listed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from cluster.results.index import Entry, lineage

PAGE = 100  # entries of one folder

Children = Callable[[str], Sequence[Entry]]


TickState = Literal["on", "mixed", "off"]


class Ticks(NamedTuple):
    """The selection that the user's clicks have made."""

    whole: frozenset[str]  # the fewest paths that make the selection
    partly: frozenset[str]  # folders of which some but not all is selected
    lost: Sequence[str] = ()  # ticked paths that the result no longer holds

    @property
    def paths(self) -> frozenset[str] | None:
        """What to select. None, the whole result, only if nothing is ticked: a lost tick selects nothing."""
        return self.whole if self.whole or self.lost else None

    def state(self, entry: Entry, inherited: bool) -> TickState:
        if inherited or entry.path in self.whole:
            return "on"
        return "mixed" if entry.path in self.partly else "off"


class TreeLine(NamedTuple):
    entry: Entry
    depth: int
    state: TickState
    is_open: bool


class Pager(NamedTuple):
    """The line that pages through a folder with too many entries to show."""

    folder: str
    depth: int
    start: int
    total: int


def ticks(children: Children, clicks: Sequence[str]) -> Ticks:
    """Works out the selection. A click is + or - and a path, and overrules earlier clicks on or under that path."""
    latest = {click[1:]: place for place, click in enumerate(clicks) if click}
    partly, met, settled = set(), set(), []  # `settled` are folders whose own state holds for all that is in them

    def chosen(folder: str, above: int) -> list[str]:
        paths = []
        for entry in children(folder):
            place = max(above, latest.get(entry.path, -1))
            met.add(entry.path)
            if entry.is_folder and any(c.startswith(entry.marked(entry.path), 1) for c in clicks[place + 1 :]):
                inside = chosen(entry.path, place)
                if inside == [child.path for child in children(entry.path)]:
                    inside = [entry.path]
                elif inside:
                    partly.add(entry.path)
                paths += inside
                continue
            if entry.is_folder:
                settled.append(entry.marked(entry.path))
            if place >= 0 and clicks[place].startswith("+"):
                paths.append(entry.path)
        return paths

    whole = chosen("", -1) if clicks else []
    unmet = (path for path, place in latest.items() if clicks[place][0] == "+" and path not in met)
    return Ticks(frozenset(whole), frozenset(partly), [path for path in unmet if not path.startswith(tuple(settled))])


def lines(
    children: Children, ticked: Ticks, toggled: Collection[str], starts: Mapping[str, int]
) -> Iterator[TreeLine | Pager]:
    """Yields the tree from top to bottom. A folder with no siblings starts open, and any other closed."""

    def listed(folder: str, depth: int, inherited: bool) -> Iterator[TreeLine | Pager]:
        entries = children(folder)
        start = min(starts.get(folder, 0), max(len(entries) - 1, 0) // PAGE * PAGE)
        if len(entries) > PAGE:
            yield Pager(folder, depth, start, len(entries))
        for entry in entries[start : start + PAGE]:
            state = ticked.state(entry, inherited)
            entry = _joined(children, entry) if len(entries) == 1 else entry
            is_open = entry.is_folder and (entry.path in toggled) != (len(entries) == 1)
            yield TreeLine(entry, depth, state, is_open)
            if is_open:
                yield from listed(entry.path, depth + 1, state == "on")

    return listed("", 0, False)


def found(entries: Sequence[Entry], ticked: Ticks, *, has_folders: bool) -> Iterator[TreeLine]:
    """Yields the lines for a search's files, under their whole paths."""
    for entry in entries:
        above = lineage(entry.path) if has_folders else ()
        yield TreeLine(entry, 0, ticked.state(entry, not ticked.whole.isdisjoint(above)), False)


def _joined(children: Children, entry: Entry) -> Entry:
    """Joins folders that hold nothing but the next, as at the start of absolute paths, into one line."""
    while entry.is_folder and len(inside := children(entry.path)) == 1 and inside[0].is_folder:
        entry = inside[0]._replace(name=entry.marked(entry.name) + inside[0].name)
    return entry
