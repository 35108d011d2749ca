"""Expands URLs into the objects that a job reads: one object, all under a prefix, or the matches of a glob."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cluster.errors import Unreadable
from cluster.inputs import naming
from cluster.inputs.filesystems import store, urls
from cluster.inputs.filesystems.store.base import CONNECTIONS, AccessDenied, ObjectMissing, RemoteObject
from cluster.system.threads import map_at_once

# The objects that a URL stands for, and the start that the user spelled out. That is empty if the URL names one object.
Expansion = tuple[list[RemoteObject], str]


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
    if url.startswith(urls.WEB):
        if url.endswith("/") or "*" in urls.shown(url):
            raise Unreadable(
                "a web server's files can't be listed; name each\0, or put their URLs in a list for --files-from\0"
            )
        return [store.stat(url)], ""
    if naming.is_glob(url):
        return _matches(url)
    folder = url.removesuffix("/") + "/"
    refusal: Unreadable = ObjectMissing("there is no object under this prefix; check the URL")
    if url != folder and url.count("/") > 2:
        try:
            found = store.stat(url)
        except (ObjectMissing, AccessDenied) as error:  # a policy may allow the prefix, and deny this name
            refusal = error
        else:
            with suppress(AccessDenied):  # the right to read does not bring the right to list
                if not found.size and (objects := list(_under(folder))):  # some tools show a folder by an empty object
                    return objects, folder
            return [found], ""
    if objects := list(_under(folder)):
        return objects, folder
    raise refusal


def _matches(glob: str) -> Expansion:
    """Lists what starts as the glob does. As on a disk, a name that is spelled just like the glob comes first."""
    start, wanted = naming.before_wildcards(glob), glob.removesuffix("/")
    pattern = re.compile(naming.glob_regex(wanted) + r"(?:/|\Z)", re.DOTALL)
    spelled_alike, matches = [], []
    for each in _under(start):
        if each.url == glob:
            return [each], ""
        if each.url.startswith(f"{wanted}/"):
            spelled_alike.append(each)
        elif pattern.match(each.url):
            matches.append(each)
    if not (objects := spelled_alike or matches):
        raise ObjectMissing("no such object, and nothing matches it as a glob; check the URL")
    return objects, start


def _under(prefix: str) -> Iterator[RemoteObject]:
    """Yields the objects that start with a prefix, without the empty ones that some tools make to show a folder."""
    return (each for each in store.listing(prefix) if each.size or each.url[-1] != "/")
