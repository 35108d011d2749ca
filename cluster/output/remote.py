"""An output file in a remote store: whether it can be written or is there already, and its upload."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

from cluster.errors import ClusterError, Unreadable, UsageError
from cluster.inputs.filesystems import store, urls
from cluster.inputs.filesystems.store.base import AccessDenied, ObjectHidden, ObjectMissing
from cluster.messages import marked


def check_store(url: str) -> None:
    """Raises UsageError if the store can't be reached or lacks the bucket. Only writing shows the right to write."""
    if (url := urls.concealed(url)).startswith(urls.WEB):
        raise UsageError(f"can't write to {urls.shown(url)}, which is on a web server; use s3://, gs:// or az://")
    is_folder = url == urls.store_name(url)
    if not is_folder and size_of(url) is None:
        with failure_named(url), suppress(AccessDenied):
            is_folder = any(store.listing(f"{url}/"))
    if is_folder:  # an object of that name would hide the folder from later jobs
        raise UsageError(f"can't write {url}: it is a folder; name a file, such as {url}/counts.tsv")


def size_of(url: str) -> int | None:
    """Returns an object's size, if it is known to be there. If the store won't tell, `uploading` replaces nothing."""
    with failure_named(url), suppress(ObjectMissing, ObjectHidden):
        return store.stat(url).size
    return None


@contextmanager
def uploading(url: str) -> Iterator[BinaryIO]:
    """Opens a temporary file, which is uploaded if the block ends well. A store shows an object only once whole."""
    with tempfile.NamedTemporaryFile(buffering=0) as draft:
        yield cast(BinaryIO, draft)
        with failure_named(url, ClusterError):
            store.put(url, draft.name, only_new=_is_hidden(url))


@contextmanager
def failure_named(url: str, kind: type[ClusterError] = UsageError) -> Iterator[None]:
    try:
        yield
    except ObjectMissing:
        raise kind(f"can't write {url}: there is no such bucket or repository; make it first") from None
    except Unreadable as error:
        raise kind(f"can't write {url}: {marked(error)}") from None


def _is_hidden(url: str) -> bool:
    try:
        store.stat(url)
    except (ObjectMissing, ObjectHidden) as error:
        return isinstance(error, ObjectHidden)
    return False
