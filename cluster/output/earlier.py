"""Examines the file that an output would replace: whether it holds rows, and whether it is a ranking."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.compute as pc

from cluster.config import KIB, LONGEST_WINDOW, MIB
from cluster.inputs.filesystems.urls import is_url
from cluster.output.remote import local_copy
from cluster.output.target import kind_of

LONGEST_LINE = 4 * MIB  # a file with a longer one may not be recognised
_PLAIN = pa.schema({"key": pa.large_string(), "count": pa.int64()})
_GROUPED = _PLAIN.insert(0, pa.field("group", pa.large_string()))
_OF_KEYS = [
    _PLAIN,
    _GROUPED,
    *(each.insert(len(each) - 2, pa.field("size", pa.int64())) for each in (_PLAIN, _GROUPED)),
]
_OF_KEYS += [each.append(pa.field("documents", pa.int64())) for each in _OF_KEYS]
_CSV_HEADERS = (*(",".join(each.names).encode() for each in _OF_KEYS), b"group,count", b"group,size,count")
_UNREADABLE = (OSError, ValueError, pa.ArrowException)


def holds_rows(path: str) -> bool:
    """Says whether replacing the file would lose anything. One that can't be read is taken to hold rows."""
    if is_url(path):
        with local_copy(path) as copy:
            return holds_rows(copy)
    if not os.path.getsize(path):
        return False
    with suppress(*_UNREADABLE):
        if kind_of(path).format == "parquet":
            with _parquet(path) as file:
                return file.metadata.num_rows > 0
        with _unpacked(path) as stream:
            head = stream.read(KIB)
        return len(head) == KIB or head.strip() not in (b"", *_CSV_HEADERS)
    return True


def is_ranking(path: str, columns: pa.Schema, *, any_keys: bool = False) -> bool:
    """Says whether the whole file is a ranking, in the format of its name: of keys, or with just these `columns`.

    Totals look like many a table of names and numbers, so they pass only if `columns` are theirs. A TSV has no header
    to tell it from sentences with scores, so without `any_keys` its keys of one size must have as many words.
    """
    if is_url(path):
        with local_copy(path) as copy:
            return is_ranking(copy, columns, any_keys=any_keys)
    for schema in dict.fromkeys([columns, *_OF_KEYS]):
        alike = not any_keys and kind_of(path).format == "tsv" and schema in _OF_KEYS
        with suppress(*_UNREADABLE):
            if _is_ranked(_batches(path, schema), schema.names, alike):
                return True
    return False


def has_header(path: str, columns: pa.Schema) -> bool:
    """Says whether the file is a table of just these columns, which it names, in the format of its own name."""
    if is_url(path):
        with local_copy(path) as copy:
            return has_header(copy, columns)
    with suppress(*_UNREADABLE):
        if kind_of(path).format == "tsv":
            header = "\t".join(columns.names).encode() + b"\n"
            with _unpacked(path) as stream:
                return stream.read(len(header)) == header
        # In JSON lines, a field that a record lacks is read as a null.
        whole = [each.schema.names == columns.names and each.drop_null() == each for each in _batches(path, columns)]
        return bool(whole) and all(whole)
    return False


def has_rows_for(path: str, columns: pa.Schema, name: str, values: pa.Array) -> bool:
    """Says whether the file is a headerless TSV that fits these columns, with only these values under `name`."""
    if is_url(path):
        with local_copy(path) as copy:
            return has_rows_for(copy, columns, name, values)
    with suppress(*_UNREADABLE):
        batches = _batches(path, columns) if kind_of(path).format == "tsv" else ()
        known = [pc.all(pc.is_in(batch[name], values)).as_py() for batch in batches]
        return bool(known) and all(known)
    return False


def _is_ranked(batches: Iterator[pa.RecordBatch], names: list[str], keys_alike: bool) -> bool:
    last: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        if batch.schema.names != names or any(column.null_count for column in batch.columns):
            return False
        rows, last = pa.concat_batches([*last, batch]), [batch.slice(len(batch) - 1)]
        if names == ["count"]:  # the one number of --totals
            if len(rows) > 1:
                return False
        elif pc.min(rows["count"]).as_py() < (names != ["size", "count"]) or not _is_in_order(rows):
            return False
        if "size" in names and not all(1 <= size <= LONGEST_WINDOW for size in rows["size"].unique().to_pylist()):
            return False
        if keys_alike:
            spaces = pc.count_substring(rows["key"], " ")
            if "size" in names:
                if pc.subtract(rows["size"], spaces).unique().to_pylist() != [1]:
                    return False
            elif len(spaces.unique()) > 1:
                return False
    return bool(last)


def _is_in_order(rows: pa.RecordBatch) -> bool:
    """Whether the rows go by group and size, then by falling count, then by key, with none repeated."""
    names = rows.schema.names
    order = [*names[: names.index("key")], "count", "key"] if "key" in names else names[: names.index("count")]
    in_order = None
    for name in reversed(order):
        above, below = rows[name][:-1], rows[name][1:]
        ahead = pc.greater(above, below) if name == "count" else pc.less(above, below)
        if not pa.types.is_integer(above.type):
            # TSV's escapes and CSV's mark before a formula move a text from its place in the order.
            respelled = pc.or_(pc.match_substring(rows[name], "\\"), pc.starts_with(rows[name], "'"))
            ahead = pc.or_(ahead, pc.and_(pc.not_equal(above, below), pc.or_(respelled[:-1], respelled[1:])))
        in_order = ahead if in_order is None else pc.if_else(pc.equal(above, below), in_order, ahead)
    return pc.all(in_order, min_count=0).as_py()


def _batches(path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    from pyarrow import csv, json

    format = kind_of(path).format
    if format == "parquet":
        with _parquet(path) as file:
            if file.schema_arrow.names == schema.names:
                yield from (batch.cast(schema) for batch in file.iter_batches())
    elif format == "jsonl":
        parsing = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        yield from json.open_json(_unpacked(path), json.ReadOptions(block_size=LONGEST_LINE), parsing)
    else:
        is_tsv = format == "tsv"
        reading = csv.ReadOptions(block_size=LONGEST_LINE, column_names=schema.names if is_tsv else None)
        dialect = {"delimiter": "\t", "quote_char": False} if is_tsv else {"newlines_in_values": True}
        parsing = csv.ParseOptions(**dialect)
        yield from csv.open_csv(_unpacked(path), reading, parsing, csv.ConvertOptions(column_types=schema))


def _unpacked(path: str) -> pa.NativeFile:
    return pa.input_stream(pa.OSFile(os.fsencode(path)), compression=kind_of(path).codec)


@contextmanager
def _parquet(path: str) -> Iterator[pa.parquet.ParquetFile]:
    import pyarrow.parquet as pq

    with _unpacked(path) as stream:
        if stream.seekable():
            yield pq.ParquetFile(stream)
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield pq.ParquetFile(copy)
