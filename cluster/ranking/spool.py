"""Counts that wait on disk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cluster.blobs.spill import Spill
from cluster.model import Blob
from cluster.ranking.counts import Counts
from cluster.ranking.shuffle import pack, unpack


class Spool:
    """Chunks in a temporary file, to be read once."""

    def __init__(self, chunks: Iterable[Counts] = ()) -> None:
        self._spill = Spill("the counts that outgrew --memory")
        self._places = [self._spill.write(pack(chunk)) for chunk in chunks]

    def append(self, blob: Blob) -> None:
        self._places.append(self._spill.write(blob))

    def __iter__(self) -> Iterator[Counts]:
        yield from map(unpack, map(self._spill.read, self._places))
        self._spill.close()
