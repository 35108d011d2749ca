"""What every reader provides, and the way from a format to its reader."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.inputs.formats import Format
    from cluster.inputs.open_piece import OpenPiece
    from cluster.inputs.readers import arrow, csv, json, lines, parquet, sheets, text, warc
    from cluster.inputs.readers.request import ReadRequest

    _CHECKED_BY_MYPY: list[Reader] = [arrow, csv, json, lines, parquet, sheets, text, warc]


class Reader(Protocol):
    """A module that reads a format as records. Each record belongs to one piece."""

    def read(self, piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch | json.JsonBlock]:
        """Yields the piece's records in file order, as decoded batches or as JSON text. Raises Unreadable.

        A batch with no columns stands for rows that fail the request's conditions.
        """


def reader_of(format: Format) -> Reader:
    return cast(Reader, import_module(f"cluster.inputs.readers.{format.reader if format.has_fields else 'text'}"))
