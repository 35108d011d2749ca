"""Counts and graphs on flat tables, whose columns are known before their rows: CSV, spreadsheets and WARC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from cluster.errors import Unreadable
from cluster.inputs import strings
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import columns, fields
from cluster.inputs.records.columns import Records, Texts
from cluster.inputs.records.required import FieldSearch


class FlatTable(Protocol):
    names: list[str]
    unnamed: list[str]  # columns with a blank header, which are named for their place

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The named columns of each row that is not blank, as large strings."""


def texts(piece: OpenPiece, tables: Iterable[FlatTable]) -> Iterator[Texts]:
    """The texts of every table that has one of the fields. A file with tables, but no such one, is refused."""
    reading, search, present, found = piece.reading, FieldSearch(piece), [], False
    for table in tables:
        present += table.names
        header = dict.fromkeys(table.names, "")
        met = [path for path in fields.paths_of(reading) if fields.has(header, path)]
        if not set(met).intersection(reading.fields):
            continue
        found = True
        search.add_schema(met, table.names)
        for batch in table.batches(list(dict.fromkeys(key for path in met for key, _ in fields.steps(header, path)))):
            yield from _texts_in(batch, piece)
    if present and not found:
        raise fields.no_such_field(piece, present)


def _texts_in(batch: pa.RecordBatch, piece: OpenPiece) -> list[Texts]:
    try:
        found = columns.follow(batch, piece.reading)
    except columns.NeedsSlowPath:
        raise Unreadable("the field of --by stands for several columns; name one of them") from None
    if piece.reading.lenient:  # a group's name can't have holes
        found = [each if each.groups is None else each._replace(groups=strings.mended(each.groups)) for each in found]
    return columns.texts_in(found, len(batch), piece.tallies)


def records(piece: OpenPiece, tables: Iterable[FlatTable], wanted: Sequence[str] | None) -> Iterator[Records]:
    for table in tables:
        for batch in table.batches(list(columns.chosen(table.names, wanted).values()) or table.names[:1]):
            if piece.reading.lenient:
                batch = pa.RecordBatch.from_arrays(list(map(strings.mended, batch.columns)), batch.schema.names)
            if wanted is None:  # a separator at the end of each row makes no column
                empty = [name for name in table.unnamed if not columns.lengths_of(batch[name]).any()]
                batch = batch.drop_columns(empty)
            yield columns.projected(batch, batch.schema.names if wanted is None else table.names, wanted)
