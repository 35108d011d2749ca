"""Expands URLs into the objects that a job reads: one object, all under a prefix, or the matches of a glob."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from cluster.errors import Unreadable
from cluster.inputs import naming
from cluster.inputs.filesystems import urls
from cluster.inputs.filesystems.remote import store_of
from cluster.inputs.filesystems.stores.base import CONNECTIONS, AccessDenied, ObjectMissing, RemoteObject
from cluster.system.threads import in_background


class Expansion(NamedTuple):
    """What one URL stands for."""

    objects: list[RemoteObject]
    folder: str | None = None  # the start that the user spelled out, unless the URL names one object


def expand_all(given: Sequence[str]) -> Iterator[Expansion | Unreadable]:
    """Expands each URL, or says why not. Many are looked up at once, since each takes a round trip."""
    commits: dict[str, str] = {}

    def pinned(url: str) -> str | Unreadable:
        store: Any = store_of(url)
        try:
            return store.pinned(url, commits) if url.startswith("hf:") else url
        except Unreadable as error:
            return error

    def expanded(url: str | Unreadable) -> Expansion | Unreadable:
        try:
            return url if isinstance(url, Unreadable) else _expand(url)
        except Unreadable as error:
            return error

    under_way: deque[Future[Expansion | Unreadable]] = deque()
    for url in given:
        under_way.append(in_background(expanded, pinned(url)))
        if len(under_way) == CONNECTIONS:
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


def _expand(url: str) -> Expansion:
    store, folder = store_of(url), url.removesuffix("/") + "/"
    if url.startswith(urls.WEB):
        if url.endswith("/") or "*" in urls.shown(url):
            store.listing(url)
        return Expansion([store.stat(url)])
    if naming.is_glob(url):
        return _matches(url)
    refusal: Unreadable = ObjectMissing("there is no object under this prefix; check the URL")
    if url != folder and url.count("/") > 2:
        try:
            found = store.stat(url)
        except (ObjectMissing, AccessDenied) as error:  # a policy may allow the prefix, and deny this name
            refusal = error
        else:
            with suppress(AccessDenied):  # the right to read does not bring the right to list
                if not found.size and (objects := _under(folder)):  # some tools show a folder by an empty object
                    return Expansion(objects, folder)
            return Expansion([found])
    if objects := _under(folder):
        return Expansion(objects, folder)
    raise refusal


def _matches(glob: str) -> Expansion:
    """Lists what starts as the glob does. As on a disk, a name that is spelled just like the glob comes first."""
    start, wanted = naming.before_wildcards(glob), glob.removesuffix("/")
    pattern = re.compile(naming.glob_regex(wanted) + r"(?:/|\Z)", re.DOTALL)
    objects = _under(start, lambda url: url.startswith(wanted) or pattern.match(url))
    if same := [each for each in objects if each.url == glob]:
        return Expansion(same)
    objects = [each for each in objects if each.url.startswith(f"{wanted}/")] or [
        each for each in objects if pattern.match(each.url)
    ]
    if not objects:
        raise ObjectMissing("no such object, and nothing matches it as a glob; check the URL")
    return Expansion(objects, start)


def _under(prefix: str, is_wanted: Callable[[str], object] = bool) -> list[RemoteObject]:
    """Returns the objects that start with a prefix, without the empty ones that some tools make to show a folder."""
    with suppress(ObjectMissing):
        listed = (each for each in store_of(prefix).listing(prefix) if is_wanted(each.url))
        return [each for each in listed if each.url.startswith(prefix) and (each.size or each.url[-1] != "/")]
    return []
