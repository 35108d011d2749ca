"""What the kinds of store share: their errors, retrying, and reading the answer to a range request."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.inputs.filesystems.local import CHANGED
from cluster.inputs.filesystems.urls import store_name

CONNECTIONS = 32  # at once, for each process and store
CONNECT_TIMEOUT, READ_TIMEOUT = 10, 60
TRIES, FIRST_PAUSE = 9, 0.25  # the pause doubles, so that a store has about a minute to recover
FIRST_TRIES_TO_CONNECT = 3  # to a store that has never answered this process
LONGEST_PAUSE = 300  # the hub counts requests in windows of five minutes
LONGEST_WHOLE = 16 * MIB  # of a file that is sent in place of a range

CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_LOGINS = {
    "s3": "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; "
    "if the bucket charges its readers and you will pay, set AWS_REQUEST_PAYER=requester",
    "gs": "set GOOGLE_APPLICATION_CREDENTIALS",
    "az": "set AZURE_STORAGE_CONNECTION_STRING",
    "hf": "set HF_TOKEN",
}
_WEB_LOGIN = (
    "if the file is private, give it a valid login or signature; "
    "if it is public, the server may be limiting requests, so try later with fewer workers"
)

_tries_to_connect: dict[str, int] = {}  # by store


class RemoteObject(NamedTuple):
    """One version of a file in a store."""

    url: str
    size: int
    version: str | None  # None if the server can't give ranges of one version
    media: str = ""  # a web server's Content-Type


Page = tuple[list[RemoteObject], str | None]


class ObjectMissing(Unreadable):
    """The store has no such object."""


class AccessDenied(Unreadable):
    """The store does not let this process read the object."""


class ObjectHidden(AccessDenied):
    """The login is valid, but may not learn whether there is such an object."""


class ObjectChanged(Unreadable):
    """An object is no longer the version that was listed."""


class StoreFailing(Unreadable):
    """The store answers, but has failed every try."""


@dataclass(eq=False)
class RequestFailed(Exception):
    """One request failed."""

    cause: str  # never a library's message, which may hold a signed URL
    status: int = 0
    retry_after: str | None = None
    connected: bool = True


def retrying(url: str, request: Callable[..., Any], *arguments: object) -> Any:
    """Makes a request, again and again while its failure may pass. Raises Unreadable."""
    store, tries = store_name(url), 0
    while True:
        try:
            answer = request(*arguments)
        except RequestFailed as failure:
            tries, cause = tries + 1, failure.cause
            if failure.status not in (0, 408, 429) and failure.status < 500:
                raise _refusal(url, cause, failure.status) from None
            if not failure.connected and tries >= _tries_to_connect.get(store, FIRST_TRIES_TO_CONNECT):
                _tries_to_connect[store] = 1  # or a job of many files would take hours to fail
                raise Unreadable(f"its store can't be reached ({cause}); check the URL and the network") from None
            asked = _seconds(failure.retry_after or "")
            if tries >= TRIES or asked > LONGEST_PAUSE:
                raise StoreFailing(f"its store keeps failing ({cause}); run the job again later") from None
            time.sleep(max(asked, FIRST_PAUSE * 2**tries * random.uniform(0.25, 0.5)))
        else:
            _tries_to_connect[store] = TRIES
            return answer


def range_in(headers: Mapping[str, str], body: Any, start: int, stop: int) -> tuple[int, bytes]:
    """Returns a file's size, and the start of a range of it, from the answer to a request for that range."""
    if given := CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
        first, last, size = map(int, given.groups())
        data = body.read(min(last + 1, stop) - start) if first == start else b""
    else:  # a server may send all of a small file
        whole = body.read(LONGEST_WHOLE)
        size, data = int(headers.get("content-length", len(whole))), whole[start:stop]
    if start < size and not data:
        raise RequestFailed("it did not send the range that was asked for")
    return size, data


def _refusal(url: str, cause: str, status: int) -> Unreadable:
    if status in (404, 410):
        return ObjectMissing("no such object; check the URL")
    if status == 416:
        return ObjectChanged(CHANGED)
    if status in (401, 403):
        kind = ObjectHidden if cause == "AccessDenied" else AccessDenied  # S3 has other words for a bad login
        login = _LOGINS.get(url.partition(":")[0], _WEB_LOGIN)
        return kind(f"access was denied ({cause}); check the URL, and {login}")
    return Unreadable(f"its store turned the request down ({cause}); check the URL and the store's settings")


def _seconds(retry_after: str) -> float:
    """Reads a Retry-After header, which holds seconds or a date."""
    from urllib3 import Retry, exceptions

    with suppress(exceptions.InvalidHeader):
        return Retry().parse_retry_after(retry_after)
    return 0
