"""Writes tables, in the format that a file's name asks for."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO

from cluster import config
from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.inputs.filesystems import store
from cluster.inputs.filesystems.urls import is_url
from cluster.output import disk
from cluster.output.figures import counted
from cluster.output.target import kind_of, replaced_size, whole_file, write_errors

if TYPE_CHECKING:
    import pyarrow as pa

ROW_GROUP_BYTES = 32 * MIB
MOST_THREADS = 4  # that compress one file; reading it can't feed more
GZIP_LEVEL = 4  # higher ones take far longer, and gain little
_NO_ROWS = re.compile(rb"((\w+,)+count(,\w+)*)?\s*")  # nothing, or only the header of a ranking as CSV


def write_file(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: str | os.PathLike[str], *, header: bool = False
) -> list[str]:
    """Writes the file whole or not at all, and returns notes for the user. `header` gives a TSV a row of names."""
    path = os.fspath(path)
    format, codec = kind_of(path)
    with whole_file(path) as stream:
        guarded = write_table(batches, schema, Sink(stream, path, codec), format, header)
    if not guarded:
        return []
    cells = counted(guarded, "cell")
    return [f"{path}: put a ' before {cells} that a spreadsheet could run as a formula; the other formats are exact"]


def holds_rows(path: str) -> bool:
    """Says whether replacing the file would lose anything. One that can't be read is taken to hold rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with suppress(OSError, ValueError, Unreadable):
        format, codec = kind_of(path)
        # A table with no rows is far shorter.
        stored = (store if is_url(path) else disk).read(path, 0, min(replaced_size(path) or 0, MIB))
        start = pa.input_stream(pa.py_buffer(stored), codec).read(MIB)
        if start and format == "parquet":
            return pq.read_metadata(pa.BufferReader(start)).num_rows > 0
        return not _NO_ROWS.fullmatch(start)
    return True


def write_tsv(batches: Iterable[pa.RecordBatch], stream: BinaryIO, header: list[str] | None = None) -> None:
    _write_lines(batches, "tsv", header, Sink(stream, "the output"))


def write_table(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, sink: Sink, format: str, header: bool = False
) -> int:
    """Writes the rows and finishes the sink. Returns how many cells were guarded against a spreadsheet."""
    if format != "parquet":
        is_named = format == "csv" or (format == "tsv" and header)
        return _write_lines(batches, format, schema.names if is_named else None, sink)
    write_parquet(batches, schema, sink)
    sink.finish()
    return 0


def _write_lines(batches: Iterable[pa.RecordBatch], format: str, header: list[str] | None, sink: Sink) -> int:
    from cluster.output.lines import Lines

    lines = Lines(format)
    if header:
        sink.write(lines.header(header))
    for batch in batches:
        for block in lines.of(batch):
            sink.write(block)
    sink.finish()
    return int(lines.guarded[0])


def write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, sink: Sink, codec: str = "zstd") -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetWriter(pa.PythonFile(sink, "w"), schema, compression=codec) as writer:
        try:
            for group in row_groups(batches):
                writer.write_table(group)
        except BaseException:
            sink.abandoned = True  # a footer would make what has gone down a pipe pass for the whole
            raise


def row_groups(batches: Iterable[pa.RecordBatch], most_rows: int = sys.maxsize) -> Iterator[pa.Table]:
    """Repacks the rows into tables of a row group's size, none of them empty."""
    import pyarrow as pa

    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        while len(batch):
            held.append(batch[: most_rows - rows])
            batch = batch[len(held[-1]) :]
            rows, size = rows + len(held[-1]), size + held[-1].nbytes
            if rows == most_rows or size >= ROW_GROUP_BYTES:
                yield pa.Table.from_batches(held)
                held, rows, size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


class Sink:
    """Compresses if asked, and turns a failed write into a message. Only `finish` ends the compressed stream."""

    closed = False  # Arrow asks

    def __init__(self, stream: BinaryIO, name: str, codec: str | None = None, *, threads: bool = False) -> None:
        self._stream, self._name = stream, name
        self._compressor = _compressor(codec, threads) if codec else None
        self.abandoned = False

    def write(self, data: bytes | memoryview) -> None:
        if not self.abandoned:
            self._put(self._compressor.compress(data) if self._compressor else data)

    def finish(self) -> None:
        if self._compressor:
            self._put(self._compressor.flush())
        with write_errors(self._name):
            self._stream.flush()

    def _put(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        with write_errors(self._name):
            while rest:  # an unbuffered stream may take only a part
                rest = rest[self._stream.write(rest) :]


def _compressor(codec: str, threads: bool) -> Any:
    """Takes a value of `formats.COMPRESSIONS`. With `threads`, zstd works beside the caller."""
    if codec in ("bzip2", "xz"):
        import bz2
        import lzma

        return bz2.BZ2Compressor() if codec == "bzip2" else lzma.LZMACompressor()
    if codec == "gzip":
        from zlib_ng import zlib_ng

        return zlib_ng.compressobj(GZIP_LEVEL, wbits=16 + zlib_ng.MAX_WBITS)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    parameter = zstd.CompressionParameter
    # Any number of threads but 0 gives the same bytes.
    workers = min(config.cores(), MOST_THREADS, parameter.nb_workers.bounds()[1]) if threads else 0
    return zstd.ZstdCompressor(options={parameter.checksum_flag: 1, parameter.nb_workers: workers})
