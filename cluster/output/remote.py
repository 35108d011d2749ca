"""An output file in a remote store: whether it can be written or is there already, and its upload."""

from __future__ import annotations

import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

from cluster.errors import ClusterError, Unreadable, UsageError
from cluster.inputs.filesystems import remote
from cluster.inputs.filesystems.stores.base import AccessDenied, ObjectMissing
from cluster.inputs.filesystems.urls import store_name


def check_store(url: str) -> None:
    """Raises UsageError if the store can't be reached or lacks the bucket. Only writing shows the right to write."""
    with _unreadable_refused(url):
        remote.fsspec_for(url)
        is_folder = url == store_name(url)
        if not (is_folder or exists(url)) and url.startswith("s3:"):  # only a listing shows that a bucket is missing
            with suppress(AccessDenied):
                is_folder = any(remote.store_of(url).listing(f"{url}/"))
    if is_folder:  # an object of that name would hide the folder from later jobs
        raise UsageError(f"can't write {url}: it is a folder; name a file, such as {url}/counts.tsv")


def exists(url: str) -> bool:
    with _unreadable_refused(url), suppress(ObjectMissing):
        return bool(remote.stat(url))
    return False


@contextmanager
def local_copy(url: str) -> Iterator[str]:
    """Gives the path of a temporary copy, which has the same ending."""
    with tempfile.NamedTemporaryFile(suffix=posixpath.basename(url)[-20:]) as copy:
        with _unreadable_refused(url):
            remote.download(remote.stat(url), cast(BinaryIO, copy))
        copy.flush()
        yield copy.name


@contextmanager
def uploading(url: str) -> Iterator[BinaryIO]:
    """Opens a temporary file, which is uploaded if the block ends well. A store shows an object only once whole."""
    system, path = remote.fsspec_for(url)
    with tempfile.NamedTemporaryFile(buffering=0) as draft:
        yield cast(BinaryIO, draft)
        try:
            system.put_file(draft.name, path)
        except Exception as error:  # each library has errors of its own, whose text may hold a signed URL
            cause = "access was denied" if isinstance(error, PermissionError) else type(error).__name__
            raise ClusterError(f"can't write {url}: {cause}; check your credentials, or write elsewhere") from None


@contextmanager
def _unreadable_refused(url: str) -> Iterator[None]:
    try:
        yield
    except ObjectMissing:
        raise UsageError(f"can't write {url}: there is no such bucket or repository; make it first") from None
    except Unreadable as error:
        raise UsageError(f"can't write {url}: {error}") from None
