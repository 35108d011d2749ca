"""Gives each row the sum of the counts of all rows with its key, within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from cluster.blobs.spill import SpillBuffer
from cluster.hashtable.names import Names
from cluster.ranking.adding import FAN_OUT, SEED_STEP
from cluster.ranking.counts import Counts
from cluster.ranking.runs import spilled
from cluster.ranking.shuffle import partitioned, unpack


def totals_by_row(read: Callable[[], Iterable[Counts]], memory: int, depth: int = 0) -> Iterator[np.ndarray]:
    """Yields the totals for each chunk in turn, once it has read them all. If they outgrow `memory`, it reads again."""
    names, numbered = Names(), _arrays(np.uint32, memory // 8)
    for chunk in read():
        numbers = names.number(chunk.keys.text, chunk.keys.offsets)
        if names.size > memory // 2 and len(names) > 1:
            del names, numbered
            yield from _by_partition(read(), memory, depth + 1)
            return
        np.add.at(names.values, numbers, chunk.counts)
        numbered.add(numbers, numbers.nbytes, lambda array: array.data)
    for numbers in numbered.drain():
        yield names.values[numbers]


def _by_partition(chunks: Iterable[Counts], memory: int, depth: int) -> Iterator[np.ndarray]:
    """Splits the keys among files by hash, totals each file by itself, and puts the answers back in the rows' order."""
    partitions, places = [spilled() for _ in range(FAN_OUT)], _arrays(np.int64)
    used = []  # for each chunk, its size and the partitions that got rows of it
    for chunk in chunks:
        placed = chunk.with_columns(chunk.counts, np.arange(len(chunk)))
        parts = dict(partitioned(placed, FAN_OUT, seed=depth * SEED_STEP % 2**63))
        used.append((len(chunk), bytes(parts)))
        for partition, blob in parts.items():
            places.spill(unpack(blob).columns[1].data)
            partitions[partition].spill(blob)
    answers = []
    for buffer in partitions:
        found = _arrays(np.int64)
        for totals in totals_by_row(buffer.__iter__, memory, depth):
            found.spill(totals.data)
        buffer.close()
        answers.append(found.drain())
    rows = places.drain()
    for size, filled in used:
        totals = np.empty(size, np.int64)
        for partition in filled:
            totals[next(rows)] = next(answers[partition])
        yield totals


def _arrays(kind: type[np.integer], memory: int = 0) -> SpillBuffer[np.ndarray]:
    return SpillBuffer("the counts that outgrew \0--memory\0", lambda data: np.frombuffer(data, kind), memory)
