"""Hands a ranking to the user: as a file, as a table on a terminal, or as TSV down a pipe."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cluster.options import Rows
from cluster.output import printable, write_file, write_tsv

if TYPE_CHECKING:
    import pyarrow as pa


def emit(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, output: str | None, *, tokens: int, distinct: int, rows: Rows
) -> None:
    """`tokens` and `distinct` are those of the whole result, before any filter. Notes go to standard error."""
    if output is not None:
        for note in write_file(batches, schema, output):
            print(printable(note), file=sys.stderr)
    elif sys.stdout.isatty():
        show_ranking(batches, tokens=tokens, distinct=distinct, rows=rows)
    else:
        write_tsv(batches, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def show_ranking(batches: Iterable[pa.RecordBatch], *, tokens: int, distinct: int, rows: Rows) -> None:
    for batch in batches:
        for row in batch.slice(0, rows.top or 20).to_pylist():
            print(*(printable(str(cell)) for cell in row.values()))
        break
