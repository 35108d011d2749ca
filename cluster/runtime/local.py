"""Runs plans in this process, on threads, under the same scheduler as a cluster."""

from __future__ import annotations

import ctypes
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from cluster.blobs.in_process import InProcessBlobStore
from cluster.errors import JobFailed
from cluster.inputs.filesystems.growing import open_here
from cluster.inputs.filesystems.urls import is_url
from cluster.model import Blob, Job, JobState, Observer, OpenFile, Outcome, Plan, Receipt, Source
from cluster.scheduler import scheduling
from cluster.scheduler.ledger import Actions, Crashed, Failed, Finished, Ledger, Observation, Report, Started, TaskId
from cluster.tasks.context import Context, label

UPDATE_EVERY = 0.1
STOP_WITHIN = 1.0  # seconds for unwanted tasks to end by themselves

_disks: dict[str, threading.Lock] = {}


class LocalRunner:
    """Runs jobs on threads of this process, with no server."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads

    def workers(self) -> int:
        return self._threads

    def submit(self, plan: Plan) -> Job:
        return LocalJob(plan, self._threads)

    def outlives_caller(self) -> bool:
        return False


class LocalJob:
    """A job on threads of this process. Its tasks run only during `wait`."""

    id = "local"

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self._threads = plan, threads
        self.blobs = InProcessBlobStore()
        self._ledger = Ledger.of(plan, threads, time.time())
        self._tallies: dict[TaskId, Mapping[str, int]] = {}
        self._refusals: dict[str, Sequence[str]] = {}
        self.pins: dict[str, str] = {}
        self._contexts: dict[str, _LocalContext] = {}
        self._reports: queue.SimpleQueue[Report] = queue.SimpleQueue()

    @cached_property
    def holders(self) -> Mapping[str, Sequence[TaskId]]:
        return self.plan.holders()

    def wait(self, observer: Observer, meanwhile: Callable[[], object] = lambda: None) -> Outcome:
        meanwhile()
        threads = _Threads(self._threads, self._attempt)
        try:
            self._drive(threads, observer)
        finally:
            for context in self._contexts.values():
                context.unwanted = True
            threads.stop()
        if self._ledger.error:
            raise JobFailed.after_crash(self._ledger.error, self._ledger.traceback)
        return Outcome.of(self._tallies.values(), self._refusals, self.pins)

    def read(self, stage: str, partition: int, task: int | None = None) -> Iterator[Blob]:
        number, tasks = self.plan.shapes()[stage]
        return self.blobs.read(number, range(tasks) if task is None else [task], partition)

    def command(self, verb: str) -> str:
        raise NotImplementedError("a job in this process can't be taken up by another command")

    def free(self, error: Exception | None = None) -> None:
        self.blobs.close()

    def record(self, receipt: Receipt) -> None:
        pass

    def _drive(self, threads: _Threads, observer: Observer) -> None:
        reports: list[Report] = []
        while True:
            # A thread can't die unnoticed, and a backup would only compete with it: all beat, and none is idle.
            beating = {name: context.size_done for name, context in self._contexts.items()}
            observed = Observation(time.time(), "local", workers=0, beating=beating)
            actions = scheduling.step(self._ledger, reports, observed)
            self._apply(actions)
            for name, (number, index) in actions.enqueue.items():
                self._contexts[name] = _LocalContext(self, name, (number, index), set(self._refusals))
                threads.submit(self._contexts[name])
            for line in actions.log:
                observer.log(line)
            observer.update(self._ledger.status(self.id, time.time()))
            if self._ledger.state is not JobState.RUNNING:
                return
            reports = []
            with suppress(queue.Empty):
                reports.append(self._reports.get(timeout=UPDATE_EVERY))

    def _apply(self, actions: Actions) -> None:
        for task, finished in actions.outputs:
            if finished:
                self.blobs.commit(finished.output, task)
                self._tallies[task] = finished.tallies
            else:
                self.blobs.drop(tasks=[task])
                del self._tallies[task]
        self.blobs.drop(actions.discard, actions.free)
        self._refusals.update(actions.refusals)
        self.pins.update(actions.pins)
        for name in actions.withdraw:
            self._contexts.pop(name).unwanted = True

    def _attempt(self, context: _LocalContext) -> None:
        if context.unwanted:
            return
        stage = self.plan.stages[context.task_id[0]]
        task = stage.tasks[context.index]
        self._reports.put(Started(context.attempt, "this process", label(task, context.index), task.size))
        report: Report = Failed(context.attempt, f"a task of {stage.name} tried to end the process")
        try:
            report = context.run(stage.function)
        finally:
            context.release_disk()
            if not isinstance(report, Finished):
                context.writer.discard()
            # With no worker to blame, a second try would end the same way.
            self._reports.put(Failed(*report) if isinstance(report, Crashed) else report)


class _Threads:
    """Runs attempts on up to `size` threads. Unlike ThreadPoolExecutor, it does not wait for one that never ends."""

    def __init__(self, size: int, attempt: Callable[[_LocalContext], None]) -> None:
        self._size, self._attempt = size, attempt
        self._waiting: queue.SimpleQueue[_LocalContext | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, context: _LocalContext) -> None:
        self._waiting.put(context)
        if len(self._threads) < self._size:
            thread = threading.Thread(target=self._work, name="task", daemon=True)
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        """Ends the threads, whose attempts must be unwanted by now. One in native code is left until that returns."""
        for _ in range(self._size):
            self._waiting.put(None)
        deadline = time.monotonic() + STOP_WITHIN
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():  # or a user's loop would go on in the caller's process
                interrupt = ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), interrupt)

    def _work(self) -> None:
        while context := self._waiting.get():
            with suppress(BaseException):  # the attempt has reported its failure
                self._attempt(context)


class _LocalContext(Context):
    def __init__(self, job: LocalJob, attempt: str, task_id: TaskId, refused: set[str]) -> None:
        stage = job.plan.stages[task_id[0]]
        task = stage.tasks[task_id[1]].with_pins(job.pins)
        super().__init__(attempt, task_id, task, stage.settings, refused)
        self.memory = stage.memory
        self._job = job
        self._disk: threading.Lock | None = None
        self.blobs, self.writer, self.stages = job.blobs, job.blobs.writer(), job.plan.shapes()

    def open_unleased(self, source: Source) -> OpenFile:
        return self.open_remote(source) if is_url(source.path) else open_here(source)

    def acquire_disk(self, disk: str) -> None:
        lock = _disks.setdefault(disk, threading.Lock())
        while not lock.acquire(timeout=UPDATE_EVERY):
            self.check_wanted()
        self._disk = lock

    def release_disk(self) -> None:
        disk, self._disk = self._disk, None
        if disk:
            disk.release()

    def holders(self, paths: Sequence[str]) -> Iterable[TaskId]:
        return itertools.chain.from_iterable(self._job.holders.get(path, ()) for path in paths)
