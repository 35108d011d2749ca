"""Byte ranges of files, asked for by workers that can't see them and answered from the submitter's host."""

from __future__ import annotations

import json
import secrets
from typing import NamedTuple

from cluster.errors import Unreadable
from cluster.store.connection import patient
from cluster.store.jobs import HEARTBEAT_MS, JobStore

DATA, REFUSAL = b"+", b"-"


class Ask(NamedTuple):
    id: str
    path: str
    offset: int
    length: int


class Feed:
    """An ask or an answer may be lost with a connection, so both expire and the worker asks again."""

    def __init__(self, job: JobStore) -> None:
        self.server, self._keys = job.server, job.keys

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
        popped = self.server.redis.blpop([self._keys.asks], seconds)
        return Ask(*json.loads(popped[1])) if popped and popped[1] else None

    @patient
    def answer(self, ask: Ask, data: bytes | Unreadable) -> None:
        encoded = REFUSAL + json.dumps(str(data)).encode() if isinstance(data, Unreadable) else DATA + data
        key = self._keys.answer(ask.id)
        self.server.redis.pipeline().delete(key).rpush(key, encoded).pexpire(key, HEARTBEAT_MS).execute()

    @patient
    def ask(self, path: str, offset: int, length: int) -> Ask | None:
        """None if nobody is there to answer."""
        if not self.server.redis.exists(self._keys.feeder):
            return None
        ask = Ask(secrets.token_hex(6), path, offset, length)
        pipeline = self.server.redis.pipeline().rpush(self._keys.asks, json.dumps(ask))
        pipeline.pexpire(self._keys.asks, HEARTBEAT_MS).execute()
        return ask

    @patient
    def collect(self, ask: Ask, seconds: float) -> bytes | None:
        """None if the answer has not come yet."""
        popped = self.server.redis.blpop([self._keys.answer(ask.id)], seconds)
        if popped and popped[1].startswith(REFUSAL):
            raise Unreadable(json.loads(popped[1][1:]))
        return bytes(popped[1][1:]) if popped else None
