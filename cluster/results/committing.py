"""Makes a result durable: one writer at a time holds its lock, adds data files and commits a new catalogue."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cluster.arguments import checked
from cluster.errors import ClusterError
from cluster.results import disk
from cluster.results.catalogue import Catalogue, read_catalogue
from cluster.results.folders import CATALOGUE, LOCK, PENDING, NameTaken, folder_of, taken, unknown
from cluster.system.marks import MARK, mark, marked_folders

LOCK_TIMEOUT = 0.5  # seconds; outlasts a reader's look at the lock, and a sweep

_OURS = re.compile(r"[a-z]+-[0-9a-f]{12}\.parquet|(catalogue|counting)\.json\.new")


class ResultWriter(AbstractContextManager["ResultWriter"]):
    """Holds a result's lock until it is closed. The files that it writes join the result only at `commit`."""

    def __init__(self, name: str, timeout: float = LOCK_TIMEOUT) -> None:
        self.folder = folder_of(name)
        self.name = self.folder.name
        with disk.explained(f"write in {self.folder}"):
            if _holds_other_files(self.folder):
                raise NameTaken(f"{self.folder} holds files that are no stored result; choose another name")
            if (lock := disk.Lock.take(self.folder / LOCK, timeout)) is None:
                raise NameTaken(f"{self.name} is being counted or watched by another command; let it end, or stop it")
            self._lock = lock
            mark(self.folder)
        self._tidy()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._tidy()
        with suppress(OSError):
            (self.folder / MARK).unlink()
        self._lock.release()
        with suppress(OSError):
            self.folder.rmdir()  # only if nothing was ever stored

    def is_stored(self) -> bool:
        return (self.folder / CATALOGUE).exists()

    def holds_rows(self) -> bool:
        """Says whether replacing the result would lose anything. One that can't be read is taken to hold rows."""
        with suppress(ClusterError):
            return bool((old := read_catalogue(self.folder)) and old.distinct)
        return True

    def mark(self, pending: Catalogue, files: Sequence[str] = ()) -> None:
        """Lets listings show that the result, and these input files, are being counted."""
        with disk.explained(f"store {self.name}"):
            disk.replace_text(self.folder / PENDING, pending.to_json(counting=files), durable=False)

    def unmark(self) -> None:
        (self.folder / PENDING).unlink(missing_ok=True)

    def new_file(self, kind: str) -> Path:
        return self.folder / f"{kind}-{os.urandom(6).hex()}.parquet"

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Surrounds the writing of data files and their commit, then removes those that the catalogue does not name."""
        try:
            with disk.explained(f"store {self.name}"):
                yield
        finally:
            self._remove_unused_files()

    def draft(self, catalogue: Catalogue) -> Path:
        """Writes the next catalogue beside the present one. The files that it names are already synced."""
        disk.flush_folder(self.folder)  # the files' names must reach the disk before the catalogue that needs them
        return disk.write_draft(self.folder / CATALOGUE, replace(catalogue, updated=time.time()).to_json())

    def commit(self, catalogue: Catalogue) -> None:
        """Makes a version visible and durable, by renaming its catalogue into place."""
        self.draft(catalogue).replace(self.folder / CATALOGUE)
        disk.flush_folder(self.folder)

    def _tidy(self) -> None:
        with suppress(OSError):
            self.unmark()
        self._remove_unused_files()

    def _remove_unused_files(self) -> None:
        # Readers that still use a file hold it open. If the catalogue can't be read, nothing is known to be unused.
        with suppress(OSError, ClusterError):
            # Its whole text, since a later version may name a file under a key that this one does not know.
            text = (self.folder / CATALOGUE).read_bytes() if read_catalogue(self.folder) else b""
            for path in self.folder.iterdir():
                if _OURS.fullmatch(path.name) and os.fsencode(f'"{path.name}"') not in text:
                    path.unlink()


def _holds_other_files(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        # A writer makes its empty lock just before its mark.
        names = {name for name in os.listdir(folder) if name != LOCK or os.path.getsize(folder / LOCK)}
        return bool(names) and names.isdisjoint({CATALOGUE, MARK})
    return False


@contextmanager
def open_writer(name: str, may_replace: bool) -> Iterator[ResultWriter]:
    """Locks a name for a new result, and refuses one that is taken unless `may_replace`."""
    with ResultWriter(name) as writer:
        if writer.is_stored() and not may_replace:
            raise taken(writer.name)
        sweep(writer.folder.parent)
        yield writer


def sweep(root: Path) -> None:
    """Frees the space that killed commands took. Only they leave a marked folder whose lock nobody holds."""
    for folder in marked_folders(root):
        if not disk.is_locked(folder / LOCK):
            with suppress(ClusterError):
                ResultWriter(folder.name, timeout=0).close()


@checked
def remove_result(name: str) -> None:
    """Deletes a stored result. One that is being counted or watched is refused."""
    folder = folder_of(name)
    if not folder.is_dir():
        raise unknown(name)
    with ResultWriter(name) as writer, writer.changing():
        if not writer.is_stored():
            raise unknown(name)
        (folder / CATALOGUE).unlink()
        disk.flush_folder(folder)
