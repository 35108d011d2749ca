"""Commands for the private server, workers, masters and the dashboard."""

import logging
from importlib.util import find_spec
from typing import Annotated

from cluster import api
from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.errors import ClusterError
from cluster.options import Placement
from cluster.output.figures import counted

EXTRA = ("jinja2", "starlette", "uvicorn")


def up(
    workers: Annotated[int | None, o.Option("--workers", "-w", metavar="N", help="Default: one per core.")] = None,
    listen: Annotated[
        str | None,
        o.Option("--listen", metavar="HOST:PORT", help="Let other machines join, with a generated password."),
    ] = None,
    server_memory: Annotated[
        str | None, o.Option("--server-memory", metavar="SIZE", help="Redis's cap (default: a third of the machine).")
    ] = None,
) -> None:
    """Keep a private server and local workers running.

    \b
    cluster up -w 4
    cluster up --listen 0.0.0.0:6400
    """
    state = api.up(Progress(), workers, listen, server_memory)
    say(f"the private server is up with {counted(state.workers, 'worker')}; `cluster down` stops it")
    if state.listen:
        say("Run this on each other machine. Whoever has the password can run code on all of them.")
        print(f"RQ_REDIS_URL={api.join_url(state)} cluster worker")


def down() -> None:
    """Stop the private server and its workers.

    \b
    cluster down
    """
    dropped = api.down()
    if dropped is None:
        say("the private server is not running")
    else:
        say("the private server is down" + (f"; {counted(dropped, 'uncollected job')} went with it" if dropped else ""))


def scale(workers: Annotated[int, o.Argument(metavar="N", help="The number of local workers.")]) -> None:
    """Grow or shrink the private server's pool, even while jobs run.

    \b
    cluster scale 8
    """
    api.scale(workers)
    say(f"the pool has {counted(workers, 'worker')}")


def worker(
    url: o.Url = None,
    queue: o.Queue = "default",
    workers: Annotated[int | None, o.Option("--workers", "-w", metavar="N", help="Run N workers (default: 1).")] = None,
    idle_exit: Annotated[
        int | None, o.Option("--idle-exit", metavar="SECONDS", help="Exit after this long without a task.")
    ] = None,
    verbose: o.Verbose = False,
) -> None:
    """Run tasks from a server, in the foreground.

    \b
    cluster worker --url redis://host:6379 -w 8
    """
    _log_to_stderr()
    api.run_worker(Placement(url, queue, workers), idle_exit, verbose)


def master(url: o.Url = None, queue: o.Queue = "default") -> None:
    """Requeue dead workers' tasks, in the foreground.

    Needed only where all workers are stock `rq worker` processes and nobody waits for the job. It serves every queue.

    \b
    cluster master --url redis://host:6379
    """
    _log_to_stderr()
    api.run_master(Placement(url, queue))


def _log_to_stderr() -> None:
    log = logging.getLogger("cluster")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)


def dashboard(
    port: Annotated[int, o.Option("--port", metavar="N", help="Default: a new free one at each start.")] = 0,
    host: Annotated[
        str, o.Option("--host", metavar="ADDRESS", help="Listen here (default: 127.0.0.1, for this machine only).")
    ] = "127.0.0.1",
    url: o.Url = None,
    queue: o.Queue = "default",
    workers: o.Workers = None,
) -> None:
    """Run, watch and explore counts in a browser.

    Prints a link, which holds the token that every request needs.

    \b
    cluster dashboard --port 8000
    """
    if not all(map(find_spec, EXTRA)):
        raise ClusterError("the dashboard is an extra; in the project's folder, run: pip install '.[dashboard]'")
    placement = Placement(url, queue, workers)
    from cluster.dashboard.serving import serve

    serve(placement, host, port, Progress())
