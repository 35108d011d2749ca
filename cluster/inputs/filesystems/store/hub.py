"""Repositories and buckets on the Hugging Face hub. After `pinned`, a URL has `@@COMMIT` after the repository."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from threading import Lock
from urllib.parse import quote, unquote, urljoin

import huggingface_hub

from cluster.errors import Unreadable
from cluster.inputs.filesystems.store import web
from cluster.inputs.filesystems.store.base import Page, RemoteObject, RequestFailed
from cluster.inputs.filesystems.store.libraries import delete, move, put

__all__ = ["delete", "move", "page", "pinned", "put", "read"]

MOST_LINKS_KEPT = 1000

_URL = re.compile(
    r"(?P<root>hf://(?:(?P<kind>datasets|spaces|models|buckets)/)?+(?P<name>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/[^/@]+|[^/@]+))?(?:@@(?P<commit>\w+))?)/?(?P<path>(?<=/).*|)",
    re.DOTALL,
)


def pinned(url: str, commits: dict[str, str]) -> str:
    """A bucket has no commits. It gets a random number, so that no link that was kept from an earlier job is used."""
    parts = _parts(url)
    if parts["commit"]:
        return url
    if (root := parts["root"]) not in commits:
        if parts["kind"] == "buckets":
            commits[root] = os.urandom(8).hex()
        else:
            address = f"{_api(parts)}/revision/{quote(unquote(parts['revision'] or 'main'), safe='')}?expand=sha"
            with web.request(address, _headers(address)) as answer:
                commits[root] = answer.json()["sha"]
    return f"{root}@@{commits[root]}/{parts['path']}"


def page(prefix: str, token: str) -> Page:
    parts = _parts(prefix)
    folder = quote(parts["path"].rpartition("/")[0], safe="")
    address = token or f"{_api(parts)}/tree{_commit(parts)}/{folder}".removesuffix("/") + "?recursive=true"
    with web.request(address, _headers(address)) as answer:
        return [
            RemoteObject(f"{parts['root']}/{each['path']}", each["size"], "" if _commit(parts) else each["xetHash"])
            for each in answer.json()
            if each["type"] == "file"
        ], answer.links.get("next", {}).get("url")


def read(url: str, start: int, stop: int) -> tuple[RemoteObject, bytes]:
    parts = _parts(url)
    kind = "" if parts["kind"] in (None, "models") else f"/{parts['kind']}"
    address = f"{_endpoint()}{kind}/{parts['name']}/resolve{_commit(parts)}/{quote(parts['path'])}"
    with _lock_of(url):  # several ranges of a file are asked for at once
        link, content_hash = _resolved(address, url)
    try:
        found, data = web.read(link, start, stop, _headers(link))
    except RequestFailed as failure:
        if failure.status == 403 and link != address:  # the link has expired
            _resolved.cache_clear()
            failure.status = 0
        raise
    return RemoteObject(url, found.size, "" if _commit(parts) else content_hash or str(found.version)), data


@lru_cache(maxsize=MOST_LINKS_KEPT)
def _resolved(address: str, url: str) -> tuple[str, str | None]:
    """Returns the signed link to a file's bytes, and their hash. The hub allows 3,000 such requests in five minutes.

    It names no range, since the link would then serve that range only.
    """
    with web.request(address, _headers(address), "HEAD") as answer:
        if not answer.is_redirect:
            return address, None
        link = urljoin(address, answer.headers["Location"])
    is_renamed = link.startswith(_endpoint()) and "/resolve/" in link
    return _resolved(link, url) if is_renamed else (link, answer.headers.get("X-Xet-Hash"))


@lru_cache(maxsize=MOST_LINKS_KEPT)
def _lock_of(url: str) -> Lock:
    return Lock()


def _parts(url: str) -> re.Match[str]:
    if not (parts := _URL.fullmatch(url)):
        raise Unreadable("it names no repository; write it as hf://datasets/OWNER/NAME/PATH")
    return parts


def _api(parts: re.Match[str]) -> str:
    return f"{_endpoint()}/api/{parts['kind'] or 'models'}/{parts['name']}"


def _commit(parts: re.Match[str]) -> str:
    return "" if parts["kind"] == "buckets" else f"/{parts['commit']}"


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _headers(address: str) -> dict[str, str]:
    """The token goes to the hub alone."""
    token = address.startswith(_endpoint() + "/") and huggingface_hub.get_token()
    return {"Authorization": f"Bearer {token}"} if token else {}
