"""Tells whether two processes can share a job: by their engine, their libraries and their view of the files."""

import os
import re
import socket
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from cluster.config import VERSION
from cluster.text import RULE_VERSION

# Workers, masters and clients touch only jobs that were submitted with the same one.
ENGINE = f"cluster {VERSION} with word rule {RULE_VERSION}"


_UNICODE = "Python's Unicode"
_HTML = ("selectolax", "webencodings")

# The libraries whose version can change a count, by the format or option that uses them. All else comes from our own
# tables, or is fixed by a format's specification.
LIBRARIES = {
    "pattern": ("regex",),
    "tokenizer": ("tokenizers",),
    "pdf": ("pypdfium2", _UNICODE),  # words that a line's end has broken are joined by their letters' case
    "warc": ("fastwarc", *_HTML),
    **dict.fromkeys(("html", "epub", "docx"), _HTML),
    **dict.fromkeys(("xlsx", "xls", "ods"), ("python-calamine",)),
}


@cache
def version(library: str) -> str:
    """Returns a library's version without importing it or parsing all its metadata, which would slow a submit."""
    if library == _UNICODE:
        return unicodedata.unidata_version
    for found in metadata.distributions(name=library):
        if line := re.search(r"^Version: (\S+)", found.read_text("METADATA") or "", re.MULTILINE):
            return line[1]
        return found.version
    return "(not installed)"


def versions() -> dict[str, str]:
    return {library: version(library) for libraries in LIBRARIES.values() for library in libraries}


def mismatch(use: str, needed: Mapping[str, str]) -> str | None:
    """Says why this process can't use a format or option in a job that `needed` these versions, if it can't."""
    for library in LIBRARIES.get(use, ()):
        if version(library) != needed.get(library):
            return f"it has {library} {version(library)}, and the job needs {needed.get(library)}"
    return None


@cache
def view() -> str:
    """Returns a name that is equal for processes to which a path means the same file, with the same rights."""
    parts = [socket.gethostname(), str(os.geteuid())]
    with suppress(OSError):  # only Linux has these, and containers
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/mnt")]
    return " ".join(parts)
