"""Real servers, workers and commands for tests. Each test has its own, and only processes started here are ended."""

import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import redis

from tests.support.fork_server import ForkServer

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
ANYTHING_TRUE = "a true value"


def until(observe, wanted=ANYTHING_TRUE, *, seconds=60, what=None):
    """Waits for `observe()` to give `wanted`, and returns that."""
    deadline = time.monotonic() + seconds
    while True:
        seen = observe()
        if seen if wanted is ANYTHING_TRUE else seen == wanted:
            return seen
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or wanted!r}, and last saw {seen!r}"
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def descendants(pid):
    with suppress(psutil.NoSuchProcess):
        return [child.pid for child in psutil.Process(pid).children(recursive=True)]
    return []


def signal_tree(process, number):
    """A stock worker's child has its own process group, and would outlive it."""
    if process.poll() is None:
        process.send_signal(signal.SIGSTOP)  # so that it forks no more
        for pid in [*descendants(process.pid), process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if number != signal.SIGSTOP:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGCONT)


@functools.cache
def _fork_server(for_workers):
    """Workers have their own, so that Python's hashes differ between them and the submitter, as they do for users."""
    return ForkServer()


class Shell:
    """Runs commands in a test's folder, and ends them with the test.

    Unless `fresh`, `cluster` and `rq` are forked with their imports done, if they need no pipe or other option.
    """

    def __init__(self, folder, fresh=False):
        self.folder, self._fresh, self._processes = folder, fresh, []

    def start(self, *command, env=None, **options):
        """Standard output and error go to the files `.out` and `.err` of the process that is returned."""
        logs = self.folder / ".logs"
        logs.mkdir(exist_ok=True)
        out, err = (logs / f"{len(self._processes)}.{kind}" for kind in ("out", "err"))
        is_forked = command[0] in (BIN / "cluster", BIN / "rq") and not (self._fresh or options)
        command = list(map(str, command))
        with out.open("wb") as stdout, err.open("wb") as stderr:
            settings = {"env": os.environ | (env or {}), "cwd": self.folder, "stdout": stdout, "stderr": stderr}
            if is_forked:
                process = _fork_server("worker" in command).start(command, **settings)
            else:
                process = subprocess.Popen(command, **{"stdin": subprocess.DEVNULL} | settings | options)
        process.out, process.err = out, err
        self._processes.append(process)
        return process

    def cluster(self, *arguments, **options):
        return self.start(BIN / "cluster", *arguments, **options)

    def run(self, *arguments, status=0, input=None, env=None):
        """Runs `cluster` to its end, and checks its status unless that is None."""
        if input is None:
            return self.finish(self.cluster(*arguments, env=env), status)
        process = self.cluster(*arguments, env=env, stdin=subprocess.PIPE)
        process.communicate(input.encode() if isinstance(input, str) else input)
        return self.finish(process, status)

    def finish(self, process, status=0):
        process.wait(timeout=180)
        stdout, stderr = (path.read_bytes().decode(errors="replace") for path in (process.out, process.err))
        assert "Traceback" not in stderr or status == 1, stderr
        assert status is None or process.returncode == status, f"status {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def status(self, *arguments):
        return json.loads(self.run("status", "--json", *arguments).stdout)

    def close(self):
        for process in reversed(self._processes):
            signal_tree(process, signal.SIGKILL)
            process.wait()


class RedisServer:
    """A server on a loopback port. `settings` are its command line options."""

    def __init__(self, shell, *settings, password=None):
        self._shell, self.port, self.workers = shell, free_port(), []
        self._settings = [*settings, *(["--requirepass", password] if password else [])]
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}"
        self.redis = redis.Redis.from_url(self.url, protocol=2)
        self.start()

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "these tests need redis-server or valkey-server on PATH; `make test` installs one"
        settings = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dbfilename", f".{self.port}.rdb"]
        self.process = self._shell.start(program, *settings, *self._settings)
        until(self._answers, what="the server to start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def worker(self, *arguments, stock=False, env=None):
        """Starts `cluster worker`, or a bare `rq worker`, and returns once it listens."""
        command = [BIN / "rq", "worker"] if stock else [BIN / "cluster", "worker"]
        before = self.redis.smembers("rq:workers")
        process = self._shell.start(*command, *arguments, env={"RQ_REDIS_URL": self.url, **(env or {})})
        until(lambda: self.redis.smembers("rq:workers") - before or process.poll() is not None, seconds=180)
        assert process.poll() is None, process.err.read_text()
        self.workers.append(process)
        return process

    @contextmanager
    def workers_paused(self):
        for worker in self.workers:
            signal_tree(worker, signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in self.workers:
                signal_tree(worker, signal.SIGCONT)

    def leftovers(self):
        """The keys that a collected job must not leave: all of ours but its record, and RQ's jobs."""
        keys = [key.decode() for key in self.redis.scan_iter()]
        return [
            key
            for key in keys
            if key.startswith(("rq:job:", "rq:queue:", "rq:wip:", "rq:failed:"))
            or (key.startswith("cluster:1:job:") and key.count(":") > 3)
        ]

    def _answers(self):
        if self.process.poll() is not None and "Bad directive" in (said := self.process.err.read_text()):
            pytest.skip(f"this build of the server lacks a setting: {said}")
        assert self.process.poll() is None, self.process.out.read_text()
        with suppress(redis.ConnectionError):
            return self.redis.ping()
        return False
