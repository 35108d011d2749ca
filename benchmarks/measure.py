"""Times a whole process, and samples the memory of everything that it started. Memory needs Linux's /proc."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SAMPLE_EVERY = 0.1  # seconds: often enough for tables that grow over seconds, and under 1% of a core


@dataclass(frozen=True)
class Run:
    seconds: float
    memory: dict[str, int]  # by role, the peak of the largest process, in bytes
    stopped: bool = False  # at the time limit, so `seconds` is a lower bound
    error: str | None = None


class Family:
    """The processes that work in a folder, and their descendants. Daemons leave their parent, but not the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._belongs: dict[str, bool] = {}

    def members(self) -> list[str]:
        alive = [name for name in os.listdir("/proc") if name.isdigit()]
        for pid in sorted(set(alive) - self._belongs.keys(), key=int):
            with suppress(OSError):
                self._belongs[pid] = False
                parent = _stat(pid)[1]
                self._belongs[pid] = self._belongs.get(parent) or os.readlink(f"/proc/{pid}/cwd").startswith(
                    self._folder
                )
        return [pid for pid in alive if self._belongs[pid]]

    def cpu_seconds(self) -> float:
        """What the living members, and the children that they waited for, have used so far."""
        ticks = 0
        for pid in self.members():
            with suppress(OSError):
                ticks += sum(map(int, _stat(pid)[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def sample(self, client: int, peaks: dict[str, int]) -> None:
        """Raises `peaks` to the memory now in use. Mapped files don't count: they are the page cache's."""
        for pid in self.members():
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{pid}/status").read_text()
                used = 1024 * int(status.split("RssAnon:")[1].split()[0])
                role = "client" if int(pid) == client else _role(Path(f"/proc/{pid}/cmdline").read_bytes())
                peaks[role] = max(peaks.get(role, 0), used)


def _stat(pid: str) -> list[str]:
    """The fields of /proc/PID/stat that follow the program's name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _role(command_line: bytes) -> str:
    if b"redis-server" in command_line or b"valkey-server" in command_line:
        return "redis"
    return "master" if b"master" in command_line.split(b"\0") else "worker"


def run(command: Sequence[str], folder: Path, environment: Mapping[str, str], output: Path, limit: float) -> Run:
    """Runs the command in `folder`, from its start to its exit, with standard output going to `output`."""
    family, peaks, ended = Family(folder), dict[str, int](), threading.Event()
    family.members()
    log = output.with_suffix(".log")

    def watch() -> None:
        while not ended.wait(SAMPLE_EVERY):
            family.sample(process.pid, peaks)
            if time.perf_counter() - start > limit:
                _kill_group(process)
                return

    with output.open("wb") as out, log.open("wb") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err, process_group=0
        )
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        status = process.wait()
        seconds = time.perf_counter() - start
    finally:
        ended.set()
        watcher.join()
        if process.poll() is None:
            _kill_group(process)
    family.sample(process.pid, peaks)  # workers that stay up, after a job shorter than the sampling
    if status == -signal.SIGKILL and seconds > limit:
        return Run(seconds, peaks, stopped=True)
    if status:
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return Run(seconds, peaks, error=f"status {status}: {last_line[:200]}")
    return Run(seconds, peaks)


def _kill_group(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
