import os

import pytest
from hypothesis import HealthCheck, settings

from cluster import native
from cluster.runtime.private_server import PrivateServer
from tests.support.harness import ROOT, RedisServer, Shell

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has its own CLUSTER_HOME and no server but those that it starts."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CLUSTER_HOME", str(folder))
    monkeypatch.delenv("RQ_REDIS_URL", raising=False)
    # Workers can then import the task functions that tests define.
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]))
    yield folder
    PrivateServer(folder / "server").stop()


@pytest.fixture
def shell(tmp_path):
    """`shell.run("submit", "d")` runs the CLI in `tmp_path`; `shell.cluster(...)` starts it."""
    native.load_all()  # compiled before any test waits on a process
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture
def server(shell):
    """A real Redis: `server.url`, `server.redis`, and `server.worker(stock=...)` to add a worker."""
    return RedisServer(shell)
