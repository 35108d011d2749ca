"""Expands URLs into the objects that a job reads: one object, all under a prefix, or the matches of a glob."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from cluster.errors import Unreadable
from cluster.inputs import naming
from cluster.inputs.filesystems import store, urls
from cluster.inputs.filesystems.store.base import CONNECTIONS, AccessDenied, ObjectMissing, RemoteObject
from cluster.system.threads import map_at_once


class Expansion(NamedTuple):
    """What one URL stands for."""

    objects: list[RemoteObject]
    folder: str | None = None  # the start that the user spelled out, unless the URL names one object


def expand_all(given: Sequence[str]) -> list[Expansion | Unreadable]:
    """Expands each URL, or says why not. Many are looked up at once, since each takes a round trip."""
    commits: dict[str, str] = {}
    pinning = threading.Lock()  # so that all the URLs of a repository get one commit

    def expanded(url: str) -> Expansion | Unreadable:
        try:
            with pinning:
                url = store.pinned(url, commits)
            return _expand(url)
        except Unreadable as error:
            return error

    return map_at_once(expanded, given, CONNECTIONS)


def _expand(url: str) -> Expansion:
    folder = url.removesuffix("/") + "/"
    if url.startswith(urls.WEB):
        if url.endswith("/") or "*" in urls.shown(url):
            raise Unreadable(
                "a web server's files can't be listed; name each\0, or put their URLs in a list for --files-from\0"
            )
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
    return sorted(each for each in store.listing(prefix) if is_wanted(each.url) and (each.size or each.url[-1] != "/"))
