"""A job on the server: its record, its plan, its ledger, and the one transaction that moves it on."""

from __future__ import annotations

import json
import os
import pickle
import secrets
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, NamedTuple, get_args

from redis.exceptions import ResponseError, WatchError
from rq.job import Job

from cluster import config, identity
from cluster.errors import ClusterError, JobFailed, ServerFull
from cluster.ledger import Actions, Event, Ledger, Report, Started, TaskId, View
from cluster.model import JobStatus, Outcome, Plan, Refusal, Retry, Stage, StageStatus, Task
from cluster.store import keys
from cluster.store.connection import MAKE_ROOM, Server, patient
from cluster.store.queue import Queue, rq_id

REPORTS = {kind.__name__: kind for kind in get_args(Report)}
HEARTBEAT_MS = int(config.HEARTBEAT_TTL * 1000)
TURN_MS = 2000
LOG_LENGTH = 1000
LISTED = 200

Decide = Callable[[Ledger, Sequence[Event], View], Actions]


class JobGone(JobFailed):
    """The server holds no more than the job's record, if that."""


class Origin(NamedTuple):
    """Who submitted a job, and where to."""

    engine: str
    queue: str
    host: str
    view: str


class Assignment(NamedTuple):
    """What a worker needs to run one task."""

    function: str
    settings: Any
    task: Task
    stages: Mapping[str, tuple[int, int]]  # each stage's number and tasks, by name
    refused: frozenset[str]


class Jobs:
    def __init__(self, server: Server) -> None:
        self.server = server

    @patient
    def running(self) -> Sequence[str]:
        return [job_id.decode() for job_id in self.server.redis.smembers(keys.RUNNING)]

    @patient
    def list(self) -> Sequence[JobStatus]:
        """The latest jobs and all running ones, newest first."""
        connection = self.server.redis
        latest = {job_id.decode() for job_id in connection.zrevrange(keys.JOBS, 0, LISTED - 1)}
        pipeline = connection.pipeline(transaction=False)
        for job_id in latest.union(self.running()):
            pipeline.hmget(keys.JobKeys(job_id).record, "status", "drawing")
        answers, now = pipeline.execute(), self.server.now()
        statuses = [_status(status, drawing, now) for status, drawing in answers if status]
        return sorted(statuses, key=lambda status: -status.created)


class JobStore:
    def __init__(self, server: Server, job_id: str) -> None:
        self.server, self.id, self.keys = server, job_id, keys.JobKeys(job_id)

    @patient
    def create(self, plan: Plan, queue: str, width: int) -> None:
        connection = self.server.redis
        if connection.exists(self.keys.record):  # an earlier try, whose answer was lost
            return
        ledger = Ledger.of(plan, width, self.server.now())
        origin = Origin(identity.ENGINE, queue, socket.gethostname(), identity.view())
        record = {"origin": json.dumps(origin._asdict()), "drawing": plan.drawing or ""}
        pipeline = connection.pipeline()
        pipeline.hset(self.keys.record, mapping=record)
        self._write_plan(pipeline, plan)
        self._write_ledger(pipeline, ledger, ledger.created)
        pipeline.zadd(keys.JOBS, {self.id: ledger.created})
        pipeline.zremrangebyrank(keys.JOBS, 0, -LISTED - 1)
        pipeline.expire(keys.JOBS, config.KEEP_FOR * 7)
        pipeline.execute()

    @cached_property
    def origin(self) -> Origin:
        return self._read_origin()

    @cached_property
    def queue(self) -> Queue:
        return Queue(self.server, self.origin.queue)

    @patient
    def _read_origin(self) -> Origin:
        origin = self.server.redis.hget(self.keys.record, "origin")
        if origin is None:
            raise self._gone()
        return Origin(**json.loads(origin))

    @patient
    def status(self) -> JobStatus | None:
        status, drawing = self.server.redis.hmget(self.keys.record, "status", "drawing")
        return _status(status, drawing, self.server.now()) if status else None

    @patient
    def attempts_running(self) -> dict[str, tuple[str, float]]:
        """By worker, the task that it runs and the age of that task's heartbeat."""
        running = json.loads(self.server.redis.hget(self.keys.record, "running") or "{}")
        left = {name: self.server.redis.pttl(self.keys.beat(name)) for name in running}
        return {w: (task, (HEARTBEAT_MS - left[name]) / 1000) for name, (w, task) in running.items() if left[name] > 0}

    @patient
    def plan(self) -> Plan:
        fields = self.server.redis.hgetall(self.keys.plan)
        if not fields:
            raise self._gone()
        stages = []
        for number, tasks in json.loads(fields[b"stages"]).values():
            listed = [pickle.loads(fields[b"task:%d:%d" % (number, index)]) for index in range(tasks)]
            stages.append(pickle.loads(fields[b"stage:%d" % number])._replace(tasks=listed))
        return pickle.loads(fields[b"plan"])._replace(stages=stages)

    @patient
    def assignment(self, attempt: str, task_id: TaskId) -> Assignment | None:
        """None if the attempt is no longer wanted."""
        pipeline = self.server.redis.pipeline()
        pipeline.sismember(self.keys.wanted, attempt)
        pipeline.hmget(self.keys.plan, "stages", f"stage:{task_id[0]}", f"task:{task_id[0]}:{task_id[1]}")
        pipeline.hkeys(self.keys.refused)
        wanted, (stages, pickled_stage, task), refused = pipeline.execute()
        if not wanted or task is None:
            return None
        stage: Stage = pickle.loads(pickled_stage)
        paths = frozenset(map(os.fsdecode, refused))
        return Assignment(stage.function, stage.settings, pickle.loads(task), json.loads(stages), paths)

    @patient
    def holders(self, paths: Sequence[str]) -> list[TaskId]:
        fields = [b"holders:" + os.fsencode(path) for path in paths]
        found = self.server.redis.hmget(self.keys.plan, fields) if fields else []
        return [(stage, task) for holders in found if holders for stage, task in json.loads(holders)]

    def report(self, report: Report) -> bool:
        """Returns False if the job is gone. Started begins the attempt's heartbeat, and any other report ends it."""
        return self._report(report, secrets.token_hex(8))

    @patient
    def _report(self, report: Report, report_id: str) -> bool:
        script_keys = [self.keys.ledger, self.keys.reports, self.keys.reported, self.keys.beat(report.attempt or "")]
        encoded = json.dumps([type(report).__name__, report._asdict()])
        beat = HEARTBEAT_MS if isinstance(report, Started) else 0
        return bool(self.server.script("report", script_keys, [report_id, encoded, config.KEEP_FOR, beat]))

    @patient
    def beat(self, attempt: str, progress: int) -> bool:
        """Returns whether the attempt is still wanted."""
        script_keys = [self.keys.wanted, self.keys.beat(attempt)]
        return bool(self.server.script("beat", script_keys, [attempt, progress, HEARTBEAT_MS]))

    @patient
    def lease(self, disk: str, holder: str, *, release: bool = False) -> bool:
        return bool(self.server.script("lease", [keys.disk(disk)], [holder, 0 if release else HEARTBEAT_MS]))

    @patient
    def claim_tick(self) -> bool:
        """True for one caller per tick, so that a hundred masters cost the server no more than one."""
        return bool(self.server.redis.set(self.keys.tick, 1, nx=True, px=int(config.TICK * 900)))

    @patient
    def take_turn(self) -> bool:
        """Only saves work: `transact` is safe without it, so a turn whose holder died just lapses."""
        return bool(self.server.redis.set(self.keys.turn, 1, nx=True, px=TURN_MS))

    @patient
    def end_turn(self) -> bool:
        """Returns whether reports have come meanwhile."""
        return bool(self.server.redis.pipeline().delete(self.keys.turn).exists(self.keys.reports).execute()[1])

    @patient
    def transact(
        self, decide: Decide, asked: Sequence[Event] = (), new_plan: Plan | None = None
    ) -> tuple[Ledger, float]:
        """Read the job, let `decide` move it on, and apply that unless someone else has meanwhile; then try again.

        Returns the ledger and the server's time.
        """
        while True:
            # redis-py raises WatchError for a lost connection too.
            with suppress(WatchError), self.server.redis.pipeline() as pipeline:
                pipeline.watch(self.keys.ledger)
                stored, reports, view = self._look(pipeline)
                ledger: Ledger = pickle.loads(stored)
                resumable = ledger.state in ("stopped", "failed")
                actions = decide(ledger, [*reports, *asked], view)
                if not reports and actions == Actions() and ledger == pickle.loads(stored):
                    return ledger, view.now
                outputs = self.server.redis.smembers(self.keys.outputs) if actions.renew else ()
                pipeline.multi()
                pipeline.ltrim(self.keys.reports, len(reports), -1)
                if new_plan and resumable:
                    pipeline.delete(self.keys.refused, self.keys.plan)
                    self._write_plan(pipeline, new_plan)
                for output in outputs:
                    pipeline.expire(output, config.KEEP_FOR + config.RENEW_EVERY)
                self._apply(pipeline, ledger, actions, view)
                self._write_ledger(pipeline, ledger, view.now)
                # Blobs that vanished before their commit are found missing by their reader, and made again.
                for answer in pipeline.execute(raise_on_error=False):
                    if isinstance(answer, ResponseError) and "no such key" not in str(answer):
                        raise answer
                return ledger, view.now

    @patient
    def news(self, after: str, seconds: float | None) -> tuple[str, list[str]]:
        """Wait until the job has moved on from `after` ("0" at first). Returns the new place and the log since."""
        streams = self.server.redis.xread({self.keys.news: after}, block=seconds and int(seconds * 1000))
        entries = streams[0][1] if streams else []
        lines = [line for _, fields in entries for line in json.loads(fields[b"log"])]
        return entries[-1][0].decode() if entries else after, lines

    @patient
    def outcome(self) -> Outcome:
        pipeline = self.server.redis.pipeline()
        pipeline.exists(self.keys.ledger)
        pipeline.hvals(self.keys.tallies)
        pipeline.hgetall(self.keys.refused)
        exists, per_task, refused = pipeline.execute()
        if not exists:
            raise self._gone()
        tallies: Counter[str] = Counter()
        for amounts in per_task:
            tallies.update(json.loads(amounts))
        refusals = sorted(Refusal(*json.loads(refusal)) for refusal in refused.values())
        return Outcome(dict(tallies), refusals, frozenset(map(os.fsdecode, refused)))

    @patient
    def free(self, error: str | None = None, *, collected: bool = True) -> None:
        """Drop all but the record. With an error the job has failed; else, if it is not done, it is cancelled."""
        status = self.status()
        if status is None:
            self.server.redis.srem(keys.RUNNING, self.id)
            return
        if error and status.state not in ("running", "failed"):
            return  # it ended otherwise before the trouble was met
        if error or status.state == "failed":
            state, error = "failed", status.error or error
        else:
            state = "done" if status.state == "done" and (collected or status.collected) else "cancelled"
        stages = [replace(stage, running=0) for stage in status.stages]
        last = replace(
            status, state=state, error=error, stages=stages, collected=state == "done", notices=(), drawing=None
        )
        script_keys = [self.keys.record, keys.RUNNING, self.keys.outputs, self.keys.issued, *self.keys.working()]
        arguments = [self.id, json.dumps(asdict(last)), config.KEEP_FOR, self.keys.beat("")]
        issued = self.server.script("free", script_keys, arguments)
        self.queue.purge((rq_id(self.id, attempt.decode()) for attempt in issued), settle=state == "done")

    def _look(self, pipeline: Any) -> tuple[bytes, list[Report], View]:
        script_keys = [self.keys.ledger, self.keys.reports, self.keys.wanted, self.queue.rq.key, self.queue.workers_key]
        prefix = rq_id(self.id, "")
        arguments = [self.keys.beat(""), Job.redis_job_namespace_prefix + prefix]
        ledger, reports, attempts, queued, workers, clock = self.server.script("look", script_keys, arguments, pipeline)
        if not ledger:
            raise self._gone()
        view = View(
            now=int(clock[0]) + int(clock[1]) / 1e6,
            nonce=secrets.token_hex(4),
            workers=workers,
            beating={name.decode(): int(progress) for name, progress, _, _ in attempts if progress},
            queued=frozenset(rq_job.decode().removeprefix(prefix) for rq_job in queued),
            broken={name.decode(): worker.decode() for name, _, state, worker in attempts if state == b"failed"},
        )
        return ledger, [REPORTS[kind](**fields) for kind, fields in map(json.loads, reports)], view

    def _apply(self, pipeline: Any, ledger: Ledger, actions: Actions, view: View) -> None:
        for task, finished in actions.outputs:
            output, field = self.keys.output(task), f"{task[0]}:{task[1]}"
            self._drop(pipeline, [output])
            if finished:
                pipeline.rename(self.keys.run(finished.output), output)
                pipeline.expire(output, config.KEEP_FOR + config.RENEW_EVERY)
                pipeline.srem(self.keys.outputs, self.keys.run(finished.output))
                pipeline.sadd(self.keys.outputs, output)
                pipeline.hset(self.keys.tallies, field, json.dumps(finished.tallies))
            else:
                pipeline.hdel(self.keys.tallies, field)
        self._drop(pipeline, [*map(self.keys.run, actions.discard), *map(self.keys.output, actions.free)])
        for path, refusal in actions.refusals.items():
            pipeline.hset(self.keys.refused, os.fsencode(path), json.dumps(refusal))
        for attempt in actions.withdraw:
            pipeline.srem(self.keys.wanted, attempt)
            if attempt in view.queued:
                self.queue.withdraw(pipeline, rq_id(self.id, attempt))
        if actions.enqueue:
            pipeline.sadd(self.keys.wanted, *actions.enqueue)
            pipeline.sadd(self.keys.issued, *actions.enqueue)
            names = [ledger.name(task) for task in actions.enqueue.values()]
            self.queue.add(pipeline, self.id, actions.enqueue, names, actions.urgent)
        if actions != Actions():
            pipeline.xadd(self.keys.news, {"log": json.dumps(actions.log)}, maxlen=LOG_LENGTH)

    def _drop(self, pipeline: Any, outputs: Iterable[str]) -> None:
        if outputs := list(outputs):
            pipeline.delete(*outputs)
            pipeline.srem(self.keys.outputs, *outputs)

    def _write_ledger(self, pipeline: Any, ledger: Ledger, now: float) -> None:
        running = {name: (a.worker, ledger.name(a.task)) for name, a in ledger.attempts.items() if a.running}
        status = json.dumps(ledger.status(self.id, now), default=vars)
        pipeline.set(self.keys.ledger, pickle.dumps(ledger))
        pipeline.hset(self.keys.record, mapping={"status": status, "running": json.dumps(running)})
        (pipeline.sadd if ledger.state == "running" else pipeline.srem)(keys.RUNNING, self.id)
        for key in self.keys.lasting():
            pipeline.expire(key, config.KEEP_FOR)

    def _write_plan(self, pipeline: Any, plan: Plan) -> None:
        shapes = {stage.name: (number, len(stage.tasks)) for number, stage in enumerate(plan.stages)}
        fields: dict[str | bytes, Any] = {"plan": pickle.dumps(plan._replace(stages=())), "stages": json.dumps(shapes)}
        for number, stage in enumerate(plan.stages):
            fields[f"stage:{number}"] = pickle.dumps(stage._replace(tasks=()))
            fields.update({f"task:{number}:{index}": pickle.dumps(task) for index, task in enumerate(stage.tasks)})
        fields.update({b"holders:" + os.fsencode(path): json.dumps(tasks) for path, tasks in plan.holders().items()})
        pipeline.hset(self.keys.plan, mapping=fields)

    def _gone(self) -> ClusterError:
        status = self.status()
        if (
            status is None
            or status.state in ("running", "stopped")
            or (status.state == "done" and not status.collected)
        ):
            return JobGone(
                f"{self.server.name} no longer holds job {self.id}: it was restarted or emptied, or the job expired; "
                "submit it again"
            )
        if status.error and status.error.endswith(MAKE_ROOM):
            return ServerFull(status.error)
        what = {"done": "has already been collected", "cancelled": "was cancelled"}.get(status.state)
        return JobGone(f"job {self.id} {what or f'failed: {status.error}'}")


def _status(encoded: bytes, drawing: bytes | None, now: float) -> JobStatus:
    fields = json.loads(encoded)
    fields["stages"] = [StageStatus(**stage) for stage in fields["stages"]]
    fields["retries"] = [Retry(**retry) for retry in fields["retries"]]
    fields["drawing"] = drawing.decode() if drawing else None
    if fields["state"] == "running":
        fields["seconds"] = now - fields["created"]
    return JobStatus(**fields)
