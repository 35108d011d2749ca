"""Changes a few counts of a long ranking without writing it again.

The changes file has up to two rows for a key: one cancels its count in the ranking, and one gives its new count. They
are filed under the row groups where they apply, so that a reader can still fetch any one row group alone.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster.results.building import write_data_file
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.parquet import DataFile, integers
from cluster.results.ranking import COUNTS, StoredRanking

ROW_GROUPS_AT_ONCE = 16  # each search builds a hash table of the changed keys


def with_changes(
    writer: ResultWriter, catalogue: Catalogue, ranking: StoredRanking, differences: Iterable[pa.RecordBatch]
) -> Catalogue:
    """Adds signed `differences` to a ranking that has rows, in a changes file that replaces any earlier one."""
    earlier = [] if ranking.changes is None else ranking.changes.to_batches()
    net = pa.Table.from_batches([*earlier, *differences], COUNTS).group_by("key").aggregate([("count", "sum")])
    net = net.filter(pc.not_equal(net["count_sum"], 0))
    keys = net["key"].combine_chunks()

    old_counts, old_groups, last_rows = _look_up(ranking.base, keys)
    new_counts = old_counts + integers(net["count_sum"])
    new_groups = [bisect_left(last_rows, row) for row in zip((-new_counts).tolist(), keys.to_pylist(), strict=True)]

    counts = np.r_[-old_counts, new_counts]
    slots = np.r_[2 * old_groups, 2 * np.minimum(np.array(new_groups, np.int64), len(last_rows) - 1) + 1]
    order = np.argsort(slots, kind="stable")
    order = order[counts[order] != 0]
    changes = pa.table([pa.concat_arrays([keys, keys]), counts], schema=COUNTS).take(order)
    filled = np.bincount(slots[order], minlength=2 * len(last_rows)).tolist()
    cancelled, added = filled[::2], filled[1::2]
    return replace(
        catalogue,
        changes=write_data_file(writer, "ranking", changes) if len(changes) else None,
        changed_rows=tuple(zip(cancelled, added, strict=True)) if len(changes) else (),
        distinct=ranking.base.rows + sum(added) - sum(cancelled),
    )


def _look_up(base: DataFile, keys: pa.Array) -> tuple[np.ndarray, np.ndarray, list[tuple[int, str]]]:
    """Finds each key's count (0 if absent) and row group, and each row group's last row in a form that sorts."""
    counts, rows = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    last_rows = []
    for first in range(0, len(base.sizes), ROW_GROUPS_AT_ONCE):
        row_groups = range(first, min(first + ROW_GROUPS_AT_ONCE, len(base.sizes)))
        table, start = base.read(row_groups), base.starts[first]
        stored = integers(table["count"])
        which = pc.index_in(table["key"], keys).fill_null(-1).to_numpy()
        found = np.flatnonzero(which >= 0)
        counts[which[found]], rows[which[found]] = stored[found], found + start
        for last in (base.starts[row_group + 1] - 1 - start for row_group in row_groups):
            last_rows.append((-int(stored[last]), table["key"][last].as_py()))
    return counts, np.searchsorted(base.starts, rows, "right") - 1, last_rows
