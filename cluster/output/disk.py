"""A folder on this host, with the functions of `filesystems.store` that an output folder needs. They raise OSError."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from cluster.inputs.filesystems.store.base import RemoteObject


def listing(folder: str) -> list[RemoteObject]:
    """Lists a folder, named with a slash at its end, and nothing that is deeper. A missing one is empty."""
    found = []
    for name in sorted(os.listdir(folder)) if os.path.exists(folder) else ():
        with suppress(FileNotFoundError):  # another job may be writing there
            found.append(RemoteObject(folder + name, os.lstat(folder + name).st_size, ""))
    return found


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
