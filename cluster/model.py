"""The nouns that planners, runners and tasks share.

A job is a plan: a small graph of stages. A stage is a list of tasks that all call one function. A task reads pieces of
files or the blobs of earlier stages, and emits blobs into numbered partitions. Tasks know nothing of Redis.

Here and in `ledger`, records are named tuples where they can be: every command defines them before its job can start,
and a frozen dataclass takes four times as long to define.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from cluster import config
from cluster.errors import Refusal
from cluster.messages import Message

Blob = bytes | memoryview
GroupTotals = Mapping[tuple[str, int | None], int]  # before any filter; by group, and by size in a range or else None
TaskId = tuple[int, int]  # a stage's number in the plan, and a task's number in the stage
StageShapes = Mapping[str, tuple[int, int]]  # each stage's number and how many tasks it has, by name
ALL_TASKS = slice(None)


class Source(NamedTuple):
    """A file as it stood when the job was planned."""

    name: str  # as the user reached it; for messages and --by file
    path: str  # absolute, or a URL without credentials
    size: int
    stamp: tuple[int, ...]  # tells this very file from a changed or different one
    named: bool = False  # given by the user, not met in a folder
    media: str = ""  # the Content-Type with which a web server sent it
    disk: str | None = None  # files that name the same disk are read one at a time
    pin: str | None = None  # holds a file that has grown to one version; opaque outside `inputs.filesystems.growing`

    def with_pins(self, by_path: Mapping[str, str]) -> Source:
        return self._replace(pin=by_path[self.path]) if self.path in by_path else self


class Piece(NamedTuple):
    """Bytes `start` to `end` of a file. The reader moves both edges to the next place where a cut changes nothing."""

    source: Source
    start: int
    end: int

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end == self.source.size


class OpenFile(Protocol):
    """The first `source.size` bytes of a source, here or on the submitter's host."""

    def read_at(self, offset: int, length: int) -> bytes:
        """Exactly the bytes asked for, up to the source's size. Raises Unreadable if the file has changed."""

    def close(self) -> None: ...


@runtime_checkable
class Prefetching(Protocol):
    """An OpenFile that gains from knowing what will be read."""

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Takes the starts and ends of the next reads, in order. A file that has no use for them does not iterate."""


class Task(NamedTuple):
    """One unit of work in a stage, which a single worker runs."""

    pieces: Sequence[Piece] = ()
    argument: Any = None  # anything else that differs from task to task; picklable

    @property
    def size(self) -> int:
        return sum(piece.end - piece.start for piece in self.pieces)

    def with_pins(self, pins: Mapping[str, str]) -> Task:
        if not pins:
            return self
        return self._replace(pieces=[p._replace(source=p.source.with_pins(pins)) for p in self.pieces])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the pieces as columns: a task may hold thousands, and pickle is slow on named tuples."""
        sources, starts, ends = zip(*self.pieces, strict=True) if self.pieces else ((), (), ())
        return _task_from_columns, (list(zip(*sources, strict=True)), starts, ends, self.argument)


def _task_from_columns(sources: list[Any], starts: Sequence[int], ends: Sequence[int], argument: Any) -> Task:
    return Task(list(map(Piece, map(Source, *sources), starts, ends)) if sources else (), argument)


class Attachment:
    """Large bytes in a stage's settings or a request. The server holds them once, and a worker fetches them once."""

    def __init__(self, content: bytes, digest: str = "") -> None:
        import hashlib

        self.content, self.digest = content, digest or hashlib.sha256(content).hexdigest()


class Stage(NamedTuple):
    """Tasks that all call one function."""

    name: str
    function: str  # "package.module:name" of a function that takes a TaskContext
    tasks: Sequence[Task]
    settings: Any = None  # shared by all the stage's tasks; picklable
    needs: tuple[str, ...] = ()  # earlier stages whose blobs it reads; it starts when they are done
    keep: bool = False  # the client reads its blobs; those of other stages are freed once used
    memory: int = config.DEFAULT_MEMORY  # each task's whole budget

    @property
    def size(self) -> int:
        return sum(task.size for task in self.tasks)


class JobKind(StrEnum):
    COUNT = "count"  # a watcher's jobs too
    GRAPH = "graph"
    STATS = "stats"
    FIND = "find"
    MATRIX = "matrix"
    CLEAN = "clean"
    TRAINING = "training"


class JobState(StrEnum):
    """Where a job stands. The values are what `status`, its JSON and the dashboard show."""

    RUNNING = "running"
    STOPPED = "stopped"  # by Ctrl-C; its finished tasks are kept for `resume`
    DONE = "done"  # its result waits on the server until it is collected
    FAILED = "failed"  # it can be resumed, unless it has been freed
    CANCELLED = "cancelled"  # freed before it was collected

    @property
    def is_resumable(self) -> bool:
        return self in (JobState.STOPPED, JobState.FAILED)


class Plan(NamedTuple):
    """Everything that a runner needs to run one job."""

    stages: Sequence[Stage]  # each after those that it needs
    title: str  # one line for `status`
    request: Any = None  # what a later `wait` or `resume` needs; picklable
    kind: JobKind = JobKind.COUNT
    drawing: str | None = None  # the nodes of a processing graph, as JSON
    options: str = ""  # the submitter's output, as options for `cluster wait`
    spool: Path | None = None  # the folder with the copies of its piped input
    settings: str = ""  # this and the next two are as in JobStatus
    destination: str = ""
    watched: bool = False

    def shapes(self) -> StageShapes:
        return {stage.name: (number, len(stage.tasks)) for number, stage in enumerate(self.stages)}

    def sources(self) -> dict[str, Source]:
        """Every file that the job reads, by path."""
        return {p.source.path: p.source for stage in self.stages for task in stage.tasks for p in task.pieces}

    def holders(self) -> dict[str, list[TaskId]]:
        """For each file that several tasks read, their stages' and their own numbers."""
        readers = Counter(p.source.path for stage in self.stages for task in stage.tasks for p in task.pieces)
        holders: dict[str, list[TaskId]] = {path: [] for path, count in readers.items() if count > 1}
        for number, stage in enumerate(self.stages):
            for index, task in enumerate(stage.tasks):
                for piece in task.pieces:
                    if piece.source.path in holders:
                        holders[piece.source.path].append((number, index))
        return holders


class TaskContext(Protocol):
    """All that a task may ask of its runner. A task may run more than once; the output of exactly one run is used.

    Any method may raise to end the task early, so a task must let exceptions that it does not know pass.
    """

    index: int
    settings: Any
    argument: Any
    memory: int  # as its stage has it
    pieces: Sequence[Piece]  # without those of files that the job has already refused

    def open(self, source: Source) -> OpenFile:
        """Opens a file, or raises Unreadable. Close each before opening the next: it may hold its disk's lease."""

    def refuse(self, source: Source, reason: str, *, partly_used: bool) -> None:
        """Leave a file out of the whole job, and go on with the other pieces.

        Other tasks that hold a piece of it run again without it. So does this one, if it has `partly_used` the file.
        """

    def read(self, stage: str, partition: int, tasks: slice = ALL_TASKS) -> Iterator[Blob]:
        """What an earlier stage emitted into a partition, in the order of its tasks and then of emission."""

    def emit(self, partition: int, blob: Blob) -> None:
        """Adds a blob to a partition. Keep it to a few megabytes where the data allows."""

    def progress(self, size: int) -> None:
        """Say that `size` more bytes of the pieces are done. Call it at least a few times a second."""

    def uses(self, feature: str) -> None:
        """Say that a format or option is about to be used. A worker with other libraries for it gives the task back."""

    def tally(self, name: str, amount: int = 1) -> None:
        """Add to a figure that is summed over the committed tasks of the job."""


@dataclass(frozen=True)
class StageStatus:
    name: str
    tasks: int
    done: int = 0
    running: int = 0
    attempts: int = 0
    size: int = 0  # bytes of input files; 0 for a stage that reads none
    size_done: int = 0


@dataclass(frozen=True)
class Retry:
    stage: str
    task: int
    worker: str
    cause: str


@dataclass(frozen=True)
class Receipt:
    """What the client that collected a job's result has to say of it."""

    figures: Sequence[str]  # as in a command's last line
    notes: Sequence[str]
    results: Mapping[str, int | None]  # those that it stored, each with its version
    filters: Mapping[str, Any]  # as in its destination
    error: str | None = None  # why the result was not delivered


@dataclass(frozen=True)
class JobStatus:
    id: str
    state: JobState
    title: str
    kind: JobKind
    stages: Sequence[StageStatus]
    created: float  # seconds since 1970, by the server's clock
    seconds: float  # how long it has run, without the time for which it was stopped
    error: str | None = None
    retries: Sequence[Retry] = ()  # the latest ones
    notices: Sequence[str] = ()  # why the job is waiting, or a worker takes no part
    refused: int = 0
    collected: bool = False
    drawing: str | None = None
    traceback: str | None = None  # of the latest task that crashed
    settings: str = ""  # what is counted, in a few words
    destination: str = ""  # where its result goes, in a few words; empty if it is only printed
    watched: bool = False  # a watcher's update
    stopped_seconds: float = 0.0  # before it was resumed
    freed: bool = False  # only its record is left
    receipt: Receipt | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "error", self.error and Message(self.error))  # the server keeps it as marked text

    @property
    def awaits_collection(self) -> bool:
        return self.state is JobState.DONE and not self.collected


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    host: str
    pid: int
    alive: bool
    heartbeat: float  # seconds since the last one
    task: str | None = None


class Outcome(NamedTuple):
    """The tallies and the refused or grown files of a finished job."""

    tallies: Mapping[str, int]
    refusals: Sequence[Refusal]
    refused_paths: frozenset[str]
    pins: Mapping[str, str]  # of the files that grew, by path

    @classmethod
    def of(
        cls, per_task: Iterable[Mapping[str, int]], refused: Mapping[str, Sequence[str]], pins: Mapping[str, str]
    ) -> Outcome:
        tallies: Counter[str] = Counter()
        for amounts in per_task:
            tallies.update(amounts)
        return cls(dict(tallies), sorted(starmap(Refusal, refused.values())), frozenset(refused), pins)


class Observer:
    """Receives news of a job while someone waits for it. This base class ignores it all."""

    def update(self, status: JobStatus) -> None:
        """The job has moved on, or a moment has passed."""

    def note(self, message: str) -> None:
        """Something that the user should know."""

    def log(self, message: str) -> None:
        """One task's start or end, for -v."""


class Job(Protocol):
    """A handle on a submitted plan. `jobs.run` decides when it is kept or freed."""

    id: str

    @property
    def plan(self) -> Plan: ...

    def wait(self, observer: Observer, meanwhile: Callable[[], object] = ...) -> Outcome:
        """Returns once the job is done, or raises JobFailed or ServerError. KeyboardInterrupt stops the job.

        `meanwhile` is called once, for what the caller can get ready while the workers work.
        """

    def read(self, stage: str, partition: int, task: int | None = None) -> Iterator[Blob]:
        """As TaskContext.read, for a stage with `keep`; from one of its tasks only, if that is given."""

    def command(self, verb: str) -> str:
        """The `cluster wait` or `cluster resume` that finishes this job as its submitter would have."""

    def free(self, error: Exception | None = None) -> None:
        """Drop all but the job's record. With an error it has failed; else a job that is not done is cancelled."""

    def record(self, receipt: Receipt) -> None:
        """Adds to the job's record, if it has one, what became of its result."""


class Runner(Protocol):
    """A place where plans run. `runtime.runners.connect` gives one."""

    def workers(self) -> int:
        """How many tasks can run at once, as far as is known; 1 or more."""

    def submit(self, plan: Plan) -> Job: ...

    def outlives_caller(self) -> bool:
        """Whether a job that is left unfinished or uncollected can be taken up by a later command."""
