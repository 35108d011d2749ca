"""Gives each row the sum of the counts of all rows with its key, within a memory budget."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from cluster.blobs.spill import SpillBuffer
from cluster.hashtable.names import Names
from cluster.ranking.adding import FAN_OUT, SEED_STEP
from cluster.ranking.counts import Counts
from cluster.ranking.runs import spilled
from cluster.ranking.shuffle import pack, partitioned, unpack

_WHAT = "the counts that outgrew --memory"


def totals_by_row(chunks: Iterable[Counts], memory: int, depth: int = 0) -> Iterator[np.ndarray]:
    """Yields the totals for each chunk in turn, once it has read them all."""
    names, sums, chunks = Names(), np.zeros(0, np.int64), iter(chunks)
    seen, numbered = SpillBuffer(_WHAT, unpack, memory // 4), _arrays(np.uint32, memory // 4)
    for chunk in chunks:
        seen.add(chunk, len(chunk.keys.used) + 16 * len(chunk), pack)
        numbers = names.number(chunk.keys.text, chunk.keys.offsets)
        if names.size > memory // 4 and len(names) > 1:
            del names, sums, numbered
            yield from _by_partition(chain(seen.drain(), chunks), memory, depth + 1)
            return
        if (needed := int(numbers.max(initial=0)) + 1) > len(sums):
            sums = np.pad(sums, (0, needed * 3 // 2 - len(sums)))
        np.add.at(sums, numbers, chunk.counts)
        numbered.add(numbers, numbers.nbytes, lambda array: array.data)
    seen.close()
    for numbers in numbered.drain():
        yield sums[numbers]


def _by_partition(chunks: Iterable[Counts], memory: int, depth: int) -> Iterator[np.ndarray]:
    """Splits the keys among files by hash, totals each file by itself, and puts the answers back in the rows' order."""
    partitions, places = [spilled() for _ in range(FAN_OUT)], _arrays(np.int64)
    used = []  # for each chunk, its size and the partitions that got rows of it
    for chunk in chunks:
        parts = dict(
            partitioned(Counts(None, chunk.keys, np.arange(len(chunk))), FAN_OUT, seed=depth * SEED_STEP % 2**63)
        )
        used.append((len(chunk), bytes(parts)))
        for partition, blob in parts.items():
            part = unpack(blob)
            places.spill(part.counts.data)
            partitions[partition].spill(pack(Counts(None, part.keys, chunk.counts[part.counts])))
    answers = []
    for buffer in partitions:
        found = _arrays(np.int64)
        for totals in totals_by_row(buffer.drain(), memory, depth):
            found.spill(totals.data)
        answers.append(found.drain())
    rows = places.drain()
    for size, filled in used:
        totals = np.empty(size, np.int64)
        for partition in filled:
            totals[next(rows)] = next(answers[partition])
        yield totals


def _arrays(kind: type[np.integer], memory: int = 0) -> SpillBuffer[np.ndarray]:
    return SpillBuffer(_WHAT, lambda data: np.frombuffer(data, kind), memory)
