"""Runs slow calls of the API in background threads, and keeps their progress for the pages to show."""

from __future__ import annotations

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import replace
from typing import Any

from cluster.errors import ClusterError
from cluster.model import JobKind, JobState, JobStatus, Observer
from cluster.results.selecting import SumPhase
from cluster.system.threads import in_background

BEGIN_WITHIN = 3.0  # seconds that a form waits for its operation to get going
GLANCE = 0.3  # what ends this soon is shown without a progress bar
REMEMBERED = 50


class Operation(Observer):
    """A call of `work(operation)` in a thread of its own. It serves the work as observer and progress callback.

    `request` tells it from other calls. `value` becomes what the work returns.
    """

    def __init__(self, work: Callable[[Operation], object], title: str = "", request: Any = None, value: Any = None):
        self.id, self.created = secrets.token_hex(4), time.time()
        self.title, self.request, self.value = title, request, value
        # Its job as last seen. One that is on no server, or not yet, has the operation's id.
        self.job = JobStatus(self.id, JobState.RUNNING, title, JobKind.COUNT, (), self.created, 0)
        self.job_ids: set[str] = set()  # a search that stops early runs several
        self.step: tuple[SumPhase | None, int, int] = None, 0, 0  # how much of its phase or job is done, of how much
        self.notes: list[str] = []
        self.error: str | None = None
        self.running, self.was_interrupted = True, False
        self.wanted_until = math.inf  # by time.monotonic; it is then interrupted
        self.begun = threading.Event()  # set at its first report, or when it ends
        self._ended = in_background(self._run, work, wake=self.begun)

    def update(self, status: JobStatus) -> None:
        self.job = replace(status, id=self.id) if status.id == "local" else status
        self.job_ids.add(self.job.id)
        self.step = None, sum(each.size_done for each in status.stages), sum(each.size for each in status.stages)
        if status.state is JobState.RUNNING:  # finished work is never thrown away
            self._checkpoint()

    def progress(self, phase: SumPhase, done: int, total: int) -> None:
        self.step = phase, done, total
        self._checkpoint()

    def note(self, message: str) -> None:
        self.notes.append(message)

    def interrupt(self) -> None:
        """Makes the work raise KeyboardInterrupt the next time that it reports."""
        self.wanted_until = 0

    def wait(self, seconds: float | None) -> bool:
        return bool(futures.wait([self._ended], seconds).done)

    def _checkpoint(self) -> None:
        self.begun.set()
        if time.monotonic() > self.wanted_until:
            raise KeyboardInterrupt

    def _run(self, work: Callable[[Operation], object]) -> None:
        try:
            self.value = work(self)
        except (KeyboardInterrupt, SystemExit):
            self.was_interrupted = True
        except Exception as error:
            self.error = explained(error)
        self.running = False


class Operations:
    """The operations that the user started, oldest first."""

    def __init__(self) -> None:
        self._all: list[Operation] = []
        self._lock = threading.RLock()

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._all)

    def start(self, work: Callable[[Operation], object], title: str, request: object) -> None:
        """Starts an operation, unless one runs for the same `request`. An error before any job is raised here."""
        with self._lock:
            operation = next((one for one in self if one.running and one.request == request), None)
            if operation is None:
                old = self._all[:-REMEMBERED]
                self.forget(lambda one: one in old or (one.error and one.title == title))  # the latter is being mended
                self._all.append(operation := Operation(work, title, request))
        operation.begun.wait(BEGIN_WITHIN)
        operation.wait(GLANCE)
        if operation.error and not operation.job_ids:
            self.forget(lambda one: one is operation)
            raise ClusterError(operation.error)

    def interrupt(self, key: str | None) -> None:
        """Interrupts the operation that has this id, or this job."""
        for operation in self:
            if key in (operation.id, operation.job.id):
                operation.interrupt()
                operation.wait(BEGIN_WITHIN)

    def forget(self, is_unwanted: Callable[[Operation], object]) -> None:
        """Drops some of those that have ended."""
        with self._lock:
            self._all = [one for one in self if one.running or not is_unwanted(one)]


def explained(error: Exception) -> str:
    """Returns the message to show for an error. An unexpected one is also logged, with its traceback."""
    if isinstance(error, ClusterError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    logging.getLogger("cluster").error("the dashboard met a fault", exc_info=error)
    return f"an unexpected {type(error).__name__}; the terminal that runs the dashboard has the details"
