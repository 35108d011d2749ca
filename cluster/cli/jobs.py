"""Commands on a job that an earlier command started."""

from __future__ import annotations

from collections.abc import Callable

from cluster import api
from cluster.cli import options as o
from cluster.cli.delivery import deliver
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.options import Placement


def _collecting(help: str, *, resumes: bool) -> Callable[..., None]:
    """Makes a command that waits for a job and delivers its result."""

    def command(
        job: o.Job,
        output: o.Output = None,
        name: o.Name = None,
        replace: o.Replace = False,
        url: o.Url = None,
        queue: o.Queue = "default",
        workers: o.Workers = None,
        verbose: o.Verbose = False,
    ) -> None:
        with Progress(verbose) as progress, api.attach(job, Placement(url, queue, workers), progress) as attached:
            deliver(api.wait(attached, progress, output, name, replace, resumes=resumes))

    command.__doc__ = help
    return command


wait = _collecting(
    "Wait for a job, and print its result.\n\n\b\ncluster wait JOB -o words.tsv\ncluster wait JOB --name books",
    resumes=False,
)
resume = _collecting(
    "Go on with a stopped or failed job, and print its result.\n\n"
    "Finished tasks are not done again, unless their files have changed.\n\n\b\ncluster resume JOB -o words.tsv",
    resumes=True,
)


def cancel(job: o.Job, url: o.Url = None, queue: o.Queue = "default") -> None:
    """Stop a job, and free what it holds on the server.

    \b
    cluster cancel JOB
    """
    with api.attach(job, Placement(url, queue), Progress()) as attached:
        api.cancel(attached)
        status = attached.store.status()
    say(f"job {job} is {status.state if status else 'gone'}, and holds nothing more on the server")
