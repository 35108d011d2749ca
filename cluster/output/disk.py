"""A folder on this host, with the functions of `filesystems.store` that an output folder needs. They raise OSError."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cluster.inputs.filesystems.store.base import RemoteObject


def listing(folder: str) -> Iterator[RemoteObject]:
    """Yields the files in a folder, at any depth. A missing one is empty."""
    for entry in list(os.scandir(folder)) if os.path.lexists(folder.rstrip("/")) else ():
        with suppress(FileNotFoundError):  # another job may be writing there
            if entry.is_dir(follow_symlinks=False):
                yield from listing(entry.path)
            else:
                yield RemoteObject(entry.path, os.lstat(entry).st_size, "")


def read(path: str, start: int, stop: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(stop - start)


def put(path: str, source: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    shutil.copyfile(source, path)


def move(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.rename(path, target)


def delete(path: str) -> None:
    Path(path).unlink(missing_ok=True)
