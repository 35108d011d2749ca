"""Records all that a job reads, and which of its inputs are missing or empty."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse, islice

from cluster.errors import ClusterError, Refusal, Unreadable
from cluster.inputs import naming, report
from cluster.inputs.discovery.search import Found
from cluster.inputs.filesystems import urls
from cluster.inputs.formats import type_of
from cluster.jobs.search import Search, is_pipe
from cluster.model import Observer, Source, Stage
from cluster.options import Reading
from cluster.runtime.spools import Spool

GONE = "it has gone since the job began"


@dataclass
class Inputs:
    """A job's searches, and what they found. It is kept with the job, so that a later command can guard its output."""

    searches: Sequence[tuple[Search, Reading]] = ()  # a graph has one for each input
    spool: Spool = field(default_factory=Spool)
    named: list[str] = field(default_factory=list)  # what it reads by name: inputs, stop words, lists, a script
    found: Found = field(default_factory=Found)  # by all the searches
    missing: list[str] = field(default_factory=list)  # a clause for each input that is missing or empty
    gone: Sequence[Source] = ()  # what a search before `resume` had found

    def find(self, guard: Callable[[Inputs], None], observer: Observer) -> list[Found]:
        """Runs each search, copying pipes to the spool. `guard` raises if the job may not go on with these inputs."""
        for search, _ in self.searches:
            self.protect([*search.paths, *search.also_read], search.folder)
        if any(is_pipe(path) for search, _ in self.searches for path in search.paths):
            trial = Inputs(named=self.named)  # a pipe can't be read again, so the other paths are checked first
            for search, reading in self.searches:
                files = replace(search, paths=list(filterfalse(is_pipe, search.paths)), files_from=None)
                trial._add(files, partial(Search.run, spool=self.spool, reading=reading))
            guard(trial)
        self.searches = [(search.repeatable(self.spool), reading) for search, reading in self.searches]
        found = [
            self._add(search, partial(Search.run, spool=self.spool, reading=reading, observer=observer))
            for search, reading in self.searches
        ]
        guard(self)
        return found

    def again(self) -> Inputs:
        """Searches again, and refuses each file that has gone. Raises if a whole folder has, as when a disk is away."""
        before, now = [*self.found.sources, *self.gone], Inputs(self.searches, self.spool, self.named)
        for search, reading in self.searches:
            now._add(search, partial(Search.again, before=before, spool=self.spool, reading=reading))
        paths = {source.path for source in now.found.sources}
        now.gone = [source for source in before if source.path not in paths]
        folders, refused = set(map(os.path.dirname, paths)), dict(now.found.refusals)
        for source in now.gone:
            if os.path.dirname(source.path) not in folders:
                raise ClusterError(
                    f"{source.name} has gone, and no other input is left in its folder, so the job is kept as it is;"
                    " bring the files back and try again, or submit a new job"
                )
            if source.name not in refused:
                now.found.refusals.append(Refusal(source.name, GONE))
                now.missing.append(f"{source.name}: {GONE}")
        return now

    def protect(self, paths: Iterable[str], base: str = "") -> None:
        """Notes paths that the job reads by name."""
        for given in paths:
            path = "/dev/stdin" if given == "-" else urls.concealed(given)
            path = path if urls.is_url(path) else os.path.join(os.path.abspath(base), path)
            # For a later command, /dev/stdin is another file.
            self.named.append(os.path.realpath(path) if path.startswith("/dev/") else path)

    def to_keep(self, stages: Sequence[Stage]) -> Inputs:
        """Returns a copy without the files that these stages name, since the job's plan holds those already."""
        planned = {piece.source.path for stage in stages for task in stage.tasks for piece in task.pieces}
        others = [source for source in self.found.sources if source.path not in planned]
        return replace(self, found=replace(self.found, sources=others))

    def with_sources(self, planned: Mapping[str, Source]) -> Inputs:
        """Undoes `to_keep`."""
        return replace(self, found=replace(self.found, sources=[*planned.values(), *self.found.sources]))

    def lacking(self, refused: Iterable[Refusal]) -> list[str]:
        """Returns a clause for each input that was missing or empty, or that a task refused since it had gone."""
        names = {refusal.name for refusal in refused}
        suspects = [source for source in self.found.sources if source.name in names] if names else []
        gone = [source for source in suspects if not urls.is_url(source.path) and not os.path.exists(source.path)]
        # One is enough, as a store that is down takes long to say so.
        gone += islice((source for source in suspects if urls.is_url(source.path) and not _is_served(source)), 1)
        return [*self.missing, *(f"{source.name}: {GONE}" for source in gone)]

    def check_schemas(self, reading: Reading) -> None:
        """Raises MissingField if the files' schemas show that no record has a field that the job names."""
        if self._judges_fields(reading):
            from cluster.inputs.discovery import preview

            preview.check_schemas(reading, self.found.sources)

    def check_fields(self, reading: Reading, tallies: Mapping[str, int], refusals: Sequence[Refusal]) -> list[str]:
        """Raises MissingField if no record had a field that the job names. Notes it if a refused file may have."""
        if not self._judges_fields(reading):
            return []
        from cluster.inputs.records.required import check_tallies

        names = {name for name, _ in refusals}
        refused = (source for source in self.found.sources if source.name in names)
        may_have = any(type_of(source, reading).format.has_fields or "=" in source.name for source in refused)
        return check_tallies(reading, tallies, report.summarize(self.found.passed_over, refusals, {}), may_have)

    def _judges_fields(self, reading: Reading) -> bool:
        # The files of a watcher's update, or of a part of a result, are only some of those that the options were for.
        return reading.names_fields() and any(search.known is None for search, _ in self.searches)

    def _add(self, search: Search, run: Callable[[Search], Found]) -> Found:
        def has_bytes(path: str) -> bool:
            alone = [] if path in search.pipes else run(replace(search, paths=[path], files_from=None)).sources
            return any(source.size and not self.spool.holds(source) for source in alone)

        found, listing = run(search), search.files_from
        self.found.sources += found.sources
        self.found.refusals += found.refusals
        self.found.passed_over += found.passed_over
        self.missing += [f"{name}: {reason.cause}" for name, reason in found.refusals]
        if len(search.paths) > 1 or listing or not any(source.size for source in found.sources):
            empty = _empty(search.paths, found, has_bytes)
            self.missing += [f"there is no input in {name}" for name in empty]
        if listing and not urls.is_url(listing) and not os.path.getsize(os.path.join(search.folder, listing)):
            self.missing.append("the list of \0--files-from\0 is empty")
        return found


def _empty(paths: Sequence[str], found: Found, has_bytes: Callable[[str], bool]) -> list[str]:
    """Lists the paths that exist, but give not one byte to read."""
    names = sorted(source.name for source in found.sources if source.size)
    settled = {*names, *(refusal.name for refusal in found.refusals)}
    empty = []
    for path in dict.fromkeys(paths):
        name = naming.printable(naming.tidy(urls.shown(path)))
        after = bisect_left(names, name + "/")
        if name in settled or (after < len(names) and names[after].startswith(name + "/")):
            continue
        if urls.is_url(path):  # a store is listed only once
            if not any(map(re.compile(naming.glob_regex(name) + r"(?:/|\Z)").match, names)):
                empty.append(name)
        # A glob's files, and those that an earlier path reached too, go by other names.
        elif not names or not has_bytes(path):
            empty.append("standard input" if path == "-" else name)
    return empty


def _is_served(source: Source) -> bool:
    from cluster.inputs.filesystems import store

    with suppress(Unreadable):
        return bool(store.stat(source.path))
    return False
