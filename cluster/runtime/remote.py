"""Runs plans on RQ workers, through a Redis server."""

from __future__ import annotations

import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice

from cluster import config, master, native
from cluster.blobs.store import BlobsMissing
from cluster.broker import identity
from cluster.broker.blobs import RedisBlobStore
from cluster.broker.connection import Server
from cluster.broker.jobs import JobGone, JobStore
from cluster.broker.queue import Queue, Workers
from cluster.broker.relay import relaying
from cluster.broker.relay_queue import RelayQueue
from cluster.broker.scratch import Scratch
from cluster.broker.transaction import JobTransaction
from cluster.errors import ClusterError, JobFailed, ScratchError, ServerFull, UsageError
from cluster.model import Blob, Job, JobState, JobStatus, Observer, Outcome, Plan, Receipt
from cluster.runtime import spools
from cluster.scheduler.ledger import Attach, Ledger, Missing, Resume, Stop, TaskId

UPDATE_EVERY = 0.25
LOOK_FOR_WORKERS_EVERY = 2.0
PROBE_FOR = 3.0  # how long --detach watches other hosts' workers, to learn whether they can see the input
MANY_ATTEMPTS = 256  # there is then always news, and a client that answered each would take steps without end
LEAST_ROOM = 1 * config.MIB


@dataclass
class RemoteRunner:
    """Runs jobs on the workers of one queue on a Redis server."""

    server: Server
    queue: str
    own_workers: Callable[[], int] = lambda: 0  # how many we have started or are starting
    outlives_caller: Callable[[], bool] = lambda: True
    start_worker: str = "`cluster worker`"  # the command for one more
    where: str = ""  # the option that leads another command to this server, if one is needed
    observer: Observer = field(default_factory=Observer)
    scratch: str | os.PathLike[str] | None = None
    shares_disk: Callable[[], bool] = lambda: False  # with all the workers; the scratch then defaults to CLUSTER_HOME

    def workers(self) -> int:
        return max(self.own_workers(), len(Workers(self.server).live(self.queue)), 1)

    def has_workers(self) -> bool:
        return bool(self.own_workers() or Workers(self.server).live(self.queue))

    def submit(self, plan: Plan) -> Job:
        job = self.create(plan)
        with job.stopped_by_interrupt(self.observer):
            RelayQueue(job.store).announce()
            master.advance(job.store)
        return job

    def create(self, plan: Plan) -> RemoteJob:
        """Puts a job on the server. Its first tasks are enqueued when someone advances it."""
        Queue(self.server, self.queue).refuse_if_foreign()
        job = RemoteJob(self, JobStore(self.server, secrets.token_hex(4)))
        job.plan = plan
        spools.claim(self.server, job.id, plan.spool)
        try:
            scratch = self._prepare_scratch(job)
            with job.stopped_by_interrupt(self.observer):
                job.store.create(plan, self.queue, self.own_workers(), scratch)
        except ServerFull:
            job.scratch_spool.remove()
            raise
        finally:
            job.scratch_spool.leave_to_jobs()
        return job

    def _prepare_scratch(self, job: RemoteJob) -> Scratch | None:
        if not (self.scratch or self.shares_disk()):
            return None
        try:
            folder = job.scratch_spool.make()
            spools.claim(self.server, job.id, folder)
            parent = os.fspath(self.scratch or folder)
            parent = parent if "://" in parent else os.path.abspath(os.path.expanduser(parent))
            scratch = Scratch.at(parent, job.id + secrets.token_hex(4), identity.view(), default=not self.scratch)
            scratch.prepare()
            job.scratch_spool.record(scratch)
        except (OSError, ClusterError) as error:
            job.scratch_spool.remove()
            if not self.scratch:
                return None
            if isinstance(error, ClusterError):
                raise
            raise ScratchError(
                f"can't note the scratch in {config.home()}: {error.strerror}; set CLUSTER_HOME"
            ) from None
        return scratch

    def job(self, job_id: str) -> RemoteJob:
        store = JobStore(self.server, job_id)
        if not job_id.isalnum() or store.status() is None:
            raise ClusterError(f"{self.server.name} has no job {job_id}\0; `cluster status` lists its jobs\0")
        return RemoteJob(self, store)


class RemoteJob:
    """A job on a server. Whoever waits for it also advances it, and relays its files to other hosts."""

    def __init__(self, runner: RemoteRunner, store: JobStore) -> None:
        self.runner, self.store, self.id = runner, store, store.id
        self._ended: float | None = None  # when the run that `wait` saw was done
        self.scratch_spool = spools.Spool(root="scratch")  # empty, unless this process submitted the job

    @cached_property
    def plan(self) -> Plan:
        if self.store.origin.engine != identity.ENGINE:
            raise ClusterError(f"job {self.id} needs {self.store.origin.engine}, and this is {identity.ENGINE}")
        return self.store.plan()

    def status(self) -> JobStatus:
        ledger, now = master.advance(self.store)
        return ledger.status(self.id, now)

    def wait(self, observer: Observer, meanwhile: Callable[[], object] = lambda: None) -> Outcome:
        try:
            with self.stopped_by_interrupt(observer), self._relaying():
                if first := self.store.status():  # so that the observer knows its job during the slow steps below
                    observer.update(first)
                native.compile_once(observer.note)  # only now, since finding out takes some imports
                meanwhile()
                ledger = self._follow(observer)
        except JobGone:
            self.scratch_spool.remove()
            raise
        except ServerFull as error:
            # Full to the brim, past the room that workers leave. If freeing the job mends that, a smaller one may fit.
            self.free(error)
            raise ServerFull(str(error), 2 if self.runner.server.room() >= LEAST_ROOM else None) from None
        if overflow := ledger.overflow:
            # While the reducers write, the maps' blobs are still there, and the two are about the same size.
            excess = 2 * overflow.held / overflow.room if overflow.room >= LEAST_ROOM else None
            raise ServerFull(overflow.error, excess)
        if ledger.state is JobState.STOPPED:
            raise JobFailed(
                f"job {self.id} was stopped\0; `{self.command('resume')}` goes on from the finished tasks\0"
            )
        if ledger.state is JobState.FAILED:
            status = f"`cluster status {self.id} {self.runner.where}".rstrip() + "`"
            shown_by = status if self.runner.outlives_caller() else "-v"
            raise JobFailed.after_crash(f"job {self.id} failed: {ledger.error}", ledger.traceback, shown_by)
        if [(s.tasks, s.size) for s in ledger.stages] != [(len(s.tasks), s.size) for s in self.plan.stages]:
            raise JobFailed(f"the server went back to an earlier state of job {self.id}; submit it again")
        self._ended = ledger.ended
        return self.store.outcome()

    @contextmanager
    def stopped_by_interrupt(self, observer: Observer) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.runner.server.retry_for = 0
            with suppress(ClusterError):
                master.advance(self.store, Stop())
                if self.runner.outlives_caller():
                    observer.note(f"stopped\0; `{self.command('resume')}` goes on from the finished tasks\0")
                else:
                    self.free()
            raise

    def command(self, verb: str) -> str:
        return " ".join(filter(None, ["cluster", verb, self.id, self.runner.where, self.plan.options]))

    def detach(self) -> list[str]:
        """Start the job with nobody waiting. Returns what the user should know about leaving it alone."""
        workers, notes = Workers(self.runner.server), []
        status = self.status()
        if not self.runner.has_workers():
            notes.append(
                f"{self._no_worker()}\nA worker that can't see the input needs `{self.command('wait')}` to run here."
            )
        elif workers.views(self.runner.queue) - {identity.view()}:
            deadline = time.monotonic() + PROBE_FOR
            while status.state is JobState.RUNNING and not status.notices and time.monotonic() < deadline:
                self.store.news("$", UPDATE_EVERY)
                status = self.status()
            notes += status.notices
        if status.state is JobState.RUNNING and not self.runner.own_workers() and not workers.has_master():
            notes.append(f"nothing is left to notice a dead worker; run `cluster master` or `{self.command('wait')}`")
        return notes

    def require_own_host(self) -> None:
        if self.store.origin.host != socket.gethostname():
            raise UsageError(f"job {self.id} reads files on {self.store.origin.host}; resume it there")

    def resume(self, plan: Plan, changed: Sequence[TaskId]) -> None:
        """Resumes with this plan. Refusals are forgotten, so `changed` must include the tasks of refused files."""
        RelayQueue(self.store).announce()
        master.advance(self.store, Resume([(len(s.tasks), s.size) for s in plan.stages], changed), new_plan=plan)
        self.plan = self.store.plan()  # another command may have resumed it first

    def read(self, stage: str, partition: int, task: int | None = None) -> Iterator[Blob]:
        number, count = self.plan.shapes()[stage]
        tasks = range(count) if task is None else [task]
        try:
            blobs = RedisBlobStore(self.store).read(number, tasks, partition)
            first = list(islice(blobs, 1))  # from here on the reader keeps to the runs that it has found
            # After a failover that lost writes the job runs again, perhaps without a file that has changed meanwhile.
            if self.store.ended() != self._ended:
                raise JobFailed(
                    f"the server lost the end of job {self.id} while its result was read"
                    f"\0; `{self.command('wait')}` collects it again\0"
                )
            while first:
                yield first.pop()
            yield from blobs
        except BlobsMissing as gap:
            master.advance(self.store, Missing(None, gap.stage, gap.tasks))
            raise JobFailed(
                f"part of the result was lost or damaged\0; `{self.command('wait')}` makes it again\0"
            ) from None

    def free(self, error: Exception | None = None) -> None:
        self.store.free(error)
        self.scratch_spool.remove()

    def record(self, receipt: Receipt) -> None:
        self.store.record(receipt)

    def _relaying(self) -> AbstractContextManager[None]:
        if self.store.origin.host != socket.gethostname():
            return nullcontext()
        # On a connection that does not wait out an outage, so that the thread can always be ended at once.
        server = Server.beside(self.runner.server.redis)
        server.retry_for = 0
        return relaying(RelayQueue(JobStore(server, self.id)), cache(self.plan.sources))

    def _follow(self, observer: Observer) -> Ledger:
        # What was noticed before anyone waited, such as that nobody streams the input, may no longer hold.
        asked = [Attach(self.plan.destination)]
        place, said, looked = "0", set[str](), 0.0
        while True:
            ledger, now = master.advance(self.store, *asked)
            asked = []
            if ledger.state is JobState.DONE and self._redo_missing_results():
                continue
            observer.update(ledger.status(self.id, now))
            notices = list(ledger.notices)
            if ledger.state is JobState.RUNNING and now - looked > LOOK_FOR_WORKERS_EVERY:
                looked = now
                # A write, to find a full server, on which RQ's workers can't start anything.
                JobTransaction(self.store).claim_tick()
                if not self.runner.has_workers():
                    self.store.queue.refuse_if_foreign()  # our workers leave such a queue
                    notices.append(self._no_worker())
            for notice in notices:
                if notice not in said:
                    said.add(notice)
                    observer.note(notice)
            if len(ledger.attempts) > MANY_ATTEMPTS:
                time.sleep(config.TICK)
            place, lines = self.store.news(place, UPDATE_EVERY if ledger.state is JobState.RUNNING else None)
            for line in lines:
                observer.log(line)
            if ledger.state is not JobState.RUNNING:
                return ledger

    def _redo_missing_results(self) -> bool:
        for number, stage in enumerate(self.plan.stages):
            if stage.keep and (missing := RedisBlobStore(self.store).missing(number, len(stage.tasks))):
                master.advance(self.store, Missing(None, number, missing))
                return True
        return False

    def _no_worker(self) -> str:
        return f"job {self.id} waits for a worker; start one\0 with {self.runner.start_worker}\0"
