"""Checks the names of stored results, and finds their folders."""

from __future__ import annotations

import unicodedata
from contextlib import suppress
from pathlib import Path

from cluster import config
from cluster.errors import ClusterError, UsageError
from cluster.inputs.filesystems.urls import concealed, shown

LONGEST_NAME = 200  # bytes; file systems allow 255

CATALOGUE = "catalogue.json"
LOCK = "lock"  # held by the one command that may change the result
PENDING = "counting.json"  # what that command is counting now


class NoSuchResult(ClusterError, LookupError):
    """No result has that name, or it holds no such file or folder."""


class NameTaken(UsageError):
    """A result of that name exists, or another command is making one."""


def taken(name: str) -> NameTaken:
    return NameTaken(f"a result named {name} exists; choose another name, or add \0--replace\0")


def unknown(name: str) -> NoSuchResult:
    return NoSuchResult(
        f"no result is named {name}\0; `cluster results` lists them, and `cluster count PATH --name NAME` stores one\0"
    )


def root() -> Path:
    return config.home() / "results"


def checked_name(name: str) -> str:
    """Returns the name as stored: one path component that can't be taken for an option, a `*` or NAME:PATH."""
    name = unicodedata.normalize("NFC", name)
    if (
        not name.replace("\u200c", "").replace("\u200d", "").isprintable()
        or name != name.strip()
        or name[:1] in ("", ".", "-", "*")
        or any(character in name for character in "/\\:")
    ):
        raise UsageError(f"{name!r} can't be a name; start with a letter or digit, and leave out / \\ and :")
    if len(name.encode()) > LONGEST_NAME:
        raise UsageError(f"a name can be {LONGEST_NAME} bytes long at most; choose a shorter one")
    return name


def stem_for(path: str) -> str:
    """Suggests a name for a count of this file or folder: books, for data/books.txt."""
    try:
        return checked_name(Path(shown(concealed(path))).absolute().name.partition(".")[0][:40])
    except UsageError:
        return "count"


def folder_of(name: str) -> Path:
    return root() / checked_name(name)


def version_of(name: str) -> int | None:
    """Returns a number that tells a stored result from any later one of its name, or None if there is none."""
    with suppress(OSError):
        return (folder_of(name) / CATALOGUE).stat().st_mtime_ns
    return None
