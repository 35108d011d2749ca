"""Reads repositories on the Hugging Face hub. After `pinned`, a URL has `@@COMMIT` at the end of its repository."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

import huggingface_hub
from requests import Response

from cluster.errors import Unreadable
from cluster.inputs.filesystems.stores import web
from cluster.inputs.filesystems.stores.base import RemoteObject, retrying

_URL = re.compile(
    r"(?P<root>hf://(?:(?P<kind>datasets|spaces|models)/)?+(?P<name>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/[^/@]+|[^/@]+))?(?:@@(?P<commit>\w+))?)(?:/(?P<path>.*))?",
    re.DOTALL,
)


def pinned(url: str, commits: dict[str, str]) -> str:
    """Returns the URL with the commit that its revision now stands for. `commits` remembers those already known."""
    parts = _parts(url)
    if (root := parts["root"]) not in commits:
        revision = quote(unquote(parts["revision"] or "main"), safe="")
        commits[root] = _page(url, f"{_api(parts)}/revision/{revision}?expand=sha")[0]["sha"]
    return f"{root}@@{commits[root]}/{parts['path'] or ''}"


def stat(url: str) -> RemoteObject:
    found = retrying(url, lambda: web.first_byte(_address(url), _headers()))
    if found.size < 0:  # the answer did not say
        found = next((each for each in listing(url) if each.url == url), found)
    return found._replace(url=url, version="")


def listing(prefix: str) -> Iterator[RemoteObject]:
    parts = _parts(prefix)
    folder = quote(parts["path"].rpartition("/")[0], safe="")
    address: str | None = f"{_api(parts)}/tree/{parts['commit']}/{folder}".removesuffix("/") + "?recursive=true"
    while address:
        entries, address = _page(prefix, address)
        files = (entry for entry in entries if entry["type"] == "file")
        yield from (RemoteObject(f"{parts['root']}/{entry['path']}", entry["size"], "") for entry in files)


def fetch(url: str, start: int, stop: int) -> tuple[bytes, str | None]:
    return retrying(url, lambda: web.get_range(_address(url), _headers(), start, stop))[0], ""


def _page(url: str, address: str) -> tuple[Any, str | None]:
    """Returns one answer of the hub's API, and the address of the next page."""
    headers = _headers() if address.startswith(_endpoint() + "/") else {}

    def read(response: Response) -> tuple[Any, str | None]:
        return response.json(), response.links.get("next", {}).get("url")

    return retrying(url, lambda: web.get(address, headers, read))


def _parts(url: str) -> re.Match[str]:
    if not (parts := _URL.fullmatch(url)):
        raise Unreadable("it names no repository; write it as hf://datasets/OWNER/NAME/PATH")
    return parts


def _api(parts: re.Match[str]) -> str:
    return f"{_endpoint()}/api/{parts['kind'] or 'models'}/{parts['name']}"


def _address(url: str) -> str:
    parts = _parts(url)
    kind = "" if parts["kind"] in (None, "models") else f"/{parts['kind']}"
    return f"{_endpoint()}{kind}/{parts['name']}/resolve/{parts['commit']}/{quote(parts['path'])}"


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _headers() -> dict[str, str]:
    token = huggingface_hub.get_token()
    return {"Authorization": f"Bearer {token}"} if token else {}
