"""The command `cluster dashboard`, which serves the web pages."""

from importlib.util import find_spec
from typing import Annotated

from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.errors import ClusterError
from cluster.options import Placement

EXTRA = ("jinja2", "starlette", "uvicorn")


def dashboard(
    port: Annotated[int | None, o.Option("--port", metavar="N", help="Default: 8642, or any free one.")] = None,
    host: Annotated[
        str, o.Option("--host", metavar="ADDRESS", help="Listen here (default: 127.0.0.1, for this machine only).")
    ] = "127.0.0.1",
    url: o.Url = None,
    queue: o.Queue = "default",
    workers: o.Workers = None,
) -> None:
    """Run, watch and explore counts in a browser.

    Prints a link, which holds the token that every request needs.
    """
    if not all(map(find_spec, EXTRA)):
        raise ClusterError("the dashboard is an extra; in the project's folder, run: pip install '.[dashboard]'")
    placement = Placement(url, queue, workers)
    from cluster.dashboard.serving import serve

    serve(placement, host, port, Progress(), _announce)


def _announce(link: str) -> None:
    say("the dashboard is at this link; Ctrl-C ends it")
    print(link, flush=True)
