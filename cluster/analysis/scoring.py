"""What `compare` and `collocations` share: their parts and options, and a sort by score within a memory budget."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.config import MIB
from cluster.inputs.stopwords import load_stopwords
from cluster.options import Rows, Rule, Sizing
from cluster.output.parts import write_output
from cluster.output.progress import observing
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.matching import matching
from cluster.ranking.row_filter import RowFilter
from cluster.results.exporting import checked_output
from cluster.results.selecting import Selection, selection

Parts = str | Selection | Iterable[str]

LEAST_SHARE = 8 * MIB  # less would save little beside Python's own memory, and take far longer

_END = b"\0\0"  # of a key. It sorts before all that a longer key can go on with, once NUL is spelled as below.
_NUL = (b"\0", b"\0\xff")


class Scored(NamedTuple):
    """Keys with the score that they are sorted by, and the whole numbers from which their columns are worked out."""

    keys: Strings
    scores: np.ndarray
    numbers: Sequence[np.ndarray]
    group: str | None = None  # each group is ranked by itself


def selected(parts: Parts) -> Selection:
    return parts if isinstance(parts, Selection) else selection(parts)


def rows_of(options: Mapping[str, Any], chosen: Selection) -> Rows:
    return replace(
        Rows.of(options), stopwords=load_stopwords(options.get("stopwords"), chosen.rule, chosen.rule_version)
    )


def share_of_memory(options: Mapping[str, Any], shares: int) -> int:
    return max(Sizing.of(options).memory // shares, LEAST_SHARE)


def counts_in(batches: Iterable[pa.RecordBatch]) -> Iterator[Counts]:
    return (Counts.from_arrow(batch.select(["key", "count"])) for batch in batches if len(batch))


def kept(keys: Strings, wanted: np.ndarray, rows: Rows, rule: Rule) -> np.ndarray:
    """Returns the places of the keys that are `wanted`, and that pass --stopwords and --match."""
    places = np.flatnonzero(wanted)
    if not rows.stopwords and rows.match is None:
        return places
    # The filters take counts, so each key's place travels as its count.
    chunks = Counts(None, keys, np.arange(len(wanted))).take(places.astype(np.uint32))
    chunks = matching(RowFilter(stopwords=rows.stopwords, rule=rule).apply(chunks), rows.match)
    return np.concatenate([places[:0], *(chunk.counts for chunk in chunks)])


def taken(keys: Strings, places: np.ndarray) -> Strings:
    """Returns the keys at some rising places."""
    if len(places) == len(keys.offsets) - 1:
        return keys
    return Strings.from_arrow(keys.to_arrow().take(arrow.from_numbers(places)))


def by_score(
    chunks: Iterable[Scored], top: int | None, memory: int, *, grouped: bool = False
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """Yields the keys and their `numbers` by group, then by falling score, then by key.

    This is the sort of a ranking: the score stands for the count, and the numbers travel at the end of the key.
    """
    least, width = dict[str | None, float](), 0

    def packed() -> Iterator[Counts]:
        nonlocal width
        for keys, scores, numbers, group in chunks:
            places = np.flatnonzero(scores >= least.get(group, -np.inf))
            if top and len(places) > top:
                least[group] = np.partition(scores[places], -top)[-top]
                places = np.flatnonzero(scores >= least[group])
            if len(places):
                tails = np.column_stack([column[places] for column in numbers])
                width = 8 * len(numbers)
                groups = Strings.of([group or ""] * len(places)) if grouped else None
                yield Counts(groups, _joined(taken(keys, places), tails), _as_counts(scores[places]))

    for chunk in Adder(grouped, memory).ranking(packed(), RowFilter(top)):
        joined = chunk.keys.to_arrow().view(pa.large_binary())
        tails = arrow.trimmed_buffers_of(pc.binary_slice(joined, -width).view(pa.large_string()))[0]
        keys = _respelled(pc.binary_slice(joined, 0, -width - len(_END)), *reversed(_NUL))
        yield keys.view(pa.large_string()), tails.view(np.int64).reshape(len(chunk), -1).T


def table_of(
    batches: Iterable[pa.RecordBatch], columns: pa.Schema, options: Mapping[str, Any], *selections: Selection
) -> pa.Table:
    """Collects the rows for a Python caller, and writes them to the option `output` if it is given."""
    output = checked_output(options, selections, columns)
    table = pa.Table.from_batches(batches, columns)
    with observing(None, progress=False) as observer:
        for note in [] if output is None else write_output(table.to_batches(), columns, output):
            observer.note(note)
    return table


def _joined(keys: Strings, tails: np.ndarray) -> Strings:
    offsets = np.arange(len(tails) + 1) * tails[0].nbytes
    texts = _respelled(keys.to_arrow().view(pa.large_binary()), *_NUL)
    end = arrow.from_list([_END]).view(pa.large_binary())[0]
    joined = pc.binary_join_element_wise(texts, arrow.from_buffers(tails, offsets, kind=pa.large_binary()), end)
    return Strings.from_arrow(joined.view(pa.large_string()))


def _respelled(texts: pa.Array, old: bytes, new: bytes) -> pa.Array:
    has_nul = not arrow.trimmed_buffers_of(texts.view(pa.large_string()))[0].all()
    return pc.replace_substring(texts, old, new) if has_nul else texts


def _as_counts(scores: np.ndarray) -> np.ndarray:
    """Returns whole numbers in the order of the scores. None is 0, since a ranking drops such a row."""
    sizes = np.abs(scores).view(np.int64)
    return np.where(scores < 0, -sizes, sizes + 1)
