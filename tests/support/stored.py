"""Stores made-up counts as results, and reads results back as plain lists."""

from collections import Counter

import pyarrow as pa

from cluster.errors import Refusal
from cluster.model import Source
from cluster.options import Rows, Rule
from cluster.ranking.filtering import schema
from cluster.results.reserving import reserve


def ranked(counts):
    return sorted(((key, count) for key, count in counts.items() if count), key=lambda row: (-row[1], row[0]))


def total(files):
    return ranked(sum(map(Counter, files.values()), Counter()))


def by_file(files):
    return [(name, *row) for name in sorted(files) for row in ranked(files[name])]


def batches_of(rows, grouped):
    columns = schema(Rows(), grouped)
    records = [dict(zip(columns.names, row, strict=True)) for row in rows]
    return pa.Table.from_pylist(records, columns).to_batches(max_chunksize=7)


def sources_of(files):
    return [Source(name, f"/{name}", 10, (1, 2, 3)) for name in files]


def store(name, files, by="file", rule=None, replace=False, refused=()):
    """`files` maps each file's name to its counts."""
    refusals = [Refusal(path, "bad") for path in refused]
    with reserve(name, rule or Rule(), by, replace=replace) as held:
        held.store(batches_of(by_file(files) if by else total(files), bool(by)), sources_of(files), refusals)


def rows_of(table):
    if not isinstance(table, pa.Table):
        return [row for batch in table for row in rows_of(pa.table(batch))]
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
