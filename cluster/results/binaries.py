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
        if len(suspects) > len(self):
            suspects = [source for source in suspects if self._is_binary(source)]
        binary = {source.name for source in suspects}
        return index.filter([name not in binary for name in index["name"].to_pylist()])

    def _is_binary(self, source: Source) -> bool:
        from cluster.inputs.content import content_of
        from cluster.inputs.files import open_here
        from cluster.inputs.visit import Binary, Visit

        try:
            with (
                closing(open_here(source)) as file,
                content_of(Visit(Piece(source, 0, source.size), self.reading, file, lambda size: None)),
            ):
                return False
        except Binary:
            return True
        except Unreadable:  # Parquet, or changed since it was counted
            return False
