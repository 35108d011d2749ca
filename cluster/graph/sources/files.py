"""Reads the records of files, through the readers of `submit`."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Unpack

import pyarrow as pa

from cluster.arguments import checked
from cluster.errors import Refusal, UsageError
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.records import Record, from_records
from cluster.graph.columnar.values import TEXT, StepError
from cluster.graph.operators.base import OTHERS, Wanted
from cluster.inputs.discovery.search import PathLike
from cluster.inputs.filesystems.growing import open_alone
from cluster.inputs.filesystems.urls import concealed, is_url
from cluster.inputs.formats import type_of
from cluster.inputs.naming import before_wildcards, folder_fields
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import fields
from cluster.model import OpenFile, Piece, Source, Task, TaskContext
from cluster.options import FileOptions, Reading
from cluster.options.values import checked_value
from cluster.tasks.context import Context


@checked
class Files:
    """Files, folders or globs, with the options that `cluster submit` has for reading them.

    `name_column` adds a column with the name of each record's file. With `whole_files`, a file that holds no
    records is one record: its name as `id`, and its `text`.
    """

    def __init__(
        self,
        *paths: PathLike,
        name_column: str | None = None,
        whole_files: bool = False,
        **options: Unpack[FileOptions],
    ) -> None:
        self.paths = [concealed(os.fspath(path)) for path in paths]
        # The folders that lead to a data set are seldom meant as its columns.
        self.typed_fields = {key for path in self.paths for key in folder_fields(before_wildcards(path))}
        self.reading = Reading.of(options)
        self.include, self.exclude = (checked_value(name, options.get(name) or ()) for name in ("include", "exclude"))
        self.name_column, self.whole_files = name_column, whole_files


@dataclass
class InputSummary:
    """The files that a run has refused, and its tallies."""

    refusals: set[Refusal] = field(default_factory=set)
    tallies: Counter[str] = field(default_factory=Counter)


def read_pieces(context: TaskContext, files: Files, wanted: Wanted) -> Iterator[Batch]:
    read = _read_pieces(context, files, wanted)
    # Each whole file comes as a batch of one record, and a batch costs every step some time.
    return batches.chunks(read, batches.BATCH_BYTES // 4) if files.whole_files else read


def _read_pieces(context: TaskContext, files: Files, wanted: Wanted) -> Iterator[Batch]:
    from cluster.inputs.pieces import read_piece  # slow to import, and a submitter may never read
    from cluster.inputs.records.rows import records_in

    named = sorted(wanted - OTHERS - {files.name_column})
    everything = wanted >= OTHERS or not named

    def read(piece: OpenPiece) -> Iterator[Batch]:
        given = folder_fields(piece.source.name.rpartition("/")[0])
        keys = {name: key for name in named if (key := fields.match(given, name))}
        others = {key: key for key in given if everything and key not in {*files.typed_fields, *keys.values()}}
        for records in records_in(piece, None if everything else named, files.whole_files):
            for batch in [from_records(records)] if isinstance(records, list) else batches.adopt(records):
                batch = _respelled(batch, named) if everything else batch
                for name, key in (others | keys).items():
                    batch = _with_default(batch, name, given[key], has_schema=not piece.format.is_json)
                if files.name_column is not None:
                    names = pa.repeat(pa.scalar(piece.source.name, TEXT), len(batch))
                    batch = batches.with_column(batch, files.name_column, names)
                yield batch

    for each in context.pieces:
        yield from read_piece(context, each, files.reading, read)


def _with_default(batch: Batch, name: str, value: str | None, *, has_schema: bool) -> Batch:
    """Adds a folder's field if the records lack it. Without a schema, it also fills the nulls among their strings."""
    key = fields.match(batch.schema.names, name)
    own = batch[key] if key else pa.nulls(len(batch))
    if (key and has_schema) or own.type not in (TEXT, pa.null()):
        return batch
    return batches.with_column(batch, key or name, own.cast(TEXT).fill_null(pa.scalar(value, TEXT)))


def _respelled(batch: Batch, named: Sequence[str]) -> Batch:
    """Renames each column that a step names in another letter case, or without its spaces, to that name."""
    others = [name for name in batch.schema.names if name not in named]
    matches = {fields.match(others, name): name for name in named if name not in batch.schema.names}
    return batch.rename_columns([matches.get(name, name) for name in batch.schema.names]) if matches else batch


class DirectContext(Context):
    """A task context for reading pieces in the submitter, outside any job."""

    def __init__(self, pieces: Sequence[Piece], summary: InputSummary) -> None:
        super().__init__("here", (0, 0), Task(pieces), None, ())
        self._summary, self.refused = summary, False

    def open(self, source: Source) -> OpenFile:
        return self.open_remote(source) if is_url(source.path) else open_alone(source)

    def refuse(self, source: Source, reason: str, *, partly_used: bool) -> None:
        self._summary.refusals.add(Refusal(source.name, reason))
        self.refused = True

    def tally(self, name: str, amount: int = 1) -> None:
        self._summary.tallies[name] += amount


def read_endless(files: Files) -> Iterator[Record]:
    """Yields the lines of a pipe as they come. The readers of files would wait for its end."""
    from cluster.inputs.readers.json import opens_with_record  # slow to import, and a submitter may never read
    from cluster.inputs.records.rows import records_on_line

    (path,), reading = files.paths, files.reading
    named_as = type_of(Source(path, path, 0, ()), reading)
    format, undecided = named_as.format.name, not named_as.forced
    if format not in ("text", "jsonl"):
        raise UsageError(f"an endless pipe is read as text or jsonl, not as {format}")
    file = sys.stdin.fileno() if path == "-" else path
    errors = "replace" if reading.lenient else "strict"
    name = {} if files.name_column is None else {files.name_column: path}
    try:
        with open(file, encoding=named_as.encoding or "utf-8-sig", errors=errors, closefd=path != "-") as lines:
            for number, line in enumerate(lines, 1):
                if undecided and line.strip():
                    is_record = line.lstrip().startswith("{") and opens_with_record(line.encode())
                    format, undecided = "jsonl" if is_record else format, False
                if format == "text":
                    yield {"text": line.removesuffix("\n")} | name
                elif line.strip():
                    try:
                        yield from (record | name for record in records_on_line(line))
                    except ValueError as error:
                        if not reading.lenient:
                            problem = f"line {number:,} is no JSON record ({error})"
                            raise StepError(f"{problem}; \0--lenient\0 skips it") from None
    except UnicodeError as error:
        raise StepError(f"{error}; give \0--encoding\0, or \0--lenient\0") from None
