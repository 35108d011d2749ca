"""A job on the server: its record, its plan, and what workers and clients tell it and ask of it."""

from __future__ import annotations

import json
import os
import pickle
import secrets
import socket
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from cluster import config
from cluster.broker import identity, keys, plans
from cluster.broker.connection import MAKE_ROOM, Server, retrying
from cluster.broker.queue import Queue, rq_id
from cluster.broker.scratch import Scratch
from cluster.errors import ClusterError, JobFailed, ServerFull
from cluster.messages import marked
from cluster.model import JobState, JobStatus, Outcome, Plan, Receipt
from cluster.scheduler.ledger import Ledger, Report, Started, TaskId

HEARTBEAT_MS = int(config.HEARTBEAT_TTL * 1000)
LISTED = 200
_STATUS = "summary", "drawing", "receipt"  # the fields of a record that make its JobStatus
_UNSETTLED = (JobState.RUNNING, JobState.FAILED)


class JobGone(JobFailed):
    """The server holds no more than the job's record, if that."""


class Origin(NamedTuple):
    """Who submitted a job, and where to."""

    engine: str
    queue: str
    host: str
    view: str


class Jobs:
    """Lists the jobs on a server."""

    def __init__(self, server: Server) -> None:
        self.server = server

    @retrying
    def running(self) -> Sequence[str]:
        return [job_id.decode() for job_id in self.server.redis.smembers(keys.RUNNING)]

    @retrying
    def list(self) -> Sequence[JobStatus]:
        """Returns the latest jobs and all running ones, newest first."""
        pipeline = self.server.redis.pipeline(transaction=False)
        for job_id in {*map(bytes.decode, self.server.redis.zrange(keys.JOBS, 0, -1)), *self.running()}:
            pipeline.hmget(keys.JobKeys(job_id).record, *_STATUS)
        answers, now = pipeline.execute(), self.server.now()
        statuses = [_status(now, *fields) for fields in answers if fields[0]]
        return sorted(statuses, key=lambda status: -status.created)


class JobStore:
    """Reads and writes one job's keys on the server."""

    def __init__(self, server: Server, job_id: str) -> None:
        self.server, self.id, self.keys = server, job_id, keys.JobKeys(job_id)

    @retrying
    def create(self, plan: Plan, queue: str, width: int, scratch: Scratch | None = None) -> None:
        connection, self.scratch = self.server.redis, scratch
        if connection.exists(self.keys.record):  # an earlier try, whose answer was lost
            return
        ledger = Ledger.of(plan, width, now := self.server.now())
        origin = Origin(identity.ENGINE, queue, socket.gethostname(), identity.view())
        record = {
            "origin": json.dumps(origin._asdict()),
            "drawing": plan.drawing or "",
            "libraries": json.dumps(identity.versions()),
            "scratch": pickle.dumps(scratch),
        }
        fields = plans.encode(plan)
        # If the server refused a large plan, redis-py would take minutes to quote it in its error.
        if (size := sum(map(len, fields.values()))) > config.MIB and size > self.server.room(fill=1):
            raise ServerFull(f"{self.server.name} has no room for this job's {size / 1e6:,.0f} MB; {MAKE_ROOM}")
        pipeline = connection.pipeline()
        pipeline.hset(self.keys.record, mapping=record)
        pipeline.hset(self.keys.plan, mapping=fields)
        self.write_ledger(pipeline, ledger, now)
        pipeline.zadd(keys.JOBS, {self.id: now})
        pipeline.zremrangebyrank(keys.JOBS, 0, -LISTED - 1)
        pipeline.expire(keys.JOBS, config.KEEP_FOR * 7)
        pipeline.execute()

    @cached_property
    def origin(self) -> Origin:
        return Origin(**json.loads(self._field(self.keys.record, "origin")))

    @cached_property
    def libraries(self) -> dict[str, str]:
        """The submitter's `identity.versions`."""
        return dict(json.loads(self._field(self.keys.record, "libraries")))

    @cached_property
    @retrying
    def scratch(self) -> Scratch | None:
        pickled = self.server.redis.hget(self.keys.record, "scratch")
        return pickle.loads(pickled) if pickled else None

    @cached_property
    def queue(self) -> Queue:
        return Queue(self.server, self.origin.queue)

    @retrying
    def _field(self, key: str, field: str | bytes) -> bytes:
        value: bytes | None = self.server.redis.hget(key, field)
        if value is None:
            raise self.gone()
        return value

    @retrying
    def status(self) -> JobStatus | None:
        fields = self.server.redis.hmget(self.keys.record, *_STATUS)
        return _status(self.server.now(), *fields) if fields[0] else None

    @retrying
    def record(self, receipt: Receipt) -> None:
        pipeline = self.server.redis.pipeline().hset(self.keys.record, "receipt", pickle.dumps(receipt))
        pipeline.expire(self.keys.record, config.KEEP_FOR).execute()

    @retrying
    def ended(self) -> float | None:
        """Returns when the job last ended, by the server's clock; None while it runs."""
        return json.loads(self.server.redis.hget(self.keys.record, "ended") or "null")

    @retrying
    def attempts_running(self) -> dict[str, tuple[str, float]]:
        """Returns by worker the task that it runs and the age of that task's heartbeat."""
        running = json.loads(self.server.redis.hget(self.keys.record, "running") or "{}")
        left = {name: self.server.redis.pttl(self.keys.beat(name)) for name in running}
        return {w: (task, (HEARTBEAT_MS - left[name]) / 1000) for name, (w, task) in running.items() if left[name] > 0}

    @retrying
    def plan(self) -> Plan:
        fields = self.server.redis.hgetall(self.keys.plan)
        if not fields:
            raise self.gone()
        return plans.decode(fields)

    @retrying
    def assignment(self, attempt: str, task_id: TaskId) -> plans.Assignment | None:
        """Fetches what an attempt needs, or returns None if it is no longer wanted."""
        pipeline = self.server.redis.pipeline()
        pipeline.sismember(self.keys.wanted, attempt)
        pipeline.hmget(self.keys.plan, plans.fields_for(task_id))
        pipeline.hkeys(self.keys.refused)
        pipeline.hgetall(self.keys.pins)
        # A write that changes nothing. A demoted primary refuses it, and would else answer from its stale data.
        pipeline.srem(self.keys.wanted, "")
        wanted, fields, refused, pins, _ = pipeline.execute()
        if not wanted or None in fields:
            return None
        fetch = partial(self._field, self.keys.plan)
        return plans.assignment(fields, frozenset(map(os.fsdecode, refused)), _by_path(pins), fetch)

    @retrying
    def holders(self, paths: Sequence[str]) -> list[TaskId]:
        found = self.server.redis.hmget(self.keys.plan, list(map(plans.holders_field, paths))) if paths else []
        return [(stage, task) for holders in found if holders for stage, task in json.loads(holders)]

    def report(self, report: Report) -> bool:
        """Queues a report, or returns False if the job is gone. Started begins a heartbeat, and others end it."""
        return self._report(report, secrets.token_hex(8))

    @retrying
    def _report(self, report: Report, report_id: str) -> bool:
        script_keys = [self.keys.ledger, self.keys.reports, self.keys.reported, self.keys.beat(report.attempt or "")]
        encoded = json.dumps([type(report).__name__, report._asdict()])
        beat = HEARTBEAT_MS if isinstance(report, Started) else 0
        return bool(self.server.script("report", script_keys, [report_id, encoded, config.KEEP_FOR, beat]))

    @retrying
    def beat(self, attempt: str, progress: int) -> bool:
        """Renews an attempt's heartbeat, and returns whether the attempt is still wanted."""
        script_keys = [self.keys.wanted, self.keys.beat(attempt)]
        return bool(self.server.script("beat", script_keys, [attempt, progress, HEARTBEAT_MS]))

    @retrying
    def wants(self, attempt: str) -> bool:
        return bool(self.server.redis.sismember(self.keys.wanted, attempt))

    @retrying
    def lease(self, disk: str, holder: str, *, release: bool = False) -> bool:
        return bool(self.server.script("lease", [keys.disk(disk)], [holder, 0 if release else HEARTBEAT_MS]))

    @retrying
    def news(self, after: str, seconds: float | None) -> tuple[str, list[str]]:
        """Waits until the job has moved on from `after` ("0" at first). Returns the new place and the log since."""
        streams = self.server.redis.xread({self.keys.news: after}, block=seconds and int(seconds * 1000))
        entries = streams[0][1] if streams else []
        lines = [line for _, fields in entries for line in json.loads(fields[b"log"])]
        return entries[-1][0].decode() if entries else after, lines

    @retrying
    def outcome(self) -> Outcome:
        pipeline = self.server.redis.pipeline()
        pipeline.exists(self.keys.ledger)
        pipeline.hvals(self.keys.tallies)
        pipeline.hgetall(self.keys.refused)
        pipeline.hgetall(self.keys.pins)
        exists, per_task, refused, pins = pipeline.execute()
        if not exists:
            raise self.gone()
        refusals = {os.fsdecode(path): json.loads(refusal) for path, refusal in refused.items()}
        return Outcome.of(map(json.loads, per_task), refusals, _by_path(pins))

    @retrying
    def free(self, error: Exception | None = None, *, collected: bool = True) -> None:
        """Drops all but the record. With an error the job has failed; else, if it is not done, it is cancelled."""
        status = self.status()
        if status is None:
            self.server.redis.srem(keys.RUNNING, self.id)
            return
        if error and (status.freed or isinstance(error, ServerFull)) and status.state not in _UNSETTLED:
            return  # it ended otherwise before the trouble was met
        failed = error or status.state is JobState.FAILED
        done = not failed and status.state is JobState.DONE and (collected or status.collected)
        last = replace(
            status,
            state=JobState.FAILED if failed else JobState.DONE if done else JobState.CANCELLED,
            error=status.error or (str(error) if error else None),
            collected=done,
            stages=[replace(stage, running=0) for stage in status.stages],
            notices=(),
            freed=True,
        )
        script_keys = [self.keys.record, keys.RUNNING, self.keys.outputs, self.keys.issued, *self.keys.working]
        filled = isinstance(error, ServerFull) and not status.error
        arguments = [self.id, pickle.dumps(last), config.KEEP_FOR, self.keys.beat(""), int(filled)]
        issued = self.server.script("free", script_keys, arguments)
        self.queue.purge([rq_id(self.id, attempt.decode()) for attempt in issued])
        if self.scratch:
            self.scratch.remove()
        if status.watched:  # a watcher makes so many that they would push the users' own off the list
            self.unlist()

    @retrying
    def unlist(self) -> None:
        """Takes the job off the list of the latest. Its record can still be found by its id."""
        self.server.redis.zrem(keys.JOBS, self.id)

    def write_ledger(self, pipeline: Any, ledger: Ledger, now: float) -> None:
        running = {name: (a.worker, ledger.name(a.task)) for name, a in ledger.attempts.items() if a.running}
        summary = pickle.dumps(ledger.status(self.id, now))
        pipeline.set(self.keys.ledger, pickle.dumps(ledger))
        record = {"summary": summary, "running": json.dumps(running), "ended": json.dumps(ledger.ended)}
        pipeline.hset(self.keys.record, mapping=record | {"full": int(ledger.overflow is not None)})
        (pipeline.sadd if ledger.state is JobState.RUNNING else pipeline.srem)(keys.RUNNING, self.id)
        for key in self.keys.lasting:
            pipeline.expire(key, config.KEEP_FOR)

    @retrying
    def gone(self) -> ClusterError:
        """Returns the error that explains why the job's working keys are not there."""
        status = self.status()
        if status is None or status.state in (JobState.RUNNING, JobState.STOPPED) or status.awaits_collection:
            return JobGone(
                f"{self.server.name} no longer holds job {self.id}: it was restarted or emptied, a failover lost the "
                "job, or the job expired; submit it again"
            )
        if status.error and self.server.redis.hget(self.keys.record, "full") == b"1":
            return ServerFull(status.error)
        what = {JobState.DONE: "has already been collected", JobState.CANCELLED: "was cancelled"}.get(status.state)
        return JobGone(f"job {self.id} {what or f'failed: {marked(status.error)}'}")


def _by_path(fields: dict[bytes, bytes]) -> dict[str, str]:
    return {os.fsdecode(path): value.decode() for path, value in fields.items()}


def _status(now: float, summary: bytes, drawing: bytes, receipt: Any) -> JobStatus:
    status: JobStatus = pickle.loads(summary)
    seconds = now - status.created - status.stopped_seconds if status.state is JobState.RUNNING else status.seconds
    return replace(status, seconds=seconds, drawing=drawing.decode() or None, receipt=receipt and pickle.loads(receipt))
