"""What a reader is asked for."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from cluster.inputs.records.criteria import Operand
from cluster.inputs.records.fields import require_distinct
from cluster.options.conditions import Condition

UNNAMED = {b"unnamed": b""}  # the metadata of a column whose header is blank


class ReadRequest:
    """What the user of a reader wants of a file. The selector makes one, and so does a graph."""

    fields: Sequence[str] = ()  # the names by which a table's header is known
    conditions: Sequence[tuple[Condition, Operand]] = ()  # rows that fail one need not be read; set by `leaves`
    keeps_encodings = False  # whether dictionaries and views come as they are, rather than decoded
    row: int | None = None  # the number of the latest batch's first row, if the reader knows it

    def leaves(self, schema: pa.Schema) -> Sequence[int] | None:
        """Says which leaves of a table to read, or None for none of its rows. A reader asks before each table.

        Leaves are the columns of scalars, at any depth, numbered in order.
        """
        raise NotImplementedError

    def columns(self, header: Sequence[str]) -> dict[int, str]:
        """Asks `leaves` about a table of strings, and returns the names of the columns to read, by their places."""
        schema = pa.schema(
            pa.field(name or f"column {number}", pa.large_string(), metadata=None if name else UNNAMED)
            for number, name in enumerate(header, 1)
        )
        if (leaves := self.leaves(schema)) is None:
            return {}
        columns = {leaf: schema.field(leaf).name for leaf in leaves or [0]}
        require_distinct(columns.values())
        return columns
