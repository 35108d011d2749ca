"""The messages of the relay: requests for byte ranges of files, and the answers from the submitter's host."""

from __future__ import annotations

import json
import pickle
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from cluster.broker.connection import retrying
from cluster.broker.jobs import HEARTBEAT_MS, JobStore
from cluster.errors import Unreadable

Answer = list[bytes | Unreadable]  # one for each span


class Span(NamedTuple):
    path: str
    grown: bool  # the worker knows that the file has grown, and checks the bytes itself
    offset: int
    length: int


class RelayQueue:
    """Carries one job's requests and answers. Either may be lost, so both expire and the worker asks again."""

    def __init__(self, job: JobStore) -> None:
        self.server, self._keys = job.server, job.keys

    @retrying
    def announce(self) -> None:
        self.server.redis.set(self._keys.sender, 1, px=HEARTBEAT_MS)

    @retrying
    def retire(self) -> None:
        """Announces that the sender has left, and wakes its thread with an empty request."""
        self.server.redis.delete(self._keys.sender)
        self._push(self._keys.requests, "")

    @retrying
    def next_request(self, seconds: float) -> tuple[str, list[Span]] | None:
        """Waits for a request, and returns its id and spans. It announces meanwhile that the sender is there."""
        pipeline = self.server.redis.pipeline(transaction=False).set(self._keys.sender, 1, px=HEARTBEAT_MS)
        _, popped = pipeline.blpop([self._keys.requests], seconds).execute()
        if not (popped and popped[1]):
            return None
        request, spans = json.loads(popped[1])
        return request, [Span(*span) for span in spans]

    def answer(self, request: str, answer: Answer) -> None:
        # redis-py copies bytes into its command, but sends a memoryview as it is.
        self._push(self._keys.answer(request), memoryview(pickle.dumps(answer)))

    @retrying
    def request(self, spans: Sequence[Span]) -> str | None:
        """Asks for spans of files. Returns the request's id, or None if nobody is there to answer."""
        if not self.server.redis.exists(self._keys.sender):
            return None
        self._push(self._keys.requests, json.dumps([request := secrets.token_hex(6), spans]))
        return request

    @retrying
    def collect(self, request: str, seconds: float) -> Answer | None:
        """Waits for an answer. Returns None if it has not come yet, or was lost."""
        popped = self.server.redis.blpop([self._keys.answer(request)], seconds)
        return pickle.loads(popped[1]) if popped else None

    @retrying
    def _push(self, key: str, message: str | memoryview) -> None:
        self.server.redis.pipeline().rpush(key, message).pexpire(key, HEARTBEAT_MS).execute()
