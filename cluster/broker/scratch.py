"""A job's folder in the scratch, for the blobs that outgrow the server. It is on a disk or in a bucket.

The submitter makes the folder, under a name of its own, and puts a marker in it. A process on another host reaches the
scratch if it finds that marker: a folder that only has the same path does not do.
"""

from __future__ import annotations

import errno
import os
import shutil
import socket
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from cluster import config
from cluster.broker import identity
from cluster.errors import ClusterError, ScratchError, ScratchFull, ScratchUnreachable, Unreadable, UsageError
from cluster.inputs.filesystems import store
from cluster.inputs.filesystems.store.base import CONNECTIONS, ObjectChanged, ObjectMissing
from cluster.output import disk
from cluster.output.target import NO_ROOM
from cluster.system.threads import map_at_once

PREFIX = ".cluster-scratch-"  # hidden, so that no job takes the files for its input
MARKER = "marker"


@dataclass(frozen=True)
class Scratch:
    """A job's folder on a disk. Its fields are kept in the job's record."""

    parent: str
    name: str
    view: str  # the submitter's
    default: bool  # the user did not ask for it, so a count that can't use it takes passes

    is_on_disk: ClassVar[bool] = True
    write_size: ClassVar[int] = 4 * config.MIB  # this much is gathered by partition, and then written
    _full: ClassVar[str] = "the scratch {} is full\0; give --scratch a place with more room\0"

    @staticmethod
    def at(parent: str, name: str, view: str, default: bool) -> Scratch:
        assert name.isalnum()
        return (_BucketScratch if "://" in parent else Scratch)(parent, name, view, default)

    @property
    def folder(self) -> str:
        return f"{self.parent.rstrip('/')}/{PREFIX}{self.name}"

    def prepare(self) -> None:
        """Makes the folder and its marker, unless they are there."""
        with self.errors():
            if not self._has_marker():
                self._make_folder()
                self._open(MARKER).close()

    def require_reachable(self) -> None:
        with self.errors():
            if self.view != identity.view() and not self._has_marker():
                raise ScratchUnreachable(
                    f"{socket.gethostname()} does not see the job's files in the scratch {self.parent}"
                    "\0; give --scratch a folder or a bucket that all machines share\0"
                )

    def create(self, name: str) -> BinaryIO:
        """Opens a new file. Write to it within `errors`."""
        self.require_reachable()
        self.prepare()  # someone may have emptied the scratch
        self.require_room()
        with self.errors():
            return self._open(name)

    def abandon(self, name: str, file: BinaryIO) -> None:
        """Removes a file from `create`, whether or not it has been closed."""
        with suppress(OSError):
            file.close()
        self.delete([name])

    def require_room(self) -> None:
        """Keeps the default scratch from filling a disk that other programs need."""
        with self.errors(), suppress(FileNotFoundError):
            if self.default and shutil.disk_usage(self.parent).free < config.DISK_LEFT_FREE:
                raise OSError(errno.ENOSPC, "")

    def read(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Returns the bytes at each file's name, offset and size; none for a file that is gone."""
        with self.errors():
            return [self._read(*each) for each in ranges]

    def delete(self, names: Sequence[str]) -> None:
        """Removes files if it can. Those that stay go with the folder."""
        for name in names:
            with suppress(OSError):
                os.unlink(f"{self.folder}/{name}")

    def remove(self) -> bool:
        """Removes the folder, and returns whether it is gone."""
        shutil.rmtree(self.folder, ignore_errors=True)
        return not os.path.exists(self.folder)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, Unreadable) as error:
            if getattr(error, "errno", None) in NO_ROOM:
                raise ScratchFull(self._full.format(self.parent)) from None
            raise ScratchError(
                f"can't use the scratch {self.parent} on {socket.gethostname()}: {getattr(error, 'strerror', error)}"
                "\0; give --scratch a place where all workers may read and write\0"
            ) from None

    def _has_marker(self) -> bool:
        return Path(self.folder, MARKER).exists()

    def _make_folder(self) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        # Workers may run as other users. They get the parent's rights, unless that is open to all, as /tmp is.
        if not (mode := os.stat(self.parent).st_mode) & stat.S_ISVTX:
            with suppress(OSError):  # some file systems have no modes
                os.chmod(self.folder, stat.S_IMODE(mode))

    def _open(self, name: str) -> BinaryIO:
        return open(f"{self.folder}/{name}", "wb", buffering=256 * config.KIB)

    def _read(self, name: str, offset: int, size: int) -> bytes:
        try:
            return disk.read(f"{self.folder}/{name}", offset, offset + size)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE, errno.EIO):
                return b""
            raise


class _BucketScratch(Scratch):
    """A job's folder in a remote store, which each process reaches with its own credentials."""

    is_on_disk = False
    write_size = 16 * config.MIB  # every extent costs its reader a request
    _full = "a worker's temporary folder is full of what goes to the scratch {}; set its TMPDIR to a larger one"

    def abandon(self, name: str, file: Any) -> None:
        file.draft.close()
        self.delete([name])

    def read(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        with self.errors():
            return map_at_once(lambda each: self._read(*each), ranges, CONNECTIONS)

    def delete(self, names: Sequence[str]) -> None:
        with suppress(ClusterError):
            map_at_once(store.delete, [f"{self.folder}/{name}" for name in names], CONNECTIONS)

    def remove(self) -> bool:
        with suppress(ClusterError):
            map_at_once(store.delete, [each.url for each in store.listing(f"{self.folder}/")], CONNECTIONS)
            return not any(store.listing(f"{self.folder}/"))
        return False

    def _has_marker(self) -> bool:
        if not self.parent.startswith(("s3://", "gs://", "az://")):
            raise UsageError("\0--scratch\0 takes a folder, or a URL that starts with s3://, gs:// or az://")
        with suppress(ObjectMissing):
            return bool(store.stat(f"{self.folder}/{MARKER}"))
        return False

    def _make_folder(self) -> None:
        """A bucket has no folders."""

    def _open(self, name: str) -> Any:
        return _Upload(f"{self.folder}/{name}")

    def _read(self, name: str, offset: int, size: int) -> bytes:
        with suppress(ObjectMissing, ObjectChanged):
            return store.read(f"{self.folder}/{name}", offset, offset + size)
        return b""


class _Upload:
    """A file that is written to the temporary folder, and put in its store when it is closed."""

    def __init__(self, url: str) -> None:
        self._url, self.draft = url, tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.write = self.draft.write

    def close(self) -> None:
        with self.draft:
            self.draft.flush()
            store.put(self._url, self.draft.name)
