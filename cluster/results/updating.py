"""Replaces and removes the tables of some files in a result that is by file, at a cost that follows the change."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster.model import Source
from cluster.results.building import add_tables, columns_of, with_sum, write_data_file
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.index import INDEX
from cluster.results.parquet import DataFile, integers
from cluster.results.ranking import StoredRanking
from cluster.results.snapshot import Snapshot

# A ranking up to this long is written again in about a tenth of a second. A longer one is amended until its changes
# reach the same length.
FEW_ROWS = 200_000
MOST_TABLES = 8  # a reader opens them all
GROWTH = 4  # tables are merged with those of about their size, so a row is rewritten only a few times
ROW_GROUPS_AT_ONCE = 16  # each search builds a hash table of the changed keys


class FileCounts(NamedTuple):
    """The tables that one job counted, one for each file."""

    batches: Iterable[pa.RecordBatch]  # sorted, with the file's name as the group
    sources: Sequence[Source]  # those that were not refused
    binaries: Collection[str] = ()  # the names of those that were passed over


def updated(
    writer: ResultWriter,
    old: Snapshot | None,
    settings: Catalogue,
    removed: Collection[str],
    counted: Sequence[FileCounts],
    memory: int,
) -> Catalogue:
    """Writes the data files of the next version, and returns its catalogue for the caller to commit."""
    catalogue = old.catalogue if old else settings
    index = old.index.table if old else INDEX.empty_table()
    leaving = among(index, [*removed, *(source.name for count in counted for source in count.sources)])
    indexes, added = [index.filter(~leaving)], []
    for count in counted:
        sizes = {source.name: source.size for source in count.sources if source.name not in count.binaries}
        catalogue, arrived = add_tables(writer, catalogue, count.batches, sizes)
        indexes.append(arrived)
        added.append(DataFile(writer.folder / catalogue.tables[-1]))

    names = columns_of(catalogue, grouped=False).names
    arriving = chain.from_iterable(file.slices(0, file.rows, names) for file in added)
    if old is None:
        catalogue = with_sum(writer, catalogue, arriving, memory)
    elif rows := int(integers(index["rows"])[leaving].sum()) + sum(file.rows for file in added):
        gone = old.tables(leaving, names)
        negated = (pa.record_batch([batch["key"], *map(pc.negate, batch.columns[1:])], names) for batch in gone)
        differences = chain(negated, arriving)
        if old.total.base.rows > FEW_ROWS >= rows + len(old.total.changes or ()):
            catalogue = with_changes(writer, catalogue, old.total, differences)
        else:
            catalogue = with_sum(writer, catalogue, chain(old.total.unsorted(), differences), memory)
    return _with_index(writer, catalogue, pa.concat_tables(indexes))


def compacted(writer: ResultWriter, old: Snapshot) -> Catalogue | None:
    """Writes a version with the same counts in fewer or smaller files. Returns None if that is not worth it."""
    index, catalogue = old.index, old.catalogue
    numbers = integers(index.table["table"])
    merging = worth_merging(_live_rows(index.table, catalogue), [old.file(name).rows for name in catalogue.tables])
    if not merging:
        return None
    moving = np.isin(numbers, merging)
    rows = old.tables(moving, columns_of(catalogue, grouped=True).names)
    catalogue, moved = add_tables(writer, catalogue, rows, index.sizes(moving))
    return _with_index(writer, catalogue, pa.concat_tables([index.table.filter(~moving), moved]))


def worth_merging(live: Sequence[int], stored: Sequence[int]) -> list[int]:
    """Chooses the tables that are mostly dead rows and, if there are too many tables, the small ones."""
    merging = {number for number in range(len(live)) if 2 * live[number] < stored[number]}
    if len(live) > MOST_TABLES:
        total = 0
        for place, number in enumerate(sorted(range(len(live)), key=live.__getitem__)):
            if place > len(live) - MOST_TABLES and live[number] > GROWTH * total:
                break
            merging.add(number)
            total += live[number]
    return sorted(merging)


def among(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Returns a mask of the rows that have one of these names."""
    return pc.is_in(table["name"], pa.array(names, pa.large_string())).to_numpy()


def _with_index(writer: ResultWriter, catalogue: Catalogue, index: pa.Table) -> Catalogue:
    """Writes the index, takes the totals from it, and drops the tables of which it uses no row."""
    used = np.array(_live_rows(index, catalogue), bool)
    renumbered = np.where(integers(index["rows"]) > 0, np.r_[0, np.cumsum(used)][integers(index["table"])], 0)
    index = index.set_column(INDEX.get_field_index("table"), "table", [renumbered]).sort_by("name")
    return replace(
        catalogue,
        index=write_data_file(writer, "index", index),
        tables=tuple(name for name, is_used in zip(catalogue.tables, used, strict=True) if is_used),
        files=len(index),
        tokens=int(integers(index["tokens"]).sum()),
        input_bytes=int(integers(index["input_bytes"]).sum()),
    )


def _live_rows(index: pa.Table, catalogue: Catalogue) -> list[int]:
    numbers, rows = integers(index["table"]), integers(index["rows"])
    return [int(rows[numbers == number].sum()) for number in range(len(catalogue.tables))]


def with_changes(
    writer: ResultWriter, catalogue: Catalogue, ranking: StoredRanking, differences: Iterable[pa.RecordBatch]
) -> Catalogue:
    """Adds signed `differences` to a long ranking without writing it again, in a changes file that replaces any other.

    That has up to two rows for a key: one cancels its count in the ranking, and one gives its new count. They are filed
    under the row groups where they apply, so that a reader can still fetch any one row group alone.
    """
    earlier = [] if ranking.changes is None else ranking.changes.to_batches()
    names = ranking.schema.names[1:]  # the count, and any documents
    net = pa.Table.from_batches([*earlier, *differences], ranking.schema).group_by("key")
    net = net.aggregate([(name, "sum") for name in names])
    amounts = np.array([integers(net[f"{name}_sum"]) for name in names])
    keys, amounts = net["key"].combine_chunks().filter(changed := amounts.any(axis=0)), amounts[:, changed]

    old, old_groups, last_rows = _look_up(ranking.base, keys)
    new = old + amounts
    new_groups = [bisect_left(last_rows, row) for row in zip((-new[0]).tolist(), keys.to_pylist(), strict=True)]

    numbers = np.hstack([-old, new])
    slots = np.r_[2 * old_groups, 2 * np.minimum(np.array(new_groups, np.int64), len(last_rows) - 1) + 1]
    order = np.argsort(slots, kind="stable")
    order = order[numbers[0, order] != 0]
    changes = pa.table([pa.concat_arrays([keys, keys]), *numbers], schema=ranking.schema).take(order)
    filled = np.bincount(slots[order], minlength=2 * len(last_rows)).tolist()
    cancelled, added = filled[::2], filled[1::2]
    return replace(
        catalogue,
        changes=write_data_file(writer, "ranking", changes) if len(changes) else None,
        changed_rows=tuple(zip(cancelled, added, strict=True)) if len(changes) else (),
        distinct=ranking.base.rows + sum(added) - sum(cancelled),
    )


def _look_up(base: DataFile, keys: pa.Array) -> tuple[np.ndarray, np.ndarray, list[tuple[int, str]]]:
    """Finds each key's numbers (0 if absent) and row group, and each row group's last row in a form that sorts."""
    numbers, rows = np.zeros((len(base.schema) - 1, len(keys)), np.int64), np.zeros(len(keys), np.int64)
    last_rows = []
    for first in range(0, len(base.sizes), ROW_GROUPS_AT_ONCE):
        row_groups = range(first, min(first + ROW_GROUPS_AT_ONCE, len(base.sizes)))
        table, start = base.read(row_groups), base.starts[first]
        stored = np.array(list(map(integers, table.columns[1:])))
        which = pc.index_in(table["key"], keys).fill_null(-1).to_numpy()
        found = np.flatnonzero(which >= 0)
        numbers[:, which[found]], rows[which[found]] = stored[:, found], found + start
        for last in (base.starts[row_group + 1] - 1 - start for row_group in row_groups):
            last_rows.append((-int(stored[0, last]), table["key"][last].as_py()))
    return numbers, np.searchsorted(base.starts, rows, "right") - 1, last_rows
