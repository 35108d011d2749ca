"""Gives data in Python to a job as sources, which its tasks can cut and read any number of times.

The data itself is read once, and goes to the spool as Parquet.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cluster.config import MIB
from cluster.errors import ClusterError, UsageError
from cluster.inputs.filesystems.local import stamp_of
from cluster.inputs.formats import FROM_PYTHON
from cluster.inputs.python import tables, values
from cluster.inputs.records import columnar, fields
from cluster.model import JobKind, JobState, JobStatus, Observer, Source, StageStatus
from cluster.options import DEFAULT_FIELD, FILES_FOLDER, FilterOptions, FormatOptions, Placement, Reading

SMALL = 8 * MIB  # workers would take longer to start than this takes to count
ROW_GROUP = 4 * MIB

_FOR_FILES = (*FilterOptions.__annotations__, *FormatOptions.__annotations__, "files_from", "base_url")


def sorted_out(given: Any) -> tuple[Any, Any, Any]:
    """Returns a job's first argument as paths, records or texts, and None twice. No item of an iterator is lost."""
    if tables.is_column(given) or isinstance(given, np.ndarray):
        return None, None, given
    if tables.is_frame(given):
        return None, given, None
    if isinstance(given, Mapping):
        if tables.is_a(given, "datasets", "DatasetDict", "IterableDatasetDict"):
            splits = fields.listing(map(str, given))
            raise UsageError(f"this data set has the splits {splits}; give one of them, as in `data[name]`")
        raise UsageError("a dict is no input; give a table, as in `pyarrow.table(columns)`, or `texts`")
    if isinstance(given, Iterable) and not isinstance(given, bytes | set | frozenset):
        for first in (items := iter(given)):
            given = given if isinstance(given, list | tuple) else chain([first], items)
            return (None, given, None) if isinstance(first, Mapping) else (given, None, None)
    return given, None, None


class PythonData:
    """The records, or else the `texts`, that a job was given in place of paths."""

    def __init__(self, records: Any, texts: Any, options: Mapping[str, Any]) -> None:
        reading = Reading.of(options)
        _check_options(options, reading)
        paths = [*reading.named_fields, *{"folder"}.intersection(reading.by), *filter(None, [options.get("id")])]
        wanted = tables.Columns(reading.fields, [path for path in paths if path not in reading.fields])
        if texts is None:
            self.name, stream = "the data", tables.from_records(records, wanted)
        else:
            _check_texts(texts, wanted)
            self.name, stream = "the texts", tables.from_texts(texts)
        self._batches = _decoded(stream)
        placement = Placement.of(options)
        asks_for_workers = placement.url or placement.workers is not None or placement.queue != Placement.queue
        # Threads use every core too, except to match a pattern, which may hold the GIL.
        gains_from_workers = options.get("pattern") is not None or os.environ.get("RQ_REDIS_URL")
        self.is_local = placement.local or not (asks_for_workers or (gains_from_workers and self._is_large()))

    def __reduce__(self) -> Any:
        """Pickles as None: a job on a server has its data in the spool."""
        return type(None), ()

    def sources(self, spool: Callable[[], Path], observer: Observer) -> list[Source]:
        """Reads the data. Call it once."""
        rows, size, began, found = 0, 0, time.time(), []

        def reported(stream: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            nonlocal rows, size
            for batch in stream:
                rows, size = rows + len(batch), size + batch.nbytes
                stages = [StageStatus("read", tasks=0, running=1, size_done=size)]
                observer.update(JobStatus("", JobState.RUNNING, "", JobKind.COUNT, stages, began, time.time() - began))
                yield batch

        for schema, batches in groupby(self._batches, attrgetter("schema")):  # a source has one schema
            name = f"{self.name} from row {rows + 1:,}" if rows else self.name
            found.append(_spooled(reported(batches), schema, name, spool() / f"{rows}{FROM_PYTHON}"))
        del self._batches  # so that a second call fails, rather than finding no data
        return found

    def _is_large(self) -> bool:
        """Reads ahead, to say whether the data has more bytes than SMALL."""
        ahead: list[pa.RecordBatch] = next(values.batched(self._batches, SMALL), [])
        self._batches = chain(ahead, self._batches)
        return sum(batch.nbytes for batch in ahead) > SMALL


def _check_options(options: Mapping[str, Any], reading: Reading) -> None:
    for name in _FOR_FILES:
        if options.get(name) and name != "lenient":
            raise UsageError(f"`{name}` is for files, not for data in Python; leave it out")
    if {"file", FILES_FOLDER}.intersection(reading.by):
        raise UsageError("data in Python has no files; for a column of that name, write `by='FILE'`")


def _check_texts(texts: Any, wanted: tables.Columns) -> None:
    if isinstance(texts, str | bytes | bytearray):
        raise UsageError("`texts` takes many strings, not one; put it in a list, as `texts=[text]`")
    if tables.is_frame(texts) or wanted.lacking(partial(fields.steps, [DEFAULT_FIELD])):
        raise UsageError("`texts` takes strings, which have no fields; give a frame or dicts as the first argument")
    if isinstance(texts, Mapping) or not (isinstance(texts, Iterable) or hasattr(texts, "__getitem__")):
        raise UsageError(f"`texts` takes an iterable or a column of strings, not a {type(texts).__name__}")


def _decoded(stream: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    """Yields the same rows in small batches with no dictionaries or views, some of which Parquet can't take."""
    for table in stream:
        for batch in filter(None, table.to_batches()):
            yield from map(columnar.plain, columnar.parts_of(batch, ROW_GROUP // 2, 1))


def _spooled(stream: Iterator[pa.RecordBatch], schema: pa.Schema, name: str, path: Path) -> Source:
    import pyarrow.parquet as pq

    def writing(step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Runs one step of writing, and explains its errors. Those of the user's stream pass by unchanged."""
        try:
            return step(*arguments, **options)
        except OSError as error:
            raise ClusterError(f"can't copy {name} to {path.parent}: {error}; make room there") from None
        except pa.ArrowException as error:
            raise UsageError(f"can't write {name} as Parquet (`{error}`); convert that column to strings") from None

    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with writing(pq.ParquetWriter, path, schema, **plain) as writer:
        for batches in values.batched(stream, ROW_GROUP):
            writing(writer.write_table, pa.Table.from_batches(batches))
        writing(writer.close)
    status = path.stat()
    return Source(name, str(path), status.st_size, stamp_of(status), named=True)
