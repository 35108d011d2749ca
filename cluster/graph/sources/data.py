"""Gives one interface to all that a run takes as an input: records, Arrow data or files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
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
    """One input of a run, which can be read in this thread or split into tasks. This class is for data in Python."""

    sources: Sequence[Source] = ()

    def __init__(self, data: Any) -> None:
        self._data = data
        # Whether every batch has all the columns; and whether it may go on for ever, or make us wait.
        self.fixed_schema = isinstance(data, list | tuple) or hasattr(data, "__arrow_c_stream__")
        self.may_block = isinstance(data, pa.RecordBatchReader) or not self.fixed_schema

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        """Yields the input's batches. `promptly` asks for each record as soon as it is there."""
        if hasattr(self._data, "__arrow_c_stream__"):
            return chain.from_iterable(map(batches.adopt, self._data if self.may_block else [_table(self._data)]))
        records = map(as_record, self._data)
        if self.fixed_schema:
            return batches.slices(from_records(list(records)))
        return (from_records([record]) for record in records) if promptly else batched(records)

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
        return InputData(read_endless(data))
    if hasattr(data, "__arrow_c_stream__") or (isinstance(data, Iterable) and not isinstance(data, Mapping | bytes)):
        return InputData(data)
    raise UsageError(f"the input {name!r} is a {type(data).__name__}; give a list of dicts, an Arrow table or a path")


def _table(data: Any) -> pa.Table:
    from cluster.inputs.python import tables, values  # slow to import, and a graph over files has no use for them

    what = f"a {type(data).__name__}"
    try:
        if not tables.is_a(data, "pandas", "DataFrame"):
            return pa.table(data)
        names, columns = [], []
        for name, column in tables.named_columns(data):
            what = f"the column {name!r}"
            names.append(name)
            columns.append(pa.array(column, from_pandas=True))
        return pa.Table.from_arrays(columns, names)
    except values.UNCONVERTIBLE as error:
        way_out = "give each column's values one type, such as str, or give a list of dicts"
        raise UsageError(f"Arrow can't convert {what} (`{error}`); {way_out}") from None


class FileData(InputData):
    """An input of files."""

    fixed_schema = may_block = False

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
