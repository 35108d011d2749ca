"""Keeps any number of batches, in memory and then in a temporary file."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from cluster.blobs.spill import Place, Spill
from cluster.config import MIB
from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch

HELD_IN_MEMORY = 128 * MIB  # the rest go to an unnamed temporary file


class BatchStore:
    """A list of batches that spills to disk. Each is read back with the columns and types of all."""

    def __init__(self, schema: pa.Schema = batches.NO_COLUMNS, memory: int | None = None) -> None:
        self.schema, self._memory = schema, memory or HELD_IN_MEMORY
        self._kept: list[Batch | Place] = []
        self.weight = 0
        self._spill: Spill | None = None

    def add(self, batch: Batch) -> None:
        self.schema = batches.widen(self.schema, batch.schema)
        self.weight += batches.weight(batch)
        if len(batch):
            self._kept.append(batch if self.weight <= self._memory else self._spilled(batch))

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int) -> Batch:
        kept = self._kept[index]
        if isinstance(kept, Place):
            assert self._spill
            kept = packing.decode(self._spill.read(kept))
        return batches.conform(kept, self.schema)

    def __iter__(self) -> Iterator[Batch]:
        """Ends with an empty batch if there is no other, so that the columns are known."""
        return map(self.__getitem__, range(len(self))) if self._kept else iter([batches.concat([], self.schema)])

    def _spilled(self, batch: Batch) -> Place:
        self._spill = self._spill or Spill("records")
        return self._spill.write(packing.encode(batch))
