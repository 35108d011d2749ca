"""Reads Google Cloud Storage and Azure Blob Storage through fsspec. Their libraries do some retrying of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import fsspec

from cluster.inputs.filesystems.stores.base import (
    NO_OBJECT,
    ObjectMissing,
    RemoteObject,
    RequestFailed,
    retrying,
)
from cluster.inputs.filesystems.urls import store_name

T = TypeVar("T")

_public: set[str] = set()  # Azure's containers that were read without credentials


def stat(url: str) -> RemoteObject:
    details = _call(url, lambda system, path: system.info(path))
    if details["type"] != "file":
        raise ObjectMissing(NO_OBJECT)
    return RemoteObject(url, details["size"], _version(details))


def listing(prefix: str) -> Iterator[RemoteObject]:
    folder = prefix.rpartition("/")[0]
    root, found = _call(folder, lambda system, path: (path.strip("/"), system.find(path, detail=True)))
    for path in sorted(found) if isinstance(found, dict) else ():  # adlfs gives a list if the folder is a file
        yield RemoteObject(folder + path.lstrip("/").removeprefix(root), found[path]["size"], _version(found[path]))


def fetch(url: str, start: int, stop: int) -> tuple[bytes, str | None]:
    # A version never comes back, so the one that is seen after the read vouches for it.
    return _call(url, lambda system, path: system.cat_file(path, start=start, end=stop)), stat(url).version


def _version(details: dict[str, Any]) -> str:
    return str(details.get("generation") or details.get("etag")).strip('"')


def _call(url: str, request: Callable[[Any, str], T]) -> T:
    def once() -> T:
        try:
            return request(*fsspec.url_to_fs(url, use_listings_cache=False, anon=True)) if store in _public else first()
        except Exception as error:  # each library has errors of its own
            headers = getattr(getattr(error, "response", None), "headers", {})
            raise RequestFailed(type(error).__name__, _status(error), headers.get("Retry-After")) from None

    def first() -> T:
        try:
            return request(*fsspec.url_to_fs(url, use_listings_cache=False))
        except Exception as error:
            # gcsfs turns to anonymous access by itself when it finds no credentials, and adlfs does not.
            if type(error).__name__ != "ClientAuthenticationError":
                raise
        try:
            answer = request(*fsspec.url_to_fs(url, use_listings_cache=False, anon=True))
        except FileNotFoundError:  # as a private container looks to a stranger
            raise PermissionError from None
        _public.add(store)
        return answer

    store = store_name(url)
    return retrying(url, once)


def _status(error: Exception) -> int:
    if isinstance(status := getattr(error, "status_code", None) or getattr(error, "code", None), int):
        return status
    if isinstance(error, FileNotFoundError):
        return 404
    if isinstance(error, PermissionError) or type(error) is OSError:  # gcsfs raises the latter for a 403
        return 403
    return 400 if isinstance(error, ValueError | ImportError) else 0
