"""The one way to files in a bucket, on the hub or on a web server: list, stat, read, put, delete.

Each function takes a URL, uses this process's own credentials, tries again while a failure may
pass, and raises Unreadable with the cause and a way out. A name is never taken for a glob.

A module for each kind of store makes single requests, and raises `base.RequestFailed`. It has these functions:

    page(prefix, token)     some objects, which include those under the prefix, and the next page's token or None
    read(url, start, stop)  the object as it is now, and at least the first byte of that range
    stat(url), where reading the first byte won't do
    put(url, path), move(url, target), delete(url)
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, BinaryIO

from cluster.config import MIB
from cluster.errors import Unreadable, UsageError
from cluster.inputs.filesystems.local import CHANGED, Stamp
from cluster.inputs.filesystems.store.base import ObjectChanged, ObjectHidden, ObjectMissing, RemoteObject, retrying

COPIED_AT_ONCE = 16 * MIB

_MODULES = {"s3": "s3", "gs": "libraries", "az": "libraries", "hf": "hub", "https": "web", "http": "web"}
_EXTRAS = {"s3": ("s3transfer", "s3"), "gs": ("gcsfs", "gcs"), "az": ("adlfs", "azure")}


def pinned(url: str, commits: dict[str, str]) -> str:
    """Returns a URL that later pushes to the hub don't change. `commits` remembers the repositories already asked."""
    return _call("pinned", url, commits) if url.startswith("hf:") else url


def listing(prefix: str) -> Iterator[RemoteObject]:
    """Yields the objects whose URLs start with the prefix, at any depth and in any order."""
    prefix, token = pinned(prefix, {}), ""
    while token is not None:
        try:
            objects, token = _call("page", prefix, token)
        except ObjectMissing:
            if token:  # or the listing would be short
                raise
            return
        yield from (each for each in objects if each.url.startswith(prefix))


def stat(url: str) -> RemoteObject:
    """Returns the present version of one object."""
    if not url.startswith(("s3:", "hf:")):
        return _call("stat", url)
    url = pinned(url, {})
    try:  # the answer to HEAD has no body, and so would not say why it failed
        return _call("read", url, 0, 1)[0]
    except ObjectChanged:  # it has no first byte
        return RemoteObject(url, 0, "")


def read(url: str, start: int, stop: int, stamp: Stamp | None = None) -> bytes:
    """Returns a range of an object. Raises ObjectChanged if that is too short, or no longer has this stamp."""
    parts, url = [], pinned(url, {})
    while start < stop:  # a server may send less than it was asked for
        found, data = _call("read", url, start, stop)
        if not data or stamp not in (None, stamp_of(found.version)):
            raise ObjectChanged(CHANGED)
        parts.append(data)
        start += len(data)
    return b"".join(parts)


def download(found: RemoteObject, target: BinaryIO) -> None:
    """Copies a whole object."""
    if found.version is None:
        _module("https").download(found, target)
        return
    for start in range(0, found.size, COPIED_AT_ONCE):
        target.write(read(found.url, start, min(start + COPIED_AT_ONCE, found.size), stamp_of(found.version)))


def put(url: str, path: str, *, only_new: bool = False) -> None:
    """Stores a copy of a local file. `only_new` is for a URL that raised ObjectHidden, and never replaces an object."""
    _call("put_new" if only_new else "put", url, path)
    with suppress(ObjectHidden):  # some servers store a request's framing as content
        if (size := stat(url).size) != os.path.getsize(path):
            raise Unreadable(f"its store kept {size:,} bytes, which is not what was sent; check the store's server")


def move(url: str, target: str) -> None:
    """Gives an object another name in its store. A store that can only copy keeps the old name too."""
    _call("move", url, target)


def delete(url: str) -> None:
    """Deletes one object, if it is there."""
    with suppress(ObjectMissing):
        _call("delete", url)


def stamp_of(version: str | None) -> tuple[int, int]:
    """Returns a version's stamp, in the shape of a local one: no inode, and a number that changes with the file."""
    data = (version or "").encode()
    return 0, zlib.crc32(data) << 32 | zlib.crc32(data[::-1])


def _call(function: str, url: str, *arguments: object) -> Any:
    return retrying(url, getattr(_module(url.partition(":")[0]), function), url, *arguments)


@cache
def _module(scheme: str) -> Any:
    """Raises UsageError if the store's extra is not installed."""
    library, extra = _EXTRAS.get(scheme, ("requests", ""))
    if not find_spec(library):
        raise UsageError(f"{scheme}:// needs {library}; install it with: pip install 'cluster-count[{extra}]'")
    return import_module(f"{__name__}.{_MODULES[scheme]}")
