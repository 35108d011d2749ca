"""Batches that wait to be read, however many they are."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from cluster.config import MIB
from cluster.errors import ClusterError
from cluster.graph import batches, packing
from cluster.graph.batches import Batch

HELD_IN_MEMORY = 128 * MIB  # the rest go to an unnamed temporary file


class Spool:
    """Gives each batch back with the columns and types of all."""

    def __init__(self, schema: pa.Schema = batches.NO_COLUMNS, memory: int | None = None) -> None:
        self.schema, self._memory = schema, memory or HELD_IN_MEMORY
        self._kept: list[Batch | tuple[int, int]] = []  # a batch, or its length and offset in the file
        self._size = 0
        self._file: IO[bytes] | None = None

    def add(self, batch: Batch) -> None:
        self.schema = batches.widen(self.schema, batch.schema)
        self._size += batch.nbytes
        if len(batch):
            self._kept.append(batch if self._size <= self._memory else self._spill(batch))

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int) -> Batch:
        kept = self._kept[index]
        if isinstance(kept, tuple):
            assert self._file
            kept = packing.decode(os.pread(self._file.fileno(), *kept))
        return batches.conform(kept, self.schema)

    def __iter__(self) -> Iterator[Batch]:
        """Ends with an empty batch if there is no other, so that the columns are known."""
        return map(self.__getitem__, range(len(self))) if self._kept else iter([batches.concat([], self.schema)])

    def _spill(self, batch: Batch) -> tuple[int, int]:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.tell()
            size = self._file.write(packing.encode(batch))
            self._file.flush()
        except OSError as error:
            folder = tempfile.gettempdir()
            raise ClusterError(f"can't keep records in {folder}: {error.strerror}; make room, or set TMPDIR") from None
        return size, offset
