"""Counts and graphs on flat tables, whose columns are known before their rows: CSV, spreadsheets and WARC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from cluster.inputs import columns, fields, strings
from cluster.inputs.columns import Records, Texts
from cluster.inputs.visit import Visit


class FlatTable(Protocol):
    names: list[str]
    unnamed: list[str]  # columns with a blank header, which are named for their place

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The named columns of each row that is not blank, as large strings."""


def texts(visit: Visit, tables: Iterable[FlatTable]) -> Iterator[Texts]:
    """The texts of every table that has the field. A file with tables, but the field in none, is refused."""
    reading, present, found = visit.reading, [], False
    for table in tables:
        present += table.names
        if (field := fields.match(table.names, reading.fields[0])) is None:
            continue
        by, found = fields.group_field(reading), True
        group = None if by is None else fields.match(table.names, by)
        for batch in table.batches([field] if group is None else [field, group]):
            yield columns.texts_in(columns.follow(batch, reading), len(batch), visit.tallies)
    if present and not found:
        raise fields.no_such_field(visit, present)


def records(visit: Visit, tables: Iterable[FlatTable], wanted: Sequence[str] | None) -> Iterator[Records]:
    for table in tables:
        for batch in table.batches(list(columns.chosen(table.names, wanted).values()) or table.names[:1]):
            if visit.reading.lenient:
                batch = pa.RecordBatch.from_arrays(list(map(strings.mended, batch.columns)), batch.schema.names)
            if wanted is None:  # a separator at the end of each row makes no column
                empty = [name for name in table.unnamed if not columns.lengths_of(batch[name]).any()]
                batch = batch.drop_columns(empty)
            yield columns.projected(batch, batch.schema.names if wanted is None else table.names, wanted)
