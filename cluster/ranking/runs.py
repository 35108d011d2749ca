"""Merges sorted runs of counts, however many, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.blobs.spill import SpillBuffer
from cluster.ranking.counts import CHUNK_BYTES, Counts, build, kernels
from cluster.ranking.kernels import HEAD_ROW, HEAD_VIEW, HEAD_WORDS
from cluster.ranking.shuffle import pack, unpack
from cluster.system.threads import ahead

Run = Iterable[Counts]

# Runs merged at once. Each has a chunk in memory, and may have a file open.
FAN_IN = 128


def spilled(run: Run = ()) -> SpillBuffer[Counts]:
    """Writes a run to a temporary file."""
    buffer = SpillBuffer("the counts that outgrew \0--memory\0", unpack)
    for chunk in run:
        buffer.spill(pack(chunk))
    return buffer


def merge_runs(
    runs: Iterable[Run], size: int = CHUNK_BYTES, pulse: Callable[[], None] = lambda: None
) -> Iterator[Counts]:
    """Merges runs into one, by way of the disk if they are too many. It takes all of `runs` before it returns."""
    tiers: list[list[Run]] = []
    for run in runs:
        for tier in tiers:
            if len(tier) < FAN_IN:
                tier.append(run)
                break
            longer = spilled(_merged(tier, size, pulse)).drain()
            tier[:] = [run]
            run = longer
        else:
            tiers.append([run])
    return _merged([run for tier in tiers for run in tier], size, pulse)


def merge_on_threads(runs: list[Run], cores: int) -> Iterator[Counts]:
    """Merges runs while the caller uses the rows. Spare cores each merge some of many runs first."""
    ways = min(cores - 2, math.isqrt(len(runs)))
    if ways > 1 and len(runs) <= FAN_IN:
        runs = [ahead(merge_runs(runs[way::ways])) for way in range(ways)]
    return ahead(merge_runs(runs))


def whole_groups(run: Run) -> Iterator[tuple[Counts, pa.Array, np.ndarray]]:
    """Yields a run in chunks that split no group, each with its groups' names and every row's place among those."""
    held: list[Counts] = []
    for chunk in run:
        last = chunk.group_starts()[-1]
        if last or (held and held[0].texts[0].at(0) != chunk.texts[0].at(0)):
            yield _numbered([*held, chunk.slice(0, last)])
            held = []
        held.append(chunk.slice(last, len(chunk)))
    if held:
        yield _numbered(held)


def _numbered(chunks: list[Counts]) -> tuple[Counts, pa.Array, np.ndarray]:
    rows = Counts.from_arrow(pa.concat_batches([chunk.to_arrow() for chunk in chunks]))
    starts = rows.group_starts()
    names = arrow.from_list([*map(rows.texts[0].at, starts)])
    return rows, names, np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))


def _merged(runs: list[Run], size: int, pulse: Callable[[], None]) -> Iterator[Counts]:
    if len(runs) == 1:
        yield from runs[0]
        return
    tournament = _Tournament(runs)
    if first := next(filter(None, tournament.chunks), None):
        for chunk in build(tournament.fill, first.groups is not None, len(first.columns), size):
            pulse()
            yield chunk


class _Tournament:
    def __init__(self, runs: list[Run]) -> None:
        self._runs = [filter(len, run) for run in runs]
        self.chunks: list[Counts | None] = [None] * len(runs)  # keeps the heads' views alive
        self._heads = np.zeros((len(runs), HEAD_WORDS), np.int64)
        self._tree = np.empty(2 * len(runs), np.int64)
        for run in reversed(range(len(runs))):
            self._advance(run)

    def fill(self, out: np.ndarray, _: int) -> bool:
        while self._runs:
            used_up = kernels().merge_rows(self._heads, len(self._runs), self._tree, out)
            if used_up < 0:
                return True
            self._advance(used_up)
        return False

    def _advance(self, run: int) -> None:
        self.chunks[run] = chunk = next(self._runs[run], None)
        if chunk is None:
            del self._runs[run], self.chunks[run]
            self._heads = np.delete(self._heads, run, axis=0)
        else:
            self._heads[run, HEAD_VIEW], self._heads[run, HEAD_ROW] = chunk.view.ctypes.data, 0
