"""The scheduler's vocabulary: a job's state, what can happen to it, and what is done in answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cluster.messages import Message
from cluster.model import JobState, JobStatus, Plan, Retry, StageStatus, TaskId

LONGEST_TRACEBACK = 8000  # characters; the ledger is read and written at every step


def shortened(traceback: str) -> str:
    """Returns a traceback without its middle, if it is too long for the ledger."""
    traceback, half = traceback.rstrip(), LONGEST_TRACEBACK // 2
    return traceback if len(traceback) <= LONGEST_TRACEBACK else f"{traceback[:half]}\n...\n{traceback[-half:]}"


@dataclass
class StageLedger:
    name: str
    tasks: int
    needs: tuple[int, ...]
    keep: bool
    size: int = 0
    done: int = 0  # one bit per committed task, so the ledger stays small however many there are
    size_done: int = 0
    attempts: int = 0
    freed: bool = False
    paces: list[float] = field(default_factory=list)  # seconds per byte of the latest tasks, or per task without files

    @property
    def everything(self) -> int:
        return (1 << self.tasks) - 1

    @property
    def complete(self) -> bool:
        return self.done == self.everything


@dataclass
class Attempt:
    """One try at a task. It stays in the ledger while its result would be accepted, even if given up for dead."""

    task: TaskId
    since: float | None = None  # when it was last found to have left the queue, started or been lost
    worker: str | None = None
    label: str = ""
    size: int = 0
    progress: int = 0
    lost: str | None = None  # the cause

    @property
    def running(self) -> bool:
        return self.worker is not None and self.lost is None

    def age(self, now: float) -> float:
        return 0 if self.since is None else now - self.since


@dataclass
class FailedStarts:
    """The attempts that ended before their task began, since a task of the job last began or finished."""

    rounds: int = 0  # attempts that were enqueued together count as one round
    next_round: float = 0  # nothing is enqueued before this time
    workers: set[str] = field(default_factory=set)


@dataclass
class Ledger:
    """All that the scheduler remembers of one job between steps."""

    stages: list[StageLedger]
    submitted: JobStatus  # has what never changes, such as the title
    width: int  # workers that the submitter expects, some of which may still be starting
    renewed: float
    ended: float | None = None
    state: JobState = JobState.RUNNING
    error: str | None = None
    overflow: Overflow | None = None
    attempts: dict[str, Attempt] = field(default_factory=dict)
    issued: int = 0
    refused: int = 0
    losses: int = 0
    retries: list[Retry] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    failed_starts: FailedStarts = field(default_factory=FailedStarts)
    traceback: str | None = None  # of the latest crash
    destination: str = ""
    stopped_seconds: float = 0.0

    @classmethod
    def of(cls, plan: Plan, width: int, now: float) -> Ledger:
        numbers = {stage.name: number for number, stage in enumerate(plan.stages)}
        stages = [
            StageLedger(
                stage.name, len(stage.tasks), tuple(numbers[name] for name in stage.needs), stage.keep, stage.size
            )
            for stage in plan.stages
        ]
        submitted = JobStatus(
            "", JobState.RUNNING, plan.title, plan.kind, (), now, 0, settings=plan.settings, watched=plan.watched
        )
        return cls(stages, submitted, width, now, destination=plan.destination)

    def tasks_of(self, stage: int) -> list[TaskId]:
        return [(stage, index) for index in range(self.stages[stage].tasks)]

    def name(self, task: TaskId) -> str:
        stage = self.stages[task[0]]
        return f"{stage.name} {task[1] + 1}/{stage.tasks}"

    def status(self, job_id: str, now: float) -> JobStatus:
        stages = []
        for number, stage in enumerate(self.stages):
            furthest: dict[int, int] = {}
            for attempt in self.attempts.values():
                if attempt.running and attempt.task[0] == number:
                    furthest[attempt.task[1]] = max(attempt.progress, furthest.get(attempt.task[1], 0))
            size_done = stage.size if stage.complete else min(stage.size, stage.size_done + sum(furthest.values()))
            done = stage.done.bit_count()
            stages.append(
                StageStatus(stage.name, stage.tasks, done, len(furthest), stage.attempts, stage.size, size_done)
            )
        return replace(
            self.submitted,
            id=job_id,
            state=self.state,
            stages=stages,
            seconds=(now if self.ended is None else self.ended) - self.submitted.created - self.stopped_seconds,
            error=self.error,
            retries=[replace(retry, cause=Message(retry.cause)) for retry in self.retries],
            notices=list(map(Message, self.notices)),
            refused=self.refused,
            traceback=self.traceback,
            destination=self.destination,
            stopped_seconds=self.stopped_seconds,
        )


class RqFailure(NamedTuple):
    """An attempt that RQ marked as failed."""

    worker: str
    cause: str
    traceback: str = ""


class Observation(NamedTuple):
    """The queue and the heartbeats at one instant, by the server's clock."""

    now: float
    nonce: str  # makes attempt ids unique even if a restarted server forgets some
    workers: int
    beating: Mapping[str, int] = {}  # attempts with a heartbeat, and their progress
    queued: frozenset[str] = frozenset()  # every id in the queue, other jobs' too
    broken: Mapping[str, RqFailure] = {}  # by attempt


# What workers report. These travel as JSON, so that a worker of another version can still say why it takes no part.


class Started(NamedTuple):
    attempt: str
    worker: str
    label: str
    size: int


class Finished(NamedTuple):
    attempt: str
    output: str  # names the blobs of this very run; one RQ job can run twice
    seconds: float
    tallies: Mapping[str, int] = {}
    refusals: Mapping[str, Sequence[str]] = {}  # path to name and reason
    spoiled: Sequence[Sequence[int]] = ()  # tasks whose output may hold some of a refused or grown file
    pins: Mapping[str, str] = {}  # of the files that it found to have grown, by path


class HandedBack(NamedTuple):
    attempt: str
    notice: str | None = None


class Crashed(NamedTuple):
    attempt: str
    error: str
    traceback: str = ""


class Failed(NamedTuple):
    attempt: str
    error: str
    traceback: str = ""


class Overflow(NamedTuple):
    attempt: str
    error: str
    held: int  # bytes of this job's blobs when the server ran out
    room: int  # bytes that the server would have without them


class Missing(NamedTuple):
    attempt: str | None  # None when the client finds the gap
    stage: int
    tasks: Sequence[int]


# What users ask for.


class Attach(NamedTuple):
    destination: str = ""  # where the client that now waits will put the result, if it says


class Stop(NamedTuple):
    pass


class Resume(NamedTuple):
    shapes: Sequence[tuple[int, int]]  # each stage's tasks and size; changed inputs add tasks
    changed: Sequence[TaskId]


Report = Started | Finished | HandedBack | Crashed | Failed | Overflow | Missing
Event = Report | Attach | Stop | Resume


@dataclass
class Actions:
    """What one step asks of the store, to be applied all together or not at all, in this order."""

    outputs: list[tuple[TaskId, Finished | None]] = field(default_factory=list)  # commit a run, or drop the task's
    discard: list[str] = field(default_factory=list)  # outputs of runs that lost
    free: list[TaskId] = field(default_factory=list)  # blobs that nothing needs any more; the tasks stay done
    refusals: dict[str, Sequence[str]] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    withdraw: list[str] = field(default_factory=list)  # attempts to take off the queue, or to tell to stop
    enqueue: dict[str, TaskId] = field(default_factory=dict)
    urgent: set[str] = field(default_factory=set)  # of those, retries and backups: they go to the queue's front
    renew: bool = False
    log: list[str] = field(default_factory=list)
