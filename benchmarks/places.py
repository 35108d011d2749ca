"""What is already running when the clock starts. Each place stops all that it started."""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import CLUSTER, PROGRAMS, Bench
from cluster.config import cores


def wait_until(condition: Callable[[], object], what: str, limit: float, pause: float = 0.05) -> None:
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"waited {limit:g} s for {what}")
        time.sleep(pause)


@contextmanager
def background(bench: Bench, command: Sequence[str | Path]) -> Iterator[subprocess.Popen]:
    with bench.new_path().open("wb") as log:
        process = subprocess.Popen(command, cwd=bench.scratch, env=bench.environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def _up(workers: int, bench: Bench) -> Iterator[dict[str, str]]:
    try:
        bench.cluster("up", "-w", str(workers))
        bench.cluster("submit", bench.corpora["sample"])  # `up` may return before the workers are ready
        yield {}
    finally:
        bench.cluster("down")


@contextmanager
def _own_server(worker: Callable[[Bench], Sequence[str | Path]], bench: Bench) -> Iterator[dict[str, str]]:
    """A server such as a user would run, with a worker for each core."""
    import redis
    import rq

    socket = bench.new_path()
    url = f"unix://{socket}"
    program = shutil.which("redis-server") or shutil.which("valkey-server") or "redis-server"
    with ExitStack() as running:
        running.enter_context(background(bench, [program, "--port", "0", "--unixsocket", socket, "--save", ""]))
        wait_until(socket.exists, "the server", 10)
        for _ in range(cores()):
            running.enter_context(background(bench, [*worker(bench), "--url", url]))
        connection = running.enter_context(redis.Redis.from_url(url))
        wait_until(lambda: rq.Worker.count(connection) >= cores(), "the workers", 30)
        yield {"RQ_REDIS_URL": url}


OUR_WORKER = (CLUSTER, "worker", "-w", "1")
STOCK_WORKER = (PROGRAMS / "rq", "worker")


def _blind_worker(bench: Bench) -> Sequence[str | Path]:
    """A worker in a mount namespace of its own, where the corpora's folder is empty."""
    hide = 'mount -t tmpfs none "$0" && exec "$@"'
    return ("unshare", "--map-root-user", "--mount", "sh", "-c", hide, bench.corpora.folder, *OUR_WORKER)


workers_up = partial(_up, cores())
one_worker = partial(_up, 1)
two_workers = workers_up if cores() == 2 else partial(_up, 2)
our_workers = partial(_own_server, lambda _: OUR_WORKER)
bare_stock_workers = partial(_own_server, lambda _: STOCK_WORKER)
advised_stock_workers = partial(_own_server, lambda _: (*STOCK_WORKER, "-w", "cluster.worker.Worker"))
blind_workers = partial(_own_server, _blind_worker)
