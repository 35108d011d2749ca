"""Commands on a job that an earlier command started."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cluster import api
from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.cli.submit import deliver
from cluster.errors import UsageError
from cluster.model import JobKind
from cluster.options import Placement

if TYPE_CHECKING:
    from cluster.runtime.remote import RemoteJob


def wait(
    job: o.Job,
    output: o.Output = None,
    name: o.Name = None,
    replace: o.Replace = False,
    url: o.Url = None,
    queue: o.Queue = "default",
    workers: o.Workers = None,
    verbose: o.Verbose = False,
) -> None:
    """Wait for a job, and print its result."""
    with Progress(verbose) as progress, api.attach(job, Placement(url, queue, workers), progress) as attached:
        _collect(attached, progress, output, name, replace)


def resume(
    job: o.Job,
    output: o.Output = None,
    name: o.Name = None,
    replace: o.Replace = False,
    url: o.Url = None,
    queue: o.Queue = "default",
    workers: o.Workers = None,
    verbose: o.Verbose = False,
) -> None:
    """Go on with a stopped or failed job, and print its result.

    Finished tasks are not done again, unless their files have changed.
    """
    with Progress(verbose) as progress, api.attach(job, Placement(url, queue, workers), progress) as attached:
        api.resume(attached)
        _collect(attached, progress, output, name, replace)


def cancel(job: o.Job, url: o.Url = None, queue: o.Queue = "default") -> None:
    """Stop a job, and free what it holds on the server."""
    with api.attach(job, Placement(url, queue), Progress()) as attached:
        api.cancel(attached)
        status = attached.store.status()
    say(f"job {job} is {status.state if status else 'gone'}, and holds nothing more on the server")


def _collect(job: RemoteJob, progress: Progress, output: str | None, name: str | None, replace: bool) -> None:
    if job.plan.kind is JobKind.COUNT:
        deliver(api.wait(job, progress, output, name, replace), output)
        return
    if name is not None:
        raise UsageError(f"job {job.id} is a graph, and only counts can be stored; use -o")
    from cluster.cli import graph

    graph.collect(job, output, progress)
