"""Reads texts and records from flat tables, whose columns are known at the start: CSV, spreadsheets and WARC."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from cluster.errors import Unreadable
from cluster.inputs import strings
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import arrays, columns, fields
from cluster.inputs.records.columns import Records, TextBatch
from cluster.inputs.records.criteria import Criteria
from cluster.inputs.records.required import FieldSearch


class FlatTable(ABC):
    """Rows under a header. A column whose header is blank is `unnamed`, and is called by its place."""

    def __init__(self, header: Sequence[str]) -> None:
        self.names = [name or f"column {number}" for number, name in enumerate(header, 1)]
        self.unnamed = [name for name, cell in zip(self.names, header, strict=True) if not cell]

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yields the named columns of each row that is not blank, as large strings. A short row has nulls."""

    def places(self, names: Sequence[str]) -> list[int]:
        columns.require_distinct(self.names, names)
        wanted = set(names)
        return [place for place, name in enumerate(self.names) if name in wanted]


def texts(piece: OpenPiece, tables: Iterable[FlatTable]) -> Iterator[TextBatch]:
    """Yields the texts of every table that has one of the fields. A file with tables, but no such one, is refused."""
    reading, present, found = piece.reading, [], False
    for table in tables:
        present += table.names
        header = dict.fromkeys(table.names, "")
        criteria = Criteria(piece.source.name, reading, partial(fields.has, header))
        met = [path for path in criteria.paths if fields.has(header, path)]
        if not (set(met).intersection(reading.fields) or criteria.folder_texts):
            continue
        found = True
        FieldSearch(piece, criteria).add_schema(met, table.names)
        names = list(dict.fromkeys(key for path in met for key, _ in fields.steps(header, path)))
        for batch in table.batches(names or table.names[:1]):
            yield _texts_in(criteria.with_folder_texts(batch), piece, criteria)
    if present and not found:
        raise fields.no_such_field(piece, present)


def _texts_in(batch: pa.RecordBatch, piece: OpenPiece, criteria: Criteria) -> TextBatch:
    try:
        found = columns.follow(batch, piece.reading.fields, criteria.beside)
    except columns.NeedsSlowPath:
        raise Unreadable("a field of --by or --where stands for several columns; name one of them") from None
    if piece.reading.lenient:  # a group's name can't have holes
        found = [
            each._replace(beside={path: strings.mended(each.beside[path]) for path in each.beside}) for each in found
        ]
    return criteria.texts(found, len(batch), piece.tallies, keep_empty=piece.keep_empty)


def records(piece: OpenPiece, tables: Iterable[FlatTable], wanted: Sequence[str] | None) -> Iterator[Records]:
    for table in tables:
        for batch in table.batches(list(columns.chosen(table.names, wanted).values()) or table.names[:1]):
            if piece.reading.lenient:
                batch = pa.RecordBatch.from_arrays(list(map(strings.mended, batch.columns)), batch.schema.names)
            if wanted is None:  # a separator at the end of each row makes no column
                empty = [name for name in table.unnamed if not arrays.lengths_of(batch[name]).any()]
                batch = batch.drop_columns(empty)
            yield columns.projected(batch, batch.schema.names if wanted is None else table.names, wanted)
