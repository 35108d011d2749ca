"""What a run is given as its inputs: records, Arrow data or files."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from cluster.errors import UsageError
from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.records import as_record, batched, from_records
from cluster.graph.columnar.spool import Spool
from cluster.graph.execution.files import Account, Files, ReadHere, arriving, read_pieces
from cluster.graph.operators.base import OTHERS, Wanted
from cluster.inputs import report, splits
from cluster.inputs.discovery.datasets import without_descriptions
from cluster.inputs.discovery.search import Found, find
from cluster.model import Piece, Source, Task
from cluster.options import Sizing
from cluster.output.overwriting import OutputGuard

# Unlike a count, a graph sends no more for having smaller tasks, and they leave fewer workers idle at the end.
FINER = 2


class Copies(Protocol):
    """Where pipes are copied, so that tasks can read them."""

    def make(self) -> Path: ...
    def remove(self) -> None: ...


class TemporaryCopies:
    """They go when this object does, if not before. A pickled one has none."""

    _folder: tempfile.TemporaryDirectory[str] | None = None

    def make(self) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="cluster-")
        return Path(self._folder.name)

    def remove(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def __reduce__(self) -> Any:
        return TemporaryCopies, ()


class Share(NamedTuple):
    """An input, shared out among tasks. They hold pieces of `files`, or else encoded batches as their argument."""

    tasks: Sequence[Task]
    size: int
    files: Files | None = None


class Given:
    """One input of one run."""

    steady = False  # whether every batch has all the columns
    flowing = False  # whether it may go on for ever, or make us wait
    sources: Sequence[Source] = ()

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        """`promptly` asks for each record as soon as it is there."""
        raise NotImplementedError

    def share(self, sizing: Sizing, workers: int, budget: int) -> Share:
        whole = batches.concat(list(self.read(OTHERS)))
        tasks = max(1, min(len(whole), sizing.maps or max(workers, whole.nbytes // budget)))
        parts = batches.slices(whole, max(1, -(-len(whole) // tasks)))
        encoded = [[bytes(packing.encode(batch)) for batch in batches.slices(part)] for part in parts]
        return Share([Task(argument=blobs) for blobs in encoded], whole.nbytes)


def as_files(data: Any) -> Files | None:
    """The files that an input stands for, unless it holds records."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple | set) and paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return Files(*(sorted(paths, key=os.fspath) if isinstance(paths, set) else paths))
    return data if isinstance(data, Files) else None


def search(files: Files, paths: Sequence[str], guard: OutputGuard, outputs: Sequence[str], copies: Copies) -> Found:
    """Finds the files under `paths`, with the filters of `files`."""

    def own_folder() -> Path:
        return Path(tempfile.mkdtemp(dir=copies.make()))  # the pipes of two inputs may have one name

    def find_in(some: Sequence[str], _: str | None) -> Found:
        output = next(iter(outputs), None)
        found = find(some, output=output, spool=own_folder, include=files.include, exclude=files.exclude)
        return without_descriptions(found, files.reading)

    return guard.search(paths, find_in, outputs)


def given(
    name: str, data: Any, account: Account, copies: Copies, guard: OutputGuard, *, endless: bool, outputs: Sequence[str]
) -> Given:
    if isinstance(data, Files):
        if endless and len(data.paths) == 1 and (data.paths == ["-"] or Path(data.paths[0]).is_fifo()):
            account.tallies[report.FILES] += 1
            guard.protect(data.paths)
            return _Iterated(arriving(data))
        return FoundFiles(data, account, search(data, data.paths, guard, outputs, copies))
    if isinstance(data, pa.RecordBatchReader):
        return _Streamed(data)
    if isinstance(data, list | tuple) or hasattr(data, "__arrow_c_stream__"):
        return _Whole(data)
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        return _Iterated(data)
    raise UsageError(f"the input {name!r} is a {type(data).__name__}; give a list of dicts, an Arrow table or a path")


class _Whole(Given):
    steady = True

    def __init__(self, data: Any) -> None:
        self._data = data

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        if isinstance(self._data, list | tuple):
            return batches.slices(from_records(list(map(as_record, self._data))))
        try:
            table = pa.table(self._data)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            kind = type(self._data).__name__
            raise UsageError(f"a {kind} is no table that Arrow can read ({error}); give a list of dicts") from None
        if not isinstance(self._data, pa.Table):  # the row numbers of a filtered pandas frame are no column
            table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        return batches.adopt(table)


class _Streamed(Given):
    steady = flowing = True

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        for batch in self._reader:
            yield from batches.adopt(batch)


class _Iterated(Given):
    flowing = True

    def __init__(self, records: Iterable[Any]) -> None:
        self._records = records

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        records = map(as_record, self._records)
        return (from_records([record]) for record in records) if promptly else batched(records)


class FoundFiles(Given):
    def __init__(self, files: Files, account: Account, found: Found) -> None:
        self._files, self._account, self.sources = files, account, found.sources
        account.refusals.update(found.refusals)
        account.passed_over += found.passed_over

    def read(self, wanted: Wanted, *, promptly: bool = False) -> Iterator[Batch]:
        """A file is used whole or not at all, so its records wait until it has been read to its end."""
        for source in self.sources:
            context, spool = ReadHere([Piece(source, 0, source.size)], self._account), Spool()
            for batch in read_pieces(context, self._files, wanted):
                spool.add(batch)
            if not context.refused:
                yield from spool

    def share(self, sizing: Sizing, workers: int, budget: int) -> Share:
        tasks = splits.cut(self.sources, self._files.reading, sizing, FINER * workers) or [Task()]
        return Share(tasks, sum(source.size for source in self.sources), self._files)
