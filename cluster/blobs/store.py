"""The interface of a blob store, which holds the blobs of one job's tasks.

A task may run more than once. Each run writes an output of its own, and readers see only the one that is committed.
The implementations are `blobs.in_process` and `broker.blobs`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

from cluster.model import Blob, TaskId


class BlobsMissing(Exception):
    """Some tasks of a stage have no committed output: it was lost or dropped."""

    def __init__(self, stage: int, tasks: Sequence[int]) -> None:
        self.stage, self.tasks = stage, tasks


class BlobWriter(Protocol):
    """Writes the output of one run of a task."""

    name: str  # unique to the run

    def add(self, partition: int, blob: Blob) -> None:
        """Appends a blob to a partition. The caller must not change its bytes afterwards."""

    def seal(self) -> bool:
        """Makes the output ready to commit. Returns False if the store has lost some of it."""

    def discard(self) -> None: ...


class BlobStore(Protocol):
    def writer(self) -> BlobWriter: ...

    def commit(self, name: str, task: TaskId) -> None:
        """Makes a sealed output the task's, in place of any other."""

    def drop(self, names: Sequence[str] = (), tasks: Sequence[TaskId] = ()) -> None:
        """Removes outputs: those with these names that were never committed, and those of these tasks."""

    def read(self, stage: int, tasks: Sequence[int], partition: int) -> Iterator[Blob]:
        """Yields one partition's blobs, by task and then as they were added. Raises BlobsMissing."""
