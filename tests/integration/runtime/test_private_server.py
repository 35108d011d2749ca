"""The private server's life, with a real supervisor and Redis but no workers."""

import os
import signal

import pytest
import redis

from cluster.errors import ServerError, UsageError
from cluster.runtime.private_server import PrivateServer
from tests.support.harness import is_running, until


def client(private, state):
    private.wait_until_ready(state)
    return redis.Redis.from_url(state.url, protocol=2)


def test_the_first_command_starts_it_and_the_last_stops_it():
    private = PrivateServer()
    with private.used(0, lambda: False) as state:
        pid = client(private, state).info()["process_id"]
        with PrivateServer().used(3, lambda: False) as shared:
            assert shared == state
        assert is_running(pid)
    assert (private.state(), is_running(pid), os.path.exists(state.socket)) == (None, False, False)


def test_a_kept_server_outlasts_commands_and_refuses_other_settings():
    private = PrivateServer()
    with pytest.raises(ServerError, match="cluster up -w 2"):
        private.scale(2)
    state = private.keep(0, memory=64 << 20)
    with private.used(0, lambda: False):
        assert client(private, state).info()["maxmemory"] == 64 << 20
    with pytest.raises(UsageError, match="cluster down"):
        private.keep(0, memory=32 << 20)
    assert private.state() == state
    private.stop()
    assert private.state() is None


def test_a_redis_that_outlived_its_supervisor_is_replaced():
    private = PrivateServer()
    state = private.keep(0)
    pid = client(private, state).info()["process_id"]
    os.kill(state.pid, signal.SIGKILL)
    private._supervisor.wait()
    assert client(private, private.keep(0)).info()["process_id"] != pid
    until(lambda: not is_running(pid))
    private.stop()
