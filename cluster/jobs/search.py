"""Says what a job reads, and finds those files."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster.arguments import as_type
from cluster.errors import UsageError
from cluster.inputs.discovery.datasets import without_descriptions
from cluster.inputs.discovery.search import Found, PathLike, find
from cluster.inputs.filesystems.local import is_unchanged
from cluster.inputs.filesystems.urls import concealed, is_url, shown
from cluster.model import Observer, Source
from cluster.options import Placement, Reading
from cluster.options.values import checked_value
from cluster.output.figures import first_names
from cluster.runtime.spools import Spool

if TYPE_CHECKING:
    from cluster.inputs.python.sources import PythonData


def _here() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder has been deleted; change to another") from None


def is_pipe(path: str) -> bool:
    """Says whether reading the path uses up what it holds."""
    try:
        return path == "-" or stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _paths_or_data(given: Any, texts: Any, options: Mapping[str, Any]) -> tuple[Sequence[PathLike], PythonData | None]:
    if given is None and texts is None and options.get("files_from") is None:
        raise UsageError('name a file or folder, such as "data/", or give a frame or `texts`')
    if given is not None and texts is not None:
        raise UsageError("give `texts` or a first argument, not both")
    paths = [] if given is None else [given] if isinstance(given, str | os.PathLike) else given
    if texts is not None or not (isinstance(paths, list) and all(isinstance(p, str | os.PathLike) for p in paths)):
        from cluster.inputs.python.sources import PythonData, sorted_out  # slow to import, for Arrow and numpy

        paths, records, column = sorted_out(paths)
        texts = column if texts is None else texts
        if texts is not None or records is not None:
            return [], PythonData(records, texts, options)
    return as_type(paths, Iterable[PathLike], "`paths`", "or give a frame, or strings as `texts`"), None


@dataclass(frozen=True)
class Search:
    """What a job reads: the files that some paths and filters select, or else data in Python."""

    paths: Sequence[str]
    files_from: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    folder: str = field(default_factory=_here)  # what relative paths start from
    also_read: Sequence[str] = ()  # files that the job reads but does not count, such as stop words
    base_url: str | None = None  # what the paths in `files_from` start from
    data: PythonData | None = None
    known: Sequence[Source] | None = None  # the files themselves; `paths` then only gives the job its title
    pipes: Sequence[str] = ()  # those of the paths that can be read only once, as `repeatable` found them

    @classmethod
    def of(cls, paths: Any, options: Mapping[str, Any], texts: Any = None) -> Search:
        """Takes a job's first argument, which is paths, a frame, a data set or dicts; or else its `texts`."""
        paths, data = _paths_or_data(paths, texts, options)
        named = ((name, options.get(name)) for name in ("files_from", "stopwords", "tokenizer"))
        files = {name: concealed(os.fspath(path)) for name, path in named if isinstance(path, str | os.PathLike)}
        if (base_url := options.get("base_url")) is not None and not (is_url(base_url) and "files_from" in files):
            raise UsageError("\0--base-url\0 takes the URL that the paths in the list of \0--files-from\0 start from")
        return cls(
            [concealed(os.fspath(path)) for path in paths],
            files.get("files_from"),
            checked_value("include", options.get("include") or ()),
            checked_value("exclude", options.get("exclude") or ()),
            also_read=list(files.values()),
            base_url=base_url and concealed(base_url),
            data=data,
        )

    def placed(self, placement: Placement) -> Placement:
        """Returns where the job runs. Data in Python stays in this process, unless workers are wanted."""
        return replace(placement, local=True) if self.data and self.data.is_local else placement

    def title(self) -> str:
        if self.data:
            return f"{self.data.name} of a Python program"
        names = [*map(shown, self.paths), *([f"\0--files-from\0 {shown(self.files_from)}"] if self.files_from else [])]
        return os.fsencode(first_names(names)).decode(errors="replace")

    def repeatable(self, spool: Spool) -> Search:
        """Returns the search as `again` needs it: its pipes are noted, and a piped list is copied to the spool."""
        self, listing = replace(self, pipes=list(filter(is_pipe, self.paths))), self.files_from
        is_piped = listing and (listing.startswith("/dev/") or is_pipe(listing))
        if not listing or not is_piped or (listing == "-" and "-" in self.paths):
            return self
        copy = spool.make() / "list"
        with nullcontext(sys.stdin.buffer) if listing == "-" else open(listing, "rb") as stream:
            copy.write_bytes(stream.read())
        return replace(self, files_from=str(copy))

    def run(self, spool: Spool | None, reading: Reading, observer: Observer | None = None) -> Found:
        if self.known is not None:
            return Found(list(self.known))
        if self.data and spool:
            return Found(self.data.sources(spool.make, observer or Observer()))
        found = find(
            self.paths,
            files_from=self.files_from,
            include=self.include,
            exclude=self.exclude,
            # A folder for each, since the pipes of two searches may have one name.
            spool=(lambda: Path(tempfile.mkdtemp(dir=spool.make()))) if spool else None,
            base=self.folder,
            base_url=self.base_url,
        )
        return without_descriptions(found, reading)

    def again(self, before: Sequence[Source], spool: Spool, reading: Reading) -> Found:
        """Searches again. A file that has not changed is the very same Source as `before`."""
        piped = [source for source in before if spool.holds(source)]
        found = replace(self, paths=[path for path in self.paths if path not in self.pipes]).run(None, reading)
        known = {source.path: source for source in before}

        def as_before(source: Source) -> Source:
            old = known.get(source.path)
            return old if old and is_unchanged(source, old.size, old.stamp) else source

        found.sources = [*piped, *map(as_before, found.sources)]
        return found
