"""Gives the statistics in a Parquet footer. If those are damaged, pyarrow aborts the process that asks for them."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from typing import Any


def extract(data: bytes, groups: Sequence[int], leaf: int) -> Iterator[tuple[int | None, list[Any]]]:
    """Yields for each row group a leaf's number of nulls, and its least and greatest values, as far as they are known.

    `data` is the footer as the reader has pickled it.
    """
    footer = pickle.loads(data)
    for chunk in (footer.row_group(group).column(leaf) for group in groups):
        if chunk.physical_type != footer.schema.column(leaf).physical_type or (found := chunk.statistics) is None:
            yield None, []
        else:
            yield found.null_count, [found.min_raw, found.max_raw] if found.has_min_max else []
