"""Parquet. A piece owns the row groups that start in it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cluster.errors import Unreadable
from cluster.inputs import columns, fields, report, strings
from cluster.inputs.columns import Records, Texts, Unusual
from cluster.inputs.fields import BadRecord
from cluster.inputs.visit import BLOCK, Visit

MOST_ROWS = 8192  # in a batch


def texts(visit: Visit) -> Iterator[Texts]:
    reading = visit.reading
    with _opened(visit) as file:
        schema = file.schema_arrow
        if not _has_path(pa.struct(schema), reading.fields[0]):
            raise fields.no_such_field(visit, _paths_in(pa.struct(schema)))
        by = fields.group_field(reading)
        steps = [fields.step(schema.names, path) for path in (reading.fields[0], by) if path is not None]
        for batch, first_row in _batches(visit, file, [step.key for step in steps if step]):
            try:
                found = columns.texts_in(columns.follow(batch, reading), len(batch), visit.tallies)
            except Unusual:
                yield columns.texts_from(_entries(visit, batch, first_row), reading, visit.tallies)
            else:
                yield found._replace(texts=_checked(visit, found.texts, first_row))


def records(visit: Visit, wanted: Sequence[str] | None) -> Iterator[Records]:
    with _opened(visit) as file:
        names = file.schema_arrow.names
        for batch, first_row in _batches(visit, file, list(columns.chosen(names, wanted).values())):
            if not strings.is_sound(batch):
                raise Unreadable(f"a string in row {first_row} or soon after is not valid UTF-8; write the file again")
            yield columns.projected(batch, names, wanted)


@contextlib.contextmanager
def _opened(visit: Visit) -> Iterator[pq.ParquetFile]:
    """Whatever Arrow objects to while the file is open becomes a refusal."""
    with visit.seekable() as source, _damage_refused():
        yield pq.ParquetFile(source, buffer_size=BLOCK, pre_buffer=False, page_checksum_verification=True)


@contextlib.contextmanager
def _damage_refused() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if type(error) is not OSError and isinstance(error, OSError):  # not Arrow's, but from fetching the bytes
            raise
        cause = str(error).partition("\n")[0].partition(". ")[0][:100]
        raise Unreadable(f"it is not whole Parquet ({cause}); download or write it again") from None


def _batches(visit: Visit, file: pq.ParquetFile, names: list[str]) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Batches of about a block each, with the number of their first row."""
    for name in names:
        if file.schema_arrow.names.count(name) > 1:
            raise Unreadable(f"several columns are named {name!r}; rename all but one")
    names, next_row = list(dict.fromkeys(names)), 1
    for index, (group, start, end) in enumerate(_row_groups(file, visit.source.size)):
        row, next_row = next_row, next_row + group.num_rows
        if group.num_rows > 0 and visit.piece.start <= start < visit.piece.end:
            rows = min(MOST_ROWS, 1 + 2 * BLOCK * group.num_rows // max(1, group.total_byte_size))
            for batch in file.iter_batches(rows, [index], names, use_threads=False):
                yield batch, row
                row += len(batch)
                visit.reach(end - (end - start) * (next_row - row) // group.num_rows)
            if row != next_row:
                raise pa.ArrowInvalid("a row group has more or fewer rows than the footer says")


def _row_groups(file: pq.ParquetFile, size: int) -> Iterator[tuple[Any, int, int]]:
    """Each with where it starts and ends, going by the sizes. Asked for a damaged one's true offset, Arrow aborts."""
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    edges = list(accumulate((max(1, group.total_byte_size) for group in groups), initial=0))
    for group, (start, end) in zip(groups, pairwise(edges), strict=True):
        yield group, start * size // edges[-1], end * size // edges[-1]


def _checked(visit: Visit, texts: pa.Array, first_row: int) -> pa.Array:
    """Nothing makes a Parquet writer keep to UTF-8."""
    if strings.all_valid(texts):
        return texts
    _require_lenient(visit, f"row {first_row} or one soon after is not valid UTF-8")
    mended = list(map(strings.with_holes, strings.to_list(texts)))
    visit.tallies[report.BAD_BYTES] += sum(text.count(strings.HOLE_BYTE) for text in mended)
    return strings.from_list(mended)


def _entries(visit: Visit, batch: pa.RecordBatch, first_row: int) -> Iterator[list[tuple[str | None, str]]]:
    by = fields.group_field(visit.reading)
    for row, record in enumerate(batch.to_struct_array(), first_row):
        try:
            yield list(fields.entries(record.as_py(maps_as_pydicts="strict"), visit.reading.fields[0], by))
        except (BadRecord, KeyError, ValueError, OverflowError) as error:
            _require_lenient(visit, f"row {row}: {error}")
            visit.tallies[report.BAD_RECORDS] += 1


def _require_lenient(visit: Visit, problem: str) -> None:
    if not visit.reading.lenient:
        raise Unreadable(f"{problem}; mend it, or skip what is bad with --lenient")


def _has_path(kind: pa.DataType, path: str | None) -> bool:
    if path is None or pa.types.is_map(kind):  # a map's keys are not in the schema
        return True
    if pa.types.is_struct(kind):
        step = fields.step(kind.names, path)
        return step is not None and _has_path(kind.field(kind.names.index(step.key)).type, step.rest)
    return hasattr(kind, "value_type") and _has_path(kind.value_type, path)


def _paths_in(kind: pa.DataType, prefix: str = "") -> Iterator[str]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _paths_in(field.type, f"{prefix}{field.name}.")
    elif hasattr(kind, "value_type"):
        yield from _paths_in(kind.value_type, prefix)
    else:
        yield prefix[:-1]
