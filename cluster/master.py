"""The master advances jobs. It holds no state, so any number can run: every waiting client and worker is one."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from cluster import config
from cluster.broker.connection import Server
from cluster.broker.identity import ENGINE
from cluster.broker.jobs import JobGone, Jobs, JobStore
from cluster.broker.queue import Workers
from cluster.broker.transaction import JobTransaction
from cluster.errors import ServerError, ServerFull
from cluster.model import Plan
from cluster.scheduler import scheduling
from cluster.scheduler.ledger import Event, Ledger

log = logging.getLogger("cluster")


def advance(job: JobStore, *asked: Event, new_plan: Plan | None = None) -> tuple[Ledger, float]:
    """Hear workers' reports, notice the dead, and enqueue what is due. Returns the ledger and the server's time."""
    try:
        return JobTransaction(job).transact(scheduling.step, asked, new_plan)
    except ServerFull as error:
        # Workers leave room for this step, so something else has filled the server, and waiting would not help.
        job.free(error)
        raise


def advance_in_turn(job: JobStore) -> None:
    """Advance the job if that is due, unless another worker is at it: that one then hears our report too.

    Of the steps that overlap only one applies, so without turns a hundred workers would mostly undo each other's.
    """
    steps = JobTransaction(job)
    while steps.is_due() and steps.take_turn():
        try:
            advance(job)
        finally:
            steps.end_turn()


def tick(server: Server) -> int:
    """Advance every running job that no other master has just advanced. Returns how many workers there are."""
    workers = Workers(server).announce_master()
    for job_id in Jobs(server).running():
        job = JobStore(server, job_id)
        try:
            if job.origin.engine == ENGINE and JobTransaction(job).claim_tick():
                advance(job)
        except JobGone as error:
            job.free(error)
    return workers


def pause_among(workers: int) -> float:
    """Returns the seconds between one master's ticks."""
    return config.SLOW_TICK if workers > config.MANY_WORKERS else config.TICK


def run(server: Server, stop: threading.Event, each_tick: Callable[[], None] = lambda: None) -> None:
    """Tick until told to stop, through any outage."""
    server.retry_for = 0
    trouble, workers = None, 0
    while True:
        with suppress(JobGone):
            try:
                each_tick()
                workers = tick(server)
                if trouble:
                    log.info("%s answers again", server.name)
                trouble = None
            except ServerError as error:
                if not trouble:
                    log.warning("%s; trying again", error)
                trouble = error
        if stop.wait(pause_among(workers)):
            return
