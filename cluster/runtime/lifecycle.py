"""The life cycle of every job, whether of a count, a graph or a watcher: submit, wait, collect, then keep or free."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

from cluster.errors import ClusterError, MissingField, ServerFull, ServerLost
from cluster.model import Job, Observer, Outcome, Plan, Runner
from cluster.runtime.spools import Spool

Collected = TypeVar("Collected")
# Turns a finished job into the result of its kind. That may go on reading the job's blobs until the job is freed.
Collector = Callable[[Job, Outcome], Collected]


class Lifecycle(AbstractContextManager["Lifecycle"]):
    """Owns the jobs that serve one request, and the spool that they read. Use it as a context manager.

    A job is freed once it is collected. One that is not is kept for `cluster wait` or `cluster resume`, with the spool,
    if it is `resumable` and its server outlasts this process. Whatever is not kept goes when the block ends.
    """

    def __init__(self, runner: Runner, spool: Spool | None = None, *, resumable: bool = True) -> None:
        self.runner, self._spool, self._resumable = runner, spool or Spool(), resumable
        self._unfreed: list[Job] = []
        self._in_doubt = False  # a submission was cut short, and its job may be on the server

    def submit(self, plan: Plan) -> Job:
        try:
            return self.adopt(self.runner.submit(plan))
        except (KeyboardInterrupt, ServerLost):
            self._in_doubt = True
            raise

    def adopt(self, job: Job) -> Job:
        """Takes charge of a job that was submitted elsewhere."""
        self._unfreed.append(job)
        return job

    @contextmanager
    def collect(
        self,
        job: Job,
        collector: Collector[Collected],
        observer: Observer,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Iterator[Collected]:
        """Waits for a job and gives its result. The job is freed if the block ends well. `meanwhile` is Job.wait's."""
        try:
            outcome = job.wait(observer, meanwhile)
        except (ServerFull, MissingField) as error:  # resuming would end the same way
            self.free(job, error)
            raise
        except ClusterError:
            raise  # the finished tasks may be resumed
        except Exception:
            self.free(job)
            raise
        try:
            yield collector(job, outcome)
        except BrokenPipeError:  # the reader has all that it wants
            self.free(job)
            raise
        except BaseException:
            if job in self._unfreed and self._can_keep():
                observer.note(f"the result is kept for a day; `{job.command('wait')}` collects it")
            raise
        self.free(job)

    def free(self, job: Job, error: ClusterError | None = None) -> None:
        job.free(error)
        with suppress(ValueError):  # another thread has freed it
            self._unfreed.remove(job)

    def __exit__(self, *_: object) -> None:
        if self.keeps_jobs():
            self._spool.leave_to_jobs()
            return
        self._spool.remove()
        for job in list(self._unfreed):
            with suppress(ClusterError):
                self.free(job)

    def keeps_jobs(self) -> bool:
        """Says whether a job would be left for a later command if the block ended now."""
        return bool(self._unfreed or self._in_doubt) and self._can_keep()

    def _can_keep(self) -> bool:
        return self._resumable and self.runner.outlives_caller()
