"""The process behind the private server: parent of Redis and of the local workers, and a master."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cluster import config
from cluster.config import tune_process
from cluster.errors import ClusterError
from cluster.model import JobState
from cluster.options import Placement
from cluster.runtime import spools
from cluster.runtime.private_server import NAME, SOCKET, PrivateServer, ServerState

if TYPE_CHECKING:
    from cluster.broker.connection import Server
    from cluster.runtime.pool import Pool

MEMORY_SHARE = 1 / 3  # of `config.memory`; the workers need the rest
SWEEP_EVERY = 10.0
UNFINISHED = (JobState.RUNNING, JobState.STOPPED)


def redis_settings(state: ServerState) -> str:
    lines = [f"unixsocket {SOCKET}", "unixsocketperm 600", 'save ""', "appendonly no", "loglevel warning"]
    lines += [f"maxmemory {state.memory or int(config.memory() * MEMORY_SHARE)}", "maxmemory-policy noeviction"]
    host, port = state.listen or (None, 0)
    return "\n".join([*lines, f"port {port}", *([f"bind {host}", f"requirepass {state.password}"] if host else [])])


def is_needed(server: Server) -> bool:
    """Says whether a job that nobody waits for is running or stopped, or its result still awaits `cluster wait`."""
    from cluster.broker.jobs import Jobs

    with suppress(ClusterError):
        jobs, since = Jobs(server).list(), server.now() - config.ORPHAN_LINGER
        ends = (job.created + job.stopped_seconds + job.seconds for job in jobs if job.awaits_collection)
        return any(since < end for end in ends) or any(job.state in UNFINISHED for job in jobs)
    return False


class Supervisor:
    def __init__(self, root: str, host: str, program: str, alive: int) -> None:
        self._private, self._program, self._alive = PrivateServer(Path(root), host), program, alive
        self._redis: subprocess.Popen[bytes] | None = None
        self._pool: Pool | None = None

    def run(self) -> None:
        os.environ["CLUSTER_HOME"] = str(self._private.folder.parent.parent)  # it may have been a relative path
        os.chdir(self._private.folder)
        tune_process()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            if state := self._private.read_state():
                self._serve(state)
        except Exception:
            traceback.print_exc()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._end()

    def _serve(self, first: ServerState) -> None:
        # Redis first: the client can then submit while the imports below go on.
        self._start_redis(first)
        from cluster import master
        from cluster.broker.connection import Server
        from cluster.runtime import worker

        server = Server.at(first.url, NAME)
        server.retry_for = 0
        while not os.path.exists(SOCKET):
            if self._redis and self._redis.poll() is not None:
                return
            time.sleep(0.002)
        self._pool = worker.pool(first.url, Placement.queue, 0)
        self._pool.ends_group = True  # so that Redis goes too
        sweep_at = time.monotonic() + config.TICK  # once the workers are under way
        while state := self._private.read_state():
            if self._redis and self._redis.poll() is not None:
                self._start_redis(state)
            self._pool.size = state.workers
            self._pool.maintain()
            time.sleep(config.TICK / 2)
            with suppress(ClusterError):
                master.tick(server)
            if time.monotonic() > sweep_at:
                sweep_at = time.monotonic() + SWEEP_EVERY
                spools.sweep(server)
                with suppress(OSError):
                    os.utime(self._private.folder)  # a sign of life that needs no lock, for other hosts
                    self._private.remove_old_folders()
            if not state.kept and self._private.folder.exists():
                self._end_if_unused(server)

    def _end_if_unused(self, server: Server) -> None:
        """Stops the server if nothing needs it. The last command to leave does that itself, unless it was killed."""
        with suppress(BlockingIOError), self._private.gate(wait=False):
            state = self._private.read_state()
            if state and not state.kept and not self._private.has_users() and not is_needed(server):
                self._private.forget(state)
                self._end()

    def _start_redis(self, state: ServerState) -> None:
        # By standard input, to keep the password out of the arguments and off the disk.
        self._redis = subprocess.Popen([self._program, "-"], stdin=subprocess.PIPE, pass_fds=[self._alive])
        assert self._redis.stdin
        with self._redis.stdin as settings:
            settings.write(redis_settings(state).encode())

    def _end(self) -> None:
        """Kills Redis, the workers and this process at once, since none of their work outlasts the server."""
        if self._redis:
            self._redis.kill()
        if self._pool:
            self._pool.stop(grace=0)
        if self._redis:
            self._redis.wait()
        spools.sweep(private_stopped=True)
        sys.stderr.flush()
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    Supervisor(**json.loads(sys.stdin.readline())).run()
