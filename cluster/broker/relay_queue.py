"""Byte ranges of files, asked for by workers that can't see them and answered from the submitter's host."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

from cluster.broker.connection import patient
from cluster.broker.jobs import HEARTBEAT_MS, JobStore
from cluster.errors import Unreadable

Answer = list[bytes | Unreadable]  # one for each span


class Span(NamedTuple):
    path: str
    offset: int
    length: int
    grown: bool = False  # the worker knows that the file has grown, and checks the bytes itself


class Ask(NamedTuple):
    id: str
    spans: Sequence[Span]
    made: float  # by the worker's time.monotonic


class Feed:
    """An ask or an answer may be lost with a connection, so both expire and the worker asks again."""

    def __init__(self, job: JobStore) -> None:
        self.server, self._job, self._keys = job.server, job, job.keys

    @patient
    def room_for_each_worker(self) -> int:
        return self.server.room() // max(self.server.redis.scard(self._job.queue.workers_key), 1)

    @patient
    def announce(self) -> None:
        self.server.redis.set(self._keys.feeder, 1, px=HEARTBEAT_MS)

    @patient
    def retire(self) -> None:
        """Also wakes the feeder, with an ask that needs no answer."""
        pipeline = self.server.redis.pipeline().delete(self._keys.feeder).rpush(self._keys.asks, "")
        pipeline.pexpire(self._keys.asks, HEARTBEAT_MS).execute()

    @patient
    def next_ask(self, seconds: float) -> Ask | None:
        """Also announces the feeder."""
        pipeline = self.server.redis.pipeline(transaction=False).set(self._keys.feeder, 1, px=HEARTBEAT_MS)
        _, popped = pipeline.blpop([self._keys.asks], seconds).execute()
        if not (popped and popped[1]):
            return None
        ask_id, spans, made = json.loads(popped[1])
        return Ask(ask_id, [Span(*span) for span in spans], made)

    @patient
    def answer(self, ask: Ask, answer: Answer) -> None:
        """It is a list: each span's refusal or null, as JSON, and then each span's bytes."""
        refusals = [str(part) if isinstance(part, Unreadable) else None for part in answer]
        # redis-py copies bytes into its command, but sends a memoryview as it is.
        parts = [b"" if isinstance(part, Unreadable) else memoryview(part) for part in answer]
        key = self._keys.answer(ask.id)
        pipeline = self.server.redis.pipeline().delete(key).rpush(key, json.dumps(refusals), *parts)
        pipeline.pexpire(key, HEARTBEAT_MS).execute()

    @patient
    def ask(self, spans: Sequence[Span]) -> Ask | None:
        """None if nobody is there to answer."""
        if not self.server.redis.exists(self._keys.feeder):
            return None
        ask = Ask(secrets.token_hex(6), spans, time.monotonic())
        pipeline = self.server.redis.pipeline().rpush(self._keys.asks, json.dumps(ask))
        pipeline.pexpire(self._keys.asks, HEARTBEAT_MS).execute()
        return ask

    @patient
    def collect(self, ask: Ask, seconds: float) -> Answer | None:
        """None if the answer has not come yet, or was lost."""
        key = self._keys.answer(ask.id)
        pipeline = self.server.redis.pipeline(transaction=False).blpop([key], seconds)
        first, rest = pipeline.lpop(key, 1 + len(ask.spans)).execute()
        # An answer that comes just after the wait has ended is all in the rest.
        items = [*(first or ())[1:], *(rest or ())]
        if len(items) != 1 + len(ask.spans):
            return None
        return [Unreadable(why) if why else part for why, part in zip(json.loads(items[0]), items[1:], strict=True)]
