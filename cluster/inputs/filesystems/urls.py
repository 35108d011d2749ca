"""Tells URLs from paths, and keeps the credentials in a URL within the process that was given them.

`concealed` swaps a URL's login and query for a random mark. Only that form is planned, stored or shown, so a worker in
another process can't open such a file, and gets its bytes through the relay.
"""

from __future__ import annotations

import os
import re

from cluster.errors import Unreadable, UsageError

WEB = ("https://", "http://")
_URL = re.compile(r"(?:s3|gs|az|hf|https?)://")
_ANY_URL = re.compile(r"\w+://")
_WEB_URL = re.compile(r"(?P<scheme>\w+://)(?P<login>[^/?#]*@)?(?P<place>[^?#]*)(?P<query>\?[^#]*)?", re.DOTALL)
_HOST = re.compile(r"(?:\[[^]/]+\]|[^:/@]+)(?::\d*)?(?:/|\Z)")
_KEY_IN_URL = re.compile(r"^\w+://[^/]*:.*@|[?&](?:sig|signature|x-amz-[\w-]+|x-goog-[\w-]+|token)=", re.IGNORECASE)
_MARK = re.compile(r"(?<=://)\*\*\*[0-9a-f]{8}@")
_COMMIT = re.compile(r"^(hf://.+?)@@[0-9a-f]+")

_concealed: dict[str, str] = {}
_revealed: dict[str, str] = {}


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def store_name(url: str) -> str:
    """Returns a URL up to its bucket or host."""
    return "/".join(url.split("/", 3)[:3])


def concealed(path: str) -> str:
    """Returns a path or URL in a form that holds no credential. Raises UsageError for a URL that can't be used."""
    if not _ANY_URL.match(path) or is_concealed(path):
        return path
    scheme = path.partition(":")[0]
    if not is_url(path):
        if os.path.lexists(path):
            return path
        raise UsageError(f"{scheme}:// is no known kind of URL; use s3://, gs://, az://, hf:// or https://")
    if not path.startswith(WEB):
        if _KEY_IN_URL.search(path):
            raise UsageError(f"a {scheme}:// URL can't hold a key or a signature; set that in the environment instead")
        return path
    parts = _WEB_URL.match(path)
    if not parts or not _HOST.match(parts["place"]):
        raise UsageError(f"an {scheme}:// URL has no valid host; in a password, write / as %2F, ? as %3F and # as %23")
    if not (parts["login"] or parts["query"]):
        return parts[0]
    if path not in _concealed:
        _concealed[path] = f"{parts['scheme']}***{os.urandom(4).hex()}@{parts['place']}"
        _revealed[_concealed[path]] = path
    return _concealed[path]


def is_concealed(path: str) -> bool:
    return _MARK.search(path) is not None


def revealed(url: str) -> str:
    """Returns the URL as it was given to `concealed`."""
    if url not in _revealed and is_concealed(url):
        raise Unreadable("its URL has a login or a query, which only the submitting command knew; submit it again")
    return _revealed.get(url, url)


def shown(path: str) -> str:
    """Returns a source's path as the user knows it: without the mark of `concealed` or the hub's pinned commit."""
    return _COMMIT.sub(r"\1", _MARK.sub("", path)) if "@" in path and is_url(path) else path


def masked_in(message: str, arguments: list[str]) -> str:
    """Drops the login and the query of each URL among a command's arguments, for one that was in the wrong place."""
    for argument in arguments:
        if (parts := _WEB_URL.search(argument)) and parts["scheme"].endswith(WEB):
            for secret in filter(None, (parts["login"], parts["query"])):
                message = message.replace(secret, "") if len(secret) > 1 else message
    return message


def joined(base_url: str, path: str) -> str:
    """Returns the URL of a path under `base_url`, with that URL's login and query. A whole URL stays as it is."""
    if is_url(path):
        return path
    if base_url.startswith(WEB):  # these would end the name early, and another file would be read
        path = re.sub(r"\?(?!.*=)", "%3F", path.replace("#", "%23"))
    folder, mark, query = revealed(base_url).partition("?")
    return f"{folder.removesuffix('/')}/{path.removeprefix('./').lstrip('/')}{mark}{query}"
