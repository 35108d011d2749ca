"""The binary files that a count passed over. They were among its sources, but are no part of its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import pyarrow as pa

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.model import Piece, Source
from cluster.options import Reading
from cluster.results.parquet import integers


@dataclass(frozen=True)
class BinaryFiles:
    """Workers only tally them. Which they were follows from which files gave no row."""

    tallies: Mapping[str, int] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)

    def __len__(self) -> int:
        return self.tallies.get(report.BINARY_FILES, 0)

    def text_bytes(self, sources: Sequence[Source]) -> int:
        """The size of the other sources."""
        return self.tallies.get(report.BYTES, 0) if self else sum(source.size for source in sources)

    def unlisted(self, index: pa.Table, sources: Sequence[Source]) -> pa.Table:
        """The index of these sources, without the binary ones."""
        if not (self and sources):
            return index
        wordless = set(index.filter(integers(index["rows"]) == 0)["name"].to_pylist())
        suspects = [source for source in sources if source.size and source.name in wordless]
        binary = self._binary_among(suspects)
        return index.filter([name not in binary for name in index["name"].to_pylist()])

    def _binary_among(self, suspects: Sequence[Source]) -> set[str]:
        """Reads only until the others are found, which are mostly few and small. In doubt, a file is not binary."""
        binary, changed = {source.name for source in suspects}, set()
        for source in sorted(suspects, key=lambda source: source.size):
            if len(binary) <= len(self):
                break
            try:
                if not self._is_binary(source):
                    binary.remove(source.name)
            except Unreadable:
                changed.add(source.name)
        return binary if len(binary) <= len(self) else binary - changed

    def _is_binary(self, source: Source) -> bool:
        """Raises Unreadable if it is no longer the file that was counted."""
        from cluster.inputs.content import content_of
        from cluster.inputs.files import open_here
        from cluster.inputs.visit import Binary, Visit

        with closing(open_here(source)) as file:
            visit = Visit(Piece(source, 0, source.size), self.reading, file, lambda size: None)
            try:
                with content_of(visit):
                    return False
            except Binary:
                return True
            except Unreadable:  # Parquet
                return False
