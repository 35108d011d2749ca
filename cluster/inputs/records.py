"""From a task's pieces to whole records, for processing graphs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from cluster.inputs.visit import Visit, visit_piece
from cluster.model import Piece, TaskContext
from cluster.options import Reading

if TYPE_CHECKING:
    from cluster.inputs.columns import Records

_READERS = {
    "text": "lines",
    "jsonl": "json_records",
    "json": "json_records",
    "csv": "tables",
    "tsv": "tables",
    "parquet": "parquet",
}


def read_records(
    context: TaskContext, piece: Piece, reading: Reading, columns: Sequence[str] | None
) -> Iterator[Records]:
    """The records in file order, in batches whose schemas may differ. JSON that has no exact Arrow type comes as dicts.

    `columns` match as --field does, and come out as they are spelled here; None asks for all. Where one is lacking, the
    names of the other columns come with nulls, so that the caller can say what there is.
    """
    return visit_piece(context, piece, reading, lambda visit: reader_of(visit).records(visit, columns))


def reader_of(visit: Visit) -> ModuleType:
    """A module with `records(visit, wanted)` and, but for plain text, `texts(visit)`. Each is slow to import."""
    return import_module(f"cluster.inputs.{_READERS[visit.kind.format]}")
