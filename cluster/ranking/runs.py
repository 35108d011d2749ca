"""Merges sorted runs of counts, however many, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.blobs.spill import SpillBuffer
from cluster.native.structs import address
from cluster.ranking.counts import CHUNK_BYTES, Counts, build, kernels
from cluster.ranking.kernels import Head, View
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
    rests = [filter(len, run) for run in runs]
    chunks = {number: chunk for number, rest in enumerate(rests) if (chunk := next(rest, None))}  # of unfinished runs
    heads, tree = np.zeros(len(chunks), Head), np.empty(2 * len(chunks), np.int64)
    heads["chunk"] = [address(chunk.view) for chunk in chunks.values()]

    def fill(out: View, _: int) -> bool:
        nonlocal heads
        while chunks and (place := kernels().merge_rows(heads, len(chunks), tree, out)) >= 0:
            number = list(chunks)[place]
            if chunk := next(rests[number], None):
                chunks[number], heads["chunk"][place], heads["row"][place] = chunk, address(chunk.view), 0
            else:
                del chunks[number]
                heads = np.delete(heads, place)
        return bool(chunks)

    if shapes := [(chunk.groups is not None, len(chunk.columns)) for chunk in chunks.values()]:
        for merged in build(fill, *shapes[0], size):
            pulse()
            yield merged
