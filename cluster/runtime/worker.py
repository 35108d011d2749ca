"""Our RQ worker. Also usable as `rq worker -w cluster.worker.Worker`.

Unlike the stock one it does not fork for each job, runs only our tasks, outlasts a server's restart, hands its task
back when told to stop, and is a master too. It runs in a pool, if only of one, which replaces it if it gets stuck.
"""

from __future__ import annotations

import json
import os
import secrets
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import FrameType
from typing import Any

import rq
from redis.exceptions import RedisError
from rq.exceptions import StopRequested
from rq.job import Job

from cluster import master, native
from cluster.broker.connection import Server, client, drop_idle_connections, reconnect_listener
from cluster.broker.queue import ENTRY, ID_PREFIX, Workers, foreign_jobs
from cluster.config import tune_process
from cluster.errors import ServerError
from cluster.runtime.pool import Pool
from cluster.tasks import activity, attempt

# RQ waits this long, less 15 s, for a job before it asks again, and so finds a dead connection within seconds.
WORKER_TTL = 20
RECONNECT_EVERY = 0.5


@cache
def preload() -> None:
    """Load what counting needs now, rather than in the first task, or in each of a pool's processes."""
    tune_process()
    import_module("cluster.tasks.stages")
    native.load_all()


def _new_name() -> str:
    return f"{socket.gethostname().partition('.')[0]}-{os.getpid()}-{secrets.token_hex(2)}"


class Worker(rq.SimpleWorker):
    max_connection_wait_time = 1.0

    def __init__(self, *arguments: Any, name: str | None = None, **named: Any) -> None:
        self._given_name = name
        # Our tasks are pickled, whatever `rq worker --serializer` says.
        named.update(name=name or _new_name(), worker_ttl=WORKER_TTL, serializer=None)
        super().__init__(*arguments, **named)
        self._server = Server.beside(self.connection)
        self._finished = False  # told to stop, or idle for long enough
        self._foreign_queue: str | None = None
        self._beats_unsubscribed = 0
        self._registering = threading.Lock()  # RQ refuses a birth if a beat has just written the worker's key

    def work(self, *arguments: Any, **named: Any) -> bool:
        preload()
        if not activity.is_watched and threading.current_thread() is threading.main_thread():
            forked = partial(self._work_forked, *arguments, **named)
            with suppress(KeyboardInterrupt):
                Pool(forked, Server.beside(self.connection), 1, shrinks=True).run()
            return True
        activity.current.worker = self.name.encode()
        over = threading.Event()
        thread = threading.Thread(target=master.run, args=(self._server, over, self._beat), name="master", daemon=True)
        thread.start()
        try:
            while not self._finished:
                # RQ ends its loop when the server is down, full or no longer the primary.
                with suppress(RedisError, StopRequested):
                    super().work(*arguments, **named)
                    self._finished |= named.get("max_jobs") is not None
                if not self._finished:
                    drop_idle_connections(self.connection)
                    with suppress(StopRequested):
                        attempt.stopping.wait(RECONNECT_EVERY)
        finally:
            over.set()
            thread.join(timeout=1)
            with suppress(ServerError):
                Workers(self._server).remove(self.name)
        if self._foreign_queue:
            raise foreign_jobs(self._foreign_queue)
        return True

    def _work_forked(self, *arguments: Any, **named: Any) -> None:
        self.name, self.pid = self._given_name or _new_name(), os.getpid()
        self.work(*arguments, **named)

    def _beat(self) -> None:
        with self._registering:
            listening = Workers(self._server).beat(self)
        self._beats_unsubscribed = 0 if listening else self._beats_unsubscribed + 1
        if self._beats_unsubscribed > 1:  # after just one, it may only be about to subscribe
            self._beats_unsubscribed = 0
            reconnect_listener(self.pubsub)

    def _pubsub_exception_handler(self, exc: Exception, pubsub: Any, pubsub_thread: Any) -> None:
        """Let the listening thread try again. RQ ends it on a timeout, and the worker would then show as dead."""
        time.sleep(RECONNECT_EVERY)

    def teardown(self) -> None:
        try:
            super().teardown()
        except RedisError:  # RQ then leaves its listening thread running
            self.unsubscribe()
            raise

    def register_birth(self) -> None:
        with self._registering:
            self.connection.delete(self.key)  # what an earlier connection of ours left
            super().register_birth()

    def unsubscribe(self) -> None:
        """Tells the listening thread to end. RQ would also wait for it, often for a whole second."""
        if self.pubsub and self.pubsub_thread:
            try:
                self.pubsub.unsubscribe()
            finally:
                self.pubsub_thread.stop()

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        self._finished = True
        attempt.stopping.set()
        super().request_stop(signum, frame)

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, max_idle_time: int | None = None) -> Any:
        dequeued = super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)
        self._finished |= dequeued is None
        return dequeued

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        # The id is looked at first, since reading the function's name unpickles the job.
        if job.id.startswith(ID_PREFIX) and job.func_name == ENTRY:
            super().execute_job(job, queue)
            return
        pipeline = self.connection.pipeline()
        pipeline.lrem(queue.intermediate_queue_key, 1, job.id)
        queue.push_job_id(job.id, pipeline=pipeline, at_front=True)
        pipeline.execute()
        self._foreign_queue, self._finished, self._stop_requested = queue.name, True, True


def work(url: str, queue: str, *, idle_exit: int | None = None, verbose: bool = False) -> None:
    """Be a worker until told to stop, or until idle for `idle_exit` seconds."""
    worker = Worker([queue], connection=client(url))
    worker.work(max_idle_time=idle_exit, logging_level="INFO" if verbose else "CRITICAL")


def pool(url: str, queue: str, size: int, *, idle_exit: int | None = None, verbose: bool = False) -> Pool:
    """Returns a pool of workers, which start at its first `maintain`."""
    preload()
    each = partial(work, url, queue, idle_exit=idle_exit, verbose=verbose)
    return Pool(each, Server.at(url), size, shrinks=idle_exit is not None)


if __name__ == "__main__":  # for `runners._side_pool`
    with suppress(KeyboardInterrupt):
        # Standard input closes when the command that wanted these workers ends, however it ends.
        pool(**json.loads(sys.stdin.readline())).run(lambda seconds: select.select([sys.stdin], [], [], seconds)[0])
    os._exit(0)
