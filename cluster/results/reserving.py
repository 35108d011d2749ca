"""Reserves a result's name while its count runs, and then builds and commits the result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster import config, text
from cluster.errors import Refusal
from cluster.model import Source
from cluster.options import Reading, Rule
from cluster.results import disk
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter, open_writer
from cluster.results.folders import CATALOGUE

if TYPE_CHECKING:
    import pyarrow as pa


class Reservation:
    """A name that is held for a count still to come."""

    def __init__(self, writer: ResultWriter, pending: Catalogue, memory: int) -> None:
        self.writer, self._pending, self._memory = writer, pending, memory
        self.draft: Path | None = None  # the new catalogue, once all is written

    def counting(self, sources: Sequence[Source]) -> None:
        """Lets `results --files` show the files that are being counted."""
        if self._pending.by == "file":
            self.writer.mark(self._pending, [source.name for source in sources])

    def describe(self, documents: bool, by: tuple[str, ...]) -> None:
        """Says what the rows hold besides keys and counts, for an import, which learns that only as it reads."""
        self._pending = replace(self._pending, rule=replace(self._pending.rule, documents=documents), by=by)

    def store(self, *arguments: Any, **more: Any) -> None:
        """Writes and commits a single result. It takes the arguments of `write`."""
        self.write(*arguments, **more)
        commit_all([self])

    def write(
        self,
        batches: Iterable[pa.RecordBatch],
        sources: Sequence[Source],
        refusals: Sequence[Refusal] = (),
        overlaps: bool = False,
        reading: Reading | None = None,
    ) -> None:
        """Writes the whole, sorted ranking, for `commit_all`. `sources` were read as texts if there is a `reading`."""
        # Arrow is imported only now, so that the job could start without it.
        from cluster.results.building import columns_of, with_ranking, with_refusals, with_sum, with_tables
        from cluster.results.inputs import counted_files, with_inputs
        from cluster.results.parquet import DataFile

        writer, by = self.writer, self._pending.by
        size = sum(source.size for source in sources)
        catalogue = replace(self._pending, files=len(sources), input_bytes=size, overlaps=overlaps)
        with disk.explained(f"store {writer.name}"):
            catalogue = with_inputs(writer, with_refusals(writer, catalogue, refusals), counted_files(sources, reading))
            if by is None:
                catalogue = with_ranking(writer, catalogue, batches)
            else:
                sizes = {source.name: source.size for source in sources} if by == "file" else {}
                catalogue = with_tables(writer, catalogue, batches, sizes)
                tables, names = DataFile(writer.folder / catalogue.tables[0]), columns_of(catalogue, False).names
                catalogue = with_sum(writer, catalogue, tables.batches(names), self._memory)
            self.draft = writer.draft(catalogue)


def commit_all(reservations: Sequence[Reservation]) -> None:
    """Stores results that have all been written. Only renaming is left, for which a full disk has room."""
    with ExitStack() as finishing:
        for each in reservations:
            finishing.enter_context(each.writer.changing())
            finishing.callback(each.writer.unmark)
            finishing.callback(disk.flush_folder, each.writer.folder)
        for each in reservations:  # as callbacks, so that Ctrl-C can't stop them halfway
            assert each.draft
            finishing.callback(each.draft.replace, each.writer.folder / CATALOGUE)


@contextmanager
def reserve(
    name: str, rule: Rule, by: str | tuple[str, ...] | None, *, replace: bool, memory: int = config.DEFAULT_MEMORY
) -> Iterator[Reservation]:
    """Holds a name, and marks it as being counted. What it replaces stays whole until the new result is stored."""
    pending = Catalogue(rule, text.rule_version(rule), by, "submit")
    with open_writer(name, replace) as writer:
        writer.mark(pending)
        yield Reservation(writer, pending, memory)
