"""`cluster find --overlap`: how many of each phrase's windows occur. A task sends a bit for each window."""

from __future__ import annotations

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.matching import PhraseSink, QueryIndex, shared_index
from cluster.analysis.finding.phrases import PhraseList
from cluster.inputs.texts import read_texts
from cluster.model import Blob, TaskContext


class _OverlapSink(PhraseSink):
    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index)
        self.found = np.zeros(self.index.size, bool)

    def take(self, hits: np.ndarray) -> None:
        self.found[hits[:, f.QUERY]] = True


def task(context: TaskContext) -> None:
    with shared_index(context) as index:
        sink = _OverlapSink(context, index)
        read_texts(context, context.settings.reading, sink)
    if sink.found.any():
        context.emit(0, zlib.compress(np.packbits(sink.found[index.originals]).data, 1))


def columns_from(blobs: Iterable[Blob], phrases: PhraseList) -> list[pa.Array]:
    """Returns any ids, the phrases, their numbers of windows, and how many of those any task found."""
    windows = phrases.queries
    size = int(windows.sum())
    bits = np.zeros(-(-size // 8), np.uint8)
    for blob in blobs:
        bits |= np.frombuffer(zlib.decompress(blob), np.uint8)
    found, starts = np.zeros_like(windows), windows.cumsum() - windows
    found[windows > 0] = np.add.reduceat(np.unpackbits(bits, count=size), starts[windows > 0], dtype=np.int64)
    ids = [phrases.items] if phrases.has_ids else []
    return [*ids, phrases.texts, arrow.from_numbers(windows), arrow.from_numbers(found)]
