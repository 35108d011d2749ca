"""Writes the parts of a result's next version. Each step gives the catalogue that names them, still to be committed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from cluster.model import Refusal
from cluster.options import Rows
from cluster.ranking.summing import rank
from cluster.results import parquet
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.ranking import COUNTS

REFUSALS = pa.schema([("name", pa.large_string()), ("reason", pa.large_string())])


def write_data_file(writer: ResultWriter, kind: str, table: pa.Table) -> str:
    path = writer.new_file(kind)
    parquet.write(path, table.schema, table.to_batches())
    return path.name


def with_tables(
    writer: ResultWriter, catalogue: Catalogue, batches: Iterable[pa.RecordBatch], sizes: Mapping[str, int]
) -> Catalogue:
    """The catalogue with the tables of all its groups, and their index."""
    from cluster.results.tables import write_tables  # which imports pyarrow.compute

    path = writer.new_file("tables")
    index = write_tables(path, 0, batches, sizes)
    return replace(catalogue, tables=(path.name,), index=write_data_file(writer, "index", index))


def with_sum(writer: ResultWriter, catalogue: Catalogue, counts: Iterable[pa.RecordBatch], memory: int) -> Catalogue:
    """The catalogue with a new ranking, made of counts in any order. Keys that come to zero are left out."""
    return with_ranking(
        writer, catalogue, rank(counts, Rows(), rule=catalogue.rule, grouped=False, memory=memory).chunks
    )


def with_ranking(writer: ResultWriter, catalogue: Catalogue, batches: Iterable[pa.RecordBatch]) -> Catalogue:
    tokens = 0

    def tallied() -> Iterator[pa.RecordBatch]:
        nonlocal tokens
        for batch in batches:
            tokens += int(parquet.integers(batch["count"]).sum())
            yield batch

    path = writer.new_file("ranking")
    distinct = parquet.write(path, COUNTS, tallied())
    return replace(catalogue, ranking=path.name, changes=None, changed_rows=(), tokens=tokens, distinct=distinct)


def with_refusals(writer: ResultWriter, catalogue: Catalogue, refusals: Collection[Refusal]) -> Catalogue:
    """The catalogue with its list of the files that it lacks."""
    if not refusals:
        return replace(catalogue, refusals=None, refused_files=0)
    table = pa.table(list(zip(*sorted(refusals), strict=True)), schema=REFUSALS)
    return replace(catalogue, refusals=write_data_file(writer, "refusals", table), refused_files=len(table))
