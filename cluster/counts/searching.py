"""Finds a job's input and sums up what it left out. Counts and analyses share these steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from cluster.counts.request import Search
from cluster.errors import ClusterError, Refusal
from cluster.inputs import report
from cluster.inputs.discovery.search import Found
from cluster.model import Observer, Source
from cluster.options import Reading
from cluster.output.overwriting import OutputGuard, is_pipe
from cluster.runtime.spools import Spool


class NothingCounted(ClusterError):
    """Every file was refused."""

    def __init__(self, notes: Sequence[str], refusals: Sequence[Refusal]) -> None:
        super().__init__("\n".join(notes))
        self.refusals = list(refusals)


def find_input(
    search: Search, reading: Reading, is_earlier: Callable[[str], bool], observer: Observer
) -> tuple[Search, Found, Spool, OutputGuard]:
    """Finds the files, copies pipes to a new spool, and raises unless the search's output may be written.

    `is_earlier` says whether a file is the command's own earlier output. The search comes back fit to be run again.
    """
    spool = Spool()

    def checked(search: Search) -> tuple[Found, OutputGuard]:
        found, guard = guarded(search, lambda some: some.run(spool, reading, observer))
        if search.output is not None:
            guard.check(search.output, is_earlier)
        return found, guard

    try:
        if search.output is not None and any(map(is_pipe, paths := search.paths)):
            # A pipe can't be read again, so the other paths are checked first.
            checked(replace(search, paths=[path for path in paths if not is_pipe(path)], files_from=None))
        search = search.repeatable(spool)
        found, guard = checked(search)
    except BaseException:
        spool.remove()
        raise
    return search, found, spool, guard


def guarded(search: Search, run: Callable[[Search], Found]) -> tuple[Found, OutputGuard]:
    """Runs a search, and returns with its files a guard that knows all that the job reads."""

    def find(paths: Sequence[str], listing: str | None) -> Found:
        return run(replace(search, paths=paths, files_from=listing))

    guard, outputs = OutputGuard(), [] if search.output is None else [search.output]
    guard.protect(search.also_read, search.folder)
    return guard.search(search.paths, find, outputs, search.files_from, search.folder), guard


def check_schemas(reading: Reading, sources: Sequence[Source], left_out: Found) -> None:
    """Raises MissingField if the files' schemas show that no record has a field that the job names."""
    if reading.names_fields():  # the readers are slow to import
        from cluster.inputs.discovery import preview

        preview.check_schemas(reading, sources, _ruled_out(left_out))


def _ruled_out(left_out: Found) -> list[str]:
    return [name for name, why in left_out.passed_over if why == "where"]


def sum_up(
    sources: Sequence[Source],
    left_out: Found,
    refused: Sequence[Refusal],
    tallies: Mapping[str, int],
    reading: Reading,
    observer: Observer,
) -> tuple[list[Refusal], list[str]]:
    """Returns all of a finished job's refusals, and its notes. Raises NothingCounted or MissingField."""
    refusals = sorted({*left_out.refusals, *refused})
    notes = report.summarize(left_out.passed_over, refusals, tallies)
    for line in report.unabridged(left_out.passed_over, refusals, tallies):
        observer.log(line)
    if refusals and not tallies.get(report.FILES):
        raise NothingCounted(notes, refusals)
    if reading.names_fields():
        from cluster.inputs.discovery.preview import may_have
        from cluster.inputs.records.required import check_tallies

        def refused_may_have(paths: list[str]) -> bool:
            names = {name for name, _ in refused}
            return any(may_have(source, reading, paths) for source in sources if source.name in names)

        unread = report.summarize(left_out.passed_over, refusals, {})
        notes += check_tallies(reading, tallies, _ruled_out(left_out), unread, refused_may_have)
    return refusals, notes
