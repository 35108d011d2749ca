"""Local workers, forked from one process that has already imported and loaded everything."""

from __future__ import annotations

import fcntl
import gc
import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from cluster import config
from cluster.broker.connection import Server
from cluster.broker.queue import Workers
from cluster.errors import ClusterError, ServerError, UsageError
from cluster.runtime.watchdog import Health, Watchdog
from cluster.tasks import activity


def _sleep(seconds: float) -> None:
    """Sleeps without `time.sleep`, which fails under the libfaketime that gives a worker a wrong clock in tests."""
    select.select([], [], [], seconds)


class Pool:
    """Runs `work` in each of `size` processes. Must be maintained from a process with one thread, since it forks.

    With `shrinks`, a worker that ends of its own accord is not replaced.
    """

    def __init__(self, work: Callable[[], object], server: Server, size: int, *, shrinks: bool = False) -> None:
        gc.freeze()  # so that forked workers go on sharing these pages
        self.size, self._work, self._server, self._shrinks = size, work, server, shrinks
        self.ends_group = False  # whether the pool's death ends its whole process group, and not just its workers
        self._server.retry_for = 0
        self._working: list[Watchdog] = []
        self._blocked: dict[Watchdog, bytes] = {}  # replaced, but left to finish this task if they can
        self._leaving: dict[Watchdog, float] = {}  # told to stop, and killed at this time
        self._misused = False
        self._lifeline = os.pipe()  # never written to; it closes when this process dies

    def maintain(self) -> None:
        """Replace the dead and the stuck, and grow or shrink to `size`."""
        self._reap()
        self._replace_stuck()
        while len(self._working) > max(self.size, 0):
            self._dismiss(self._working.pop())
        while len(self._working) < self.size:
            self._working.append(self._fork())

    def stop(self, grace: float = config.GRACE) -> None:
        for worker in [*self._working, *self._blocked]:
            self._dismiss(worker)
        self.size, self._working, self._blocked = 0, [], {}
        deadline = time.monotonic() + grace
        try:
            while self._leaving and time.monotonic() < deadline:
                _sleep(0.002)
                self._reap()
        finally:  # a second Ctrl-C ends the wait
            for worker in self._leaving:
                if grace:
                    worker.kill()
                else:  # the caller is about to end the whole process group
                    os.kill(worker.pid, signal.SIGKILL)
            for worker in self._leaving:
                os.waitpid(worker.pid, 0)

    def run(self, ended: Callable[[float], object] = _sleep) -> None:
        """Maintains the pool until it is empty, a signal comes, or `ended`, which may wait that long, says so."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            self.maintain()
            while self.size > 0 and not ended(config.TICK / 2):
                self.maintain()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self.stop()
        if self._misused:  # the worker has said why
            sys.exit(UsageError.exit_status)

    def _reap(self) -> None:
        self._blocked = {worker: task for worker, task in self._blocked.items() if _exit_status(worker.pid) is None}
        self._leaving = {worker: end for worker, end in self._leaving.items() if _exit_status(worker.pid) is None}
        for worker in list(self._working):
            if (status := _exit_status(worker.pid)) is not None:
                self._working.remove(worker)
                self._misused |= status == UsageError.exit_status
                if status == UsageError.exit_status or (status == 0 and self._shrinks):
                    self.size -= 1

    def _replace_stuck(self) -> None:
        for worker in [*self._working, *self._blocked]:
            health = worker.look()
            if health in (Health.UNWANTED, Health.STOPPED):
                worker.log(health, "killed it")
                worker.kill()
                with suppress(ServerError):  # or it would be listed as dead beside its replacement
                    Workers(self._server).remove(worker.activity.worker.decode())
            elif worker in self._blocked and worker.activity.task != self._blocked[worker]:
                del self._blocked[worker]
                self._dismiss(worker)
            elif health is Health.BLOCKED and worker in self._working:
                worker.log(health, "started another")
                self._working.remove(worker)
                self._blocked[worker] = worker.activity.task
        for worker, end in self._leaving.items():
            if time.monotonic() > end:
                worker.kill()

    def _dismiss(self, worker: Watchdog) -> None:
        self._leaving[worker] = time.monotonic() + config.GRACE
        os.kill(worker.pid, signal.SIGTERM)

    def _fork(self) -> Watchdog:
        shared = activity.Activity.shared()
        _flush()
        # Held back until the child is inside its `try`, and no longer has the pool's handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        if pid := os.fork():
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            return Watchdog(pid, shared, self._server)
        status = 1
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            activity.current, activity.is_watched = shared, True
            os.close(self._lifeline[1])
            self._die_with_pool()
            threading.Thread(target=self._pulse, args=[shared], name="pulse", daemon=True).start()
            self._work()
            status = 0
        except ClusterError as error:
            print(error, file=sys.stderr)
            status = error.exit_status
        except Exception:
            traceback.print_exc()
        finally:
            _flush()
            os._exit(status)

    def _die_with_pool(self) -> None:
        """In a worker: have Linux kill it when the lifeline closes. `_pulse` can't act while a task holds the GIL."""
        with suppress(OSError, AttributeError):  # other systems have only `_pulse`
            # Opened anew, since the inherited descriptor would share its owner with the other workers'.
            own = os.open(f"/proc/self/fd/{self._lifeline[0]}", os.O_RDONLY | os.O_NONBLOCK)
            fcntl.fcntl(own, fcntl.F_SETOWN, -os.getpgrp() if self.ends_group else os.getpid())
            fcntl.fcntl(own, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(own, fcntl.F_SETFL, os.O_ASYNC)

    def _pulse(self, shared: activity.Activity) -> None:
        """In a worker: show the pool that this process runs, and end it when the pool has gone."""
        lifeline = select.poll()
        lifeline.register(self._lifeline[0], select.POLLIN)
        while not lifeline.poll(config.HEARTBEAT_EVERY * 1000):
            shared.pulses += 1
        if self.ends_group:
            os.killpg(0, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGTERM)
        _sleep(config.GRACE)
        os._exit(1)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # closed, or never there
            stream.flush()


def _exit_status(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None
