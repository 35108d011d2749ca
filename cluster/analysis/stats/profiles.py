"""Turns the sums of a `stats` job into each group's figures. Nothing here reads a file or runs a job.

The sums are a count's rows, whose keys are numbers of eight bytes. A key of 0 or more is a length in words, and its
count is that of the documents so long. The other keys are named below.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.ranking.counts import Counts
from cluster.ranking.groups import split_groups, split_schema

BYTES, CHARACTERS, TOKENS = -1, -2, -3
CUT_FILE = -4  # less its number. Its count is one more than its words, since a key whose sum is 0 is dropped.

PERCENTILES = {"shortest": 0, "median": 50, "p90": 90, "p99": 99, "longest": 100}
HISTOGRAM = pa.large_list(pa.struct({"words": pa.int64(), "documents": pa.int64()}))
BIN_STARTS = np.array([0, *(step * 10**power for power in range(18) for step in (1, 2, 5))])


def schema(by: Sequence[str], with_tokens: bool) -> pa.Schema:
    figures = ["documents", "empty", "bytes", "characters", "words", *["tokens"] * with_tokens, *PERCENTILES]
    columns = {"group": pa.large_string()} if by else {}
    return split_schema(pa.schema(columns | dict.fromkeys(figures, pa.int64()) | {"histogram": HISTOGRAM}), by)


def profiles(sums: Iterable[pa.RecordBatch], by: Sequence[str], with_tokens: bool) -> Iterator[pa.RecordBatch]:
    """Yields a row for each group, from sums that come group by group. Without groups there is always one row."""
    columns, held = schema(by[:1], with_tokens), list[pa.RecordBatch]()
    for batch in filter(len, sums):
        if by and (last := Counts.from_arrow(batch).group_starts()[-1]):
            yield split_groups(_profile([*held, batch[:last]], columns), by)
            held, batch = [], batch[last:]
        held.append(batch)
    if held:
        yield split_groups(_profile(held, columns), by)
    elif not by:
        nothing: dict[str, object] = {**dict.fromkeys(columns.names, 0), **dict.fromkeys(PERCENTILES), "histogram": []}
        yield pa.RecordBatch.from_pylist([nothing], columns)


def _profile(batches: list[pa.RecordBatch], columns: pa.Schema) -> pa.RecordBatch:
    rows = Counts.from_arrow(pa.concat_batches(batches))
    starts = rows.group_starts() if rows.groups else [0]
    groups = np.repeat(np.arange(len(starts)), np.diff([*starts, len(rows)]))
    keys, counts = np.frombuffer(rows.keys.used.tobytes(), np.int64), rows.counts
    totals = {"bytes": BYTES, "characters": CHARACTERS, "tokens": TOKENS}
    figures = {name: np.add.reduceat(counts * (keys == key), starts) for name, key in totals.items()}

    is_cut = keys <= CUT_FILE
    lengths, documents = np.where(is_cut, counts - 1, keys), np.where(is_cut, 1, counts)
    order = np.lexsort((lengths, groups))
    order = order[lengths[order] >= 0]
    groups, lengths = groups[order], lengths[order]
    distinct = np.flatnonzero(np.diff(groups, prepend=-1) | np.diff(lengths, prepend=-1))
    lengths, documents = lengths[distinct], np.add.reduceat(documents[order], distinct)
    edges = np.searchsorted(groups[distinct], np.arange(len(starts) + 1))

    for name, amounts in ("documents", 1), ("empty", lengths == 0), ("words", lengths):
        figures[name] = np.add.reduceat(documents * amounts, edges[:-1])
    reached, before = np.cumsum(documents), np.cumsum(figures["documents"]) - figures["documents"]
    for name, percent in PERCENTILES.items():
        rank = np.maximum(-(-figures["documents"] * percent // 100), 1)
        figures[name] = lengths[np.searchsorted(reached, before + rank)]

    arrays = {name: arrow.from_integers(values) for name, values in figures.items()}
    pairs = pa.StructArray.from_arrays([*map(arrow.from_integers, (lengths, documents))], ["words", "documents"])
    arrays["histogram"] = pa.Array.from_buffers(HISTOGRAM, len(starts), [None, pa.py_buffer(edges)], children=[pairs])
    if rows.groups:
        arrays["group"] = arrow.from_list([rows.groups.at(start) for start in starts])
    return pa.RecordBatch.from_arrays([arrays[name] for name in columns.names], schema=columns)


def binned(histograms: pa.Array | None) -> np.ndarray:
    """Sums a `histogram` column into the bins of BIN_STARTS: 0 words, 1, 2 to 4, 5 to 9, 10 to 19 and so on."""
    bins = np.zeros(len(BIN_STARTS), np.int64)
    if histograms is not None:
        lengths, documents = map(arrow.numbers_of, histograms.flatten().flatten())
        np.add.at(bins, np.searchsorted(BIN_STARTS, lengths, "right") - 1, documents)
    return bins


def labelled(bins: np.ndarray) -> list[tuple[str, int]]:
    """Returns the range of lengths and the documents of each bin, from the first that has any to the last."""
    filled, rows = np.flatnonzero(bins), []
    for place in range(filled[0], filled[-1] + 1) if len(filled) else ():
        least, most = BIN_STARTS[place], BIN_STARTS[place + 1] - 1
        rows.append((f"{least:,}" if least == most else f"{least:,}-{most:,}", int(bins[place])))
    return rows
