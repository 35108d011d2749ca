"""Reads files from web servers, by range requests."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO, TypeVar

import requests
import urllib3

from cluster.config import MIB, VERSION
from cluster.errors import Unreadable
from cluster.inputs.filesystems.stores import base
from cluster.inputs.filesystems.stores.base import RemoteObject, RequestFailed, retrying
from cluster.inputs.filesystems.urls import revealed

T = TypeVar("T")

MOST_REDIRECTS_KEPT = 1000
LONGEST_WHOLE = 16 * MIB  # of a file that is sent in place of a range
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")

_redirects: dict[str, str] = {}  # where a URL last led; the hub limits the requests that it redirects


def stat(url: str) -> RemoteObject:
    return retrying(url, lambda: first_byte(revealed(url), {}))._replace(url=url)


def listing(prefix: str) -> Iterator[RemoteObject]:
    raise Unreadable("a web server's files can't be listed; name each, or put their URLs in a list for --files-from")


def fetch(url: str, start: int, stop: int) -> tuple[bytes, str | None]:
    return retrying(url, lambda: get_range(revealed(url), {}, start, stop))


def download(found: RemoteObject, target: BinaryIO) -> None:
    """Copies a whole file, for a server that gives no ranges."""
    url, longest = found.url, found.size  # -1 if no answer has stated it

    def read(response: requests.Response) -> None:
        nonlocal longest
        if response.status_code == 206:
            raise RequestFailed("it sent a part in place of the file")
        target.seek(0)
        target.truncate()
        target.writelines(response.raw.stream(MIB, decode_content=False))
        # With neither a length nor chunks, a dropped connection looks like the end. So it must have the size that
        # was stated before, or that of the longest answer so far.
        if response.raw.length_remaining is None and not response.raw.chunked and target.tell() != longest:
            longest = max(longest, target.tell())
            raise RequestFailed("its answers state no length, and differ in size")

    retrying(url, lambda: get(revealed(url), {}, read))


def first_byte(address: str, headers: Mapping[str, str]) -> RemoteObject:
    """Makes one try at a file's size and version. It does not use HEAD, which a signed URL does not allow."""

    def read(response: requests.Response) -> RemoteObject:
        if response.status_code == 416:  # an empty file, or a server that turns down every range
            return get(address, headers, read)
        # Readers know gzip and zstd by their first bytes. These have no such mark, and would pass for a broken file.
        if (coding := response.headers.get("Content-Encoding", "").lower()) in ("br", "deflate"):
            raise Unreadable(f"its server packs it as {coding}; save it with `curl --compressed`, and count that")
        if not (given := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
            size = int(response.headers.get("Content-Length", -1))
            return RemoteObject(address, size, None if size else "")
        response.raw.read(2)  # so that the connection can be used again
        return RemoteObject(address, int(given[3]), _version(response, int(given[3])))

    return get(address, {**headers, "Range": "bytes=0-0"}, read, allowed=416)


def get_range(address: str, headers: Mapping[str, str], start: int, stop: int) -> tuple[bytes, str | None]:
    """Makes one try at a range. Raises RequestFailed."""
    wanted = {"Range": f"bytes={start}-{stop - 1}"}

    def read(response: requests.Response) -> tuple[bytes, str | None]:
        given = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if given and int(given[1]) == start:
            data, size = response.raw.read(stop - start, decode_content=False), int(given[3])
        elif response.status_code == 200:  # a server may send all of a small file
            whole = response.raw.read(LONGEST_WHOLE, decode_content=False)
            data, size = whole[start:stop], int(response.headers.get("Content-Length", len(whole)))
        else:
            raise RequestFailed("it sent another range")
        if len(data) < min(stop, size) - start:
            raise RequestFailed("its answer was cut off")
        if response.history:
            if len(_redirects) > MOST_REDIRECTS_KEPT:
                _redirects.clear()
            _redirects[address] = response.url
        return data, _version(response, size)

    if target := _redirects.get(address):
        with suppress(RequestFailed):  # a signature may have expired
            return get(target, wanted, read)
        _redirects.pop(address, None)
    return get(address, {**headers, **wanted}, read)


def get(address: str, headers: Mapping[str, str], read: Callable[[requests.Response], T], allowed: int = 200) -> T:
    """Makes one request, and returns what `read` makes of the answer. Raises RequestFailed."""
    timeout, verify = (base.CONNECT_TIMEOUT, base.READ_TIMEOUT), os.environ.get("SSL_CERT_FILE") or True
    try:
        with _session(os.getpid()).get(address, headers=headers, stream=True, timeout=timeout, verify=verify) as answer:
            if (status := answer.status_code) not in (200, 206, allowed):
                # The hub says when its limit ends in a header of its own.
                reset = re.search(r"\bt=(\d+)", answer.headers.get("RateLimit", "")) if status == 429 else None
                raise RequestFailed(f"HTTP {status}", status, answer.headers.get("Retry-After", reset and reset[1]))
            return read(answer)
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        never_connected = bool(error.args) and isinstance(error.args[0], urllib3.exceptions.MaxRetryError)
        is_malformed = isinstance(error, requests.exceptions.InvalidURL | requests.TooManyRedirects)
        raise RequestFailed(type(error).__name__, 400 * is_malformed, connected=not never_connected) from None


def _version(response: requests.Response, size: int) -> str | None:
    tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return tag and f"{tag} {size}"


@lru_cache(maxsize=1)
def _session(pid: int) -> requests.Session:
    """One for each process, since a forked one must not share connections."""
    session = requests.Session()
    session.headers.update({"Accept-Encoding": "identity", "User-Agent": f"cluster/{VERSION}"})
    for scheme in "https://", "http://":
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=base.CONNECTIONS))
    return session
