"""A cluster on separate hosts, run by the commands that a user would type."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from redis import RedisError

from benchmarks.chaos.failover import ReplicatedPair
from benchmarks.chaos.hosts import SERVER_ADDRESS, Broken, Host, Network
from cluster import config
from cluster.broker.connection import Server
from cluster.broker.jobs import Jobs, JobStore
from cluster.broker.queue import Workers
from cluster.model import JobStatus
from cluster.runtime.private_server import program

BIN = Path(sys.executable).parent
CLUSTER, RQ = str(BIN / "cluster"), str(BIN / "rq")
OURS, STOCK, STOCK_WITH_OUR_CLASS = [CLUSTER, "worker"], [RQ, "worker"], [RQ, "worker", "-w", "cluster.worker.Worker"]
PORT = 6379
POLL = 0.05
SMALL_SERVER = 64 << 20
PATIENCE = 300.0  # seconds for a whole run, after which it is taken to hang

Value = TypeVar("Value")


class Node:
    """One command on one host. Its output is in the files NAME.out and NAME.log."""

    def __init__(self, host: Host, command: Sequence[str], logs: Path) -> None:
        self.host, self.command = host, command
        self.output, self.log = logs / f"{host.name}.out", logs / f"{host.name}.log"
        self.start()

    def start(self) -> None:
        with self.output.open("wb") as output, self.log.open("ab") as log:
            self.process = subprocess.Popen(self.host.inside(self.command), stdout=output, stderr=log)

    def kill(self) -> None:
        self.process.kill()  # one that has only just started may not be on its host yet
        self.host.signal(signal.SIGKILL)
        self.process.wait()

    def last_words(self) -> str:
        last = self.log.read_text().strip().rpartition("\n")[2]
        return f"{self.host.name} ended with status {self.process.returncode}: {last}"


class Rig:
    """`folder` holds the text. Only the submitter's host sees the input."""

    def __init__(self, folder: Path, name: str, patience: float = PATIENCE, *, replicated: bool = False) -> None:
        self._folder, self.logs = folder, folder / name
        shutil.rmtree(self.logs, ignore_errors=True)
        self.logs.mkdir()
        self._deadline = time.monotonic() + patience
        self._network = Network()
        self._submitter_host = self._network.host("submitter")
        self.workers: list[Node] = []
        password = secrets.token_hex(16)
        url = f"redis://:{password}@{SERVER_ADDRESS}"
        os.environ.update(RQ_REDIS_URL=url, CLUSTER_HOME=str(self.logs / "home"), OPENBLAS_NUM_THREADS="1")
        if replicated:
            self._servers = [self._start_server("127.0.0.1", port, password) for port in (PORT + 1, PORT + 2)]
            primary, replica = (server.redis for _, server in self._servers)
            self.pair = ReplicatedPair(
                primary, replica, partial(self.until, what="the replica"), (SERVER_ADDRESS, PORT)
            )
        else:
            self._servers = [self._start_server(SERVER_ADDRESS, PORT, password)]
        self.redis, self.server = self._servers[0]

    def fail_over(self) -> None:
        self.pair.fail_over()
        self.redis, self.server = self._servers[1]
        self.job = JobStore(self.server, self.job.id)

    def start(self, name: str, command: Sequence[str]) -> Node:
        """On a host of its own that sees the input."""
        return Node(self._network.host(name), command, self.logs)

    def add_worker(self, command: Sequence[str], sees: str, rate: int) -> None:
        """`sees` names the folder that this worker finds at the input's path."""
        host = self._network.host(f"worker{len(self.workers) + 1}", (self._folder / sees, self._folder / "input"), rate)
        self.workers.append(Node(host, command, self.logs))

    def await_workers(self, count: int) -> None:
        self.until(lambda: len(Workers(self.server).list()) >= count, "the workers to start")

    def shrink_servers(self) -> None:
        """Fills the servers up to where blobs go to a scratch."""
        for _, server in self._servers:
            server.redis.config_set("maxmemory", SMALL_SERVER)
        self.server.redis.setrange("ballast", int(SMALL_SERVER * config.FILL_WITH_SCRATCH), "x")

    def submit(self, options: Sequence[str], path: str = "", program: Sequence[str] = (CLUSTER, "submit")) -> None:
        command = [*program, path or str(self._folder / "input"), *options]
        self.submitter = Node(self._submitter_host, command, self.logs)
        self.until(lambda: Jobs(self.server).list() or not self.is_waiting(), "the job to be submitted")
        if not (jobs := Jobs(self.server).list()):
            raise Broken(self.submitter.last_words())
        self.job = JobStore(self.server, jobs[0].id)

    def is_waiting(self) -> bool:
        return self.submitter.process.poll() is None

    def status(self) -> JobStatus:
        status = self.job.status()
        if status is None:
            raise Broken("the job's record is gone")
        return status

    def tasks_done(self) -> int:
        return sum(stage.done for stage in self.status().stages)

    def hosts_of_workers(self) -> dict[str, str]:
        return {worker.name: worker.host for worker in Workers(self.server).list() if worker.alive}

    def tasks_by_host(self) -> dict[str, str]:
        hosts = self.hosts_of_workers()
        return {hosts[name]: task for name, (task, _) in self.job.attempts_running().items() if name in hosts}

    def result(self) -> bytes:
        self.until(lambda: not self.is_waiting(), "the job to end")
        if self.submitter.process.returncode:
            raise Broken(self.submitter.last_words())
        return self.submitter.output.read_bytes()

    def until(self, condition: Callable[[], Value | None], what: str, every: float = POLL) -> Value:
        while not (value := condition()):
            if time.monotonic() > self._deadline:
                raise Broken(f"gave up waiting for {what}")
            time.sleep(every)
        return value

    def _start_server(self, address: str, port: int, password: str) -> tuple[subprocess.Popen[bytes], Server]:
        settings = self.logs / f"redis-{port}.conf"
        lines = [f"bind {address}", f"port {port}", f"requirepass {password}", f"masterauth {password}", 'save ""']
        settings.write_text("\n".join([*lines, f'dir "{self.logs}"', f"dbfilename {port}.rdb", ""]))
        with settings.with_suffix(".log").open("wb") as log:
            process = subprocess.Popen([str(program()), settings], stdout=log)
        server = Server.at(f"redis://:{password}@{address}:{port}")
        self.until(partial(_answers, server), "the server to start")
        return process, server


def _answers(server: Server) -> bool:
    with suppress(RedisError):
        return server.redis.ping()
    return False
