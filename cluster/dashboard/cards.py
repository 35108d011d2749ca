"""What the list of jobs shows, from the server's jobs and the dashboard's own operations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cluster.dashboard.operations import Operation
from cluster.model import JobStatus


@dataclass(frozen=True)
class Card:
    """A job on the server, what the dashboard is doing with it, or both."""

    job: JobStatus | None
    operation: Operation | None
    on_server: bool

    @property
    def key(self) -> str:
        return self.job.id if self.job and self.on_server else self.operation.id if self.operation else ""

    @property
    def created(self) -> float:
        return self.job.created if self.job else self.operation.created if self.operation else 0

    @property
    def state(self) -> str:
        job, operation = self.job, self.operation
        if job and self.on_server and job.state != "done":
            return job.state
        if operation is None:
            return "done"
        if operation.running:
            return "preparing" if job is None else "storing" if job.state == "done" else "running"
        return "failed" if operation.error else "cancelled" if operation.interrupted and not self.on_server else "done"

    @property
    def is_active(self) -> bool:
        return self.state in ("preparing", "running", "storing")

    @property
    def can_resume(self) -> bool:
        return bool(self.job and self.on_server and self.job.state in ("stopped", "failed"))

    @property
    def awaits_collection(self) -> bool:
        job = self.job
        return bool(job and self.on_server and job.state == "done" and not job.collected and not self.is_active)

    @property
    def notes(self) -> list[str]:
        """Why the job waits; and, once a count is stored, what it passed over."""
        notices = self.job.notices if self.job and self.state == "running" else ()
        stored = self.operation.notes if self.operation and self.operation.value is not None else ()
        return [*notices, *stored]

    @property
    def error(self) -> str | None:
        if self.state != "failed":
            return None
        return (self.job and self.job.error) or (self.operation and self.operation.error) or None


def cards(jobs: Sequence[JobStatus], operations: Iterable[Operation]) -> list[Card]:
    """Those at work, those that can be resumed, then the newest. A job's latest operation speaks for it."""
    listed = {job.id: Card(job, None, True) for job in jobs}
    for operation in reversed(list(operations)):
        key = operation.job.id if operation.job and operation.job.id != "local" else operation.id
        known = listed.get(key)
        listed[key] = (
            replace(known, operation=operation) if known and known.on_server else Card(operation.job, operation, False)
        )
    return sorted(listed.values(), key=lambda card: (not card.is_active, not card.can_resume, -card.created))
