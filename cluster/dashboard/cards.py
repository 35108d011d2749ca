"""Makes the cards of the list of jobs. A card shows a job's record, and whether this process is waiting for the job."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from cluster.dashboard.operations import Operation
from cluster.graph.drawing.svg import Node, svg
from cluster.model import JobState, JobStatus
from cluster.output.figures import counted

BAR = 10  # characters
LOST = "the server no longer holds this job, since it was restarted or emptied, or the job expired; count again"


class Card(NamedTuple):
    job: JobStatus
    operation: Operation | None  # the latest on this job
    is_listed: bool  # by the server

    @property
    def is_held(self) -> bool:
        return bool(self.operation and self.operation.running)

    @property
    def is_active(self) -> bool:
        return self.is_held or self.job.state is JobState.RUNNING

    @property
    def can_resume(self) -> bool:
        return self.job.state.is_resumable and not self.job.freed

    @property
    def error(self) -> str | None:
        """Why the job failed, or else why its result was not stored, or else why it could not be taken up."""
        job, operation = self.job, self.operation
        if self.is_held:
            return None
        return (
            job.error
            or (job.receipt and job.receipt.error)
            or (operation and not job.freed and operation.error)
            or None
        )

    @property
    def state(self) -> str:
        """The job's state, with names for what comes before its first task and after its last."""
        if self.job.state is not JobState.DONE:
            return self.job.state if self.job.stages or not self.is_held else "preparing"
        return (
            "storing" if self.is_held else "failed" if self.error else "done" if self.job.collected else "uncollected"
        )

    @property
    def picture(self) -> Markup:
        """A graph's drawing, with a bar in each step that shows how far its stages are."""
        nodes = [Node(*each) for each in json.loads(self.job.drawing or "")]
        for node in nodes:
            own = [stage for stage in self.job.stages if stage.name in node.stages]
            done, tasks = sum(stage.done for stage in own), sum(stage.tasks for stage in own)
            if tasks:
                bar = ("━" * (BAR * done // tasks)).ljust(BAR, "┈")
                node.lines.extend([bar, f"{done:,} of {counted(tasks, 'task')}"])
        return Markup(svg(nodes))  # which escapes the labels


def cards(jobs: Sequence[JobStatus], operations: Iterable[Operation]) -> list[Card]:
    """Lists the active cards, those that can be resumed, those that ended last, and then the watchers'."""
    latest = {operation.job.id: operation for operation in operations}
    listed = [Card(job, latest.pop(job.id, None), True) for job in jobs]
    # A new job is on the server a moment before its operation hears of it, and would be shown twice.
    unclaimed = {card.job.title for card in listed if card.is_active and not card.operation}
    listed += [Card(_record(one), one, False) for one in latest.values() if one.job_ids or one.title not in unclaimed]
    return sorted(listed, key=_place)


def _record(operation: Operation) -> JobStatus:
    """Stands in for the record of a job that the server lacks: it ran in this process, or the server has lost it."""
    job = operation.job
    if operation.running:
        return job
    error = LOST if operation.was_interrupted and job.id != operation.id else operation.error
    state = JobState.FAILED if error else JobState.CANCELLED if operation.was_interrupted else JobState.DONE
    return replace(job, state=state, error=error, receipt=operation.value, collected=True, freed=True)


def _place(card: Card) -> tuple[float, ...]:
    job = card.job
    age = -job.created - (0 if card.is_active else job.stopped_seconds + job.seconds)
    return job.watched, not card.is_active, not card.can_resume, age
