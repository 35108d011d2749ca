"""Holds what the pages share while the dashboard runs: the server, the pipeline's watcher and the operations."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from cluster import api
from cluster.dashboard.cache import ResultCache
from cluster.dashboard.operations import GLANCE, Operation, Operations
from cluster.errors import ClusterError, Refusal
from cluster.model import JobState, JobStatus, Observer, Runner
from cluster.options import Placement
from cluster.runtime import runners
from cluster.runtime.remote import RemoteRunner
from cluster.watch import Watcher

SILENT_AFTER = 3.0  # seconds without an answer before the pages say so
LEAVE_WITHIN = 5.0
WATCH_AGAIN_AFTER = 2.0


class Overview(NamedTuple):
    """The cluster as it was last seen."""

    status: api.Status
    refusals: Mapping[str, Sequence[Refusal]]  # by job; the server names them only until the job is collected
    trouble: str | None = None  # why it can't be seen now
    stopped: bool = False  # the private server, by `cluster down`


class Backend:
    def __init__(self, placement: Placement, observer: Observer) -> None:
        self.asked, self._observer = placement, observer
        self.is_private = not runners.given_url(placement)
        self.counts, self.sums, self.cache = Operations(), Operations(), ResultCache()
        self._held, self._lock = ExitStack(), threading.RLock()
        self._watching: Operation | None = None
        self._overview = Overview(api.Status(None), {})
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
        """Stops the dashboard's jobs. They are cancelled if their server is temporary, so as not to keep it running."""
        operations, deadline = [*self.counts, *self.sums, *self.cache.operations()], time.monotonic() + LEAVE_WITHIN
        for operation in operations:
            operation.interrupt()
        for operation in operations:
            operation.wait(deadline - time.monotonic())
        if not self.placement.local and not self._runner.outlives_caller():
            for job_id in {count.job.id for count in self.counts if count.job and count.tallies is None}:
                with suppress(ClusterError):
                    self.cancel(job_id)
        self._release()

    def cancel(self, job_id: str) -> None:
        with api.attach(job_id, self.placement, Observer()) as job:
            api.cancel(job)

    def _open(self) -> None:
        self._runner: Runner = self._held.enter_context(runners.connect(self.asked, self._observer))
        if isinstance(self._runner, RemoteRunner):
            # By its URL, the private server is one that outlasts each call, so a stopped job is kept for `resume`.
            self.placement = replace(self.asked, url=runners.server_url(self.asked), workers=None)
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
            refusals = {job.id: self._refusals(job) for job in status.jobs if job.refused}
            self._overview = Overview(status, refusals, stopped=status.server is None)
        except ClusterError as error:
            self._overview = self._overview._replace(trouble=str(error))

    def _refusals(self, job: JobStatus) -> Sequence[Refusal]:
        known = self._overview.refusals.get(job.id, ())
        if len(known) != job.refused and not job.collected and job.state is not JobState.CANCELLED:
            with suppress(ClusterError), api.attach(job.id, self.placement, Observer()) as attached:
                return attached.store.outcome().refusals
        return known
