"""What the stores share: their interface, their errors, and retrying."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from cluster.errors import Unreadable
from cluster.inputs.filesystems.local import CHANGED
from cluster.inputs.filesystems.urls import store_name

T = TypeVar("T")

CONNECTIONS = 32  # at once, for each process and store
CONNECT_TIMEOUT, READ_TIMEOUT = 10, 60
TRIES, FIRST_PAUSE = 9, 0.25  # the pause doubles, so that a store has about a minute to recover
FIRST_TRIES_TO_CONNECT = 3  # to a store that has never answered this process
LONGEST_PAUSE = 300  # the hub counts requests in windows of five minutes

NO_OBJECT = "no such object; check the URL"

_tries_to_connect: dict[str, int] = {}  # by store


class RemoteObject(NamedTuple):
    """One version of a file in a store."""

    url: str
    size: int
    version: str | None  # None if the server can't give ranges of one version


class Store(Protocol):
    """A kind of store. Its functions do their own retrying, and raise Unreadable."""

    def stat(self, url: str) -> RemoteObject: ...

    def listing(self, prefix: str) -> Iterator[RemoteObject]:
        """Yields at least the objects whose URLs start with the prefix, at any depth."""

    def fetch(self, url: str, start: int, stop: int) -> tuple[bytes, str | None]:
        """Returns a range of an object, and the version that it came from."""


class ObjectMissing(Unreadable):
    """The store has no such object."""


class AccessDenied(Unreadable):
    """The store does not let this process read the object."""


class ObjectChanged(Unreadable):
    """An object is no longer the version that was listed."""


class StoreFailing(Unreadable):
    """The store answers, but has failed every try."""


class RequestFailed(Exception):
    """One request failed. `cause` never quotes a library's message, which may hold a signed URL."""

    def __init__(self, cause: str, status: int = 0, retry_after: str | None = None, *, connected: bool = True) -> None:
        self.cause, self.status, self.retry_after, self.connected = cause, status, retry_after, connected


def retrying(url: str, request: Callable[[], T]) -> T:
    """Makes a request, again and again while its failure may pass. Raises Unreadable."""
    store, tries = store_name(url), 0
    while True:
        try:
            answer = request()
        except RequestFailed as failure:
            tries, cause = tries + 1, failure.cause
            if failure.status not in (0, 408, 429) and failure.status < 500:
                raise _refusal(url, failure) from None
            if not failure.connected and tries >= _tries_to_connect.get(store, FIRST_TRIES_TO_CONNECT):
                _tries_to_connect[store] = 1  # or a job of many files would take hours to fail
                raise Unreadable(f"its store can't be reached ({cause}); check the URL and the network") from None
            asked = _seconds(failure.retry_after)
            if tries >= TRIES or asked > LONGEST_PAUSE:
                raise StoreFailing(f"its store keeps failing ({cause}); run the job again later") from None
            time.sleep(max(asked, FIRST_PAUSE * 2 ** (tries - 1) * random.uniform(0.5, 1)))
        else:
            _tries_to_connect[store] = TRIES
            return answer


def _refusal(url: str, failure: RequestFailed) -> Unreadable:
    if failure.status in (404, 410):
        return ObjectMissing(NO_OBJECT)
    if failure.status in (412, 416):
        return ObjectChanged(CHANGED)
    if failure.status in (401, 403):
        advice = {
            "s3": "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            "gs": "set GOOGLE_APPLICATION_CREDENTIALS",
            "az": "set AZURE_STORAGE_CONNECTION_STRING",
            "hf": "set HF_TOKEN",
        }.get(url.partition(":")[0], "give it a valid login or signature")
        return AccessDenied(f"access was denied ({failure.cause}); check the URL, and {advice}")
    return Unreadable(f"its store turned the request down ({failure.cause}); check the URL and the store's settings")


def _seconds(retry_after: str | None) -> float:
    """Reads a Retry-After header, which holds seconds or a date."""
    from email.utils import mktime_tz, parsedate_tz

    if date := parsedate_tz(retry_after or ""):
        return mktime_tz(date) - time.time()
    return float(retry_after) if retry_after and retry_after.replace(".", "", 1).isdecimal() else 0
