"""The blob store on a Redis server, with one hash for each run of a task.

Field `P` lists the run's name and the sizes of partition P's blobs; field `RUN:P:I` is one blob; field `sealed` says
that nothing is lacking. So a reader can tell an empty partition from a lost one, and never mixes two runs of a task.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from redis.exceptions import ResponseError

from cluster import config
from cluster.blobs.batching import batches_by_size
from cluster.blobs.store import BlobsMissing
from cluster.broker.connection import MAKE_ROOM, retrying
from cluster.broker.jobs import JobStore
from cluster.errors import ServerFull
from cluster.model import Blob, TaskId
from cluster.system.threads import map_ahead

ROUND_TRIP = 4 * config.MIB  # about this much is sent or fetched at a time


class RedisBlobWriter:
    def __init__(self, job: JobStore) -> None:
        self.server, self._keys = job.server, job.keys
        self.name = secrets.token_hex(6)
        self._key = job.keys.run(self.name)
        self._sizes: dict[int, list[int]] = {}
        self._unsent: dict[str, Blob] = {}
        self._unsent_size = 0

    def add(self, partition: int, blob: Blob) -> None:
        sizes, blob = self._sizes.setdefault(partition, []), memoryview(blob).cast("B")
        self._unsent[f"{self.name}:{partition}:{len(sizes)}"] = blob
        sizes.append(len(blob))
        self._unsent_size += len(blob)
        if self._unsent_size >= ROUND_TRIP:
            self._send()

    def seal(self) -> bool:
        self._unsent.update({str(p): json.dumps([self.name, sizes]).encode() for p, sizes in self._sizes.items()})
        self._unsent["sealed"] = b""
        return self._send() == 1 + sum(1 + len(sizes) for sizes in self._sizes.values())

    @retrying
    def discard(self) -> None:
        self.server.redis.delete(self._key)
        self.server.redis.srem(self._keys.outputs, self._key)

    @retrying
    def pressure(self) -> tuple[int, int]:
        """Returns the bytes that all the job's blobs take, with those not sent, and the room there is for them."""
        connection = self.server.redis
        outputs, pipeline = connection.smembers(self._keys.outputs), connection.pipeline(transaction=False)
        try:
            for output in outputs:
                pipeline.memory_usage(output, samples=0)
            sizes = pipeline.execute()
        except ResponseError:  # some hosted servers have no MEMORY command; the blobs' lengths are nearly as much
            for output in outputs:
                for field in connection.hkeys(output):
                    pipeline.hstrlen(output, field)
            sizes = pipeline.execute()
        held = sum(size or 0 for size in sizes)
        return held + self._unsent_size, held + self.server.room()

    @retrying
    def _send(self) -> int:
        # The server holds a command twice: as it arrived, and as it is stored.
        if 2 * self._unsent_size > self.server.room():
            raise ServerFull(f"the server has no room for the partial results; {MAKE_ROOM}")
        pipeline = self.server.redis.pipeline(transaction=False)
        pipeline.sadd(self._keys.outputs, self._key)
        pipeline.expire(self._keys.outputs, config.KEEP_FOR)
        pipeline.hset(self._key, mapping=self._unsent)
        pipeline.expire(self._key, config.KEEP_FOR)
        pipeline.hlen(self._key)
        fields = pipeline.execute()[-1]
        self._unsent, self._unsent_size = {}, 0
        return int(fields)


class RedisBlobStore:
    """A BlobStore for workers. Given a `transaction`, its commits and drops become part of that."""

    def __init__(self, job: JobStore, transaction: Any = None) -> None:
        self.server, self._job, self._keys = job.server, job, job.keys
        self._writes = job.server.redis if transaction is None else transaction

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
            self._writes.delete(*outputs)
            self._writes.srem(self._keys.outputs, *outputs)

    def read(self, stage: int, tasks: Sequence[int], partition: int) -> Iterator[Blob]:
        listings = self._get(stage, [(task, "sealed", str(partition)) for task in tasks])
        if missing := [task for task, (sealed, _) in zip(tasks, listings, strict=True) if sealed is None]:
            raise BlobsMissing(stage, missing)
        sizes: dict[tuple[int, str], int] = {}  # by task and field
        for task, (_, listing) in zip(tasks, listings, strict=True):
            run, own = json.loads(listing) if listing else ("", [])
            sizes.update({(task, f"{run}:{partition}:{number}"): size for number, size in enumerate(own)})
        trips = batches_by_size(sizes, sizes.__getitem__, ROUND_TRIP // 2)  # two are held at a time
        for trip, blobs in zip(trips, map_ahead(partial(self._get, stage), trips), strict=True):
            for (task, _), [blob] in zip(trip, blobs, strict=True):
                if blob is None:
                    raise BlobsMissing(stage, [task])
                yield blob

    def missing(self, stage: int, tasks: int) -> list[int]:
        seals = self._get(stage, [(task, "sealed") for task in range(tasks)])
        return [task for task, [sealed] in enumerate(seals) if sealed is None]

    @retrying
    def _get(self, stage: int, wanted: Sequence[tuple[int, *tuple[str, ...]]]) -> list[Any]:
        pipeline = self.server.redis.pipeline(transaction=False)
        for task, *fields in wanted:
            pipeline.hmget(self._keys.output((stage, task)), fields)
        return list(pipeline.execute())
