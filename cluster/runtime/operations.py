"""The operations behind `status`, `up`, `down`, `scale`, `cancel`, `worker` and `master`."""

from __future__ import annotations

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from cluster import config, native
from cluster.errors import ClusterError, ServerError, UsageError
from cluster.model import JobState, JobStatus, Observer, WorkerStatus
from cluster.options import Placement
from cluster.options.values import parse_size, require_range
from cluster.runtime import private_server as server
from cluster.runtime import runners, spools
from cluster.runtime.private_server import PrivateServer

if TYPE_CHECKING:
    from cluster.broker.connection import Server
    from cluster.runtime.remote import RemoteJob

WORKERS_WITHIN = 600.0  # the first start compiles the kernels
LEAST_SERVER_MEMORY = 8 * config.MIB


@dataclass(frozen=True)
class Status:
    server: str | None  # None if no URL was given and the private server is not running
    workers: Sequence[WorkerStatus] = ()
    jobs: Sequence[JobStatus] = ()  # newest first
    pool: int | None = None  # the private server's number of workers


def status(placement: Placement, job_id: str | None = None) -> Status:
    """Lists a server's workers and jobs. It starts nothing and changes no job."""
    given, private = runners.given_url(placement), PrivateServer().state()
    if not given and not private and job_id is None:
        spools.sweep()
        return Status(None)
    from cluster.broker.jobs import JobGone, Jobs, JobStore
    from cluster.broker.queue import Workers
    from cluster.runtime.remote import RemoteRunner

    with _joined(placement) as connection:
        jobs = Jobs(connection).list()
        workers = {worker.name: worker for worker in Workers(connection).list()}
        for job in (job for job in jobs if job.state is JobState.RUNNING):
            for name, (task, age) in JobStore(connection, job.id).attempts_running().items():
                if worker := workers.get(name):
                    heartbeat = min(age, worker.heartbeat)
                    workers[name] = replace(worker, task=f"{task} of job {job.id}", heartbeat=heartbeat)
        if job_id is not None:
            jobs = [found] if (found := RemoteRunner(connection, placement.queue).job(job_id).store.status()) else []

        def with_notice(job: JobStatus) -> JobStatus:
            with suppress(JobGone):
                if job.state is JobState.RUNNING and not live_workers(
                    queue := JobStore(connection, job.id).origin.queue
                ):
                    return replace(job, notices=[*job.notices, f"it waits for a worker on the queue {queue}"])
            return job

        live_workers = cache(Workers(connection).live)
        jobs = list(map(with_notice, jobs))
        return Status(connection.name, list(workers.values()), jobs, private.workers if private and not given else None)


@contextmanager
def attach(job_id: str, placement: Placement, observer: Observer) -> Iterator[RemoteJob]:
    """Connects to a job that an earlier command started, to wait for, resume or cancel it."""
    from cluster.runtime.remote import RemoteRunner

    if not runners.given_url(placement) and not PrivateServer().state():
        spools.sweep()
        raise ServerError(f"{server.NAME} is not running, so it holds no jobs\0; for another server, give --url\0")
    with _joined(placement) as connection:
        queue = RemoteRunner(connection, placement.queue).job(job_id).store.origin.queue
    with runners.connect_remote(replace(placement, queue=queue), observer) as runner:
        runner.outlives_caller = lambda: True  # a private server stays up for a job that is left on it
        with spools.held_for(job_id):
            yield runner.job(job_id)
        spools.sweep(runner.server)


def cancel(job: RemoteJob) -> None:
    """Stop a job and free all but its record."""
    with suppress(ClusterError):  # freed already, or of another version
        spools.Spool(job.plan.spool).remove()
    job.store.free(collected=False)


def up(
    observer: Observer, workers: int | None = None, listen: str | None = None, server_memory: int | str | None = None
) -> server.ServerState:
    """Keep the private server, a master and local workers running. Returns once the workers are there."""
    Placement(workers=workers)
    memory = None if server_memory is None else parse_size("\0--server-memory\0", server_memory)
    if memory is not None and memory < LEAST_SERVER_MEMORY:
        raise UsageError(f"\0--server-memory\0 must be {LEAST_SERVER_MEMORY // config.MIB}M or more")
    private = PrivateServer()
    state = private.keep(workers, None if listen is None else _address(listen), memory)
    native.compile_once(observer.note)
    _await_pool(private, state)
    return state


def down() -> int | None:
    """Stop the private server. Returns how many unfinished or uncollected jobs went with it; None if it did not run."""
    private = PrivateServer()
    if (state := private.state()) is None:
        spools.sweep()
        return None
    from cluster.broker.connection import Server
    from cluster.broker.jobs import Jobs

    dropped = 0
    with closing(Server.at(state.url, server.NAME)) as connection, suppress(ClusterError):
        connection.retry_for = 0
        ended = (JobState.CANCELLED, JobState.FAILED)
        dropped = sum(job.state not in ended and not job.collected for job in Jobs(connection).list())
    private.stop()
    spools.sweep()
    return dropped


def scale(workers: int) -> None:
    """Resize the private server's pool. A worker that leaves hands its task back."""
    require_range("the number of workers", workers, 0, config.MOST_LOCAL_WORKERS)
    private = PrivateServer()
    _await_pool(private, private.scale(workers))


def join_url(state: server.ServerState) -> str:
    """Returns the URL by which other machines join a private server that listens."""
    assert state.listen
    host, port = state.listen
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"redis://:{state.password}@{host}:{port}"


def run_worker(placement: Placement, idle_exit: int | None = None, verbose: bool = False) -> None:
    """Be a worker, or a pool of `placement.workers`, until SIGTERM or Ctrl-C."""
    from cluster.broker.queue import Queue
    from cluster.runtime import worker

    if idle_exit is not None:
        require_range("\0--idle-exit\0", idle_exit, 1)
    with _joined(placement) as connection:
        Queue(connection, placement.queue).refuse_if_foreign()
    log = logging.getLogger("cluster")
    native.compile_once(log.info)
    log.info("taking tasks from the queue %r on %s", placement.queue, connection.name)
    url = _url_of(placement)
    if placement.workers is None:
        worker.work(url, placement.queue, idle_exit=idle_exit, verbose=verbose)
    else:
        require_range("\0-w\0", placement.workers, 1)
        worker.pool(url, placement.queue, placement.workers, idle_exit=idle_exit, verbose=verbose).run()


def run_master(placement: Placement) -> None:
    """Advance every job on the server, until SIGTERM or Ctrl-C."""
    from cluster import master

    with _joined(placement) as connection:
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
        logging.getLogger("cluster").info("advancing the jobs on %s", connection.name)
        master.run(connection, stop)


@contextmanager
def _joined(placement: Placement) -> Iterator[Server]:
    """Connects to the placement's server, but never starts one."""
    from cluster.broker.connection import Server

    url, private = _url_of(placement), PrivateServer()
    state = None if runners.given_url(placement) else private.state()
    with closing(private.connect(state) if state else Server.at(url)) as connection:
        connection.check()
        connection.retry_for = 0
        spools.sweep(connection)
        yield connection


def _url_of(placement: Placement) -> str:
    if url := runners.given_url(placement):
        return url
    if state := PrivateServer().state():
        return state.url
    raise ServerError(
        "there is no server to join; give \0--url\0 or RQ_REDIS_URL\0, or start the private one with `cluster up`\0"
    )


def _await_pool(private: PrivateServer, state: server.ServerState) -> None:
    from cluster.broker.queue import Workers

    def is_in_pool(worker: WorkerStatus) -> bool:
        try:
            return worker.alive and worker.host == socket.gethostname() and os.getpgid(worker.pid) == state.pid
        except OSError:
            return False

    deadline = time.monotonic() + WORKERS_WITHIN
    with closing(private.connect(state)) as connection:
        connection.on_outage = lambda waited: private.wait_until_ready(state)
        while (now := private.state()) and time.monotonic() < deadline:
            if sum(map(is_in_pool, Workers(connection).list(Placement.queue))) == now.workers:
                return
            time.sleep(0.02)
    raise ServerError(f"the local workers did not start; see {private.folder / 'log'}")


def _address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    host = host.removeprefix("[").removesuffix("]")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise UsageError(f"\0--listen\0 takes HOST:PORT, such as 0.0.0.0:6379, not {listen!r}")
    try:
        if not PrivateServer().state():
            socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UsageError(f"can't listen on {listen}: {cause}; pick another address") from None
    return host, int(port)
