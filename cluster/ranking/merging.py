"""The client's merge of what the reducers send."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from cluster.options import Rows, Rule
from cluster.ranking.filtering import select


def merge(
    runs: Sequence[Iterable[pa.RecordBatch]], rows: Rows, *, rule: Rule, grouped: bool
) -> Iterator[pa.RecordBatch]:
    """The final rows, from the runs of reducers that were given the same `rows`."""
    return select(chain.from_iterable(runs), rows, rule=rule, grouped=grouped)
