"""What the stages of a cleaning job send each other: mostly rows of 64-bit integers, on numbered topics.

A document's *id* is the number of its map task, and below that its place among the task's records. So ids rise in
input order, and tell which task holds the document. Each topic has a partition for each task of the reading stage.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cluster.analysis.cleaning.steps import REASONS, REMOVED_BYTES, REMOVED_DOCUMENTS
from cluster.config import MIB

if TYPE_CHECKING:
    from cluster.model import Blob, Job, TaskContext

TASK_SHIFT = 40
BLOB_SIZE, MOST_WAITING = 4 * MIB, 32 * MIB

# A removal: the document, its place in REASONS, its text's bytes, what it matches, and the bits of their similarity.
DOCUMENT, REASON, SIZE, SOURCE, SIMILARITY, REMOVAL_FIELDS = range(6)


class Topic(IntEnum):
    PIECES = 0  # pickled: for each file of a map task, the ids of the piece's records
    NAMES = 1  # pickled: ids, and their values of --id
    REMOVALS = 2
    DIGESTS = 3  # to reducers: a text's digest in two halves, its document and its bytes
    BANDS = 4  # to reducers: a band's key, and its document
    MEMBERS = 5  # a document that is not the first of a bucket, and twice that bucket, plus 1 if it is crowded
    HEADS = 6  # a bucket that a task has members of, and one of its first documents
    ORDERS = 7  # a head, and a task that needs its set of runs
    SETS = 8  # a document, its text's bytes, 1 if it has no earlier candidate and so is kept, and its distinct runs
    RUNS = 9  # those of the sets, end to end
    PAIRS = 10  # to the one task that decides: removals that hold if their source is kept
    LINES = 11  # packed Counts
    DRAFTS = 12  # pickled: each file's name in the copy, and its draft

    def of(self, task: int) -> int:
        """Returns the partition for one task."""
        return task * len(Topic) + self


class Outbox:
    """Gathers a task's rows into few blobs. Rows for one partition stay in their order."""

    def __init__(self, context: TaskContext) -> None:
        self._context, self._waiting, self._size = context, defaultdict[int, bytearray](bytearray), 0

    def send(self, topic: Topic, task: int, rows: np.ndarray) -> None:
        partition, step = topic.of(task), BLOB_SIZE // 64
        for start in range(0, len(rows), step):
            self._waiting[partition] += (data := rows[start : start + step].tobytes())
            self._size += len(data)
            if len(self._waiting[partition]) > BLOB_SIZE or self._size > MOST_WAITING:
                self.flush()

    def scatter(self, topic: Topic, tasks: np.ndarray, rows: np.ndarray) -> None:
        """Sends each row to a task of its own."""
        ends = (sizes := np.bincount(tasks)).cumsum()
        rows = rows.take(np.argsort(tasks.astype(np.min_scalar_type(len(sizes))), kind="stable"), axis=0)
        for task in np.flatnonzero(sizes).tolist():
            self.send(topic, task, rows[ends[task] - sizes[task] : ends[task]])

    def remove(self, removed: np.ndarray) -> None:
        """Sends removals that all have one reason, and tallies them."""
        if len(removed):
            reason = REASONS[removed[0, REASON]]
            self._context.tally(REMOVED_DOCUMENTS + reason, len(removed))
            self._context.tally(REMOVED_BYTES + reason, removed[:, SIZE].sum())
            self.scatter(Topic.REMOVALS, removed[:, DOCUMENT] >> TASK_SHIFT, removed)

    def flush(self) -> None:
        """Emits all that is waiting. A task must call it at its end."""
        for partition, blob in self._waiting.items():
            self._context.emit(partition, memoryview(blob))
        self._waiting.clear()
        self._size = 0


def table(*columns: ArrayLike) -> np.ndarray:
    """Makes rows of some columns. A single number stands for a whole column."""
    return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.int64)


def removals(
    reason: str, documents: np.ndarray, sizes: ArrayLike, sources: ArrayLike = -1, similarity: ArrayLike = np.nan
) -> np.ndarray:
    return table(documents, REASONS.index(reason), sizes, sources, np.asarray(similarity, float).view(np.int64))


def rows_in(blob: Blob, width: int = REMOVAL_FIELDS) -> np.ndarray:
    return np.frombuffer(blob, np.int64).reshape(-1, width)


def received(reader: TaskContext | Job, stage: str, topic: Topic, task: int, width: int) -> np.ndarray:
    """Returns all the rows that a stage has sent to a task."""
    return rows_in(b"".join(reader.read(stage, topic.of(task))), width)


def unpickled(reader: TaskContext | Job, stage: str, topic: Topic, task: int) -> Iterator[Any]:
    return map(pickle.loads, reader.read(stage, topic.of(task)))


def ids_in(reader: TaskContext | Job, task: int) -> dict[str, range]:
    """Returns the ids of the records in each of a map task's pieces, by its file's path. They leave no gaps."""
    [pieces] = unpickled(reader, "survey", Topic.PIECES, task)
    return pieces


def removed_by(reader: TaskContext | Job, stages: Iterable[str], task: int) -> np.ndarray:
    """Returns the removals of a map task's documents by some stages, in input order."""
    rows = np.concatenate([received(reader, stage, Topic.REMOVALS, task, REMOVAL_FIELDS) for stage in stages])
    return rows[rows[:, DOCUMENT].argsort()]
