"""Writes the tables of many files (or groups) into one Parquet file, and notes where each one went."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster.options import Rows
from cluster.ranking.filtering import schema
from cluster.results import parquet
from cluster.results.index import INDEX

TABLES = schema(Rows(), grouped=True)


def write_tables(path: Path, number: int, batches: Iterable[pa.RecordBatch], sizes: Mapping[str, int]) -> pa.Table:
    """Returns the index of these sorted rows, as table `number`. Files in `sizes` are listed even if they have none."""
    tokens, rows = dict.fromkeys(sizes, 0), dict.fromkeys(sizes, 0)

    def tallied() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            runs = pc.run_end_encode(batch["group"], run_end_type=pa.int64())
            edges = np.r_[0, parquet.integers(runs.run_ends)]
            sums = np.add.reduceat(parquet.integers(batch["count"]), edges[:-1])
            for name, length, total in zip(
                runs.values.to_pylist(), np.diff(edges).tolist(), sums.tolist(), strict=True
            ):
                rows[name] = rows.get(name, 0) + length
                tokens[name] = tokens.get(name, 0) + total
            yield batch

    parquet.write(path, TABLES, tallied())
    names = sorted(rows)
    lengths = np.array([rows[name] for name in names], np.int64)
    columns = {
        "name": names,
        "tokens": [tokens[name] for name in names],
        "input_bytes": [sizes.get(name, 0) for name in names],
        "table": np.full(len(names), number),
        "start": np.cumsum(lengths) - lengths,
        "rows": lengths,
    }
    return pa.table(columns, INDEX)
