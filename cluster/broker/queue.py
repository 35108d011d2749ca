"""The RQ queue: attempts go in as RQ jobs, and workers are found through it."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import rq
from rq import worker_registration
from rq.command import PUBSUB_CHANNEL_TEMPLATE
from rq.exceptions import InvalidJobOperation
from rq.job import Job
from rq.utils import utcparse
from rq.worker_registration import REDIS_WORKER_KEYS, WORKERS_BY_QUEUE_KEY

from cluster import config
from cluster.broker import keys
from cluster.broker.connection import Server, retrying
from cluster.broker.identity import ENGINE, view
from cluster.errors import UsageError
from cluster.model import WorkerStatus
from cluster.scheduler.ledger import RqFailure, TaskId, shortened

ENTRY = "cluster.tasks.attempt.run"
ID_PREFIX = "cluster-"
WORKER_PREFIX = rq.Worker.redis_worker_namespace_prefix
SHOW_DEAD_FOR = 60
SETTLE = 0.25  # seconds for a worker whose task is over to remove its own RQ job


def rq_id(job_id: str, attempt: str) -> str:
    return f"{ID_PREFIX}{job_id}-{attempt}"


def foreign_jobs(queue: str) -> UsageError:
    return UsageError(
        f"the queue {queue!r} holds another application's jobs; pick one for cluster alone\0 with --queue\0"
    )


def explain_failure(traceback: str) -> str:
    """Says why RQ failed a job of ours, and the way out. RQ keeps only the text of the traceback."""
    lines = traceback.strip().splitlines()
    if not lines:
        return "RQ failed the task and kept no cause; see that worker's log"
    if "DeserializationError" in lines[-1]:
        return "it can't read our tasks, which need RQ's default serializer, pickle; start it without --serializer"
    # RQ hides an ImportError behind the first of these.
    if re.search(r"Invalid attribute name|No module named 'cluster", lines[-1]):
        module = ENTRY.rpartition(".")[0]
        return f"it can't load this package; install it there, or see why with: python -c 'import {module}'"
    return f"RQ failed the task with {lines[-1][:200]}; see that worker's log"


class Queue:
    def __init__(self, server: Server, name: str) -> None:
        self.server, self.name = server, name
        self.rq = rq.Queue(name, connection=server.redis)
        self.workers_key = WORKERS_BY_QUEUE_KEY % name

    @retrying
    def refuse_if_foreign(self) -> None:
        if any(not job_id.startswith(ID_PREFIX) for job_id in self.rq.get_job_ids(length=1000)):
            raise foreign_jobs(self.name)

    @retrying
    def room_for_each_worker(self, fill: float = config.SERVER_FILL) -> int:
        return int(self.server.room(fill) // max(self.server.redis.scard(self.workers_key), 1))

    def add(
        self, pipeline: Any, job_id: str, attempts: Mapping[str, TaskId], names: Sequence[str], urgent: Container[str]
    ) -> None:
        jobs = [
            self.rq.prepare_data(
                ENTRY,
                (job_id, attempt, *task, ENGINE),
                job_id=rq_id(job_id, attempt),
                description=f"{name} of job {job_id}",
                at_front=attempt in urgent,
                timeout=-1,
                result_ttl=0,
                ttl=config.KEEP_FOR,
                failure_ttl=config.KEEP_FOR,
            )
            for (attempt, task), name in zip(attempts.items(), names, strict=True)
        ]
        self.rq.enqueue_many(jobs, pipeline=pipeline)

    def withdraw(self, pipeline: Any, rq_job: str) -> None:
        pipeline.lrem(self.rq.key, 1, rq_job)
        pipeline.delete(Job.key_for(rq_job))

    def failure(self, rq_job: str, worker: str) -> RqFailure:
        """Returns what RQ knows of a job that it has marked as failed."""
        result = Job(rq_job, connection=self.server.redis).latest_result()
        traceback = (result and result.exc_string) or ""
        return RqFailure(worker, explain_failure(traceback), shortened(traceback))

    @retrying
    def purge(self, rq_jobs: Sequence[str]) -> None:
        """Removes what is left of RQ jobs: those never started, and those whose workers died."""
        for rq_job in self._existing(rq_jobs):
            if self.server.redis.lrem(self.rq.key, 0, rq_job):
                self.server.redis.delete(Job.key_for(rq_job))
        # Workers have taken the others. RQ records a job as failed if it vanishes just as it starts or ends.
        left, deadline = self._existing(rq_jobs), time.monotonic() + SETTLE
        while left and time.monotonic() < deadline:
            time.sleep(0.002)
            left = self._existing(left)
        for rq_job in left:
            job = Job(rq_job, connection=self.server.redis)
            job.origin = self.name
            with suppress(InvalidJobOperation):  # its worker got there first
                job.delete()
            self.server.redis.delete(job.key)
            self.server.redis.lrem(self.rq.intermediate_queue_key, 0, rq_job)
        if rq_jobs:  # a worker that starts just as another takes a job notes that job in a key
            self.server.redis.delete(*map(self.rq.intermediate_queue.get_first_seen_key, rq_jobs))

    def _existing(self, rq_jobs: Sequence[str]) -> list[str]:
        pipeline = self.server.redis.pipeline(transaction=False)
        for rq_job in rq_jobs:
            pipeline.exists(Job.key_for(rq_job))
        return list(compress(rq_jobs, pipeline.execute()))


class Workers:
    """Lists a server's workers. RQ takes minutes to notice a dead one, so ours also keep a heartbeat key."""

    def __init__(self, server: Server) -> None:
        self.server = server

    @retrying
    def beat(self, worker: rq.worker.BaseWorker) -> bool:
        """Refreshes a worker's heartbeat, and enters it in RQ's lists again, which a restarted server has forgotten.

        Returns whether its subscription to RQ's commands, which shows that it lives, is on this server.
        """
        pipeline = self.server.redis.pipeline(transaction=False)
        if worker.birth_date:
            pipeline.hset(worker.key, mapping=worker.serialize())
            worker_registration.register(worker, pipeline)
        self.beat_for(worker.name, pipeline)
        [(_, listening)] = pipeline.pubsub_numsub(PUBSUB_CHANNEL_TEMPLATE % worker.name).execute()[-1]
        return bool(listening)

    @retrying
    def beat_for(self, name: str, pipeline: Any = None) -> None:
        """Keeps a worker of this host listed as alive. Its pool calls this while a task keeps it from beating."""
        writes = self.server.redis if pipeline is None else pipeline
        writes.set(keys.worker(name), json.dumps({"at": self.server.now(), "view": view()}), ex=SHOW_DEAD_FOR)
        writes.expire(WORKER_PREFIX + name, SHOW_DEAD_FOR)

    @retrying
    def remove(self, name: str) -> None:
        """Takes a worker that has ended, or was killed, off the lists."""
        connection, key = self.server.redis, WORKER_PREFIX + name
        for queue in (connection.hget(key, "queues") or b"").decode().split(","):
            connection.srem(WORKERS_BY_QUEUE_KEY % queue, key)
        connection.srem(REDIS_WORKER_KEYS, key)
        connection.delete(keys.worker(name), key)

    def live(self, queue: str) -> Sequence[str]:
        """Returns the names of the queue's workers that are alive."""
        return [worker.name for worker in self.list(queue) if worker.alive]

    @retrying
    def views(self, queue: str) -> set[str | None]:
        """Returns what the queue's live workers see of the file system (`identity.view`); None for a stock worker."""
        beats = map(self.server.redis.get, map(keys.worker, self.live(queue)))
        return {beat and json.loads(beat)["view"] for beat in beats}

    @retrying
    def list(self, queue: str | None = None) -> Sequence[WorkerStatus]:
        registered = self.server.redis.smembers(WORKERS_BY_QUEUE_KEY % queue if queue else REDIS_WORKER_KEYS)
        names = sorted(key.decode().removeprefix(WORKER_PREFIX) for key in registered)
        pipeline = self.server.redis.pipeline(transaction=False)
        for name in names:
            pipeline.hmget(WORKER_PREFIX + name, "hostname", "pid", "last_heartbeat").get(keys.worker(name))
            pipeline.pubsub_numsub(PUBSUB_CHANNEL_TEMPLATE % name)
        answers, now, workers = iter(pipeline.execute()), self.server.now(), []
        for name, (host, pid, rq_beat), beat, [(_, listening)] in zip(names, answers, answers, answers, strict=True):
            if pid is None:
                continue
            # Every worker listens for RQ's commands while it lives. A stock one beats rarely, and by its own clock.
            age = now - (json.loads(beat)["at"] if beat else utcparse(rq_beat.decode()).timestamp())
            alive = bool(listening) and (not beat or age < config.HEARTBEAT_TTL)
            if alive or beat:
                workers.append(WorkerStatus(name, host.decode(), int(pid), alive, max(age, 0)))
        return sorted(workers, key=lambda worker: (worker.host, worker.pid))

    @retrying
    def announce_master(self) -> int:
        """Says that something is advancing jobs, and returns how many workers the server has."""
        pipeline = self.server.redis.pipeline(transaction=False)
        pipeline.set(keys.MASTER, 1, px=int(config.HEARTBEAT_TTL * 1000))
        return int(pipeline.scard(REDIS_WORKER_KEYS).execute()[-1])

    @retrying
    def has_master(self) -> bool:
        return bool(self.server.redis.exists(keys.MASTER))
