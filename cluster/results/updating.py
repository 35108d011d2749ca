"""Replaces and removes the tables of some files in a result that is by file, at a cost that follows the change."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster.model import Source
from cluster.results.building import add_tables, columns_of, with_sum, write_data_file
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.index import INDEX
from cluster.results.parquet import DataFile, integers
from cluster.results.ranking import ORDER, StoredRanking
from cluster.results.snapshot import Snapshot

# A ranking up to this long is written again in about a tenth of a second. A longer one is amended until its changes
# reach the same length.
FEW_ROWS = 200_000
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
    moving, arrivals, added = np.zeros_like(leaving), [], []
    if old and (moving := ~leaving & _worth_moving(index, leaving, old)).any():
        moved = old.tables(moving, columns_of(catalogue, grouped=True).names)
        catalogue, arrived = add_tables(writer, catalogue, moved, old.index.sizes(moving))
        arrivals.append(arrived)
    for count in counted:
        sizes = {source.name: source.size for source in count.sources if source.name not in count.binaries}
        catalogue, arrived = add_tables(writer, catalogue, count.batches, sizes)
        arrivals.append(arrived)
        added.append(DataFile(writer.folder / catalogue.tables[-1]))

    names = columns_of(catalogue, grouped=False).names
    arriving = chain.from_iterable(file.batches(names) for file in added)
    if old is None:
        catalogue = with_sum(writer, catalogue, arriving, memory)
    elif rows := int(integers(index["rows"])[leaving].sum()) + sum(file.rows for file in added):
        differences = chain(map(_negated, old.tables(leaving, names)), arriving)
        if old.total.base.rows > FEW_ROWS >= rows + len(old.total.changes or ()):
            catalogue = with_changes(writer, catalogue, old.total, differences)
        else:
            catalogue = with_sum(writer, catalogue, chain(old.total.unsorted(), differences), memory)
    return _with_index(writer, catalogue, pa.concat_tables([index.filter(~(leaving | moving)), *arrivals]))


def _worth_moving(index: pa.Table, leaving: np.ndarray, old: Snapshot) -> np.ndarray:
    """Returns a mask of the groups whose tables are to be merged into one.

    Those are the tables that are mostly dead rows, and all from the first that the later ones together outgrow. So the
    number of tables, and how often a row is written again, grow only with the logarithm of the rows.
    """
    stored = np.array([old.file(name).rows for name in old.catalogue.tables], np.int64)
    numbers = integers(index["table"])
    live = np.bincount(numbers, integers(index["rows"]) * ~leaving, len(stored))[: len(stored)]
    outgrown = np.logical_or.accumulate(2 * live <= live[::-1].cumsum()[::-1])
    return np.isin(numbers, np.flatnonzero(outgrown | (2 * live < stored)))


def among(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Returns a mask of the rows that have one of these names."""
    return pc.is_in(table["name"], pa.array(names, pa.large_string())).to_numpy()


def _with_index(writer: ResultWriter, catalogue: Catalogue, index: pa.Table) -> Catalogue:
    """Writes the index, takes the totals from it, and drops the tables of which it uses no row."""
    numbers, has_rows = integers(index["table"]), integers(index["rows"]) > 0
    used = np.unique(numbers[has_rows])
    renumbered = np.where(has_rows, np.searchsorted(used, numbers), 0)
    index = index.set_column(INDEX.get_field_index("table"), "table", [renumbered]).sort_by("name")
    return replace(
        catalogue,
        index=write_data_file(writer, "index", index),
        tables=tuple(catalogue.tables[number] for number in used),
        files=len(index),
        tokens=int(integers(index["tokens"]).sum()),
        input_bytes=int(integers(index["input_bytes"]).sum()),
    )


def with_changes(
    writer: ResultWriter, catalogue: Catalogue, ranking: StoredRanking, differences: Iterable[pa.RecordBatch]
) -> Catalogue:
    """Adds signed `differences` to a long ranking without writing it again, in a changes file that replaces any other.

    That has up to two rows for a key: one cancels its count in the ranking, and one gives its new count. They are filed
    under the row groups where they apply, so that a reader can still fetch any one row group alone.
    """
    base, earlier = ranking.base, [] if ranking.changes is None else ranking.changes.to_batches()
    names = ranking.schema.names[1:]  # the count, and any documents
    net = pa.Table.from_batches([*earlier, *differences], ranking.schema).group_by("key")
    net = net.aggregate([(name, "sum") for name in names])
    keys, cancelled, last_rows = net["key"].combine_chunks(), [], []
    reading = map(base.read, range(len(base.sizes)))
    while row_groups := list(islice(reading, ROW_GROUPS_AT_ONCE)):
        found = pc.is_in(pa.concat_tables(row_groups)["key"], keys)
        for rows in row_groups:
            cancelled.append(rows.filter(found[: len(rows)]))
            found = found[len(rows) :]
            last_rows.append(_sort_key(rows, -1))
    old = pa.concat_tables(cancelled)
    old = old.take(pc.index_in(keys, old["key"]))
    sums = (pc.add(net[f"{name}_sum"], old[name].fill_null(0)) for name in names)
    new = pa.table([keys, *sums], ranking.schema)
    new = new.filter(pc.greater(new["count"], 0)).sort_by(ORDER)
    ends = (bisect_right(range(len(new)), last, key=partial(_sort_key, new)) for last in last_rows[:-1])
    added = [new[start:stop] for start, stop in pairwise([0, *ends, len(new)])]
    changes = pa.concat_tables(chain(*zip(map(_negated, cancelled), added, strict=True)))
    return replace(
        catalogue,
        changes=write_data_file(writer, "ranking", changes),
        changed_rows=tuple(zip(map(len, cancelled), map(len, added), strict=True)),
        distinct=base.rows + len(new) - sum(map(len, cancelled)),
    )


def _negated(rows: Any) -> Any:
    """Negates the numbers of a table or a batch."""
    return rows.from_arrays([rows["key"], *map(pc.negate, rows.columns[1:])], rows.column_names)


def _sort_key(rows: pa.Table, place: int) -> tuple[int, str]:
    return -rows["count"][place].as_py(), rows["key"][place].as_py()
