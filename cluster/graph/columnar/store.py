"""Keeps any number of batches, in memory and then in a temporary file."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from cluster.blobs.spill import SpillBuffer
from cluster.config import MIB
from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch

HELD_IN_MEMORY = 128 * MIB  # the rest go to an unnamed temporary file


class BatchStore:
    """A list of batches that spills to disk. Each is read back with the columns and types of all."""

    def __init__(self, schema: pa.Schema = batches.NO_COLUMNS, memory: int | None = None) -> None:
        self.schema, self.weight = schema, 0
        self._kept = SpillBuffer("records", packing.decode, memory or HELD_IN_MEMORY)

    def add(self, batch: Batch) -> None:
        self.schema = batches.widen(self.schema, batch.schema)
        self.weight += (weight := batches.weight(batch))
        if len(batch):
            self._kept.add(batch, weight, packing.encode)

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int) -> Batch:
        return batches.conform(self._kept[index], self.schema)

    def __iter__(self) -> Iterator[Batch]:
        """Ends with an empty batch if there is no other, so that the columns are known."""
        return map(self.__getitem__, range(len(self))) if self._kept else iter([batches.concat([], self.schema)])
