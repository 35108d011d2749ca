"""Local workers, forked from one process that has already imported and loaded everything."""

from __future__ import annotations

import gc
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn

from cluster import config
from cluster.errors import ClusterError, UsageError
from cluster.tuning import tune_process

GRACE = 5.0  # seconds for a worker to hand its task back before it is killed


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


@contextmanager
def side_pool(url: str, queue: str, size: int) -> Iterator[Callable[[], int]]:
    """Workers that last as long as this block, or this process. Gives a function that says how many there are."""
    if not size:
        yield lambda: 0
        return
    process = spawn("cluster.pool", {"url": url, "queue": queue, "size": size}, log=None)
    try:
        yield lambda: size if process.poll() is None else 0
    finally:
        process.terminate()
        process.communicate()


class Pool:
    """Must be tended from a process with one thread, since it forks."""

    def __init__(
        self,
        url: str,
        queue: str,
        size: int,
        *,
        idle_exit: int | None = None,
        verbose: bool = False,
        orphaned: Callable[[], None] = lambda: os.kill(os.getpid(), signal.SIGTERM),
    ) -> None:
        tune_process()
        from cluster import worker

        worker.preload()
        gc.freeze()  # so that forked workers go on sharing these pages
        self.size = size
        self._work = lambda: worker.work(url, queue, idle_exit=idle_exit, verbose=verbose)
        self._shrinks_when_idle, self._orphaned = idle_exit is not None, orphaned
        self._working: list[int] = []
        self._leaving: list[int] = []
        self._lifeline = os.pipe()  # never written to; it closes when this process dies

    def tend(self) -> None:
        """Replace the dead, and grow or shrink to `size`."""
        self._leaving = [pid for pid in self._leaving if _exit_status(pid) is None]
        for pid in list(self._working):
            if (status := _exit_status(pid)) is not None:
                self._working.remove(pid)
                if status == UsageError.exit_status or (status == 0 and self._shrinks_when_idle):
                    self.size -= 1
        while len(self._working) > max(self.size, 0):
            self._leaving.append(self._working.pop())
            os.kill(self._leaving[-1], signal.SIGTERM)
        while len(self._working) < self.size:
            self._working.append(os.fork() or self._be_worker())

    def stop(self, grace: float = GRACE) -> None:
        self.size, deadline = 0, time.monotonic() + grace
        self.tend()
        while self._leaving and time.monotonic() < deadline:
            time.sleep(0.002)
            self.tend()
        for pid in self._leaving:
            os.kill(pid, signal.SIGKILL)
        for pid in self._leaving:
            os.waitpid(pid, 0)

    def run(self, ended: Callable[[float], bool]) -> None:
        """Tend the pool until it is empty, SIGTERM comes, or `ended`, which may wait for so many seconds, says so."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            self.tend()
            while self.size > 0 and not ended(config.TICK / 2):
                self.tend()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self.stop()

    def _be_worker(self) -> NoReturn:
        status = 1
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.close(self._lifeline[1])
            threading.Thread(target=self._outlive_nobody, daemon=True).start()
            self._work()
            status = 0
        except ClusterError as error:
            print(error, file=sys.stderr, flush=True)
            status = error.exit_status
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)

    def _outlive_nobody(self) -> None:
        os.read(self._lifeline[0], 1)
        self._orphaned()
        time.sleep(GRACE)
        os._exit(1)


def _exit_status(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        # Standard input closes when the command that wanted these workers ends, however it ends.
        Pool(**json.loads(sys.stdin.readline())).run(
            lambda seconds: bool(select.select([sys.stdin], [], [], seconds)[0])
        )
    os._exit(0)
