"""Writes the data files of a result's next version. Each step returns an uncommitted catalogue naming them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cluster.errors import Refusal
from cluster.options import Rows
from cluster.ranking.filtering import schema
from cluster.ranking.summing import rank
from cluster.results import parquet
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.index import INDEX

REFUSALS = pa.schema([("name", pa.large_string()), ("reason", pa.large_string())])


def columns_of(catalogue: Catalogue, grouped: bool) -> pa.Schema:
    """Returns the columns of a result's tables, or else of its total."""
    return schema(Rows(documents=catalogue.has_documents(grouped)), grouped)


def write_data_file(writer: ResultWriter, kind: str, table: pa.Table) -> str:
    path = writer.new_file(kind)
    parquet.write(path, table.schema, table.to_batches())
    return path.name


def with_tables(
    writer: ResultWriter, catalogue: Catalogue, batches: Iterable[pa.RecordBatch], sizes: Mapping[str, int]
) -> Catalogue:
    """Writes the tables of all the groups, and their index."""
    catalogue, index = add_tables(writer, catalogue, batches, sizes)
    return replace(catalogue, index=write_data_file(writer, "index", index))


def add_tables(
    writer: ResultWriter, catalogue: Catalogue, batches: Iterable[pa.RecordBatch], sizes: Mapping[str, int]
) -> tuple[Catalogue, pa.Table]:
    """Writes sorted groups into one more data file, and also returns their index, with all the files in `sizes`."""
    import pyarrow.compute as pc  # slow to import, and a result without groups does not need it

    tokens, rows = Counter[str](), Counter[str]()

    def tallied() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            runs = pc.run_end_encode(batch["group"], run_end_type=pa.int64())
            names, edges = runs.values.to_pylist(), np.r_[0, parquet.integers(runs.run_ends)]
            sums = np.add.reduceat(parquet.integers(batch["count"]), edges[:-1])
            for name, length, total in zip(names, np.diff(edges).tolist(), sums.tolist(), strict=True):
                rows[name] += length
                tokens[name] += total
            yield batch

    path = writer.new_file("tables")
    parquet.write(path, columns_of(catalogue, grouped=True), tallied())
    names = sorted({*rows, *sizes})
    lengths = np.array([rows[name] for name in names], np.int64)
    index = {
        "name": names,
        "tokens": [tokens[name] for name in names],
        "input_bytes": [sizes.get(name, 0) for name in names],
        "table": np.full(len(names), len(catalogue.tables)),
        "start": np.cumsum(lengths) - lengths,
        "rows": lengths,
    }
    return replace(catalogue, tables=(*catalogue.tables, path.name)), pa.table(index, INDEX)


def with_sum(writer: ResultWriter, catalogue: Catalogue, counts: Iterable[pa.RecordBatch], memory: int) -> Catalogue:
    """Writes a ranking made from counts in any order. Keys that add up to zero are left out."""
    ranked = rank(counts, Rows(), rule=catalogue.rule, grouped=False, memory=memory)
    return with_ranking(writer, catalogue, ranked.chunks)


def with_ranking(writer: ResultWriter, catalogue: Catalogue, batches: Iterable[pa.RecordBatch]) -> Catalogue:
    """Writes a ranking whose rows are already summed and sorted."""
    tokens = 0

    def tallied() -> Iterator[pa.RecordBatch]:
        nonlocal tokens
        for batch in batches:
            tokens += int(parquet.integers(batch["count"]).sum())
            yield batch

    path = writer.new_file("ranking")
    distinct = parquet.write(path, columns_of(catalogue, grouped=False), tallied())
    return replace(catalogue, ranking=path.name, changes=None, changed_rows=(), tokens=tokens, distinct=distinct)


def with_refusals(writer: ResultWriter, catalogue: Catalogue, refusals: Collection[tuple[str, str]]) -> Catalogue:
    """Writes the list of the files that were refused, with the reasons as the command line words them."""
    if not refusals:
        return replace(catalogue, refusals=None, refused_files=0)
    table = pa.table(list(zip(*sorted(Refusal(*each) for each in refusals), strict=True)), schema=REFUSALS)
    return replace(catalogue, refusals=write_data_file(writer, "refusals", table), refused_files=len(table))
