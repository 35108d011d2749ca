"""The folder of the copy: whether it may be written, and what each file is called in it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cluster.errors import UsageError
from cluster.inputs import formats
from cluster.inputs.filesystems import urls
from cluster.jobs.search import Search
from cluster.model import Source
from cluster.output.parts import PartsFolder

if TYPE_CHECKING:
    from cluster.runtime.spools import Spool

_COMPRESSION = re.compile(rf"(?i)(\.(?:{'|'.join(formats.COMPRESSIONS)}))?\Z")


def check_folder(to: str, search: Search, output: str | None) -> None:
    """Raises UsageError unless the folder is new or empty, and apart from the inputs and the report."""
    if search.data:
        raise UsageError("\0--to\0 copies files; for data in Python, drop the rows that the report names")
    if not to:
        raise UsageError("\0--to\0 is empty; give a folder or a URL")
    for path in search.paths:
        if _is_within(to, path):
            raise UsageError(
                f"\0--to\0 {urls.shown(to)!r} lies in the input {urls.shown(path)!r}; choose another folder"
            )
    if output is not None and _is_within(output, to):
        raise UsageError("\0-o\0 lies in the folder of \0--to\0, which holds only the copy; write the report elsewhere")
    PartsFolder.at(to).require_empty()


def names_in_copy(sources: Sequence[Source], search: Search, spool: Spool) -> dict[str, str]:
    """Returns each file's path below the inputs' common folder, by its own. Raises UsageError if two would meet."""

    def place(path: str) -> str:
        path = urls.shown(path).partition(":/")[2] if urls.is_url(path) else "stdin" if path == "-" else path
        return os.path.abspath(os.path.join(search.folder, path))

    places = {source.path: place(source.name if spool.holds(source) else source.path) for source in sources}
    folders = {os.path.dirname(each) for each in places.values()}
    # A folder that was named counts too, even if all its files lie deeper.
    named = [top for top in {*map(place, search.paths)} - {*places.values()} if any(_is_below(f, top) for f in folders)]
    root = os.path.commonpath([*folders, *named] or ["/"])
    names, taken = {path: os.path.relpath(each, root) for path, each in places.items()}, dict[str, Source]()
    for source in sources:
        for each in names[source.path], as_json_lines(names[source.path]):
            if (other := taken.setdefault(each, source)) is not source:
                raise UsageError(f"{other.name!r} and {source.name!r} may both be copied to {each!r}; rename one")
    return names


def as_json_lines(name: str) -> str:
    """Adds .jsonl to a name, before the ending of its compression."""
    return _COMPRESSION.sub(r".jsonl\1", name, 1)


def _is_within(inner: str, outer: str) -> bool:
    return _is_below(*(PartsFolder.locate(urls.shown(path)) for path in (inner, outer)))


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
