"""Writes tables, in the format that a file's name asks for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

from cluster.output.target import check_target, kind_of, whole_file

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["check_target"]


def write_file(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: str | os.PathLike[str], *, header: bool = False
) -> list[str]:
    """Writes the file whole or not at all, and returns notes for the user. `header` gives a TSV a row of names."""
    import json

    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    path = os.fspath(path)
    kind = kind_of(path)
    table = pa.Table.from_batches(list(batches), schema)
    with whole_file(path) as raw:
        stream = pa.CompressedOutputStream(raw, kind.codec) if kind.codec else raw
        if kind.format == "parquet":
            pyarrow.parquet.write_table(table, stream)
        elif kind.format == "csv":
            pyarrow.csv.write_csv(table, stream)
        elif kind.format == "jsonl":
            stream.write("".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode())
        else:
            if header:
                stream.write(("\t".join(schema.names) + "\n").encode())
            write_tsv(table.to_batches(), stream)
        if kind.codec:
            stream.close()
    return []


def write_tsv(batches: Iterable[pa.RecordBatch], stream: BinaryIO) -> None:
    escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
    for batch in batches:
        rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        stream.write("".join("\t".join(str(cell).translate(escapes) for cell in row) + "\n" for row in rows).encode())
