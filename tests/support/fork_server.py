"""Starts `cluster` and `rq` by forking a process that has already imported them.

Imports are most of what a small command costs, and the tests run a thousand. A forked command is still a process of
its own: it runs the installed script with its own arguments, environment, folder and streams.
"""

import atexit
import gc
import importlib.machinery
import json
import os
import pkgutil
import re
import runpy
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# Modules that import numba, that read the environment as they are imported, or that only a sandbox imports.
_NOT_PRELOADED = re.compile(r"__main__|\.kernels\.|\.native\.|\.store\.|\.extractors\.")
# As it is before any test has changed it, and leading to this checkout.
_ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


class ForkServer:
    """The tests' end of the server, which ends when the tests do."""

    def __init__(self):
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=_ENVIRONMENT)

    def start(self, command, env, cwd, stdout, stderr):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        ours.sendall(json.dumps([command, env, os.fspath(cwd)]).encode() + b"\n")
        return Forked(command, ours)


class Forked:
    """A forked command, with the methods of `subprocess.Popen` that need no pipe."""

    def __init__(self, args, reports):
        self.args, self.returncode, self._reports = args, None, reports
        self.pid = self._receive()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            watched = select.poll()
            watched.register(self._reports, select.POLLIN)
            if not watched.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._receive()
            self._reports.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        number = self._reports.recv(4, socket.MSG_WAITALL)
        assert number, "the fork server has ended"
        return int.from_bytes(number, signed=True)


def _preload():
    import cluster.config

    cluster.config.tune_process()
    for module in pkgutil.walk_packages(cluster.__path__, "cluster."):
        if not _NOT_PRELOADED.search(module.name):
            importlib.import_module(module.name)
    cluster.native.load_all()
    gc.freeze()


def _serve():
    """Returns in each command's process, with its request. The command's parent reports its id and its status."""
    requests = socket.socket(fileno=os.dup(0))
    while streams := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            break
        for stream in streams:
            os.close(stream)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    else:
        os._exit(0)
    requests.close()
    with socket.socket(fileno=streams[0]) as reports, reports.makefile("rb") as lines:
        request = json.loads(lines.readline())
        for number, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams[1:]]):
            os.dup2(stream, number)
            os.close(stream)
        if (pid := os.fork()) == 0:
            return request
        try:
            reports.sendall(pid.to_bytes(4))
            reports.sendall(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
        finally:
            os._exit(0)


def _run(command, env, cwd):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = command
    path = env.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:0] = path
    sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
    if hooks := importlib.machinery.PathFinder.find_spec("sitecustomize", path):
        sys.modules[hooks.name] = importlib.util.module_from_spec(hooks)
        hooks.loader.exec_module(sys.modules[hooks.name])
    runpy.run_path(command[0], run_name="__main__")


def _exit_early():
    """The last handler at exit. Freeing every module would copy all the memory that is shared with the server."""
    if isinstance(status, int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    status = None
    atexit.register(_exit_early)
    _preload()
    try:
        _run(*_serve())
    except SystemExit as leaving:
        status = leaving.code
        raise
