"""Makes the cards of the list of jobs, from the server's jobs and the dashboard's own operations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from cluster.dashboard.operations import Operation, OperationState
from cluster.model import JobStatus


class CardState(StrEnum):
    """A job's state, with two more for the dashboard's own work before and after it."""

    PREPARING = auto()
    RUNNING = auto()
    STORING = auto()
    DONE = auto()
    STOPPED = auto()
    FAILED = auto()
    CANCELLED = auto()


@dataclass(frozen=True)
class Card:
    """A job on the server, what the dashboard is doing with it, or both."""

    job: JobStatus | None
    operation: Operation | None
    on_server: bool

    @property
    def key(self) -> str:
        return card_key(self.operation) if self.operation else self.job.id if self.job else ""

    @property
    def created(self) -> float:
        return self.job.created if self.job else self.operation.created if self.operation else 0

    @property
    def state(self) -> CardState:
        of_job = CardState(self.job.state) if self.job else None
        if of_job and self.on_server and of_job is not CardState.DONE:
            return of_job
        match self.operation and self.operation.state:
            case OperationState.RUNNING if of_job is None:
                return CardState.PREPARING
            case OperationState.RUNNING:
                return CardState.STORING if of_job is CardState.DONE else CardState.RUNNING
            case OperationState.FAILED:
                return CardState.FAILED
            case OperationState.INTERRUPTED if not self.on_server:
                return CardState.CANCELLED
        return CardState.DONE

    @property
    def is_active(self) -> bool:
        return self.state in (CardState.PREPARING, CardState.RUNNING, CardState.STORING)

    @property
    def can_resume(self) -> bool:
        return bool(self.job and self.on_server and self.job.state.is_resumable and not self.job.freed)

    @property
    def can_stop(self) -> bool:
        return bool(self.operation and self.operation.running and self.is_active) and self.state != CardState.STORING

    @property
    def is_watched(self) -> bool:
        return bool(self.job and self.job.watched)

    @property
    def awaits_collection(self) -> bool:
        job = self.job if self.on_server else None
        return bool(job and job.awaits_collection and not self.is_active)

    @property
    def notes(self) -> list[str]:
        """Why the job waits; and, once a count is stored, what it passed over."""
        notices = self.job.notices if self.job and self.state is CardState.RUNNING else ()
        stored = self.operation.notes if self.operation and self.operation.tallies is not None else ()
        return [*notices, *stored]

    @property
    def error(self) -> str | None:
        if self.state not in (CardState.FAILED, CardState.RUNNING):  # a job may run on after its operation has failed
            return None
        return (self.job and self.job.error) or (self.operation and self.operation.error) or None


def cards(jobs: Sequence[JobStatus], operations: Iterable[Operation]) -> list[Card]:
    """Lists the active cards, those that can be resumed, the newest, then the watchers'.

    Each shows its job's latest operation.
    """
    listed = {job.id: Card(job, None, True) for job in jobs}
    for operation in reversed(list(operations)):
        known = listed.get(key := card_key(operation))
        on_server = bool(known and known.on_server)
        listed[key] = Card(listed[key].job if on_server else operation.job, operation, on_server)
    # A new job is on the server a moment before its operation hears of it, and would be shown twice.
    coming = {card.operation.title for card in listed.values() if card.operation and card.state is CardState.PREPARING}
    shown = [
        card
        for card in listed.values()
        if card.operation or not (card.job and card.job.title in coming and card.is_active)
    ]
    return sorted(shown, key=lambda one: (one.is_watched, not one.is_active, not one.can_resume, -one.created))


def card_key(operation: Operation) -> str:
    return operation.job.id if operation.job and operation.job.id != "local" else operation.id
