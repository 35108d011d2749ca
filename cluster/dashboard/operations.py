"""Slow calls of the API run on threads of their own, and pages show how far they are."""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from cluster.errors import ClusterError
from cluster.model import JobStatus, Observer, Refusal

BEGIN_WITHIN = 3.0  # seconds that a form waits for its operation to get going, so that a mistake is shown in the form
GLANCE = 0.3  # what ends this soon is shown without a progress bar
REMEMBERED = 50


class SumProgress(NamedTuple):
    stage: str
    done: int
    total: int


class Target(NamedTuple):
    """The result that an operation stores."""

    name: str
    replace: bool


class Operation(Observer):
    """Runs `work(operation)` at once. The work passes the operation on as its observer, or `operation.progress`."""

    def __init__(self, work: Callable[[Operation], Any], title: str = "", target: Target | None = None) -> None:
        self.id, self.created = secrets.token_hex(4), time.time()
        self.title, self.target = title, target
        self.job: JobStatus | None = None
        self.step: SumProgress | None = None
        self.notes: list[str] = []
        self.refusals: Sequence[Refusal] = ()
        self.value: Any = None
        self.error: str | None = None
        self.interrupted = False
        self._begun, self._ended = threading.Event(), threading.Event()
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def update(self, status: JobStatus) -> None:
        self.job = status
        self._carry_on()

    def progress(self, stage: str, done: int, total: int) -> None:
        self.step = SumProgress(stage, done, total)
        self._carry_on()

    def note(self, message: str) -> None:
        self.notes.append(message)

    def interrupt(self) -> None:
        """Does to the work what Ctrl-C does to a command, the next time that it reports."""
        self.interrupted = True

    def wait(self, seconds: float) -> bool:
        return self._ended.wait(seconds)

    def glance(self) -> None:
        self._begun.wait(BEGIN_WITHIN)
        self.wait(GLANCE)

    def _carry_on(self) -> None:
        self._begun.set()
        if self.interrupted:
            raise KeyboardInterrupt

    def _run(self, work: Callable[[Operation], Any]) -> None:
        try:
            self.value = work(self)
            self.interrupted = False
        except KeyboardInterrupt:
            self.interrupted = True
        except Exception as error:
            self.error = explained(error)
        finally:
            self._ended.set()
            self._begun.set()


class Operations:
    """Those that the user started, newest first."""

    def __init__(self) -> None:
        self._all: dict[str, Operation] = {}

    def __iter__(self) -> Iterator[Operation]:
        return reversed(list(self._all.values()))

    def start(self, work: Callable[[Operation], Any], title: str, target: Target | None = None) -> Operation:
        """An error that comes at once is raised here."""
        for old in [operation for operation in self if not operation.running][REMEMBERED:]:
            self.dismiss(old.id)
        operation = Operation(work, title, target)
        self._all[operation.id] = operation
        operation.glance()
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


def explained(error: Exception) -> str:
    if isinstance(error, ClusterError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    logging.getLogger("cluster").error("the dashboard met a fault", exc_info=error)
    return f"an unexpected {type(error).__name__}; the terminal that runs the dashboard has the details"
