"""Reads the small files that options name, such as a list of paths or of stop words, from a disk or a store."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cluster.config import MIB
from cluster.errors import Unreadable, UsageError
from cluster.inputs.compression import decompressed
from cluster.inputs.filesystems import urls
from cluster.inputs.formats import compression_by_signature
from cluster.inputs.naming import printable
from cluster.messages import marked


@contextmanager
def reading_for(option: str, path: str | os.PathLike[str], way_out: str) -> Iterator[None]:
    """Turns a failure to read an option's file into wrong usage. `way_out` is for a file that can't be opened."""
    name = printable(urls.shown(urls.concealed(os.fspath(path))))
    try:
        yield
    except (OSError, Unreadable) as error:
        problem = f"{error.strerror}; {way_out}" if isinstance(error, OSError) else marked(error)
        raise UsageError(f"{option} {name}: {problem}") from None


def read_whole(path: str | os.PathLike[str], base: str | os.PathLike[str] = "") -> bytes:
    """Returns the bytes at a path or a URL. Raises OSError for the one and Unreadable for the other."""
    if not urls.is_url(path := os.fspath(path)):
        return Path(base, path).read_bytes()
    from cluster.inputs.filesystems import store

    if (found := store.stat(urls.concealed(path))).media.lower().startswith("text/html"):
        raise Unreadable("its server sends a web page, such as a login page; check the URL, or save the list to a file")
    store.download(found, content := io.BytesIO())
    return content.getvalue()


def unpacked(content: bytes) -> bytes:
    compression = compression_by_signature(content)
    return b"".join(decompressed(iter([content]), compression, MIB)) if compression else content
