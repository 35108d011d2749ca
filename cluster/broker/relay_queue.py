"""The messages of the relay: requests for byte ranges of files, and the answers from the submitter's host."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

from cluster.broker.connection import retrying
from cluster.broker.jobs import HEARTBEAT_MS, JobStore
from cluster.errors import FileGrew, Unreadable
from cluster.messages import marked

Answer = list[bytes | Unreadable]  # one for each span


class Span(NamedTuple):
    path: str
    offset: int
    length: int
    grown: bool = False  # the worker knows that the file has grown, and checks the bytes itself


class RangeRequest(NamedTuple):
    id: str
    spans: Sequence[Span]
    made: float  # by the worker's time.monotonic


class RelayQueue:
    """Carries one job's requests and answers. Either may be lost, so both expire and the worker asks again."""

    def __init__(self, job: JobStore) -> None:
        self.server, self._job, self._keys = job.server, job, job.keys

    @retrying
    def room_for_each_worker(self) -> int:
        return self.server.room() // max(self.server.redis.scard(self._job.queue.workers_key), 1)

    @retrying
    def announce(self) -> None:
        self.server.redis.set(self._keys.sender, 1, px=HEARTBEAT_MS)

    @retrying
    def retire(self) -> None:
        """Announces that the sender has left, and wakes its thread with an empty request."""
        pipeline = self.server.redis.pipeline().delete(self._keys.sender).rpush(self._keys.requests, "")
        pipeline.pexpire(self._keys.requests, HEARTBEAT_MS).execute()

    @retrying
    def next_request(self, seconds: float) -> RangeRequest | None:
        """Waits for a request, and announces meanwhile that the sender is there."""
        pipeline = self.server.redis.pipeline(transaction=False).set(self._keys.sender, 1, px=HEARTBEAT_MS)
        _, popped = pipeline.blpop([self._keys.requests], seconds).execute()
        if not (popped and popped[1]):
            return None
        request_id, spans, made = json.loads(popped[1])
        return RangeRequest(request_id, [Span(*span) for span in spans], made)

    @retrying
    def answer(self, request: RangeRequest, answer: Answer) -> None:
        """Sends the answer as a list: the spans' refusals as JSON, and then each span's bytes."""
        refusals = [(marked(one), isinstance(one, FileGrew)) if isinstance(one, Unreadable) else None for one in answer]
        # redis-py copies bytes into its command, but sends a memoryview as it is.
        parts = [b"" if isinstance(part, Unreadable) else memoryview(part) for part in answer]
        key = self._keys.answer(request.id)
        pipeline = self.server.redis.pipeline().delete(key).rpush(key, json.dumps(refusals), *parts)
        pipeline.pexpire(key, HEARTBEAT_MS).execute()

    @retrying
    def request(self, spans: Sequence[Span]) -> RangeRequest | None:
        """Asks for spans of files. Returns None if nobody is there to answer."""
        if not self.server.redis.exists(self._keys.sender):
            return None
        request = RangeRequest(secrets.token_hex(6), spans, time.monotonic())
        pipeline = self.server.redis.pipeline().rpush(self._keys.requests, json.dumps(request))
        pipeline.pexpire(self._keys.requests, HEARTBEAT_MS).execute()
        return request

    @retrying
    def collect(self, request: RangeRequest, seconds: float) -> Answer | None:
        """Waits for an answer. Returns None if it has not come yet, or was lost."""
        key = self._keys.answer(request.id)
        pipeline = self.server.redis.pipeline(transaction=False).blpop([key], seconds)
        first, rest = pipeline.lpop(key, 1 + len(request.spans)).execute()
        # An answer that comes just after the wait has ended is all in the rest.
        items = [*(first or ())[1:], *(rest or ())]
        if len(items) != 1 + len(request.spans):
            return None
        refusals = [why and (FileGrew if why[1] else Unreadable)(why[0]) for why in json.loads(items[0])]
        return [refusal or part for refusal, part in zip(refusals, items[1:], strict=True)]
