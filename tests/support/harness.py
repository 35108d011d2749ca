"""Real servers, workers and commands for tests. Each test has its own, and only processes started here are ended."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import redis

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
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def descendants(pid):
    table = [line.split() for line in subprocess.check_output(["ps", "-Ao", "pid=,ppid="], text=True).splitlines()]
    found = [pid]
    for parent in found:
        found += [int(child) for child, its_parent in table if int(its_parent) == parent]
    return found[1:]


def signal_tree(process, number):
    """A stock worker's child has its own process group, and would outlive it."""
    if process.poll() is None:
        os.kill(process.pid, signal.SIGSTOP)  # so that it forks no more
        for pid in [*descendants(process.pid), process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if number != signal.SIGSTOP:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGCONT)


class Shell:
    """Runs commands in a test's folder, and ends them with the test."""

    def __init__(self, folder):
        self.folder, self._processes = folder, []

    def start(self, *command, env=None, **options):
        """Standard output and error go to the files `.out` and `.err` of the process that is returned."""
        logs = self.folder / ".logs"
        logs.mkdir(exist_ok=True)
        out, err = (logs / f"{len(self._processes)}.{kind}" for kind in ("out", "err"))
        with out.open("wb") as stdout, err.open("wb") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr, "cwd": self.folder}
            process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **streams | options)
        process.out, process.err = out, err
        self._processes.append(process)
        return process

    def cluster(self, *arguments, **options):
        return self.start(BIN / "cluster", *arguments, **options)

    def run(self, *arguments, status=0, input=None, env=None):
        """Runs `cluster` to its end, and checks its status unless that is None."""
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
        self._shell, self.port = shell, free_port()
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
        return process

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
