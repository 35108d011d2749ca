"""Learns the merges of byte-level BPE from a ranking of pieces, as `BpeTrainer` in `tokenizers` 0.23 does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cluster import native
from cluster.analysis.training import kernels as k
from cluster.config import MIB
from cluster.errors import NoResult
from cluster.native.library import address
from cluster.ranking.counts import Counts
from cluster.text.pieces import BYTE_CHARS

MEMORY_PER_CELL = 12  # bytes: 4 for the cell, 4 for the place of its first pair, and about 4 for all else
_MOST_CELLS = 2**32 - 2
_BYTE_PAIRS = 256 * 256
_REPORT_EVERY = 64  # merges

Laid = list[tuple[Counts, np.ndarray]]  # chunks of pieces, each with the cell at which every piece starts


def learn(
    ranking: Iterable[Counts], size: int, special: Sequence[str], memory: int, report: Callable[[int], object]
) -> tuple[list[str], list[tuple[str, str]]]:
    """Returns the tokens in the order of their ids, and the merges. `report` is told how many tokens there are."""
    tokens, merges = [*special, *sorted(BYTE_CHARS)], list[tuple[str, str]]()
    ids = {token: id for id, token in enumerate(tokens)}
    pairs = _Pairs(*_placed(ranking, memory), size, [ids[char] for char in BYTE_CHARS])
    while len(tokens) < size and (pair := pairs.commonest()) != k.NO_PAIR:
        left, right = divmod(pair, 1 << 32)
        merges.append((tokens[left], tokens[right]))
        token = tokens[left] + tokens[right]
        if ids.setdefault(token, len(tokens)) == len(tokens):  # else it is a special token
            tokens.append(token)
        pairs.merge(left, right, ids[token])
        if len(merges) % _REPORT_EVERY == 1:
            report(len(tokens))
    return tokens, merges


def _placed(ranking: Iterable[Counts], memory: int) -> tuple[Laid, int]:
    """Gives each piece its cells, and returns how many there are in all. Raises NoResult if they don't fit."""
    laid, cells, total, too_rare = Laid(), 1, 0.0, 0
    most = min(memory // MEMORY_PER_CELL, _MOST_CELLS)
    for chunk in filter(len, ranking):
        lengths = np.diff(chunk.keys.offsets)
        ends = cells + np.cumsum(lengths + 1 + ((np.diff(chunk.counts, prepend=0) != 0) << k.BLOCK_SHIFT))
        cells, total = int(ends[-1]), total + lengths @ chunk.counts.astype(float)
        if cells <= most:
            laid.append((chunk, ends - lengths - 1))
        elif not too_rare:
            too_rare = int(chunk.counts[np.searchsorted(ends, most, "right")])
    if too_rare:
        raise TooManyPieces(too_rare, cells * MEMORY_PER_CELL // MIB + 1 if cells <= _MOST_CELLS else None)
    if total >= 2**63:
        raise NoResult("the weighted text has more bytes than a 64-bit count holds; give smaller or rounder weights")
    return laid, cells


class TooManyPieces(Exception):
    """Its arguments are the highest count that does not fit, and the MiB that all would take, if any will do."""


class _Pairs:
    """The pieces as tokens, and their pairs; see `kernels`. An array takes memory only where it is written."""

    def __init__(self, laid: Laid, cells: int, size: int, byte_ids: Sequence[int]) -> None:
        self._kernels, self._slots = native.load(k.__name__), max(2 * size, _BYTE_PAIRS)
        self._state, self._arrays = np.zeros(k.FIELDS, np.int64), dict[int, np.ndarray]()
        self._keep(k.CELLS, np.full(cells, k.GAP, np.uint32))
        self._keep(k.WEIGHTS, np.empty((cells >> k.BLOCK_SHIFT) + 1, np.int64))
        self._keep(k.LENGTHS, np.ones(size, np.uint32))
        self._keep(k.PLACES, np.empty(3 * cells, np.uint32))  # each merged occurrence makes two pairs at most
        self._keep(k.SLOTS, np.zeros((self._slots, k.PAIR_WORDS), np.int64))
        self._keep(k.TAKEN, np.empty(self._slots + 1, np.uint32))
        self._keep(k.FOUND, np.empty(cells, np.int64))
        self._keep(k.PAIRS, np.zeros((2 * self._slots, k.PAIR_WORDS), np.int64))
        self._keep(k.HEAP, np.zeros((2 * self._slots, 2), np.int64))
        floor, rank, taken, ids = 1, 0, 0, np.array(byte_ids, np.uint32)
        while laid:
            chunk, starts = laid.pop(0)
            offsets, text = chunk.keys
            taken = self._kernels.lay_out(self._state, ids, text, offsets, chunk.counts, starts, len(chunk), taken)
            # A merge makes one token of one piece at most, so one of the `size` commonest always has a pair left.
            if rank <= size < rank + len(chunk):
                floor = int(chunk.counts[size - rank])
            rank += len(chunk)
        buckets = 1 << (8 * size + cells // (8 * floor)).bit_length()
        self._keep(k.BUCKETS, np.zeros(buckets, np.uint32))
        self._state[[k.FLOOR, k.BUCKET_MASK]] = floor, buckets - 1
        self._kernels.list_first_pairs(self._state, cells, taken)

    def commonest(self) -> int:
        return self._kernels.commonest_pair(self._state)

    def merge(self, left: int, right: int, new: int) -> None:
        if (used := self._state[k.KEPT] + 1) + self._slots > len(self._arrays[k.PAIRS]):
            for field in k.PAIRS, k.HEAP:
                old = self._arrays[field]
                self._keep(field, np.empty((2 * len(old), old.shape[1]), np.int64))[:used] = old[:used]
        self._kernels.merge(self._state, left, right, new)

    def _keep(self, field: int, array: np.ndarray) -> np.ndarray:
        self._arrays[field], self._state[field] = array, address(array)
        return array
