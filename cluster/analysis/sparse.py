"""Blocks of a document-term matrix, and how they are joined. Only the joining needs SciPy."""

from __future__ import annotations

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cluster import config, native
from cluster.analysis import kernels
from cluster.hashtable.kernels import END, ENTRIES, ENTRY_WORDS
from cluster.hashtable.names import Names
from cluster.model import Blob
from cluster.ranking import kernels as ranking_kernels
from cluster.ranking.counts import Strings, build_listed

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Cells(NamedTuple):
    """A block of a matrix's cells, in no order. One cell may come more than once, here or in other blocks."""

    window: int  # the size of its keys, in a range of them
    runs: np.ndarray  # a row, and how many cells in turn are in it
    columns: np.ndarray  # places among the keys
    counts: np.ndarray
    keys: Strings

    @classmethod
    def of(cls, window: int, runs: np.ndarray, numbers: np.ndarray, counts: np.ndarray, names: Names) -> Cells:
        """Makes a block whose cells' keys have these `numbers` in a set of names."""
        keys, places = _listed(names, names.listed())
        return cls(window, runs, places.take(numbers // ENTRY_WORDS), counts, keys)

    def encode(self) -> Blob:
        stream = io.BytesIO()
        for numbers in np.array(self.window), self.runs, self.columns, self.counts, *self.keys:
            np.save(stream, numbers.astype(np.min_scalar_type(numbers.max()), copy=False))
        return stream.getvalue()

    @classmethod
    def decode(cls, blob: Blob, above: int) -> Cells:
        """Reads a block of a task that has so many rows `above` its own."""
        stream = io.BytesIO(blob)
        window, runs, columns, counts, offsets, text = (np.load(stream) for _ in range(6))
        return cls(int(window), runs + np.array([above, 0]), columns, counts, Strings(offsets.astype(np.int64), text))


def join(blocks: Sequence[Cells], height: int) -> tuple[csr_matrix, Strings, np.ndarray]:
    """Returns the whole matrix, its columns' keys in code point order, and the size of each one's window."""
    from scipy.sparse import csr_matrix

    names, compiled = Names(), native.load(kernels.__name__)
    numbers = [names.number(block.keys.text, block.keys.offsets) for block in blocks]
    items, work = names.listed(), np.empty(ranking_kernels.SORT_WORDS, np.int64)
    native.load(ranking_kernels.__name__).sort_names(items, np.empty_like(items), len(items), work)
    keys, places = _listed(names, items)

    windows, lengths = np.zeros(len(names), np.uint8), np.zeros(height, np.int64)
    for block in blocks:
        np.add.at(lengths, *block.runs.T)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    columns, counts, ends = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64), starts.copy()
    for block, own_numbers in zip(blocks, numbers, strict=True):
        own_places = places.take(own_numbers // ENTRY_WORDS)
        windows[own_places] = block.window
        cells = block.columns.astype(np.uint32, copy=False), block.counts.astype(np.int64)
        compiled.append_runs(block.runs, len(block.runs), *cells, own_places, ends, columns, counts)

    def sort(rows: tuple[int, int]) -> None:  # several times as fast as SciPy's
        work = np.empty(kernels.DIGITS + 2 * lengths[slice(*rows)].max(initial=0), np.int64)
        compiled.sort_rows(starts[rows[0] :], rows[1] - rows[0], len(names), columns, counts, work)

    with ThreadPoolExecutor(threads := config.cores()) as pool:
        list(pool.map(sort, pairwise(height * part // threads for part in range(threads + 1))))
    matrix = csr_matrix((counts, columns.view(np.int32), starts), shape=(height, len(names)))
    matrix.sum_duplicates()
    return matrix, keys, windows


def kept_columns(
    matrix: csr_matrix, windows: np.ndarray, min_documents: int, min_count: int, top: int | None
) -> np.ndarray:
    """Returns, in order, the columns whose keys a count with these options would print."""
    totals = np.asarray(matrix.sum(axis=0)).ravel()
    kept = np.flatnonzero((matrix.getnnz(axis=0) >= min_documents) & (totals >= min_count))
    if top is None:
        return kept
    ranked = kept[np.argsort(-totals[kept], kind="stable")]
    return np.sort(np.concatenate([kept[:0], *(ranked[windows[ranked] == size][:top] for size in np.unique(windows))]))


def _listed(names: Names, items: np.ndarray) -> tuple[Strings, np.ndarray]:
    """Returns the names as `items` lists them, and their places there, indexed by their numbers over ENTRY_WORDS."""
    places = np.empty(names.state[END] // ENTRY_WORDS + 1, np.uint32)
    places[(items[:, 1] - names.state[ENTRIES]) // (8 * ENTRY_WORDS)] = np.arange(len(items))
    # A chunk of the set's own size has room for all of them.
    chunks = build_listed(partial(native.load(ranking_kernels.__name__).export_rows, 0), items, False, names.size)
    return next(chunks).keys if len(items) else Strings.blank(0), places
