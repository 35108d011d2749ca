"""Files in remote stores: chooses the store for a URL, and reads the version that was listed."""

from __future__ import annotations

import zlib
from importlib import import_module
from importlib.util import find_spec
from typing import Any, BinaryIO, NamedTuple, cast

from cluster.config import MIB
from cluster.errors import UsageError
from cluster.inputs.filesystems import urls
from cluster.inputs.filesystems.local import CHANGED
from cluster.inputs.filesystems.stores.base import ObjectChanged, RemoteObject, Store
from cluster.model import Source

COPIED_AT_ONCE = 16 * MIB


class _Scheme(NamedTuple):
    store: str  # a module of `stores`
    library: str = "requests"
    extra: str = ""  # of this package, which installs the library


_SCHEMES = {
    "s3": _Scheme("s3", "s3fs", "s3"),
    "gs": _Scheme("generic", "gcsfs", "gcs"),
    "az": _Scheme("generic", "adlfs", "azure"),
    "hf": _Scheme("hub"),
    "https": _Scheme("web"),
    "http": _Scheme("web"),
}
_stores: dict[str, Store] = {}


def store_of(url: str) -> Store:
    """Returns the store that a URL is in. Raises UsageError if its extra is not installed."""
    if (scheme := url.partition(":")[0]) not in _stores:
        store, library, extra = _SCHEMES[scheme]
        if not find_spec(library):
            raise UsageError(f"{scheme}:// needs {library}; install it with: pip install 'cluster-count[{extra}]'")
        _stores[scheme] = cast(Store, import_module(f"cluster.inputs.filesystems.stores.{store}"))
    return _stores[scheme]


def fsspec_for(url: str) -> tuple[Any, str]:
    """Returns an fsspec file system that can write to a URL, and the URL's path in it. Raises UsageError.

    The file system has this process's own credentials, retries, and keeps no listings. Ask again after a fork.
    """
    if (url := urls.concealed(url)).startswith(urls.WEB):
        raise UsageError(f"can't write to {urls.shown(url)}, which is on a web server; use s3://, gs:// or az://")
    store: Any = store_of(url)
    if url.startswith("s3:"):
        return cast(tuple[Any, str], store.file_system(url))
    import fsspec

    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except ValueError:  # adlfs was told of no account
        raise UsageError(f"can't write to {url}; check the URL, and name the account in the environment") from None


def stamp_of(version: str | None) -> tuple[int, int]:
    """Returns a version's stamp, in the shape of a local one: no inode, and a number that changes with the file."""
    data = (version or "").encode()
    return 0, zlib.crc32(data) << 32 | zlib.crc32(data[::-1])


def fetch(source: Source, start: int, stop: int) -> bytes:
    """Returns a range of a source. Raises Unreadable unless it is of the version that was listed."""
    data, version = store_of(source.path).fetch(source.path, start, stop)
    if stamp_of(version) != source.stamp or len(data) != stop - start:
        raise ObjectChanged(CHANGED)
    return data


def stat(url: str) -> RemoteObject:
    """Returns the present version of one object. Raises Unreadable."""
    store: Any = store_of(url)
    return store.stat(store.pinned(url, {}) if url.startswith("hf:") else url)


def download(found: RemoteObject, target: BinaryIO) -> None:
    """Copies a whole object. Raises Unreadable."""
    if found.version is None:
        cast(Any, store_of(found.url)).download(found, target)
        return
    source = Source(found.url, found.url, found.size, stamp_of(found.version))
    for start in range(0, found.size, COPIED_AT_ONCE):
        target.write(fetch(source, start, min(start + COPIED_AT_ONCE, found.size)))
