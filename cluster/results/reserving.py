"""Reserves a result's name while its count runs, and then builds and commits the result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from cluster import config, text
from cluster.errors import ClusterError, Refusal
from cluster.model import Source
from cluster.options import Reading, Rule
from cluster.results.catalogue import Catalogue, read_catalogue
from cluster.results.committing import ResultWriter, open_writer
from cluster.results.folders import CATALOGUE

if TYPE_CHECKING:
    import pyarrow as pa


class Reservation:
    """A name that is held for a count still to come."""

    def __init__(self, writer: ResultWriter, pending: Catalogue, memory: int) -> None:
        self._writer, self._pending, self._memory = writer, pending, memory
        # Tells the result that is to be replaced from any later one. None if there is none.
        self.earlier_version = (writer.folder / CATALOGUE).stat().st_mtime_ns if writer.is_stored() else None

    def counting(self, sources: Sequence[Source]) -> None:
        """Lets `results --files` show the files that are being counted."""
        if self._pending.by == "file":
            self._writer.mark(self._pending, [source.name for source in sources])

    def describe(self, documents: bool, by: tuple[str, ...]) -> None:
        """Says what the rows hold besides keys and counts, for an import, which learns that only as it reads."""
        self._pending = replace(self._pending, rule=replace(self._pending.rule, documents=documents), by=by)

    def store(
        self,
        batches: Iterable[pa.RecordBatch],
        sources: Sequence[Source],
        refusals: Sequence[Refusal] = (),
        overlaps: bool = False,
        reading: Reading | None = None,
    ) -> None:
        """Writes and commits the complete, sorted ranking. `sources` were read, as texts if there is a `reading`."""
        # Arrow is imported only now, so that the job could start without it.
        from cluster.results.building import columns_of, with_ranking, with_refusals, with_sum, with_tables
        from cluster.results.inputs import counted_files, with_inputs
        from cluster.results.parquet import DataFile

        writer, by = self._writer, self._pending.by
        if not sources and (old := read_catalogue(writer.folder)) and old.distinct:
            raise ClusterError(f"there was no input, so {writer.name} keeps its counts; `cluster rm` removes it")
        catalogue = replace(self._pending, files=len(sources), input_bytes=sum(source.size for source in sources))
        with writer.changing():
            catalogue = with_refusals(writer, replace(catalogue, overlaps=overlaps), refusals)
            catalogue = with_inputs(writer, catalogue, counted_files(sources, reading))
            if by is None:
                writer.commit(with_ranking(writer, catalogue, batches))
            else:
                sizes = {source.name: source.size for source in sources} if by == "file" else {}
                catalogue = with_tables(writer, catalogue, batches, sizes)
                tables = DataFile(writer.folder / catalogue.tables[0])
                counts = tables.slices(0, tables.rows, columns_of(catalogue, grouped=False).names)
                writer.commit(with_sum(writer, catalogue, counts, self._memory))
        writer.unmark()


@contextmanager
def reserve(
    name: str, rule: Rule, by: str | tuple[str, ...] | None, *, replace: bool, memory: int = config.DEFAULT_MEMORY
) -> Iterator[Reservation]:
    """Holds a name, and marks it as being counted. What it replaces stays whole until the new result is stored."""
    pending = Catalogue(rule, text.rule_version(rule), by, "submit")
    with open_writer(name, replace) as writer:
        writer.mark(pending)
        yield Reservation(writer, pending, memory)
