"""The pool, forking real processes that do nothing but leave a file named by their id."""

import os
import signal
import sys

import pytest

from tests.support.harness import is_running, until

SCRIPT = """
import os, pathlib, sys, time
from cluster.broker.connection import Server
from cluster.errors import UsageError
from cluster.runtime.pool import Pool

def work():
    pathlib.Path(f"{os.getpid()}.pid").touch()
    exec(sys.argv[2])

Pool(work, Server.at(sys.argv[1]), 2, shrinks=True).run()
"""


def start(shell, server, work):
    return shell.start(sys.executable, "-c", SCRIPT, server.url, work)


def started(shell, count):
    until(lambda: len(list(shell.folder.glob("*.pid"))), count)
    return [int(path.stem) for path in shell.folder.glob("*.pid")]


def test_a_dead_worker_is_replaced_and_sigterm_ends_them_all(shell, server):
    pool = start(shell, server, "time.sleep(100)")
    os.kill(started(shell, 2)[0], signal.SIGKILL)
    workers = started(shell, 3)
    pool.terminate()
    shell.finish(pool)
    assert not any(map(is_running, workers))


def test_workers_end_when_their_pool_is_killed(shell, server):
    pool = start(shell, server, "time.sleep(100)")
    workers = started(shell, 2)
    pool.kill()
    until(lambda: not any(map(is_running, workers)), seconds=30)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can kill a process for the death of another")
def test_workers_that_hold_the_gil_end_when_their_pool_is_killed(shell, server):
    # PyDLL keeps the GIL during its calls, and the second file shows that the call has begun.
    work = "import ctypes; ctypes.PyDLL(None).system(b'touch $PPID.held; sleep 20')"
    pool = start(shell, server, work)
    workers = started(shell, 2)
    try:
        until(lambda: len(list(shell.folder.glob("*.held"))), 2)
        pool.kill()
        until(lambda: not any(map(is_running, workers)), seconds=10)
    finally:
        for worker in filter(is_running, workers):
            os.kill(worker, signal.SIGKILL)


def test_workers_that_finish_are_not_replaced_in_a_pool_that_shrinks(shell, server):
    shell.finish(start(shell, server, "pass"))
    started(shell, 2)


def test_a_usage_error_ends_the_pool_with_its_status(shell, server):
    assert "wrong queue" in shell.finish(start(shell, server, "raise UsageError('wrong queue')"), status=2).stderr
    started(shell, 2)
