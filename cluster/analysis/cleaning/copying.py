"""The task that writes the copy. It takes whole files, so that their bytes don't depend on how the input was cut."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.analysis.cleaning import kernels as c
from cluster.analysis.cleaning.documents import whole_text, within
from cluster.analysis.cleaning.exchange import DOCUMENT, Topic, ids_in, removed_by
from cluster.analysis.cleaning.folder import as_json_lines
from cluster.errors import Unreadable
from cluster.inputs import formats, strings
from cluster.inputs.blocks import line_blocks
from cluster.inputs.content import Content
from cluster.inputs.crashes import crash_refused
from cluster.inputs.filesystems.local import CHANGED
from cluster.inputs.kernels import STRING
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.pieces import read_piece
from cluster.inputs.readers import json as json_reader
from cluster.inputs.readers.interface import reader_of
from cluster.inputs.records import arrays, columnar, fields
from cluster.inputs.records.json_values import JsonValues
from cluster.inputs.records.selector import Selector
from cluster.inputs.records.tree import Tree
from cluster.model import Blob, TaskContext
from cluster.output.files import Sink, write_parquet
from cluster.output.lines import Lines, json_text
from cluster.tasks.reading import Untallied


def copy_task(context: TaskContext) -> None:
    """Its argument has the map tasks that have read its files, and each file's name in the copy."""
    job, (tasks, names), drafts = context.settings, context.argument, {}
    marks = defaultdict[str, list[np.ndarray]](list)  # for each piece of a file, which of its records are kept
    for task in tasks:
        removed = removed_by(context, job.removing, task)[:, DOCUMENT]
        for path, ids in ids_in(context, task).items():
            marks[path].append(np.bincount(within(removed, ids) - ids.start, minlength=len(ids)) == 0)
    repeated = None
    if job.steps.repeated_lines:
        from cluster.analysis.cleaning.lines import repeated_lines  # slow to import, for pyarrow.compute

        repeated = repeated_lines(context)

    def copy(piece: OpenPiece) -> Iterator[None]:
        is_kept, name = np.concatenate(marks[piece.source.path]), names[piece.source.path]
        if piece.format.has_fields or is_kept[0]:
            file = _FileCopy(piece, is_kept, repeated, job)
            with crash_refused(piece):
                drafts[as_json_lines(name) if file.is_converted else name] = job.copy.write_draft(file.write)
        yield

    for piece in context.pieces:
        if piece.source.path in marks:
            list(read_piece(cast(TaskContext, Untallied(context)), piece, job.reading, copy))
    context.emit(Topic.DRAFTS.of(0), pickle.dumps(drafts))


class _AllColumns(Selector):
    """Asks for every column of the tables that have the counted fields, as they are stored."""

    keeps_encodings = True

    def leaves(self, schema: pa.Schema) -> list[int] | None:
        self.schema = schema
        return None if super().leaves(schema) is None else list(range(len(columnar.leaves_of(schema))))


class _FileCopy:
    """The kept documents of one file, without the `repeated` lines if there are any."""

    def __init__(self, piece: OpenPiece, is_kept: np.ndarray, repeated: Any, job: Any) -> None:
        self._piece, self._is_kept, self._repeated, self._job = piece, is_kept, repeated, job
        self._request, format = _AllColumns(piece, keep_unwanted=True), piece.format
        self._has_lines = format is formats.LINES or (format.is_json and json_reader.has_lines(Content(piece)))
        self.is_converted = format.has_fields and not (self._has_lines or format is formats.PARQUET)

    def write(self, stream: BinaryIO) -> None:
        piece, compression = self._piece, self._piece.compression
        is_rewritten = piece.format.has_fields and not self._is_untouched()
        if is_rewritten:
            blocks = self._lines() if piece.format is formats.LINES else self._records()
        elif text := self._changed_text():
            blocks = iter([text])
        else:
            blocks, compression = piece.stored(0, piece.source.size), None
        sink = Sink(stream, self._job.copy.name, compression, threads=True)
        if is_rewritten and piece.format is formats.PARQUET:
            first = [*filter(None, [next(blocks, None)])]  # which sets the schema
            write_parquet(chain(first, blocks), self._request.schema, sink, _codec_of(piece))
        else:
            for block in blocks:
                sink.write(block)
        sink.finish()
        if is_rewritten and len(self._is_kept):
            raise Unreadable(CHANGED)

    def _is_untouched(self) -> bool:
        """Whether a file of records can be copied as it is stored. With --encoding, all are written in UTF-8."""
        return bool(self._is_kept.all()) and not (self._repeated or self.is_converted or self._piece.named_as.encoding)

    def _next(self, count: int) -> np.ndarray:
        """Says which of the next records are kept."""
        if count > len(self._is_kept):
            raise Unreadable(CHANGED)
        marks, self._is_kept = np.split(self._is_kept, [count])
        return marks

    def _without_lines(self, texts: pa.Array) -> pa.Array:
        from cluster.analysis.cleaning.lines import TextLines

        return TextLines(texts).without(self._repeated)[0]

    def _changed_text(self) -> Blob | None:
        if not (self._repeated and self._piece.format is formats.TEXT):
            return None
        rest = self._without_lines(text := whole_text(self._piece, self._job.sizing.memory))
        return None if rest == text and not self._piece.named_as.encoding else arrow.buffers_of(rest)[0]

    def _lines(self) -> Iterator[Any]:
        content = Content(self._piece)
        for data, _ in line_blocks(content, content.extent()):
            lines = [line for line in bytes(data).splitlines(keepends=True) if line[0] not in b"\r\n"]
            yield b"".join(compress(lines, self._next(len(lines))))

    def _records(self) -> Iterator[Any]:
        for batch in reader_of(self._piece.format).read(self._piece, self._request):
            if not isinstance(batch, pa.RecordBatch):
                yield self._json(batch)
            elif len(edges := np.flatnonzero(np.diff(self._next(len(batch)), prepend=False, append=False))):
                # Arrow can slice and join arrays of any type, but filter only some.
                kept = self._rows(pa.concat_batches([batch[start:end] for start, end in edges.reshape(-1, 2)]))
                yield from Lines("jsonl").of(kept) if self.is_converted else [kept]

    def _json(self, block: json_reader.JsonBlock) -> Blob:
        parsed, data = block.parse(fields.WantedKeys.of([])), block.data
        kept = np.flatnonzero(parsed.key_numbers == 0)
        kept = kept[self._next(len(kept))]
        lines, copy = np.empty(len(data) + len(kept) + 1, np.uint8), native.load(c.__name__).copy_records
        size = copy(data, len(data), parsed.starts[kept], parsed.ends[kept], len(kept), self._has_lines, lines)
        return self._json_without_lines(lines[:size].data) if self._repeated else lines[:size].data

    def _json_without_lines(self, lines: memoryview) -> bytes:
        """Rewrites the counted strings that have repeated lines, and leaves all other bytes."""
        paths = self._piece.reading.fields
        tree = Tree(parsed := JsonValues(lines, wanted := fields.WantedKeys.of(paths)), wanted)
        values = np.unique(np.concatenate([tree.follow(path).ends for path in paths]))
        values = values[tree.kinds[values] & STRING > 0]
        rests = self._without_lines(texts := tree.scalars(values))
        changed = np.flatnonzero(arrays.lengths_of(rests) < arrays.lengths_of(texts))
        parts, place = list[Blob](), 0
        for value, rest in zip(values[changed], arrow.to_list(arrays.take(rests, changed)), strict=True):
            parts += [lines[place : parsed.starts[value]], json_text(rest.decode(errors="replace")).encode()]
            place = parsed.ends[value]
        return b"".join([*parts, lines[place:]])

    def _rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns the rows of a table with the types of its schema, and without repeated lines."""
        columns, names, schema = batch.columns, batch.schema.names, self._request.schema
        if not self._piece.format.is_typed:
            columns = list(map(strings.mended, columns))
        for path in self._piece.reading.fields if self._repeated else ():
            for key, inner in fields.steps(names, path):
                column = arrays.decoded(columns[names.index(key)])
                if inner or column.type.num_fields or isinstance(column.type, pa.JsonType):
                    raise Unreadable(
                        f"its field {path!r} is nested, and such a table's lines can't be deleted; "
                        "save it as JSON lines, or leave out \0--repeated-lines\0"
                    )
                if arrays.is_string(column.type):
                    rests = self._without_lines(arrays.spelled(column))
                    validity = arrow.bitmap(arrow.present(column))
                    columns[names.index(key)] = arrow.from_buffers(*arrow.buffers_of(rests), validity)
        return pa.RecordBatch.from_arrays(columns, schema=schema)


def _codec_of(piece: OpenPiece) -> str:
    """Returns the compression of a Parquet file's first column, as its writer names it."""
    import pyarrow.parquet as pq

    with piece.seekable() as source:
        metadata = pq.read_metadata(source)
    codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else "NONE"
    return {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec)
