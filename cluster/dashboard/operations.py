"""Runs slow calls of the API in background threads, and keeps their progress for the pages to show."""

from __future__ import annotations

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from cluster.errors import ClusterError, Refusal
from cluster.model import JobStatus, Observer
from cluster.results.listing import list_results
from cluster.results.selecting import SumPhase
from cluster.system.threads import in_background

BEGIN_WITHIN = 3.0  # seconds that a form waits for its operation to get going
GLANCE = 0.3  # what ends this soon is shown without a progress bar
REMEMBERED = 50


class OperationState(Enum):
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    INTERRUPTED = auto()


class SumProgress(NamedTuple):
    phase: SumPhase
    done: int
    total: int


class Operation(Observer):
    """A call of `work(operation)` in a thread of its own. It serves the work as observer and progress callback."""

    def __init__(self, work: Callable[[Operation], object], title: str = "", request: str = "") -> None:
        self.id, self.created = secrets.token_hex(4), time.time()
        self.title, self.request = title, request
        self.job: JobStatus | None = None
        self.job_ids: set[str] = set()  # a search that stops early runs several
        self.step: SumProgress | None = None
        self.notes: list[str] = []
        self.refusals: Sequence[Refusal] = ()
        self.tallies: Mapping[str, int] | None = None  # once a count has been stored
        self.stored: Mapping[str, float] = {}  # the results that it made, each with its catalogue's `updated`
        self.page: str | None = None  # the result on whose page it was started
        self.view = ""  # the query that its results' pages open with
        self.wanted_until = math.inf  # by time.monotonic; it is then interrupted
        self.error: str | None = None
        self.state, self._interrupting = OperationState.RUNNING, False
        self.begun = threading.Event()  # set at its first report, or when it ends
        self._ended = in_background(self._run, work, wake=self.begun)

    @property
    def running(self) -> bool:
        return self.state is OperationState.RUNNING

    def update(self, status: JobStatus) -> None:
        self.job = status
        self.job_ids.add(status.id)
        self._checkpoint()

    def progress(self, phase: SumPhase, done: int, total: int) -> None:
        self.step = SumProgress(phase, done, total)
        self._checkpoint()

    def note(self, message: str) -> None:
        self.notes.append(message)

    def record(self, names: Sequence[str]) -> None:
        """Notes the results that the work has just stored."""
        self.stored = {one.name: one.catalogue.updated for one in list_results(names) if one.catalogue}

    def results(self) -> list[str]:
        """Lists the results that it stored and that have been neither removed nor replaced since."""
        return [name for name, updated in self.stored.items() if _updated(name) == updated]

    def interrupt(self) -> None:
        """Does to the work what Ctrl-C does to a command, the next time that it reports."""
        self._interrupting = True

    def wait(self, seconds: float) -> bool:
        return bool(futures.wait([self._ended], seconds).done)

    def _checkpoint(self) -> None:
        self.begun.set()
        if self._interrupting or time.monotonic() > self.wanted_until:
            raise KeyboardInterrupt

    def _run(self, work: Callable[[Operation], object]) -> None:
        try:
            work(self)
            self.state = OperationState.DONE
        except (KeyboardInterrupt, SystemExit):
            self.state = OperationState.INTERRUPTED
        except Exception as error:
            self.error = explained(error)
            self.state = OperationState.FAILED


class Operations:
    """The operations that the user started, newest first."""

    def __init__(self) -> None:
        self._all: dict[str, Operation] = {}
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Operation]:
        return reversed(list(self._all.values()))

    def start(self, work: Callable[[Operation], object], title: str, request: str) -> Operation:
        """Starts an operation and waits briefly, so that an early error is raised here and shown in the form.

        While one runs, the same `request` starts no other.
        """
        for old in [operation for operation in self if not operation.running][REMEMBERED:]:
            self.dismiss(old.id)
        with self._lock:
            operation = next((one for one in self if one.running and one.request == request), None)
            if operation is None:
                operation = Operation(work, title, request)
                self._all[operation.id] = operation
        operation.begun.wait(BEGIN_WITHIN)
        operation.wait(GLANCE)
        if operation.error:
            if operation.job is None:
                self.dismiss(operation.id)
            raise ClusterError(operation.error)
        return operation

    def interrupt(self, operation_id: str) -> None:
        if operation := self._all.get(operation_id):
            operation.interrupt()
            operation.wait(BEGIN_WITHIN)

    def dismiss(self, operation_id: str) -> None:
        self._all.pop(operation_id, None)


def _updated(name: str) -> float | None:
    with suppress(ClusterError):
        if catalogue := list_results([name])[0].catalogue:
            return catalogue.updated
    return None


def explained(error: Exception) -> str:
    """Returns the message to show for an error. An unexpected one is also logged, with its traceback."""
    if isinstance(error, ClusterError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    logging.getLogger("cluster").error("the dashboard met a fault", exc_info=error)
    return f"an unexpected {type(error).__name__}; the terminal that runs the dashboard has the details"
