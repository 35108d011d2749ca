"""Writes a result's Parquet data files, each once, and reads them a row group at a time."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cluster import arrow
from cluster.errors import ClusterError
from cluster.output.files import row_groups
from cluster.results import disk
from cluster.results.catalogue import Damaged, unreadable

# A row group is the least that can be read: small enough for a page to come at once, large enough to compress well.
ROW_GROUP_ROWS = 65_536


class DataFile:
    """An open file of a result. It stays readable after a later version has removed it. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            file = self._open()
        self._file: pq.ParquetFile | None = file
        metadata, self.schema = file.metadata, file.schema_arrow
        self.sizes = [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
        self.starts = [0, *accumulate(self.sizes)]
        self.rows = self.starts[-1]
        self._lock = threading.Lock()

    def read(self, number: int | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """Reads one row group, or all of them."""
        with self._explained(), self._lock:
            try:
                file = self._file or self._open()
            except FileNotFoundError:
                raise ClusterError(
                    f"the result {self.path.parent.name} changed while it was read; try again, "
                    "or raise the limit on open files (`ulimit -n`) so that all the results can be held open"
                ) from None
            return file.read(columns) if number is None else file.read_row_group(number, columns)

    def release(self) -> None:
        """Closes the file. From now on each read opens it, and fails if a later version has removed it."""
        self._file = None

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for number in range(len(self.sizes)):
            yield from self.read(number, columns).to_batches()

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(pa.OSFile(os.fsencode(self.path)), page_checksum_verification=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns a failed read into a message. Only a missing file or wrong bytes (with no errno) are damage."""
        folder = self.path.parent
        try:
            yield
        except MemoryError:
            raise unreadable(folder, errno.ENOMEM) from None
        except (OSError, pa.ArrowInvalid) as error:
            if (number := getattr(error, "errno", None)) not in (None, errno.ENOENT):
                raise unreadable(folder, number) from None
            raise Damaged(folder.name, f"{self.path.name}: {str(error).splitlines()[0]}") from None


def write(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], *, durable: bool = True) -> int:
    """Writes a new file, syncs it if `durable`, and returns the number of rows."""
    rows = 0
    with path.open("xb") as file:
        repetitive = [name for name in schema.names if name not in ("key", "name", "stamp")]
        with pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=repetitive,
            write_statistics=repetitive,
            write_page_checksum=True,
        ) as writer:
            for row_group in row_groups(batches, ROW_GROUP_ROWS):
                writer.write_table(row_group if row_group.schema == schema else row_group.cast(schema))
                rows += len(row_group)
        file.flush()
        if durable:
            disk.flush(file.fileno())
    return rows


def integers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Views an int64 column without nulls as a numpy array. Arrow's own `to_numpy` would import pandas."""
    return arrow.numbers_of(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
