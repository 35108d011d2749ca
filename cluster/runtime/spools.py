"""Folders under CLUSTER_HOME that last as long as a command or a job needs them, such as for copies of piped input.

A command that uses a spool holds a lock on it. A job that reads one leaves a claim in it, a file that names the job and
its server. `sweep` removes the spools that have no lock and no live job, whichever host made them.

A spool also records what its job has made elsewhere, which then goes with it: the scratch, and an output's drafts.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster import config
from cluster.errors import ClusterError
from cluster.model import JobState
from cluster.output.parts import DRAFTS, PartsFolder
from cluster.runtime.private_server import NAME, PrivateServer, host_id
from cluster.system.marks import MARK, mark, marked_folders

if TYPE_CHECKING:
    from cluster.broker.connection import Server
    from cluster.broker.scratch import Scratch
    from cluster.model import Source

LOCK, CLAIM, SCRATCH, TRIED = ".lock", ".job-", ".scratch", ".tried"
# How long a spool is kept when its server can't be asked. A day is too little: work on a job puts off its expiry.
KEEP_IN_DOUBT = 7 * config.KEEP_FOR
RETRY_EVERY = 3600  # seconds; so that a scratch which is out of reach does not hold up every command


@dataclass
class Spool(AbstractContextManager["Spool"]):
    """A folder for copies of standard input and pipes, made when first needed.

    As a context manager it removes itself at the end, unless it has been left to its jobs.
    """

    folder: Path | None = None
    root: str = "spool"  # its parent in CLUSTER_HOME; "scratch" for one that holds a job's default scratch
    _drafts: list[PartsFolder] = field(default_factory=list)
    _left_to_jobs = False

    def make(self) -> Path:
        if self.folder is None:
            (root := config.home() / self.root).mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(dir=root))
            lock = os.open(self.folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
            self._unlock = weakref.finalize(self, os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)
            mark(self.folder)  # only once it is held, or a sweep could find it free
        return self.folder

    def holds(self, source: Source) -> bool:
        return self.folder is not None and source.path.startswith(f"{self.folder.absolute()}/")

    def open_drafts(self, output: str) -> PartsFolder:
        """Makes a place for drafts in an output folder. It goes when the spool does, even after a kill."""
        self._drafts.append(parts := PartsFolder.at(output))
        with suppress(OSError):  # a count needs no CLUSTER_HOME
            (self.make() / parts.drafts).write_text(json.dumps(parts))
        parts.open()
        return parts

    def record(self, scratch: Scratch) -> None:
        """Notes where a job's scratch is. It goes before the spool does."""
        (self.make() / SCRATCH).write_text(json.dumps(asdict(scratch)))

    def leave_to_jobs(self) -> None:
        """Lets it last as long as the jobs that have claimed it."""
        self._left_to_jobs = True
        self._release()

    def remove(self) -> None:
        self._release()  # NFS can't remove a folder with an open file in it
        while self._drafts:
            self._drafts.pop().close()
        with suppress(OSError):
            if self.folder and (self.folder / MARK).exists():
                _remove(self.folder)

    def _release(self) -> None:
        if unlock := vars(self).pop("_unlock", None):
            unlock()

    def __exit__(self, *_: object) -> None:
        if not self._left_to_jobs:
            self.remove()

    def __reduce__(self) -> Any:
        """Pickles only the folder: the copy in a job's plan holds no lock."""
        return Spool, (self.folder,)


class TemporarySpool(Spool):
    """A spool in the temporary folder, which no job can claim. It goes when this object does, if not before."""

    _temporary: tempfile.TemporaryDirectory[str] | None = None

    def make(self) -> Path:
        self._temporary = self._temporary or tempfile.TemporaryDirectory(prefix="cluster-")
        return Path(self._temporary.name)

    def remove(self) -> None:
        if self._temporary:
            self._temporary.cleanup()


class _Claim(NamedTuple):
    job: str
    server: str  # its name, which holds no password
    host: str  # of the submitter: a name such as localhost means another server elsewhere
    instance: str | None  # as `Server.instance`


def claim(server: Server, job_id: str, folder: Path | None) -> None:
    """Record that a job which is about to be created needs a spool's folder, if there is one."""
    if folder and folder.is_dir():
        (folder / f"{CLAIM}{job_id}").write_text(json.dumps(_Claim(job_id, server.name, host_id(), server.instance())))


@contextmanager
def held_for(job_id: str) -> Iterator[None]:
    """Keep a job's spool while a later command collects it, which may mean freeing the job and submitting another."""
    with ExitStack() as stack:
        for folder in _folders():
            if os.path.exists(folder / f"{CLAIM}{job_id}"):
                with suppress(OSError):
                    fcntl.flock(stack.enter_context(open(folder / LOCK, "r+b")), fcntl.LOCK_SH)
        yield


def sweep(server: Server | None = None, *, private_stopped: bool = False) -> None:
    """Remove the spools that nothing needs. `server` is one that the caller has reached."""
    for folder in _folders():
        with suppress(OSError):  # in use, another user's, or just removed
            if not _is_needed(folder, server, private_stopped):
                _remove(folder)


def _remove(folder: Path) -> None:
    for record in folder.glob(f"{DRAFTS}*"):
        with suppress(ValueError):  # its writer died first
            PartsFolder(*json.loads(record.read_text())).close()
    if not (folder / SCRATCH).exists() or _remove_scratch(folder):
        shutil.rmtree(folder)


def _remove_scratch(folder: Path) -> bool:
    """Removes the scratch that a spool records. Returns False if a later sweep should try again."""
    from cluster.broker.scratch import Scratch

    record, tried = folder / SCRATCH, folder / TRIED
    if tried.exists() and _age(tried) < RETRY_EVERY:
        return False
    with suppress(FileNotFoundError, ValueError):  # another sweep was quicker, or its writer died first
        if not Scratch.at(**json.loads(record.read_text())).remove():
            tried.touch()
            return _age(record) > 2 * KEEP_IN_DOUBT
    return True


def _is_needed(folder: Path, server: Server | None, private_stopped: bool) -> bool:
    with open(folder / LOCK, "r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in folder.glob(f"{CLAIM}*"):
            try:
                claimed = _Claim(*json.loads(path.read_text()))
            except ValueError:  # its writer died before it could create the job
                continue
            if claimed.server == NAME and (
                (private_stopped and claimed.host == host_id()) or not PrivateServer(host=claimed.host).is_alive()
            ):
                continue
            lives = _lives(claimed, server) if server else None
            if lives:
                path.touch()
            if lives or (lives is None and (claimed.server == NAME or _age(path) < KEEP_IN_DOUBT)):
                return True
    return False


def _lives(claimed: _Claim, server: Server) -> bool | None:
    """Says whether the job may still read its input; None if this server can't tell."""
    from cluster.broker.jobs import JobStore

    with suppress(ClusterError):
        if status := JobStore(server, claimed.job).status():
            return status.state is not JobState.CANCELLED and not status.collected
        same_address = (claimed.server, claimed.host) == (server.name, host_id())
        if same_address or (claimed.instance and claimed.instance == server.instance()):
            return False
    return None


def _folders() -> list[Path]:
    return [folder for root in ("spool", "scratch") for folder in marked_folders(config.home() / root)]


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime
