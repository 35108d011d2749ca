"""Flat tables, whose columns are known at the start and hold strings: CSV, spreadsheets, WARC and lines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa

from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import fields

UNNAMED = {b"unnamed": b""}  # the metadata of a column whose header is blank


class FlatTable(ABC):
    """Rows under a header. A column whose header is blank is called by its place."""

    def __init__(self, header: Sequence[str]) -> None:
        self.names = [name or f"column {number}" for number, name in enumerate(header, 1)]
        self.schema = pa.schema(
            pa.field(name, pa.large_string(), metadata=None if cell else UNNAMED)
            for name, cell in zip(self.names, header, strict=True)
        )

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yields the named columns of each row that is not blank, as large strings. A short row has nulls."""

    def places(self, names: Sequence[str]) -> list[int]:
        wanted = set(names)
        fields.require_distinct([name for name in self.names if name in wanted])
        return [place for place, name in enumerate(self.names) if name in wanted]

    def read(self, request: ReadRequest) -> Iterator[pa.RecordBatch]:
        if (leaves := request.leaves(self.schema)) is not None:
            yield from self.batches([self.names[leaf] for leaf in leaves or [0]])
