"""Reads the small files that options name, such as a list of paths or of stop words, from a disk or a store."""

from __future__ import annotations

import io
import os
from pathlib import Path

from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.inputs.compression import decompressed
from cluster.inputs.filesystems import urls
from cluster.inputs.formats import compression_by_signature


def read_whole(path: str | os.PathLike[str]) -> bytes:
    """Returns the bytes at a path or a URL. Raises OSError for the one and Unreadable for the other."""
    if not urls.is_url(path := os.fspath(path)):
        return Path(path).read_bytes()
    from cluster.inputs.filesystems import store

    if (found := store.stat(urls.concealed(path))).media.lower().startswith("text/html"):
        raise Unreadable("its server sends a web page, such as a login page; check the URL, or save the list to a file")
    store.download(found, content := io.BytesIO())
    return content.getvalue()


def unpacked(content: bytes) -> bytes:
    compression = compression_by_signature(content)
    return b"".join(decompressed(iter([content]), compression, MIB)) if compression else content
