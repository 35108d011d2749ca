"""The command `cluster status`, which lists a server's workers and jobs."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

from cluster import api
from cluster.cli import options as o
from cluster.model import JobState, JobStatus, StageStatus
from cluster.options import Placement
from cluster.output import harmless
from cluster.output.figures import counted, seconds_text
from cluster.output.terminal import columns

LISTED_JOBS = 10
LISTED_RETRIES = 5


def status(
    job: Annotated[
        str | None, o.Argument(metavar="[JOB]", help="Show only this job, with all its retries and any traceback.")
    ] = None,
    as_json: o.Json = False,
    url: o.Url = None,
    queue: o.Queue = "default",
) -> None:
    """Show workers with their heartbeats, and jobs with their stages and retries.

    \b
    cluster status
    cluster status --url redis://host:6379 --json
    """
    seen = api.status(Placement(url, queue), job)
    if as_json:
        print(json.dumps(asdict(seen), indent=2))
    elif seen.server is None:
        print("No server is running. `cluster submit` starts one for itself, and `cluster up` keeps one.")
    else:
        print(harmless("\n".join([*_workers(seen), "", *_jobs(seen.jobs, whole=job is not None)])))


def _workers(seen: api.Status) -> list[str]:
    rows = [
        [w.name, w.host, str(w.pid), f"{seconds_text(w.heartbeat)} ago", w.task or "idle" if w.alive else "DEAD"]
        for w in seen.workers
    ]
    heading = f"{counted(sum(worker.alive for worker in seen.workers), 'worker')} on {seen.server}"
    return [heading, *(_aligned([["NAME", "HOST", "PID", "HEARTBEAT", "TASK"], *rows]) if rows else [])]


def _jobs(jobs: Sequence[JobStatus], *, whole: bool) -> list[str]:
    shown = [job for place, job in enumerate(jobs) if place < LISTED_JOBS or job.state is JobState.RUNNING]
    lines = [] if jobs else ["No jobs."]
    for job in shown:
        state = "done, not collected" if job.awaits_collection else job.state
        lines.append(f"job {job.id}  {state}  {seconds_text(job.seconds)}  {job.title}")
        lines += [f"  {job.settings and job.settings + '; '}for {job.destination}"] if job.destination else []
        lines += _aligned([_stage(stage) for stage in job.stages])
        for retry in job.retries if whole else job.retries[-LISTED_RETRIES:]:
            where = f" on {retry.worker}" if retry.worker else ""
            lines.append(f"  retried {retry.stage} {retry.task + 1}{where}: {retry.cause}")
        if job.refused:
            lines.append(f"  refused {counted(job.refused, 'file')}")
        lines += [f"  {line}" for line in [*job.notices, *(f"error: {job.error}".splitlines() if job.error else [])]]
        if job.traceback and whole:
            lines += ["  the latest crash:", *(f"    {line}" for line in job.traceback.split("\n"))]
    if len(jobs) > len(shown):
        lines.append(f"and {counted(len(jobs) - len(shown), 'older job')}; --json lists them")
    return lines


def _stage(stage: StageStatus) -> list[str]:
    running = f"{stage.running} running" if stage.running else ""
    return [stage.name, f"{stage.done:,}/{stage.tasks:,} done", counted(stage.attempts, "attempt"), running]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"  {line}" for line in columns(rows)]
