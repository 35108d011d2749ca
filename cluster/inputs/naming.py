"""Parses paths as people give them: in list files, as globs and as filters; and the fields that folders give."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Sequence
from functools import lru_cache

from cluster.inputs.encodings import decoded, marked_encoding
from cluster.inputs.filesystems.urls import is_url

_WILDCARDS = re.compile(r"(\*\*/|\*\*|\*|\?|\[!?+.[^]]*\])")
_LIKE_A_BYTE = re.compile(r"\\(?=x(?:5c|[89a-f][0-9a-f]))")
_QUOTED = re.compile(r"""\A(["'])(.+)\1\Z""")
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def listed_paths(content: bytes, base: str | os.PathLike[str]) -> list[str]:
    """The paths in a list file, one a line or as `find -print0` writes them."""
    if marked_encoding(content):
        content = decoded(content, None, "replace").encode()
    lines = content.split(b"\0") if b"\0" in content else content.splitlines()
    return [_as_meant(os.fsdecode(line), base) for line in lines if line.strip()]


def _as_meant(line: str, base: str | os.PathLike[str]) -> str:
    """Drops the spaces and quotes that editors and "Copy as path" add, unless they are part of a real name."""
    path = os.path.expanduser(_QUOTED.sub(r"\2", line.strip()))
    return line if path == line or os.path.lexists(os.path.join(base, line)) else path


def tidy(path: str) -> str:
    """Drops `./` and spare slashes. A `..` stays, since it may follow a link."""
    if not path or is_url(path):
        return path.removesuffix("/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    return ("/" if path[0] == "/" else "") + "/".join(parts) or "."


def printable(path: str) -> str:
    """A name that is valid Unicode whatever the locale: a byte that is not UTF-8 is spelled `\\xe9`.

    So that no two paths share a name, a backslash that would read as the start of such a byte is spelled `\\x5c`.
    """
    if "\\" in path:
        path = _LIKE_A_BYTE.sub(r"\\x5c", path)
    return path if path.isascii() else os.fsencode(path).decode("utf-8", "backslashreplace")


@lru_cache(maxsize=1024)
def folder_fields(folder: str) -> dict[str, str | None]:
    """Returns the fields that folders such as `lang=en` give, spelled as Hive, Spark and Arrow write them."""
    from urllib.parse import unquote

    pairs = (name.partition("=") for name in folder.split("/"))
    return {
        unquote(key): None if value == _NULL_FOLDER else unquote(value, errors="backslashreplace")
        for key, equals, value in pairs
        if key and equals
    }


def is_glob(path: str) -> bool:
    return _WILDCARDS.search(path) is not None


def before_wildcards(glob: str) -> str:
    return _WILDCARDS.split(glob, maxsplit=1)[0]


def path_filter(globs: Sequence[str]) -> re.Pattern[str] | None:
    """Finds the paths whose last parts match one of the globs; after `./`, the whole path must."""
    return re.compile(f"(?:{'|'.join(map(_filter_regex, globs))})\\Z", re.DOTALL) if globs else None


def _filter_regex(glob: str) -> str:
    start = r"\A" if glob.startswith("./") else "(?:^|/)"
    is_bare_ending = re.fullmatch(r"[*][.][^/]+", glob)  # like `*.txt`, which matches in any case
    return f"{start}(?{'i' if is_bare_ending else ''}:{glob_regex(tidy(glob))})"


def glob_regex(glob: str) -> str:
    """Translates a glob, in which `*` and `?` stay within one folder's name and `**` crosses folders."""
    parts = _WILDCARDS.split(glob)
    return "".join(_wildcard(part) if index % 2 else re.escape(part) for index, part in enumerate(parts))


def _wildcard(wildcard: str) -> str:
    return _MEANINGS.get(wildcard) or fnmatch.translate(wildcard)[:-2]  # without its end anchor
