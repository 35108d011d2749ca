"""The blob store on a Redis server, with one hash for each run of a task, and a file in the scratch if that is full.

Field `P` lists the run's name and the sizes of partition P's blobs; field `RUN:P:I` is one blob; field `sealed` says
that nothing is lacking. So a reader can tell an empty partition from a lost one, and never mixes two runs of a task.
Once a run finds no room on the server, its later blobs go to an indexed file, and `sealed` holds the pointer to that.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from cluster import config
from cluster.blobs.batching import batches_by_size
from cluster.blobs.indexed_file import (
    FilePointer,
    IndexedFileWriter,
    Reference,
    blobs_in,
    find_extents,
    is_intact,
    read_checked,
)
from cluster.blobs.store import BlobsMissing
from cluster.broker.connection import MAKE_ROOM, retrying
from cluster.broker.jobs import JobStore
from cluster.errors import ScratchError, ServerFull
from cluster.model import Blob, TaskId
from cluster.system.threads import ahead

ROUND_TRIP = 4 * config.MIB  # about this much is sent or fetched at a time
NO_ROOM = f"the server has no room for the partial results;\0 give --scratch a place for them, or\0 {MAKE_ROOM}"


class RedisBlobWriter:
    def __init__(self, job: JobStore) -> None:
        self.server, self._job, self._keys = job.server, job, job.keys
        self.name = secrets.token_hex(6)
        self._key = job.keys.run(self.name)
        self._sizes: dict[int, list[int]] = {}  # of the blobs on the server
        self._unsent: dict[int, list[Blob]] = {}
        self._unsent_size, self._send_at = 0, ROUND_TRIP
        self._scratch = job.scratch
        self._file: IndexedFileWriter | None = None

    def add(self, partition: int, blob: Blob) -> None:
        self._unsent.setdefault(partition, []).append(blob := memoryview(blob).cast("B"))
        self._unsent_size += len(blob)
        if self._unsent_size >= self._send_at:
            self._flush()

    def seal(self) -> bool:
        self._flush()
        fields: dict[str, Blob] = {str(p): json.dumps([self.name, own]).encode() for p, own in self._sizes.items()}
        fields["sealed"] = b""
        if self._scratch and self._file:
            with self._scratch.errors():
                fields["sealed"] = json.dumps(self._file.close()).encode()
        return self._send(fields) == 1 + sum(1 + len(sizes) for sizes in self._sizes.values())

    @retrying
    def discard(self) -> None:
        if self._scratch and self._file:
            self._scratch.abandon(self.name, self._file.file)
            if not self.server.redis.exists(self._keys.ledger):  # this run may have made the folder again
                self._scratch.remove()
        self.server.redis.delete(self._key)
        self.server.redis.srem(self._keys.outputs, self._key)

    @retrying
    def pressure(self) -> tuple[int, int]:
        """Returns the bytes that all the job's blobs take, with those not sent, and the room there is for them."""
        connection, pipeline = self.server.redis, self.server.redis.pipeline(transaction=False)
        for output in connection.smembers(self._keys.outputs):  # some hosted servers have no MEMORY command
            for field in connection.hkeys(output):
                pipeline.hstrlen(output, field)
        held = sum(pipeline.execute())
        return held + self._unsent_size, held + self.server.room()

    def _flush(self) -> None:
        if not self._unsent:
            return
        if self._file is None and not self._sent_blobs():
            self._file = self._new_file()
        if self._scratch and self._file:
            self._scratch.require_room()
            with self._scratch.errors():
                self._file.write(self._unsent)
        self._unsent, self._unsent_size = {}, 0

    def _sent_blobs(self) -> bool:
        """Sends the waiting blobs to the server, if it has room."""
        # All workers may write at once. With a scratch, they must not fill the server even then.
        room = self._job.queue.room_for_each_worker(config.FILL_WITH_SCRATCH) if self._scratch else self.server.room()
        if 2 * self._unsent_size > room:  # the server holds a command twice: as it arrived, and as it is stored
            return False
        fields = {
            f"{self.name}:{partition}:{number}": blob
            for partition, blobs in self._unsent.items()
            for number, blob in enumerate(blobs, len(self._sizes.get(partition, ())))
        }
        try:
            self._send(fields)
        except ServerFull:  # other workers took the room first
            return False
        for partition, blobs in self._unsent.items():
            self._sizes.setdefault(partition, []).extend(map(len, blobs))
        return True

    def _new_file(self) -> IndexedFileWriter | None:
        """Starts the run's file. If the default scratch is of no use here, it fills the rest of the server instead."""
        if self._scratch is None:
            raise ServerFull(NO_ROOM)
        try:
            file = self._scratch.create(self.name)
        except ScratchError:
            if not self._scratch.default:
                raise
            self._scratch = None
            return None if self._sent_blobs() else self._new_file()
        self._send_at = self._scratch.write_size
        return IndexedFileWriter(self.name, file)

    @retrying
    def _send(self, fields: Mapping[str, Blob]) -> int:
        pipeline = self.server.redis.pipeline(transaction=False)
        pipeline.sadd(self._keys.outputs, self._key)
        pipeline.expire(self._keys.outputs, config.KEEP_FOR)
        pipeline.hset(self._key, mapping=fields)
        pipeline.expire(self._key, config.KEEP_FOR)
        pipeline.hlen(self._key)
        return int(pipeline.execute()[-1])


class _Wanted(NamedTuple):
    """A blob on the server or an extent in the scratch, which a reader is going to fetch."""

    task: int
    size: int
    place: str | Reference  # a field of the task's hash, or part of its file


class RedisBlobStore:
    """A BlobStore for workers.

    Given a `transaction`, its commits and drops become part of that. Call `delete_files` once it has been applied.
    """

    def __init__(self, job: JobStore, transaction: Any = None) -> None:
        self.server, self._job, self._keys = job.server, job, job.keys
        self._writes = job.server.redis if transaction is None else transaction
        self._scratch: Any = job.scratch  # there is one if any output points to a file
        self._dropped_files: list[str] = []

    def writer(self) -> RedisBlobWriter:
        return RedisBlobWriter(self._job)

    def commit(self, name: str, task: TaskId) -> None:
        run, output = self._keys.run(name), self._keys.output(task)
        self.drop(tasks=[task])
        self._writes.rename(run, output)
        self._writes.expire(output, config.KEEP_FOR + config.RENEW_EVERY)
        self._writes.srem(self._keys.outputs, run)
        self._writes.sadd(self._keys.outputs, output)

    def drop(self, names: Sequence[str] = (), tasks: Sequence[TaskId] = ()) -> None:
        if outputs := [*map(self._keys.run, names), *map(self._keys.output, tasks)]:
            if self._scratch:
                self._dropped_files += [pointer.name for pointer in self._pointers(outputs).values()]
            self._writes.delete(*outputs)
            self._writes.srem(self._keys.outputs, *outputs)

    def delete_files(self) -> None:
        """Deletes the files of the outputs that were dropped."""
        if self._dropped_files:
            self._scratch.delete(self._dropped_files)

    def read(self, stage: int, tasks: Sequence[int], partition: int) -> Iterator[Blob]:
        wanted, missing = self._find(stage, tasks, partition)
        if missing:
            raise BlobsMissing(stage, missing)
        trips = batches_by_size(wanted, lambda each: each.size, ROUND_TRIP // 2)  # two are held at a time
        fetched = chain.from_iterable(ahead(self._fetch(stage, partition, trip) for trip in trips))
        for each, data in fetched:
            if data is None:
                # A job survives only so many reports of loss, so this one names all that the partition lacks.
                lost = {each.task, *(other.task for other, rest in fetched if rest is None)}
                raise BlobsMissing(stage, sorted(lost))
            yield from [data] if isinstance(each.place, str) else blobs_in(data)

    def missing(self, stage: int, tasks: int) -> list[int]:
        """Returns the tasks whose output is gone or damaged. Of files in a bucket, it reads only the indexes."""
        missing = set(self._find(stage, range(tasks), 0)[1])
        if self._scratch and self._scratch.is_on_disk:
            pointers = self._pointers([self._keys.output((stage, task)) for task in range(tasks)])
            missing |= {task for task, pointer in pointers.items() if not is_intact(self._scratch.read, pointer)}
        return sorted(missing)

    def _pointers(self, outputs: Sequence[str]) -> dict[int, FilePointer]:
        """Returns the files of those outputs that have one, by their places in the list."""
        seals = self._get([(output, "sealed") for output in outputs])
        return {place: _pointer(sealed) for place, [sealed] in enumerate(seals) if sealed}

    def _find(self, stage: int, tasks: Sequence[int], partition: int) -> tuple[list[_Wanted], list[int]]:
        """Returns where a partition's blobs are, in order, and the tasks that have no output."""
        listings = self._get([(self._keys.output((stage, task)), "sealed", str(partition)) for task in tasks])
        pointers = {task: _pointer(sealed) for task, (sealed, _) in zip(tasks, listings, strict=True) if sealed}
        extents = find_extents(self._scratch.read, list(pointers.values()), partition) if pointers else {}
        if len(extents) < len(pointers):
            self._scratch.require_reachable()
        wanted, missing = [], []
        for task, (sealed, listing) in zip(tasks, listings, strict=True):
            in_file = extents.get(pointers[task].name) if sealed else []
            if sealed is None or in_file is None:
                missing.append(task)
                continue
            run, sizes = json.loads(listing) if listing else ("", [])
            wanted += [_Wanted(task, size, f"{run}:{partition}:{number}") for number, size in enumerate(sizes)]
            wanted += [_Wanted(task, extent.size, extent) for extent in in_file]
        return wanted, missing

    def _fetch(self, stage: int, partition: int, trip: Sequence[_Wanted]) -> list[tuple[_Wanted, bytes | None]]:
        fields = [(self._keys.output((stage, task)), place) for task, _, place in trip if isinstance(place, str)]
        extents = [each.place for each in trip if not isinstance(each.place, str)]
        from_server = chain.from_iterable(self._get(fields))
        from_files = iter(read_checked(self._scratch.read, extents, partition) if extents else ())
        return [(each, next(from_server if isinstance(each.place, str) else from_files)) for each in trip]

    @retrying
    def _get(self, wanted: Sequence[tuple[str, *tuple[str, ...]]]) -> list[Any]:
        pipeline = self.server.redis.pipeline(transaction=False)
        for key, *fields in wanted:
            pipeline.hmget(key, fields)
        return list(pipeline.execute())


def _pointer(sealed: bytes) -> FilePointer:
    return FilePointer(*json.loads(sealed))
