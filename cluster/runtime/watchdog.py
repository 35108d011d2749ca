"""Watches one worker from its pool's process, which the worker's task can't hold up.

A task that never asks whether it is wanted can be ended only by killing its process. One that holds the GIL also stops
the worker's heartbeat, so the watchdog beats in its place.
"""

from __future__ import annotations

import logging
import os
import signal
import time
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from cluster.broker.connection import Server
from cluster.broker.jobs import JobStore
from cluster.broker.queue import Workers
from cluster.errors import ServerError
from cluster.tasks.activity import Activity

if TYPE_CHECKING:
    import psutil

# Seconds.
LATE = 1.5  # a pulse or a heartbeat has been missed
UNWANTED_FOR = 3.0  # for a task to notice by itself that it should stop
STOPPED_FOR = 10.0  # with no pulse, and either no task or stopped by a signal
BLOCKED_FOR = 30.0  # with no pulse and no use of the processor, in a task
LONGEST_STEP = 1.0  # a longer gap between two looks means that the pool itself was paused, perhaps with the worker

# Percent of a core. Threads that wait for the GIL use a little.
COMPUTING = 20


class Health(Enum):
    """What a watchdog makes of its worker. The values are worded for the log."""

    HEALTHY = "is healthy"
    UNWANTED = "went on with a task that is no longer wanted"
    STOPPED = "stopped beating"
    # Deadlocked, or waiting for something slow with the GIL held: nothing tells the two apart.
    BLOCKED = "is blocked in a task, and has stopped beating"


class Watchdog:
    def __init__(self, pid: int, activity: Activity, server: Server) -> None:
        self.pid, self.activity, self._server = pid, activity, server
        self._looked = time.monotonic()
        self._pulses, self._renewals, self._task = 0, 0, b""
        # Seconds since the last pulse, sign of work, and heartbeat or question to the server.
        self._silent = self._still = self._unrenewed = 0.0
        self._unwanted: float | None = None

    def look(self) -> Health:
        """Judges the worker, and renews its heartbeat if its task can't. Call it a few times a second."""
        self._count_time()
        stopped = False
        if self._silent > LATE:
            import psutil  # only now, as it would slow every pool's start

            with suppress(psutil.Error):
                status = self._process.status()
                stopped = status == psutil.STATUS_STOPPED
                # The status holds on a machine so busy that the process gets little time.
                runnable = status in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
                if runnable or self._process.cpu_percent() > COMPUTING:
                    self._still = 0
        if self._unwanted is not None and self._unwanted > UNWANTED_FOR:
            return Health.UNWANTED
        if self._still > STOPPED_FOR and (stopped or not self._task):
            return Health.STOPPED
        blocked = self._still > BLOCKED_FOR
        if self._task and self._unwanted is None and self._unrenewed > LATE:
            self._unrenewed = 0
            with suppress(ServerError):  # an outage says nothing about the worker
                self._unwanted = None if self._is_wanted(beat=not (stopped or blocked)) else 0
        return Health.BLOCKED if blocked else Health.HEALTHY

    def log(self, health: Health, action: str) -> None:
        logging.getLogger("cluster").warning("worker %s %s; %s", self.activity.worker.decode(), health.value, action)

    def kill(self) -> None:
        """Kill the worker and whatever its task has started."""
        import psutil

        started = []
        with suppress(psutil.Error):
            started = self._process.children(recursive=True)
        os.kill(self.pid, signal.SIGKILL)
        for process in started:
            with suppress(psutil.Error):
                process.kill()

    @cached_property
    def _process(self) -> psutil.Process:
        import psutil

        return psutil.Process(self.pid)

    def _count_time(self) -> None:
        now, activity = time.monotonic(), self.activity
        step, self._looked = min(now - self._looked, LONGEST_STEP), now
        pulses, renewals, task = activity.pulses, activity.renewals, activity.task
        self._silent, self._still = (self._silent + step, self._still + step) if pulses == self._pulses else (0, 0)
        self._unrenewed = self._unrenewed + step if (renewals, task) == (self._renewals, self._task) else 0
        self._unwanted = self._unwanted + step if self._unwanted is not None and task == self._task else None
        self._pulses, self._renewals, self._task = pulses, renewals, task

    def _is_wanted(self, *, beat: bool) -> bool:
        job_id, _, attempt = self._task.decode().partition(" ")
        job = JobStore(self._server, job_id)
        if not beat:
            return job.wants(attempt)
        Workers(self._server).beat_for(self.activity.worker.decode())
        return job.beat(attempt, self.activity.progress)
