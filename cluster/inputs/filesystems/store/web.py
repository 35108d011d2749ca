"""Web servers, which can be read but neither listed nor written."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import BinaryIO

import requests
import urllib3

from cluster.config import MIB, VERSION
from cluster.errors import Unreadable
from cluster.inputs.filesystems.local import CHANGED
from cluster.inputs.filesystems.store import base
from cluster.inputs.filesystems.store.base import ObjectChanged, RemoteObject, RequestFailed
from cluster.inputs.filesystems.urls import revealed, store_name

# Common Crawl asks for no more connections, and answers 403 to all the requests of a client that sends too many.
CONNECTIONS = 10  # for each process and host
MOST_DENIALS, REST = 30, 60  # after so many in a row, the host is left alone for so many seconds

_denials: defaultdict[str, list[float]] = defaultdict(list)  # their times, by host


def stat(url: str) -> RemoteObject:
    """Asks for the first byte, since a signed URL does not allow HEAD."""
    try:
        with request(revealed(url), {"Range": "bytes=0-0"}) as answer:
            if given := base.CONTENT_RANGE.fullmatch(answer.headers.get("Content-Range", "")):
                answer.raw.read(2)  # so that the connection can be used again
                return _described(url, answer, int(given[3]))
    except RequestFailed as failure:
        if failure.status != 416:
            raise
        with request(revealed(url), {}) as answer:  # an empty file, or a server that turns down every range
            pass
    size = int(answer.headers.get("Content-Length", -1))
    return _described(url, answer, size)._replace(version=None if size else "")


def read(url: str, start: int, stop: int, headers: Mapping[str, str] = {}) -> tuple[RemoteObject, bytes]:
    with request(revealed(url), {**headers, "Range": f"bytes={start}-{stop - 1}"}) as answer:
        size, data = base.range_in(answer.headers, answer.raw, start, stop)
        return _described(url, answer, size), data


def download(found: RemoteObject, target: BinaryIO) -> None:
    """Copies a whole file, for a server that gives no ranges of one version."""
    longest = found.size  # -1 if no answer has stated it

    def copy() -> None:
        nonlocal longest
        with request(revealed(found.url), {}) as answer:
            if answer.status_code == 206:
                raise RequestFailed("it sent a part in place of the file")
            if answer.headers.get("Content-Type", "") != found.media:  # a login may have expired
                raise ObjectChanged(CHANGED)
            target.seek(0)
            target.truncate()
            target.writelines(answer.raw.stream(MIB, decode_content=False))
        # With neither a length nor chunks, a dropped connection looks like the end. So it must have the size that
        # was stated before, or that of the longest answer so far.
        if answer.raw.length_remaining is None and not answer.raw.chunked and target.tell() != longest:
            longest = max(longest, target.tell())
            raise RequestFailed("its answers state no length, and differ in size")

    base.retrying(found.url, copy)


@contextmanager
def request(address: str, headers: Mapping[str, str], method: str = "GET") -> Iterator[requests.Response]:
    """Makes one request, and gives its answer unread. HEAD follows no redirect. Raises RequestFailed."""
    denials = _denials[store_name(address)]
    if len(denials) >= MOST_DENIALS and time.monotonic() < denials[-1] + REST:
        raise RequestFailed("HTTP 403 to many requests in a row, so no more were sent", 403)
    try:
        with _session(os.getpid()).request(
            method,
            address,
            headers=headers,
            stream=True,
            allow_redirects=method == "GET",
            timeout=(base.CONNECT_TIMEOUT, base.READ_TIMEOUT),
            verify=os.environ.get("SSL_CERT_FILE") or True,
        ) as answer:
            denials[:] = [*denials, time.monotonic()] if (status := answer.status_code) == 403 else []
            if status not in (200, 206) and not answer.is_redirect:
                # The hub says when its limit ends in a header of its own.
                reset = re.search(r"\bt=(\d+)", answer.headers.get("RateLimit", "")) if status == 429 else None
                raise RequestFailed(f"HTTP {status}", status, answer.headers.get("Retry-After", reset and reset[1]))
            yield answer
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        never_connected = any(isinstance(cause, urllib3.exceptions.MaxRetryError) for cause in error.args)
        is_malformed = isinstance(error, requests.exceptions.InvalidURL | requests.TooManyRedirects)
        raise RequestFailed(type(error).__name__, 400 if is_malformed else 0, connected=not never_connected) from None


def _described(url: str, answer: requests.Response, size: int) -> RemoteObject:
    # Readers know gzip and zstd by their first bytes. These have no such mark, and would pass for a broken file.
    if (coding := answer.headers.get("Content-Encoding", "").lower()) in ("br", "deflate"):
        raise Unreadable(f"its server packs it as {coding}; save it with `curl --compressed`, and count that")
    # Two versions may share a weak ETag or a date, so only under a strong one can ranges be joined.
    tag = answer.headers.get("ETag", "W/")
    return RemoteObject(
        url, size, None if tag.startswith("W/") else f"{tag} {size}", answer.headers.get("Content-Type", "")
    )


@lru_cache(maxsize=1)
def _session(pid: int) -> requests.Session:
    """One for each process, since a forked one must not share connections."""
    session = requests.Session()
    session.headers.update({"Accept-Encoding": "identity", "User-Agent": f"cluster/{VERSION}"})
    for scheme in "https://", "http://":
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS, pool_block=True))
    return session
