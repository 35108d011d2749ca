import gc
import itertools
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from cluster import config, native
from cluster.runtime.private_server import PrivateServer
from tests.support.harness import ROOT, RedisServer, Shell
from tests.support.kernels import compile_all
from tests.support.stores import environment, moto_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fresh", action="store_true", help="start every command in a new interpreter, and fork none")


def pytest_configure():
    config.tune_process()
    # A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compiles the kernels before a parallel run, rather than within the time limits of its first tests."""
    compile_all()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the unit tests as quick, and moves the slow tests to the front, so that no worker ends on one."""
    for item in items:
        if item.path.is_relative_to(ROOT / "tests" / "unit") and not item.get_closest_marker("slow"):
            item.add_marker("quick")
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def pytest_collection_finish():
    gc.freeze()  # or each search for cycles would walk every test and library again


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """New folders. `mktemp` would list all the earlier ones each time."""
    parent = tmp_path_factory.mktemp("homes")
    return (parent / str(number) for number in itertools.count())


@pytest.fixture(autouse=True)
def home(homes, monkeypatch):
    """Every test has its own CLUSTER_HOME and no server but those that it starts."""
    (folder := next(homes)).mkdir()
    monkeypatch.setenv("CLUSTER_HOME", str(folder))
    monkeypatch.delenv("RQ_REDIS_URL", raising=False)
    # Workers can then import the task functions that tests define.
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]))
    yield folder
    if (folder / "server").exists():
        PrivateServer(folder / "server").stop()


@pytest.fixture
def shell(tmp_path, request):
    """`shell.run("submit", "d")` runs the CLI in `tmp_path`; `shell.cluster(...)` starts it."""
    native.load_all()  # compiled before any test waits on a process
    shell = Shell(tmp_path, fresh=request.config.getoption("fresh") or "fresh" in request.keywords)
    yield shell
    shell.close()


@pytest.fixture
def server(shell):
    """A real Redis: `server.url`, `server.redis`, and `server.worker(stock=...)` to add a worker."""
    return RedisServer(shell)


@pytest.fixture
def bucket(monkeypatch):
    """The URL of a new, empty bucket on a local S3 server, to which this process and those that it starts are led."""
    import boto3

    with moto_server() as endpoint:
        for name, value in environment(endpoint).items():
            monkeypatch.setenv(name, value)
        boto3.Session().client("s3").create_bucket(Bucket=(name := f"b{os.urandom(4).hex()}"))
        yield f"s3://{name}"
