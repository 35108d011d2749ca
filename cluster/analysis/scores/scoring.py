"""What `compare` and `collocations` share: their parts and options, and a sort by score within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.analysis.scores import kernels as k
from cluster.config import MIB
from cluster.hashtable.names import Names
from cluster.inputs.stopwords import load_stopwords
from cluster.jobs.destination import checked_output, write_output
from cluster.options import Rows, Rule, Sizing
from cluster.output.progress import observing
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.matching import matching
from cluster.ranking.row_filter import RowFilter
from cluster.results.ranking import StoredRanking
from cluster.results.selecting import Selection, selection
from cluster.system.threads import ahead

Parts = str | Selection | Iterable[str]
Score = Callable[..., np.ndarray]  # takes the columns of some rows

LEAST_MEMORY = 16 * MIB  # less would save little beside Python's own memory, and take far longer
COMMONEST = 8192  # keys of a ranking, among which the top is first looked for
ROUNDING = 1 + 1e-9  # by which a bound on scores is raised


class KeyTotals:
    """Totals some chosen keys exactly. For all the others it keeps only an upper bound, so it stays small and fast."""

    def __init__(self) -> None:
        self.names, self._buckets = Names(), np.zeros(k.BUCKETS, np.int64)

    def choose(self, keys: Strings) -> np.ndarray:
        """Adds the keys that are new, and returns the total of each so far."""
        numbers = self.names.number(keys.text, keys.offsets)
        return self.names.values[numbers]

    def count(self, chunk: Counts) -> np.ndarray:
        """Adds the rows to the totals, and returns whether each has a chosen key."""
        known, (offsets, text) = np.empty(len(chunk), bool), chunk.keys
        state = self.names.state
        native.load(k.__name__).total_known(state, text, offsets, chunk.counts, len(chunk), self._buckets, known)
        return known

    @property
    def largest_other(self) -> int:
        return int(self._buckets.max())


def selected(parts: Parts) -> Selection:
    return parts if isinstance(parts, Selection) else selection(parts)


def rows_of(options: Mapping[str, Any], rule: Rule) -> Rows:
    return replace(Rows.of(options), stopwords=load_stopwords(options.get("stopwords"), rule))


def memory_of(options: Mapping[str, Any]) -> int:
    return max(Sizing.of(options).memory, LEAST_MEMORY)


def counts_in(ranking: StoredRanking, documents: bool = False) -> Iterator[Counts]:
    names = ["key", "count", "documents"][: 2 + documents]
    return ahead(Counts.from_arrow(batch.select(names)) for batch in ranking.batches() if len(batch))


def commonest(ranking: StoredRanking, rows: int) -> Counts:
    """Returns the first rows of a ranking, as far as its first batch goes."""
    return Counts.from_arrow(next(filter(len, ranking.batches()))[:rows].select(["key", "count"]))


def filtered(chunks: Iterable[Counts], rows: Rows, rule: Rule) -> Iterator[Counts]:
    """Applies --stopwords and --match."""
    return matching(RowFilter(stopwords=rows.stopwords, rule=rule).apply(chunks), rows.match)


def by_score(chunks: Iterable[Counts], score: Score, top: int | None, memory: int) -> Iterator[Counts]:
    """Yields the rows by group, then by falling score, then by key. A chunk must have one group only.

    This is the sort of a ranking, with the score as a first column. It leaves three eighths of `memory` to what makes
    the chunks.
    """
    least = dict[bytes | None, float]()

    def scored() -> Iterator[Counts]:
        for chunk in filter(len, chunks):
            scores, group = score(*chunk.columns), chunk.groups and chunk.groups.at(0)
            wanted = scores >= least.get(group, -np.inf)
            if top and wanted.sum() > top:
                least[group] = np.partition(scores[wanted], -top)[-top]
                wanted = scores >= least[group]
            yield from chunk.with_columns(_as_counts(scores), *chunk.columns).where(wanted)

    for chunk in Adder(memory * 5 // 8).ranking(ahead(scored()), RowFilter(top)):
        yield chunk.with_columns(*chunk.columns[1:])


def has_top(found: Sequence[Counts], score: Score, rows: int, bound: float) -> bool:
    """Whether so many rows were found that beat a bound on the scores of those that were not looked at."""
    return sum(int((score(*chunk.columns) > bound * ROUNDING).sum()) for chunk in found) >= rows


def batch_of(chunk: Counts, figures: Callable[..., list[np.ndarray]], columns: pa.Schema) -> pa.RecordBatch:
    """Returns the keys with the figures of their columns, worked out once for each run of equal rows."""
    starts = np.flatnonzero(np.diff(chunk.columns, prepend=-1).any(axis=0))
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(chunk)))
    numbers = (arrow.from_numbers(each[runs]) for each in figures(*(column[starts] for column in chunk.columns)))
    return pa.record_batch([chunk.keys.to_arrow(), *numbers], schema=columns)


def table_of(
    batches: Iterable[pa.RecordBatch], columns: pa.Schema, options: Mapping[str, Any], *selections: Selection
) -> pa.Table:
    """Collects the rows for a Python caller, and writes them to the option `output` if it is given."""
    output = checked_output(options, selections)
    table = pa.Table.from_batches(batches, columns)
    with observing(None, progress=False) as observer:
        for note in [] if output is None else write_output(table.to_batches(), columns, output):
            observer.note(note)
    return table


def _as_counts(scores: np.ndarray) -> np.ndarray:
    """Returns whole numbers in the order of the scores. None is 0, since a ranking drops such a row."""
    sizes = np.abs(scores).view(np.int64)
    return np.where(scores < 0, -sizes, sizes + 1)
