"""Turns the sums of a `stats` job into each group's figures. Nothing here reads a file or runs a job.

The sums are Counts with the columns of SUMMED; without --by, they have the empty group. A row stands for documents of
one length. Its key is that length or, for a file that is measured in parts, the path. A model's tokens have rows of
their own, with the empty key, unless they are the unit of length.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.groups import split_groups, split_schema
from cluster.ranking.runs import whole_groups

SUMMED = ("documents", "words", "bytes", "characters", "tokens")
DOCUMENTS, WORDS, _, _, TOKENS = range(len(SUMMED))

PERCENTILES = {"shortest": 0, "median": 50, "p90": 90, "p99": 99, "longest": 100}
BIN_STARTS = np.array([0, *(step * 10**power for power in range(18) for step in (1, 2, 5))])


def schema(by: Sequence[str], models: int, unit: str) -> pa.Schema:
    figures = ["documents", "empty", "bytes", "characters", "words", "tokens", *PERCENTILES]
    columns = dict.fromkeys(["tokenizer", "group"], pa.large_string()) | dict.fromkeys(figures, pa.int64())
    columns["bytes_per_token"] = pa.float64()
    columns["histogram"] = pa.large_list(pa.struct({unit: pa.int64(), "documents": pa.int64()}))
    wanted = {"tokenizer": models > 1, "group": by, "tokens": models, "bytes_per_token": models}
    return split_schema(pa.schema([pair for pair in columns.items() if wanted.get(pair[0], True)]), by)


def profiles(
    sums: Iterable[Counts], by: Sequence[str], columns: pa.Schema, unit: str, tokenizer: str
) -> Iterator[pa.RecordBatch]:
    """Yields a row for each group, from sums that come group by group. Without groups there is always one row."""
    is_empty = True
    for some in whole_groups(sums):
        is_empty = False
        yield split_groups(_profile(*some, columns, unit, tokenizer), by)
    if is_empty and not by:
        nothing = dict.fromkeys([*SUMMED, "empty", "bytes_per_token"], 0) | {"tokenizer": tokenizer, "histogram": []}
        yield pa.RecordBatch.from_pylist([nothing], columns)


def _profile(
    rows: Counts, names: pa.Array, groups: np.ndarray, columns: pa.Schema, unit: str, tokenizer: str
) -> pa.RecordBatch:
    every_group = np.arange(len(names) + 1)
    totals = np.add.reduceat(rows.columns, np.searchsorted(groups, every_group[:-1]), axis=1)
    figures = dict(zip(SUMMED, totals, strict=True))

    documents, units, groups = (e[rows.counts > 0] for e in (rows.counts, rows.columns[SUMMED.index(unit)], groups))
    order = np.lexsort((units // documents, groups))
    groups, lengths = groups[order], (units // documents)[order]
    distinct = np.flatnonzero(np.diff(groups, prepend=-1) | np.diff(lengths, prepend=-1))
    lengths, documents = lengths[distinct], np.add.reduceat(documents[order], distinct)
    edges = np.searchsorted(groups[distinct], every_group)

    figures["empty"] = np.add.reduceat(documents * (lengths == 0), edges[:-1])
    reached, before = np.cumsum(documents), np.cumsum(figures["documents"]) - figures["documents"]
    for name, percent in PERCENTILES.items():
        rank = np.maximum(-(-figures["documents"] * percent // 100), 1)
        figures[name] = lengths[np.searchsorted(reached, before + rank)]

    arrays = {name: arrow.from_integers(values) for name, values in figures.items()} | {"group": names}
    pairs = pa.StructArray.from_arrays([*map(arrow.from_integers, (lengths, documents))], [unit, "documents"])
    arrays["tokenizer"] = Strings.of([tokenizer] * len(names)).to_arrow()
    arrays["bytes_per_token"] = arrow.from_numbers(
        figures["bytes"] / np.where(figures["tokens"], figures["tokens"], np.inf)
    )
    arrays["histogram"] = pa.LargeListArray.from_arrays(arrow.from_integers(edges), pairs)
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
