"""The private server, as commands see it: started by the first in and stopped by the last out.

Hosts and containers that share CLUSTER_HOME share its files and locks, but not sockets or process ids. So each has a
server of its own, in a folder named by `host_id`.

Three file locks do the sharing, since the system releases a lock however its holder ends. `gate` is held while the
state is changed; `users` is held shared by each command; `alive` is held by the server's processes.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from cluster import config
from cluster.errors import ServerError, UsageError
from cluster.system.marks import mark, marked_folders

if TYPE_CHECKING:
    from cluster.broker.connection import Server

NAME = "the private server"
SOCKET = "redis.sock"
LONGEST_SOCKET_PATH = 100  # systems allow 104 to 108 bytes
START_WITHIN = 30.0
KEEP_LOGS_FOR = 7 * config.KEEP_FOR
HOW_TO_INSTALL = (
    "no redis-server or valkey-server is on PATH; install one with `sudo apt install redis-server`, "
    "`brew install redis` or `conda install -c conda-forge redis-server`"
)


class ServerState(NamedTuple):
    """The private server's settings, as kept in its state.json."""

    socket: str
    workers: int
    kept: bool  # by `cluster up`, until `cluster down`
    listen: tuple[str, int] | None = None
    password: str | None = None
    memory: int | None = None
    pid: int = 0  # the supervisor's, which is also its process group's

    @property
    def url(self) -> str:
        return f"unix://{f':{self.password}@' if self.password else ''}{quote(self.socket)}"


def program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@cache
def host_id() -> str:
    """Returns a name shared by the processes that can signal each other, on one running system.

    The host's name is a last resort: containers may have the same one, and a laptop's changes with the network.
    """
    try:
        parts = [Path("/proc/sys/kernel/random/boot_id").read_text()]
        parts += [os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "uts")]
    except OSError:
        parts = [socket.gethostname()]
        with suppress(OSError):  # as on macOS
            boot = subprocess.run(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True, text=True)
            parts = [boot.stdout] if boot.stdout else parts
    return hashlib.sha256(os.fsencode(" ".join(parts))).hexdigest()[:12]


class PrivateServer:
    """Starts, finds and stops this host's Redis, master and workers. Of another `host`'s, ask only `is_alive`."""

    def __init__(self, root: Path | None = None, host: str | None = None) -> None:
        self._root = root or config.home() / "server"
        self.folder = self._root / (host or host_id())
        self._supervisor: subprocess.Popen[bytes] | None = None

    def state(self) -> ServerState | None:
        """Returns the server's state, or None unless it runs."""
        state = self.read_state()
        return state if state and self._is_held("alive") else None

    def is_alive(self) -> bool:
        return (self.folder / "alive.lock").exists() and self._is_held("alive")

    def read_state(self) -> ServerState | None:
        try:
            fields = json.loads((self.folder / "state.json").read_text())
        except (FileNotFoundError, NotADirectoryError):
            return None
        return ServerState(**fields | {"listen": fields["listen"] and tuple(fields["listen"])})

    @contextmanager
    def used(self, workers: int, is_needed: Callable[[], bool]) -> Iterator[ServerState]:
        """Start it if need be, without waiting for it. The last one out stops it, unless it is kept or `is_needed`."""
        try:
            with self._lock("users", fcntl.LOCK_SH):
                with self.gate():
                    state = self._supervised() or self._start(workers, kept=False)
                yield state
        finally:
            with self.gate():
                left = self.state()
                if left and not left.kept and not self.has_users() and not is_needed():
                    self._stop(left)

    def keep(
        self, workers: int | None, listen: tuple[str, int] | None = None, memory: int | None = None
    ) -> ServerState:
        with self.gate():
            state = self._supervised()
            if state is None:
                state = self._start(config.cores() if workers is None else workers, True, listen, memory)
            elif listen not in (None, state.listen) or memory not in (None, state.memory):
                raise UsageError(f"{NAME} is already running with other settings\0; run `cluster down` first\0")
            else:
                state = self._write(state._replace(kept=True, workers=state.workers if workers is None else workers))
        return state

    def scale(self, workers: int) -> ServerState:
        with self.gate():
            state = self.state()
            if state is None:
                raise ServerError(f"{NAME} is not running; start it\0 with `cluster up -w {workers}`\0")
            return self._write(state._replace(workers=workers))

    def stop(self) -> None:
        with self.gate():
            if state := self.state():
                self._stop(state)

    def connect(self, state: ServerState) -> Server:
        """Connects to the server, once it has started."""
        from cluster.broker.connection import Server

        self.wait_until_ready(state)
        return Server.at(state.url, NAME)

    def wait_until_ready(self, state: ServerState) -> None:
        deadline = time.monotonic() + START_WITHIN
        while self._is_held("alive") and time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
                probe.connect(state.socket)
                return
            time.sleep(0.002)
        log = self.folder / "log"
        cause = log.read_text(errors="replace").strip().rpartition("\n")[2] or "it said nothing"
        raise ServerError(f"{NAME} did not start: {cause.rpartition(' # ')[2]} (see {log})")

    def has_users(self) -> bool:
        return self._is_held("users")

    def gate(self, *, wait: bool = True) -> AbstractContextManager[int]:
        """Holds the lock for changing the state. Raises BlockingIOError if it is taken and `wait` is false."""
        return self._lock("gate", fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

    def forget(self, state: ServerState) -> None:
        """Remove what a server that has stopped leaves on disk."""
        (self.folder / "state.json").unlink(missing_ok=True)
        (self.folder / SOCKET).unlink(missing_ok=True)
        link = Path(state.socket).parent
        if link != self.folder:
            with suppress(OSError):
                link.unlink()
                link.parent.rmdir()

    def remove_old_folders(self) -> None:
        """Removes the folders that past boots and containers left behind. Call it while this host's server runs."""
        for folder in marked_folders(self._root):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > KEEP_LOGS_FOR:
                    other = PrivateServer(folder.parent, folder.name)
                    with other.gate(wait=False):
                        if not other.is_alive() and not other.has_users():
                            shutil.rmtree(folder)

    def _supervised(self) -> ServerState | None:
        """Returns the state, or ends a Redis that has outlived its supervisor and returns None."""
        if (state := self.state()) is None:
            return None
        try:
            os.kill(state.pid, 0)
        except (ProcessLookupError, PermissionError):
            self._stop(state)
            return None
        return state

    def _start(
        self, workers: int, kept: bool, listen: tuple[str, int] | None = None, memory: int | None = None
    ) -> ServerState:
        server = program()
        if server is None:
            raise ServerError(HOW_TO_INSTALL)
        if stale := self.read_state():
            self.forget(stale)
        password = os.urandom(24).hex() if listen else None
        state = ServerState(self._socket_path(), workers, kept, listen, password, memory)
        with self._lock("alive", fcntl.LOCK_EX, inherited=True) as alive:
            settings = {"root": str(self.folder.parent), "host": self.folder.name, "program": server, "alive": alive}
            self._write(state)
            with open(self.folder / "log", "wb") as log:
                self._supervisor = spawn("cluster.runtime.supervisor", settings, log, [alive], str(self.folder))
            assert self._supervisor.stdin
            self._supervisor.stdin.close()
            return self._write(state._replace(pid=self._supervisor.pid))

    def _stop(self, state: ServerState) -> None:
        pid = state.pid or (self._supervisor.pid if self._supervisor else 0)  # interrupted before it was written
        if pid and not self._is_its_group(pid) and not self._ends_within(1):
            raise ServerError(
                f"{NAME} in {self.folder} belongs to processes that can't be seen from here; "
                "stop it where it was started, or set CLUSTER_HOME to another folder"
            )
        for sign, send in ((signal.SIGTERM, os.kill), (signal.SIGKILL, os.killpg)):
            if pid and self._is_held("alive"):
                with suppress(ProcessLookupError):
                    send(pid, sign)
                    self._ends_within(config.GRACE)
        if self._supervisor:
            self._supervisor.wait()
        self.forget(state)

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (alive := self._is_held("alive")) and time.monotonic() < deadline:
            time.sleep(0.001)
        return not alive

    def _is_its_group(self, pid: int) -> bool:
        """Says whether a process group is this server's. A number in a file is no proof: it may have been reused."""
        if self._supervisor and self._supervisor.pid == pid and self._supervisor.returncode is None:
            return True
        import psutil

        for member in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(member) == pid:
                    # The supervisor and its workers name the folder; Redis, which renames itself, works in it.
                    process = psutil.Process(member)
                    if str(self.folder) in process.cmdline() or self.folder.samefile(process.cwd()):
                        return True
        return False

    def _socket_path(self) -> str:
        path = self.folder / SOCKET
        if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH:
            return str(path)
        # The socket stays where it is, and is reached by a shorter name.
        link = Path(tempfile.mkdtemp(prefix="cluster-", dir="/tmp"), "s")
        link.symlink_to(self.folder)
        return str(link / SOCKET)

    def _write(self, state: ServerState) -> ServerState:
        draft = self.folder / "state.new"
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(state._asdict()))
        draft.replace(self.folder / "state.json")
        return state

    @contextmanager
    def _lock(self, name: str, how: int, *, inherited: bool = False) -> Iterator[int]:
        """Holds a lock, and gives its descriptor. An `inherited` one stays held by the children that have that."""
        with suppress(FileExistsError):
            self.folder.mkdir(mode=0o700, parents=True)
            mark(self.folder)
        if self.folder.stat().st_mode & 0o077:
            self.folder.chmod(0o700)
        descriptor = os.open(self.folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, how)
            yield descriptor
        finally:
            if not inherited:  # closing is not enough if a forked child has the descriptor too
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _is_held(self, name: str) -> bool:
        # `alive` is held exclusively, so a shared probe finds it, and two probes don't find each other.
        how = fcntl.LOCK_SH if name == "alive" else fcntl.LOCK_EX
        with suppress(BlockingIOError), self._lock(name, how | fcntl.LOCK_NB):
            return False
        return True


def spawn(
    module: str, settings: dict[str, Any], log: IO[bytes] | None, keep: Sequence[int] = (), title: str = ""
) -> subprocess.Popen[bytes]:
    """Start `module` out of reach of the terminal's signals. Settings go by pipe, since they may hold a password.

    `title` is only there to be seen in the list of processes.
    """
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *filter(None, [title])],
        stdin=subprocess.PIPE,
        stdout=log or subprocess.DEVNULL,
        stderr=log or subprocess.DEVNULL,
        pass_fds=keep,
        start_new_session=True,
    )
    assert process.stdin
    process.stdin.write(json.dumps(settings).encode() + b"\n")
    process.stdin.flush()
    return process
