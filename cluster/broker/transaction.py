"""The one transaction that moves a job on, and the keys by which masters keep out of each other's way."""

from __future__ import annotations

import json
import os
import pickle
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, get_args

from redis.exceptions import ResponseError, WatchError
from rq.job import Job

from cluster import config
from cluster.broker import plans
from cluster.broker.blobs import RedisBlobStore
from cluster.broker.connection import retrying
from cluster.broker.jobs import JobStore
from cluster.broker.queue import rq_id
from cluster.model import Plan
from cluster.scheduler.ledger import Actions, Event, Ledger, Observation, Report

REPORTS = {kind.__name__: kind for kind in get_args(Report)}
TURN_MS = 2000
LOG_LENGTH = 1000

Decide = Callable[[Ledger, Sequence[Event], Observation], Actions]


class JobTransaction:
    """Applies the scheduler's steps to a job on the server, each one whole or not at all."""

    def __init__(self, job: JobStore) -> None:
        self.server, self._job, self._keys = job.server, job, job.keys

    @retrying
    def claim_tick(self) -> bool:
        """Returns True to one caller per tick, so that a hundred masters cost the server no more than one."""
        return bool(self.server.redis.set(self._keys.tick, 1, nx=True, px=int(config.TICK * 900)))

    @retrying
    def is_due(self) -> bool:
        """Says whether enough reports wait to be worth a step, whose cost grows with the number of attempts."""
        pipeline = self.server.redis.pipeline(transaction=False)
        reports, attempts = pipeline.llen(self._keys.reports).scard(self._keys.wanted).execute()
        return bool(reports >= max(1, attempts // config.ATTEMPTS_PER_REPORT))

    @retrying
    def take_turn(self) -> bool:
        """Claims the next step. That only saves work: `transact` is safe without, so a dead holder's turn lapses."""
        return bool(self.server.redis.set(self._keys.turn, 1, nx=True, px=TURN_MS))

    @retrying
    def end_turn(self) -> None:
        self.server.redis.delete(self._keys.turn)

    @retrying
    def transact(
        self, decide: Decide, asked: Sequence[Event] = (), new_plan: Plan | None = None
    ) -> tuple[Ledger, float]:
        """Reads the job, lets `decide` move it on, and applies that. If another master came first, it starts again.

        Returns the ledger and the server's time.
        """
        while True:
            # redis-py raises WatchError for a lost connection too.
            with suppress(WatchError), self.server.redis.pipeline() as pipeline:
                pipeline.watch(self._keys.ledger)
                stored, reports, observed = self._look(pipeline)
                ledger: Ledger = pickle.loads(stored)
                resumable = ledger.state.is_resumable
                actions = decide(ledger, [*reports, *asked], observed)
                if not reports and actions == Actions() and ledger == pickle.loads(stored):
                    return ledger, observed.now
                outputs = self.server.redis.smembers(self._keys.outputs) if actions.renew else ()
                pipeline.multi()
                pipeline.ltrim(self._keys.reports, len(reports), -1)
                if new_plan and resumable:
                    pipeline.delete(self._keys.refused, self._keys.pins, self._keys.plan)
                    pipeline.hset(self._keys.plan, mapping=plans.encode(new_plan))
                for output in outputs:
                    pipeline.expire(output, config.KEEP_FOR + config.RENEW_EVERY)
                blobs = RedisBlobStore(self._job, pipeline)
                self._apply(pipeline, blobs, ledger, actions, observed)
                self._job.write_ledger(pipeline, ledger, observed.now)
                commands = [arguments[0] for arguments, _ in pipeline.command_stack]
                for command, answer in zip(commands, pipeline.execute(raise_on_error=False), strict=True):
                    # Blobs that vanished before their commit are found missing by their reader, and made again.
                    if isinstance(answer, ResponseError) and command != "RENAME":
                        raise answer
                blobs.delete_files()
                return ledger, observed.now

    def _look(self, pipeline: Any) -> tuple[bytes, list[Report], Observation]:
        queue, prefix = self._job.queue, rq_id(self._job.id, "")
        script_keys = [self._keys.ledger, self._keys.reports, self._keys.wanted, queue.rq.key, queue.workers_key]
        arguments = [self._keys.beat(""), Job.redis_job_namespace_prefix + prefix]
        ledger, reports, attempts, queued, workers, clock = self.server.script("look", script_keys, arguments, pipeline)
        if not ledger:
            raise self._job.gone()
        reports, attempts, queued = map(json.loads, (reports, attempts, queued))
        observed = Observation(
            now=int(clock[0]) + int(clock[1]) / 1e6,
            nonce=secrets.token_hex(4),
            workers=workers,
            beating={name: int(progress) for name, progress, _, _ in attempts if progress},
            queued=frozenset(rq_job.removeprefix(prefix) for rq_job in queued),
            broken={
                name: queue.failure(prefix + name, worker) for name, _, state, worker in attempts if state == "failed"
            },
        )
        return ledger, [REPORTS[kind](**fields) for kind, fields in reports], observed

    def _apply(
        self, pipeline: Any, blobs: RedisBlobStore, ledger: Ledger, actions: Actions, observed: Observation
    ) -> None:
        for task, finished in actions.outputs:
            field = f"{task[0]}:{task[1]}"
            if finished:
                blobs.commit(finished.output, task)
                pipeline.hset(self._keys.tallies, field, json.dumps(finished.tallies))
            else:
                blobs.drop(tasks=[task])
                pipeline.hdel(self._keys.tallies, field)
        blobs.drop(actions.discard, actions.free)
        for path, refusal in actions.refusals.items():
            pipeline.hset(self._keys.refused, os.fsencode(path), json.dumps(refusal))
        for path, pin in actions.pins.items():
            pipeline.hset(self._keys.pins, os.fsencode(path), pin)
        for attempt in actions.withdraw:
            pipeline.srem(self._keys.wanted, attempt)
            if attempt in observed.queued:
                self._job.queue.withdraw(pipeline, rq_id(self._job.id, attempt))
        if actions.enqueue:
            pipeline.sadd(self._keys.wanted, *actions.enqueue)
            pipeline.sadd(self._keys.issued, *actions.enqueue)
            names = [ledger.name(task) for task in actions.enqueue.values()]
            self._job.queue.add(pipeline, self._job.id, actions.enqueue, names, actions.urgent)
        if actions != Actions():
            pipeline.xadd(self._keys.news, {"log": json.dumps(actions.log)}, maxlen=LOG_LENGTH)
