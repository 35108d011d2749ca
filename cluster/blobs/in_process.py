"""The blob store of a job that runs in this process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cluster.blobs.spill import SpillBuffer
from cluster.blobs.store import BlobsMissing
from cluster.config import MIB
from cluster.model import Blob, TaskId

HELD_IN_MEMORY = 256 * MIB  # a job's blobs beyond this are spilled


class InProcessBlobStore:
    """A BlobStore for threads. The bytes of a dropped output stay until the store is closed."""

    def __init__(self) -> None:
        self.buffer = SpillBuffer("the partial results", bytes, HELD_IN_MEMORY)
        # By a sealed run's name or a committed task, then by partition: indexes into the buffer.
        self.outputs: dict[str | TaskId, dict[int, list[int]]] = {}

    def writer(self) -> _InProcessWriter:
        return _InProcessWriter(self)

    def commit(self, name: str, task: TaskId) -> None:
        self.outputs[task] = self.outputs.pop(name)

    def drop(self, names: Sequence[str] = (), tasks: Sequence[TaskId] = ()) -> None:
        keys: list[str | TaskId] = [*names, *tasks]
        for key in keys:
            self.outputs.pop(key, None)

    def read(self, stage: int, tasks: Sequence[int], partition: int) -> Iterator[Blob]:
        outputs = {task: output for task in tasks if (output := self.outputs.get((stage, task))) is not None}
        if missing := [task for task in tasks if task not in outputs]:
            raise BlobsMissing(stage, missing)
        for output in outputs.values():
            yield from map(self.buffer.__getitem__, output.get(partition, ()))

    def close(self) -> None:
        self.outputs.clear()
        self.buffer.close()


class _InProcessWriter:
    def __init__(self, store: InProcessBlobStore) -> None:
        self._store, self.name = store, os.urandom(6).hex()
        self._output: dict[int, list[int]] = {}

    def add(self, partition: int, blob: Blob) -> None:
        data = bytes(blob)  # a view may keep a far larger buffer alive
        self._output.setdefault(partition, []).append(self._store.buffer.add(data, len(data), bytes))

    def seal(self) -> bool:
        self._store.outputs[self.name] = self._output
        return True

    def discard(self) -> None:
        self._store.drop([self.name])
