"""Stores that are reached through a library for fsspec: Google's, Azure's, and the hub's for writing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import fsspec
from fsspec.asyn import sync

from cluster.inputs.filesystems.store.base import Page, RemoteObject, RequestFailed
from cluster.inputs.filesystems.urls import store_name

_public: set[str] = set()  # Azure's containers that were read without credentials


def page(prefix: str, token: str) -> Page:
    found = _request(prefix, lambda system: system.find(prefix.rpartition("/")[0], detail=True))
    files = found.items() if isinstance(found, dict) else ()  # adlfs gives a list if the folder is a file
    return [_described(f"{prefix[:2]}://{path.lstrip('/')}", details) for path, details in files], None


def stat(url: str) -> RemoteObject:
    if (details := _request(url, lambda system: system.info(url)))["type"] != "file":
        raise RequestFailed("it is a folder", 404)
    return _described(url, details)


def read(url: str, start: int, stop: int) -> tuple[RemoteObject, bytes]:
    """Reads the bytes as they are stored. By default, both libraries unpack an object whose encoding is gzip."""
    if url.startswith("gs:"):
        data = _request(
            url, lambda system: system.cat_file(url, start, stop), session_kwargs={"auto_decompress": False}
        )
    else:
        data = _request(url, lambda system: sync(system.loop, _read_blob, system, url, start, stop))
    # A version never comes back, so the one that is seen after the read vouches for it.
    return stat(url), data


def put(url: str, path: str) -> None:
    _request(url, lambda system: system.put_file(path, url))


def move(url: str, target: str) -> None:
    _request(url, lambda system: system.cp_file(url, target))


def delete(url: str) -> None:
    _request(url, lambda system: system.rm_file(url))


async def _read_blob(system: Any, url: str, start: int, stop: int) -> Any:
    async with system.service_client.get_blob_client(*url.split("/", 3)[2:]) as blob:
        return await (await blob.download_blob(start, stop - start, decompress=False)).readall()


def _described(url: str, details: dict[str, Any]) -> RemoteObject:
    return RemoteObject(url, details["size"], str(details.get("generation") or details.get("etag")).strip('"'))


def _request(url: str, request: Callable[[Any], Any], **options: Any) -> Any:
    store = store_name(url)
    if store in _public:
        options["anon"] = True
    try:
        answer = request(fsspec.url_to_fs(store, use_listings_cache=False, **options)[0])
    except Exception as error:  # each library has errors of its own
        # gcsfs turns to anonymous access by itself when it finds no credentials, and adlfs does not.
        if type(error).__name__ == "ClientAuthenticationError" and not options:
            return _request(url, request, anon=True)
        status = _status(error)
        if status == 404 and "anon" in options and store not in _public:  # as a private container looks to a stranger
            status = 403
        headers = getattr(getattr(error, "response", None), "headers", {})
        raise RequestFailed(type(error).__name__, status, headers.get("Retry-After")) from None
    if "anon" in options:
        _public.add(store)
    return answer


def _status(error: Exception) -> int:
    response = getattr(error, "response", None)
    if isinstance(status := getattr(response, "status_code", None) or getattr(error, "code", None), int):
        return status
    if isinstance(error, FileNotFoundError):
        return 404
    if isinstance(error, PermissionError) or type(error) is OSError:  # gcsfs raises the latter for a 403
        return 403
    return 400 if isinstance(error, ValueError | ImportError) else 0
