"""What every reader of records provides, and the way from a format to its reader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from cluster.inputs.formats import Format
    from cluster.inputs.open_piece import OpenPiece
    from cluster.inputs.readers import arrow, csv, json, lines, memory, parquet, sheets, warc
    from cluster.inputs.records.columns import Records, TextBatch

    _CHECKED_BY_MYPY: list[Reader] = [arrow, csv, json, lines, memory, parquet, sheets, warc]


class Reader(Protocol):
    """A module that reads a format with fields. Each record belongs to one piece. Both functions raise Unreadable."""

    def texts(self, piece: OpenPiece) -> Iterator[TextBatch]:
        """Yields the texts in the piece's fields, with their groups, for a count."""

    def records(self, piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
        """Yields the piece's records in file order, for a graph. `wanted` names the columns; None asks for all."""


def reader_of(format: Format) -> Reader:
    return cast(Reader, import_module(f"cluster.inputs.readers.{format.reader}"))
