"""Stores a finished count under a name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from cluster import config, text
from cluster.errors import ClusterError
from cluster.model import Source
from cluster.options import Rows, Rule
from cluster.results.catalogue import Catalogue, NameTaken, read_catalogue
from cluster.results.claiming import Claim, sweep

if TYPE_CHECKING:
    import pyarrow as pa


class Reservation:
    """A name that is held for a count still to come."""

    def __init__(self, claim: Claim, pending: Catalogue, memory: int) -> None:
        self._claim, self._pending, self._memory = claim, pending, memory

    def counting(self, sources: Sequence[Source]) -> None:
        """Lets `results --files` show the files that are being counted."""
        if self._pending.by == "file":
            self._claim.mark(self._pending, [source.name for source in sources])

    def store(self, batches: Iterable[pa.RecordBatch], sources: Sequence[Source]) -> None:
        """Makes the complete, sorted ranking durable. `sources` are the files that were counted, not those refused."""
        if not sources and (old := read_catalogue(self._claim.folder)) and old.distinct:
            raise ClusterError(f"there was no input, so {self._claim.name} keeps its counts; `cluster rm` removes it")
        claim, by = self._claim, self._pending.by
        catalogue = replace(self._pending, files=len(sources), input_bytes=sum(source.size for source in sources))
        with claim.changing():
            if by is None:
                claim.commit(with_ranking(claim, catalogue, batches))
            else:
                from cluster.results.parquet import Part

                sizes = {source.name: source.size for source in sources} if by == "file" else {}
                catalogue = with_tables(claim, catalogue, batches, sizes)
                tables = Part(claim.folder / catalogue.tables[0])
                claim.commit(with_sum(claim, catalogue, tables.slices(0, tables.rows, ("key", "count")), self._memory))
        claim.unmark()


@contextmanager
def reserve(
    name: str, rule: Rule, by: str | None, *, replace: bool, memory: int = config.DEFAULT_MEMORY
) -> Iterator[Reservation]:
    """Holds a name, and marks it as being counted. What it replaces stays whole until the new result is stored."""
    pending = Catalogue(rule, text.RULE_VERSION, by, "submit")
    with claimed(name, replace) as claim:
        claim.mark(pending)
        yield Reservation(claim, pending, memory)


@contextmanager
def claimed(name: str, may_replace: bool) -> Iterator[Claim]:
    with Claim(name) as claim:
        if claim.is_stored() and not may_replace:
            raise taken(claim.name)
        sweep(claim.folder.parent)
        yield claim


def taken(name: str) -> NameTaken:
    return NameTaken(f"a result named {name} exists; choose another name, or add --replace")


def write_part(claim: Claim, kind: str, table: pa.Table) -> str:
    from cluster.results import parquet

    path = claim.new_part(kind)
    parquet.write(path, table.schema, table.to_batches())
    return path.name


def with_tables(
    claim: Claim, catalogue: Catalogue, batches: Iterable[pa.RecordBatch], sizes: Mapping[str, int]
) -> Catalogue:
    """The catalogue with the tables of all its groups, and their index."""
    from cluster.results.tables import write_tables

    path = claim.new_part("tables")
    index = write_tables(path, 0, batches, sizes)
    return replace(catalogue, tables=(path.name,), index=write_part(claim, "index", index))


def with_sum(claim: Claim, catalogue: Catalogue, counts: Iterable[pa.RecordBatch], memory: int) -> Catalogue:
    """The catalogue with a new ranking, made of counts in any order. Keys that come to zero are left out."""
    from cluster.ranking.summing import rank

    return with_ranking(
        claim, catalogue, rank(counts, Rows(), rule=catalogue.rule, grouped=False, memory=memory).chunks
    )


def with_ranking(claim: Claim, catalogue: Catalogue, batches: Iterable[pa.RecordBatch]) -> Catalogue:
    from cluster.results import parquet
    from cluster.results.ranking import COUNTS

    tokens = 0

    def tallied() -> Iterator[pa.RecordBatch]:
        nonlocal tokens
        for batch in batches:
            tokens += int(parquet.integers(batch["count"]).sum())
            yield batch

    path = claim.new_part("ranking")
    distinct = parquet.write(path, COUNTS, tallied())
    return replace(catalogue, ranking=path.name, changes=None, changed_rows=(), tokens=tokens, distinct=distinct)
