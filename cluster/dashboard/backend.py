"""Holds what the pages share while the dashboard runs: the server, the pipeline's watcher and the operations."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cluster import api
from cluster.dashboard.cache import ResultCache
from cluster.dashboard.operations import GLANCE, Operation, Operations
from cluster.errors import ClusterError
from cluster.model import JobState, Observer, Runner
from cluster.options import Placement, PlacementOptions
from cluster.runtime import runners
from cluster.runtime.remote import RemoteJob, RemoteRunner
from cluster.watch import Watcher

SILENT_AFTER = 3.0  # seconds without an answer before the pages say so
LEAVE_WITHIN = 5.0
WATCH_AGAIN_AFTER = 2.0


class Overview(NamedTuple):
    """The cluster as it was last seen."""

    status: api.Status
    trouble: str | None = None  # why it can't be seen now
    stopped: bool = False  # the private server, by `cluster down`


class Backend:
    def __init__(self, placement: Placement, observer: Observer) -> None:
        self.asked, self._observer = placement, observer
        self.is_private = not runners.given_url(placement)
        self.counts, self.sums, self.cache = Operations(), Operations(), ResultCache()
        self._held, self._lock = ExitStack(), threading.RLock()
        self._watching: Operation | None = None
        self._overview = Overview(api.Status(None))
        self._refreshing: Operation | None = None
        self._open()

    def overview(self) -> Overview:
        """Fetches the cluster's status. It never waits long: if the server hangs, it returns the last one seen."""
        if self.placement.local:
            return self._overview
        refreshing = self._refreshing
        if refreshing is None or not refreshing.running:
            refreshing = self._refreshing = Operation(lambda _: self._refresh())
        waited = time.time() - refreshing.created
        if not refreshing.wait(GLANCE - waited) and waited > SILENT_AFTER:
            return self._overview._replace(trouble=f"no answer for {waited:.0f} s")
        return self._overview

    def ensure_server(self) -> None:
        """Starts the private server again if it was stopped."""
        with self._lock:
            if self.is_private and not self.placement.local and api.status(self.asked).server is None:
                self._release()
                self._open()

    def watch(self) -> str | None:
        """Starts the watcher, or restarts one that ended on a mistake in cluster.toml, and returns that mistake."""
        with self._lock:
            last = self._watching
            if last is None or (not last.running and time.time() - last.created > WATCH_AGAIN_AFTER):
                watcher = self._watcher = Watcher(runner=self._runner, observer=self._observer)
                self._watching = Operation(lambda _: watcher.run())
            return last.error if last else None

    def close(self) -> None:
        """Stops the dashboard's jobs, but lets finished ones be stored. A temporary server stays for stopped ones."""
        running = [count for count in self.counts if count.running]
        operations, deadline = [*running, *self.sums, *self.cache.operations()], time.monotonic() + LEAVE_WITHIN
        try:
            for operation in operations:
                operation.interrupt()
            for operation in operations:
                operation.wait(deadline - time.monotonic())
            for count in running:
                if count.running and count.job.state is JobState.DONE:
                    self._observer.note(f"still storing the count of {count.job.title}; Ctrl-C again gives it up")
                    count.wait(None)
            if self.is_private and not self.placement.local:
                with suppress(ClusterError):
                    self._leave_jobs({count.job.id for count in running if count.was_interrupted or count.running})
        finally:
            self._release()

    def placement_options(self) -> dict[str, Any]:
        """Returns the options that make a function of the API run its job where the dashboard's run."""
        return {name: getattr(self.placement, name) for name in PlacementOptions.__annotations__}

    def on_job(self, job_id: str, action: Callable[[RemoteJob], None]) -> None:
        with api.attach(job_id, self.placement, Observer()) as job:
            action(job)

    def _leave_jobs(self, interrupted: Collection[str]) -> None:
        for job in api.status(self.asked).jobs:
            if job.id in interrupted and not job.freed and not self._runner.outlives_caller():
                self.on_job(job.id, api.cancel)
                self._observer.note(f"cancelled job {job.id} ({job.title}); to keep a job, press Stop first")
            elif job.state is JobState.STOPPED:
                self._observer.note(
                    f"the private server keeps job {job.id} ({job.title}) for a day: `cluster resume {job.id}` or "
                    "the dashboard goes on with it, and `cluster down` drops it"
                )

    def _open(self) -> None:
        self._runner: Runner = self._held.enter_context(runners.connect(self.asked, self._observer))
        if isinstance(self._runner, RemoteRunner):
            self.placement = replace(self.asked, workers=None, held=True)
        else:
            self.placement = replace(self.asked, local=True)
        self.watch()

    def _release(self) -> None:
        with self._lock, self._held:
            if isinstance(self._runner, RemoteRunner):
                self._runner.server.retry_for = 0  # or the watcher would sit out an outage before it stops
            watching, self._watching = self._watching, None
            if watching:
                self._watcher.stop()
                watching.wait(LEAVE_WITHIN)

    def _refresh(self) -> None:
        try:
            status = api.status(self.asked)
            self._overview = Overview(status, stopped=status.server is None)
        except ClusterError as error:
            self._overview = self._overview._replace(trouble=str(error))
