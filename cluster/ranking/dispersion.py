"""Adds the column `dispersion`, Gries's DP, to a ranking's final rows.

A key's shares of the groups add up to 1, as do the groups' shares of all tokens. So half the sum of their differences
is the sum of the positive ones, and groups that lack the key need no row.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.blobs.spill import SpillBuffer
from cluster.model import GroupTotals
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.marginals import totals_by_row
from cluster.ranking.runs import spilled
from cluster.ranking.shuffle import pack

_ONE = 2.0**62  # shares are summed as whole numbers, so their order does not matter
_FEW_KEYS = 1 << 12  # for so few, it pays to drop the other keys' rows first


def with_dispersion(
    shown: Iterable[pa.RecordBatch], grouped: Iterable[pa.RecordBatch], totals: GroupTotals, place: int, memory: int
) -> Iterator[pa.RecordBatch]:
    """Inserts the column at `place`. `grouped` is the whole ranking of each group."""
    batches = SpillBuffer("the counts that outgrew \0--memory\0", pickle.loads, memory // 16)
    for batch in filter(len, shown):
        batches.add(batch, batch.get_total_buffer_size(), pickle.dumps)
    if len(batches) == 1 and len(batches[0]) <= _FEW_KEYS:
        import pyarrow.compute as pc

        grouped = (rows.filter(pc.is_in(rows["key"], batches[0]["key"])) for rows in grouped)
    tokens, cells = sum(totals.values()), spilled()
    for rows in map(Counts.from_arrow, filter(len, grouped)):
        groups, lengths = rows.group_runs()
        sizes = np.repeat([totals[group, None] for group in groups], lengths)
        cells.spill(pack(Counts(None, rows.keys, rows.counts, sizes)))

    def keys() -> Iterator[Counts]:
        return (Counts(None, Strings.from_arrow(batch["key"]), np.zeros(len(batch), np.int64)) for batch in batches)

    def excesses() -> Iterator[Counts]:
        for counts, rows in zip(totals_by_row(cells.__iter__, memory), cells.drain(), strict=True):
            excess = rows.counts / counts - rows.columns[1] / tokens
            yield from rows.with_columns((excess * _ONE).astype(np.int64)).where(excess > 0)

    positive = spilled(excesses())
    for batch, sums in zip(batches, totals_by_row(lambda: chain(keys(), positive), memory), strict=False):
        yield batch.add_column(place, "dispersion", arrow.from_numbers(sums / _ONE))
