"""`cluster find --overlap`: how many of each phrase's windows occur. A task sends a bit for each window."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.analysis.finding.matching import Lookup, PhraseSink, QueryIndex
from cluster.model import Job, TaskContext


class OverlapSearch(Lookup):
    """Gives each phrase's number of windows, and how many of those any task found."""

    verb = "touched"

    def schema(self) -> pa.Schema:
        text, number = pa.large_string(), pa.int64()
        columns = pa.schema({"id": text, "phrase": text, "windows": number, "found": number})
        return columns if self.phrases.has_ids else columns.remove(0)

    def collect(self, job: Job) -> Any:
        windows = self.phrases.queries
        bits = np.zeros(-(-windows.sum() // 8), np.uint8)
        for blob in job.read("find", 0):
            bits |= np.frombuffer(zlib.decompress(blob), np.uint8)
        found, starts = np.zeros_like(windows), windows.cumsum() - windows
        found[windows > 0] = np.add.reduceat(np.unpackbits(bits), starts[windows > 0], dtype=np.int64)
        ids = [self.phrases.items] if self.phrases.has_ids else []
        return [pa.record_batch([*ids, self.phrases.texts, *map(arrow.from_numbers, (windows, found))], self.schema())]


class _OverlapSink(PhraseSink):
    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index)
        self._found = np.zeros(index.size, bool)

    def take(self, hits: np.ndarray) -> None:
        self._found[hits["query"]] = True

    def finish(self) -> None:
        if self._found.any():
            self.context.emit(0, zlib.compress(np.packbits(self._found[self.index.originals]).data, 1))


task = _OverlapSink.run_task
