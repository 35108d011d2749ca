"""Gives one interface to all that a run takes as an input: records, Arrow data or files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cluster.errors import UsageError
from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.records import as_record, batched, from_records
from cluster.graph.columnar.store import BatchStore
from cluster.graph.operators.base import OTHERS, Wanted
from cluster.graph.sources.files import DirectContext, Files, InputSummary, read_endless, read_pieces
from cluster.inputs import report, splits
from cluster.inputs.discovery.search import Found
from cluster.jobs.search import Search
from cluster.model import Piece, Source, Task
from cluster.options import Reading, Sizing

# Unlike a count, a graph sends no more for having smaller tasks, and they leave fewer workers idle at the end.
SPLITS_FACTOR = 2


class InputSplits(NamedTuple):
    """An input cut into tasks, which hold pieces of `files`, or else encoded batches as their argument."""

    tasks: Sequence[Task]
    size: int
    files: Files | None = None


class InputData:
    """One input of a run, which can be read in this thread or split into tasks."""

    fixed_schema = False  # whether every batch has all the columns
    may_block = False  # whether it may go on for ever, or make us wait
    sources: Sequence[Source] = ()

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        """Yields the input's batches. `promptly` asks for each record as soon as it is there."""
        raise NotImplementedError

    def split(self, sizing: Sizing, workers: int, budget: int) -> InputSplits:
        whole = batches.concat(list(self.read(OTHERS)))
        tasks = max(1, min(len(whole), sizing.maps or max(workers, whole.nbytes // budget)))
        parts = batches.slices(whole, math.ceil(len(whole) / tasks))
        encoded = [[bytes(packing.encode(batch)) for batch in batches.slices(part)] for part in parts]
        return InputSplits([Task(argument=blobs) for blobs in encoded], whole.nbytes)


def as_files(data: Any) -> Files | None:
    """Returns the files that an input stands for, or None if it holds records."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple | set) and paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return Files(*(sorted(paths, key=os.fspath) if isinstance(paths, set) else paths))
    return data if isinstance(data, Files) else None


def search_of(files: Files) -> tuple[Search, Reading]:
    return Search(files.paths, include=files.include, exclude=files.exclude), files.reading


def is_followed(files: Files) -> bool:
    """Says whether an endless input is one pipe, whose lines are then read as they come."""
    return not files.whole_files and len(files.paths) == 1 and (files.paths == ["-"] or Path(files.paths[0]).is_fifo())


def records_tally(name: str) -> str:
    """Names the tally of an input's records."""
    return f"records in the input {name}"


def open_input(name: str, data: Any, summary: InputSummary, found: Found | None) -> InputData:
    """`found` has the files of an input that is not followed."""
    if isinstance(data, Files):
        if found:
            return FileData(data, summary, found)
        summary.tallies[report.FILES] += 1
        return _StreamData(read_endless(data))
    if isinstance(data, pa.RecordBatchReader):
        return _StreamData(data)
    if isinstance(data, list | tuple) or hasattr(data, "__arrow_c_stream__"):
        return _TableData(data)
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        return _StreamData(data)
    raise UsageError(f"the input {name!r} is a {type(data).__name__}; give a list of dicts, an Arrow table or a path")


class _TableData(InputData):
    fixed_schema = True

    def __init__(self, data: Any) -> None:
        self._data = data

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        if isinstance(self._data, list | tuple):
            return batches.slices(from_records(list(map(as_record, self._data))))
        from cluster.inputs.python import tables  # slow to import, and a graph over files has no use for it

        try:
            if tables.is_a(self._data, "pandas", "DataFrame"):
                named = tables.named_columns(self._data)
                table = pa.Table.from_arrays([_converted(*each) for each in named], [name for name, _ in named])
            else:
                table = pa.table(self._data)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            kind = type(self._data).__name__
            raise UsageError(f"a {kind} is no table that Arrow can read ({error}); give a list of dicts") from None
        return batches.adopt(table)


def _converted(name: str, column: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        way_out = "give its values one type, such as str"
        raise UsageError(f"Arrow can't convert the column {name!r} (`{error}`); {way_out}") from None


class _StreamData(InputData):
    """Records, or the batches of an Arrow reader, which can be read only once."""

    may_block = True

    def __init__(self, stream: Iterable[Any]) -> None:
        self._stream, self.fixed_schema = stream, isinstance(stream, pa.RecordBatchReader)

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        if self.fixed_schema:
            return (part for batch in self._stream for part in batches.adopt(batch))
        records = map(as_record, self._stream)
        return (from_records([record]) for record in records) if promptly else batched(records)


class FileData(InputData):
    def __init__(self, files: Files, summary: InputSummary, found: Found) -> None:
        self._files, self._summary, self.sources = files, summary, found.sources
        summary.refusals.update(found.refusals)

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        """Yields a file's records only once it has been read to its end, as it is used whole or not at all."""
        for source in self.sources:
            context, store = DirectContext([Piece(source, 0, source.size)], self._summary), BatchStore()
            for batch in read_pieces(context, self._files, wanted):
                store.add(batch)
            if not context.refused:
                yield from store

    def split(self, sizing: Sizing, workers: int, budget: int) -> InputSplits:
        tasks = splits.cut(self.sources, self._files.reading, sizing, SPLITS_FACTOR * workers) or [Task()]
        return InputSplits(tasks, sum(source.size for source in self.sources), self._files)


def share_versions(inputs: Iterable[InputData]) -> None:
    """Gives each file the size and stamp with which it was first found.

    It may have grown between two inputs' searches, and a job keeps its pin, and streams it, by path alone.
    """
    first: dict[str, Source] = {}

    def as_first_found(source: Source) -> Source:
        earlier = first.setdefault(source.path, source)
        return source if earlier is source else source._replace(size=earlier.size, stamp=earlier.stamp)

    for each in inputs:
        each.sources = list(map(as_first_found, each.sources))
