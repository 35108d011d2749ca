"""What the list of jobs shows, from the server's jobs and the dashboard's own errands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cluster.dashboard.errands import Errand
from cluster.model import JobStatus


@dataclass(frozen=True)
class Card:
    """A job on the server, what the dashboard is doing with it, or both."""

    job: JobStatus | None
    errand: Errand | None
    on_server: bool

    @property
    def key(self) -> str:
        return self.job.id if self.job and self.on_server else self.errand.id if self.errand else ""

    @property
    def created(self) -> float:
        return self.job.created if self.job else self.errand.created if self.errand else 0

    @property
    def state(self) -> str:
        job, errand = self.job, self.errand
        if job and self.on_server and job.state != "done":
            return job.state
        if errand is None:
            return "done"
        if errand.running:
            return "preparing" if job is None else "storing" if job.state == "done" else "running"
        return "failed" if errand.error else "cancelled" if errand.interrupted and not self.on_server else "done"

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
        stored = self.errand.notes if self.errand and self.errand.value is not None else ()
        return [*notices, *stored]

    @property
    def error(self) -> str | None:
        if self.state != "failed":
            return None
        return (self.job and self.job.error) or (self.errand and self.errand.error) or None


def cards(jobs: Sequence[JobStatus], errands: Iterable[Errand]) -> list[Card]:
    """Those at work, those that can be resumed, then the newest. A job's latest errand speaks for it."""
    listed = {job.id: Card(job, None, True) for job in jobs}
    for errand in reversed(list(errands)):
        key = errand.job.id if errand.job and errand.job.id != "local" else errand.id
        known = listed.get(key)
        listed[key] = replace(known, errand=errand) if known and known.on_server else Card(errand.job, errand, False)
    return sorted(listed.values(), key=lambda card: (not card.is_active, not card.can_resume, -card.created))
