"""Blocks of a document-term matrix, and how they are joined. Only the joining needs SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cluster import config, native
from cluster.analysis.matrix import kernels
from cluster.hashtable.names import Names
from cluster.inputs.records.arrays import take
from cluster.ranking.adding import sorted_names
from cluster.ranking.counts import Strings

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_KEYS_AT_ONCE = 1 << 14  # that become Python's strings, while other threads wait to call their next kernel

_United = tuple[Strings, list[np.ndarray]]  # the keys of some blocks, and for each block its keys' places among them


class Cells(NamedTuple):
    """A block of a matrix's cells. A row may have several runs, in any blocks, but a run has each column once."""

    runs: np.ndarray  # a row, and how many cells in turn are in it
    columns: np.ndarray  # places among the keys
    counts: np.ndarray
    keys: Strings  # in code point order

    @classmethod
    def of(cls, runs: np.ndarray, numbers: np.ndarray, counts: np.ndarray, names: Names) -> Cells:
        """Makes a block whose cells' keys have these `numbers` in a set of names."""
        keys, order = sorted_names(names)
        places = np.empty(order.max(initial=0) + 1, np.uint32)
        places[order] = _places_of(keys)
        return cls(runs, places.take(numbers), counts, keys)

    def keeping(self, wanted: Strings) -> Cells:
        """Returns the cells of some keys, which are given as its own are."""
        _, (own, others) = _unite(_alone(self.keys), _alone(wanted))
        is_wanted = np.isin(own, others, kind="table")
        kept = np.flatnonzero(is_wanted[self.columns])
        lengths = np.diff(np.searchsorted(kept, self.runs[:, 1].cumsum()), prepend=0)
        columns = (is_wanted.cumsum(dtype=np.uint32) - 1)[self.columns[kept]]
        keys = Strings.from_arrow(take(self.keys.to_arrow(), np.flatnonzero(is_wanted)))
        return Cells(np.column_stack([self.runs[:, 0], lengths]), columns, self.counts[kept], keys)


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """Returns a copy in the smallest unsigned type that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def join(blocks: Sequence[Cells], height: int) -> tuple[csr_matrix, list[str]]:
    """Returns the matrix, and its columns' keys."""
    with ThreadPoolExecutor(config.cores() + 1) as pool:
        parts = [_alone(block.keys) for block in blocks] or [(Strings.blank(0), [])]
        while len(parts) > 1:
            parts = [*pool.map(_unite, parts[::2], parts[1::2]), *parts[len(parts) // 2 * 2 :]]
        [(keys, places)] = parts
        strings = keys.to_arrow()
        building = pool.submit(_matrix, blocks, places, (height, len(strings)))
        starts = range(0, len(strings), _KEYS_AT_ONCE)
        vocabulary = [key for start in starts for key in strings.slice(start, _KEYS_AT_ONCE).to_pylist()]
        return building.result(), vocabulary


def _places_of(keys: Strings) -> np.ndarray:
    return np.arange(len(keys.offsets) - 1, dtype=np.uint32)


def _alone(keys: Strings) -> _United:
    return keys, [_places_of(keys)]


def _unite(first: _United, second: _United) -> _United:
    (a, a_blocks), (b, b_blocks) = first, second
    a_places, b_places = _places_of(a), _places_of(b)
    out = Strings.unfilled(len(a_places) + len(b_places), a.offsets[-1] + b.offsets[-1])
    size = native.load(kernels.__name__).unite(*a, len(a_places), a_places, *b, len(b_places), b_places, *out)
    return Strings(out.offsets[: size + 1], out.text), [*map(a_places.take, a_blocks), *map(b_places.take, b_blocks)]


def _matrix(blocks: Sequence[Cells], places: Sequence[np.ndarray], shape: tuple[int, int]) -> csr_matrix:
    from scipy.sparse import csr_matrix

    compiled, lengths = native.load(kernels.__name__), np.zeros(shape[0], np.int64)
    for block in blocks:
        np.add.at(lengths, *block.runs.T)
    starts = np.append(0, np.cumsum(lengths))
    columns, counts, ends = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64), starts.copy()
    for block, own_places in zip(blocks, places, strict=True):
        cells = block.columns, block.counts.astype(np.int64)
        compiled.append_runs(block.runs, len(block.runs), *cells, own_places, ends, columns, counts)
    matrix = csr_matrix((counts, columns.view(np.int32), starts), shape=shape)
    matrix.sum_duplicates()  # which sorts each row too
    return matrix
