"""Keeps a job's totals in the schema metadata of the table that it returns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cluster.arguments import checked
from cluster.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

_KEY = b"cluster.totals"


def with_totals(table: pa.Table, figures: Mapping[str, int | None]) -> pa.Table:
    return table.replace_schema_metadata({**(table.schema.metadata or {}), _KEY: json.dumps(figures)})


@checked
def totals(table: Any) -> dict[str, int | None]:
    """Returns the totals of the job that gave this table, such as `tokens` and `distinct`. `top` does not cut them."""
    metadata = getattr(getattr(table, "schema", None), "metadata", None) or {}
    if _KEY not in metadata:
        raise UsageError("totals: `table` takes the pyarrow.Table that cluster.count returned, and this has no totals")
    return json.loads(metadata[_KEY])
