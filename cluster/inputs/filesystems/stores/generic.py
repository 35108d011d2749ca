"""Reads Google Cloud Storage and Azure Blob Storage through fsspec. Their libraries do some retrying of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import fsspec

from cluster.inputs.filesystems.stores.base import RemoteObject, RequestFailed, retrying

T = TypeVar("T")

_options: dict[str, dict[str, bool]] = {"gs": {}, "az": {}}


def stat(url: str) -> RemoteObject:
    details = _call(url, lambda system, path: system.info(path))
    if details["type"] != "file":
        return _call(url, _raise_missing)
    return RemoteObject(url, details["size"], _version(details))


def listing(prefix: str) -> Iterator[RemoteObject]:
    scheme = prefix.partition(":")[0]
    found = _call(prefix.rpartition("/")[0], lambda system, path: system.find(path, detail=True))
    for path, details in sorted(found.items()):
        yield RemoteObject(f"{scheme}://{path.lstrip('/')}", details["size"], _version(details))


def fetch(url: str, start: int, stop: int) -> tuple[bytes, str | None]:
    # A version never comes back, so the one that is seen after the read vouches for it.
    return _call(url, lambda system, path: system.cat_file(path, start=start, end=stop)), stat(url).version


def _version(details: dict[str, Any]) -> str:
    return str(details.get("generation") or details["etag"]).strip('"')


def _raise_missing(system: Any, path: str) -> Any:
    raise FileNotFoundError


def _call(url: str, request: Callable[[Any, str], T]) -> T:
    scheme = url.partition(":")[0]

    def once() -> T:
        try:
            return request(*fsspec.url_to_fs(url, use_listings_cache=False, **_options[scheme]))
        except Exception as error:  # each library has errors of its own
            # gcsfs turns to anonymous access by itself when it finds no credentials, and adlfs does not.
            if type(error).__name__ == "ClientAuthenticationError" and not _options[scheme]:
                _options[scheme] = {"anon": True}
                return once()
            headers = getattr(getattr(error, "response", None), "headers", {})
            raise RequestFailed(type(error).__name__, _status(error), headers.get("Retry-After")) from None

    return retrying(url, once)


def _status(error: Exception) -> int:
    if isinstance(status := getattr(error, "status_code", None) or getattr(error, "code", None), int):
        return status
    if isinstance(error, FileNotFoundError):
        return 404
    if isinstance(error, PermissionError) or type(error) is OSError:  # gcsfs raises the latter for a 403
        return 403
    return 400 if isinstance(error, ValueError) else 0
