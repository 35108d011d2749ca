"""An order: the options of `submit`, checked, and the files that they come to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from cluster import config
from cluster.errors import UsageError
from cluster.inputs.discovery.datasets import without_descriptions
from cluster.inputs.discovery.search import Found, PathLike, find
from cluster.inputs.filesystems.local import is_unchanged
from cluster.inputs.stopwords import Stopwords, load_stopwords
from cluster.model import Source
from cluster.options import Placement, Reading, Rows, Rule, Sizing, parse_size, reading_of, rule_of
from cluster.runtime.spools import Spool


def _here() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder has been deleted; change to another") from None


@dataclass(frozen=True)
class Search:
    """Where the input is."""

    paths: Sequence[str]
    files_from: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    output: str | None = None
    folder: str = field(default_factory=_here)  # what relative paths start from
    also_read: Sequence[str] = ()  # files that the job reads but does not count, such as stop words

    def title(self) -> str:
        names = [*self.paths, *([f"--files-from {self.files_from}"] if self.files_from else [])]
        title = " ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
        return os.fsencode(title).decode(errors="replace")

    def repeatable(self, spool: Spool) -> Search:
        """The same search, with a list that comes through a pipe copied to where `resume` can read it again."""
        listing = self.files_from
        if listing is None or (listing == "-" and "-" in self.paths):
            return self
        if listing != "-" and not (listing.startswith("/dev/") or Path(listing).is_fifo()):
            return self
        copy = spool.make() / "list"
        with nullcontext(sys.stdin.buffer) if listing == "-" else open(listing, "rb") as stream:
            copy.write_bytes(stream.read())
        return replace(self, files_from=str(copy))

    def run(self, spool: Spool | None, reading: Reading) -> Found:
        found = find(
            self.paths,
            files_from=self.files_from,
            include=self.include,
            exclude=self.exclude,
            output=self.output,
            spool=spool.make if spool else None,
            base=self.folder,
        )
        return without_descriptions(found, reading)

    def again(self, before: Sequence[Source], spool: Spool, reading: Reading) -> Found:
        """The input as it is now. A file that has not changed is the very same Source as `before`."""
        piped = [source for source in before if spool.holds(source)]
        read = {source.name for source in piped}
        found = replace(self, paths=[path for path in self.paths if path not in read]).run(None, reading)
        known = {source.path: source for source in before}

        def as_before(source: Source) -> Source:
            old = known.get(source.path)
            return old if old and is_unchanged(source, old.size, old.stamp) else source

        found.sources = [*piped, *map(as_before, found.sources)]
        return found


@dataclass(frozen=True)
class Order:
    search: Search
    rule: Rule
    reading: Reading
    rows: Rows
    sizing: Sizing
    placement: Placement


def order(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    files_from: PathLike | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    count: str = "words",
    tokens: str = "words",
    pattern: str | None = None,
    keep_case: bool = False,
    ngram: int | None = None,
    bag: int | None = None,
    within_lines: bool = False,
    field: str | Sequence[str] | None = None,
    format: str | Sequence[str] | None = None,
    encoding: str | Sequence[str] | None = None,
    separator: str | Sequence[str] | None = None,
    quotes: str | Sequence[str] | None = None,
    no_header: bool = False,
    lenient: bool = False,
    by: str | None = None,
    totals: bool = False,
    classes: bool = False,
    top: int | None = None,
    min_count: int = 1,
    stopwords: Stopwords = None,
    output: PathLike | None = None,
    maps: int | None = None,
    reducers: int | None = None,
    split_size: int | str | None = None,
    memory: int | str | None = None,
    url: str | None = None,
    queue: str = Placement.queue,
    workers: int | None = None,
    local: bool = False,
) -> Order:
    """Checks the options of `submit`, under their long names; `format` is `--as`. Raises UsageError."""
    rule = rule_of(count, tokens, pattern, keep_case, ngram, bag, within_lines)
    if classes and rule.count != "chars":
        raise UsageError("--classes sums characters; add --count chars")
    search = Search(
        [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)],
        None if files_from is None else os.fspath(files_from),
        [include] if isinstance(include, str) else list(include),
        [exclude] if isinstance(exclude, str) else list(exclude),
        None if output is None else os.fspath(output),
        also_read=[os.fspath(path) for path in (files_from, stopwords) if isinstance(path, str | os.PathLike)],
    )
    sizing = Sizing(
        maps,
        reducers,
        None if split_size is None else parse_size("--split-size", split_size),
        config.DEFAULT_MEMORY if memory is None else parse_size("--memory", memory),
    )
    table = {"separator": separator, "quotes": quotes, "no_header": no_header}
    reading = reading_of(field=field, format=format, encoding=encoding, lenient=lenient, by=by, **table)
    placement = Placement(url, queue, workers, local)
    rows = Rows(top, min_count, frozenset(), totals, classes)
    return Order(search, rule, reading, replace(rows, stopwords=load_stopwords(stopwords, rule)), sizing, placement)
