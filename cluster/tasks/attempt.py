"""The function that RQ calls: one attempt at one task, with a heartbeat. A stock `rq worker` needs nothing more."""

from __future__ import annotations

import logging
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

import redis
import rq
from rq.job import JobStatus

from cluster import config, master
from cluster.broker import identity
from cluster.broker.blobs import RedisBlobStore, RedisBlobWriter
from cluster.broker.connection import Server
from cluster.broker.jobs import JobGone, JobStore
from cluster.broker.plans import Assignment
from cluster.broker.relay import RelayedFile, RelayedObject, RelayStream
from cluster.broker.relay_queue import RelayQueue
from cluster.config import tune_process
from cluster.errors import (
    ClusterError,
    ScratchError,
    ScratchFull,
    ScratchUnreachable,
    ServerError,
    ServerFull,
    ServerLost,
)
from cluster.inputs.filesystems.growing import checked, open_here
from cluster.inputs.filesystems.urls import is_url
from cluster.messages import marked
from cluster.model import OpenFile, Source
from cluster.output import harmless
from cluster.scheduler.ledger import Crashed, Finished, HandedBack, Overflow, Report, Started, TaskId
from cluster.tasks import activity
from cluster.tasks.context import Context, Interrupted, label

REST_AFTER_DECLINING = 1.0  # seconds, so that another worker gets the task
LEASE_RETRY = 0.01

log = logging.getLogger("cluster")

# Set by our worker's signal handler: hand the task back.
stopping = threading.Event()


def run(job_id: str, attempt: str, stage: int, task: int, engine: str) -> None:
    tune_process()  # a stock worker has just forked, and the task's imports are still to come
    rq_job = rq.get_current_job()
    assert rq_job is not None
    job = JobStore(_server(rq_job.connection), job_id)
    worker = rq_job.worker_name or "?"
    try:
        if engine != identity.ENGINE:
            job.report(_declined(attempt, f"it has {identity.ENGINE}, and the job needs {engine}"))
            stopping.wait(REST_AFTER_DECLINING)
        else:
            _attempt(job, attempt, (stage, task), worker)
    except JobGone:
        pass
    except ServerFull as error:
        job.free(error)
    except ServerError as error:
        log.warning("gave up a task, which will be run again: %s", error)
    # If the job was freed meanwhile its RQ job went too, and RQ can't finish a job that has no status.
    rq_job.set_status(JobStatus.STARTED)


def _declined(attempt: str, why: str) -> HandedBack:
    notice = f"a worker on {socket.gethostname()} takes no part: {why}"
    log.warning(notice)
    return HandedBack(attempt, notice)


@cache
def _server(connection: redis.Redis) -> Server:
    return Server.beside(connection)


def _attempt(job: JobStore, attempt: str, task_id: TaskId, worker: str) -> None:
    assignment = job.assignment(attempt, task_id)
    if assignment is None:
        return
    job.report(Started(attempt, worker, label(assignment.task, task_id[1]), assignment.task.size))
    context = _WorkerContext(job, attempt, task_id, assignment)
    with context.beating():
        report = context.run(assignment.function)
        if isinstance(report, Crashed):
            log.error("a task of job %s crashed:\n%s", job.id, harmless(report.traceback))
        context.release_disk()
        if not isinstance(report, Finished):
            context.writer.discard()
        # The heartbeat goes on until the report is in: an outage at this point must not look like a death.
        if not job.report(report):
            context.writer.discard()
    master.advance_in_turn(job)
    if isinstance(report, HandedBack) and report.notice:
        stopping.wait(REST_AFTER_DECLINING)


class _WorkerContext(Context):
    writer: RedisBlobWriter

    def __init__(self, job: JobStore, attempt: str, task_id: TaskId, assignment: Assignment) -> None:
        super().__init__(attempt, task_id, assignment.task, assignment.settings, assignment.refused)
        self.memory = assignment.memory
        self._job, self.stages, self.blobs = job, assignment.stages, RedisBlobStore(job)
        self._disk: str | None = None
        self._disk_lock = threading.Lock()
        self.writer = RedisBlobWriter(job)
        self.stream: RelayStream | None = None
        self._out_of_reach: set[str] = set()

    @contextmanager
    def beating(self) -> Iterator[None]:
        over = threading.Event()

        def beat() -> None:
            while not over.wait(config.HEARTBEAT_EVERY):
                with suppress(ServerError):
                    self.unwanted |= not self._job.beat(self.attempt, self.size_done)
                    activity.current.renewals += not self.unwanted
                    activity.current.progress = self.size_done
                    with self._disk_lock:
                        if self._disk is not None:
                            self._job.lease(self._disk, self.writer.name)

        activity.current.task, activity.current.progress = f"{self._job.id} {self.attempt}".encode(), 0
        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            over.set()
            activity.current.task = b""

    def check_wanted(self) -> None:
        self.unwanted |= stopping.is_set()
        super().check_wanted()

    def uses(self, feature: str) -> None:
        if feature in identity.LIBRARIES and (why := identity.mismatch(feature, self._job.libraries)):
            raise Interrupted(_declined(self.attempt, why))

    def acquire_disk(self, disk: str) -> None:
        while not self._job.lease(disk, self.writer.name):
            self.check_wanted()
            time.sleep(LEASE_RETRY)
        self._disk = disk

    def open_unleased(self, source: Source) -> OpenFile:
        if is_url(source.path):
            return RelayedObject(source, self.open_remote(source), self._streamed, self._out_of_reach)
        if self._job.origin.view == identity.view():
            return open_here(source)
        return checked(RelayedFile(source, self._streamed), source)

    def _streamed(self) -> RelayStream:
        if self.stream is None:
            room = self._job.queue.room_for_each_worker()
            self.stream = RelayStream(RelayQueue(self._job), room, self.pieces, self.check_wanted, self._decline_unseen)
        return self.stream

    def _decline_unseen(self) -> Interrupted:
        job = self._job
        notice = (
            f"a worker on {socket.gethostname()} can't see the input, and waits for it to be streamed"
            f"\0: run `cluster wait {job.id}` on {job.origin.host}\0"
        )
        return Interrupted(HandedBack(self.attempt, notice))

    def release_disk(self) -> None:
        with self._disk_lock:
            disk, self._disk = self._disk, None
            if disk is not None:
                self._job.lease(disk, self.writer.name, release=True)

    def holders(self, paths: Sequence[str]) -> Iterable[TaskId]:
        return self._job.holders(paths)

    def failure(self, error: ClusterError) -> Report:
        scratch = self._job.scratch if isinstance(error, ScratchError) else None
        if isinstance(error, ServerFull) or (scratch and scratch.default):
            held, room = self.writer.pressure()
            return Overflow(self.attempt, marked(error), held, room)
        if isinstance(error, ScratchFull):  # this frees the disk at once; with no room there are no passes
            return Overflow(self.attempt, marked(error), 0, 0)
        if scratch and not isinstance(error, ScratchUnreachable):
            return Crashed(self.attempt, marked(error))  # it may work the next time
        if isinstance(error, ServerLost | JobGone):
            return HandedBack(self.attempt)
        return super().failure(error)
