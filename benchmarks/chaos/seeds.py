"""Runs seeds side by side, and holds each against a calm run."""

import hashlib
import subprocess
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.chaos import trial
from benchmarks.chaos.faults import JOBS, job_of
from benchmarks.chaos.hosts import Broken, isolated
from benchmarks.chaos.rig import CLUSTER

LOST = "attempts lost with their heartbeat"


def check(
    folder: Path, seeds: Sequence[int], at_once: int, say: Callable[[str], None], only: str | None = None
) -> list[str]:
    """Returns what went wrong. With `only`, every seed runs that job."""
    job_at = {seed: only or job_of(seed) for seed in seeds}
    jobs = sorted(set(job_at.values()))
    faults, totals, losing = list[str](), Counter[str](), 0
    pool = ThreadPoolExecutor(at_once)
    try:
        calm_runs = {job: pool.submit(_calm_digest, folder, job) for job in jobs}
        runs = {seed: pool.submit(isolated, trial.count, str(folder), job_at[seed], seed) for seed in seeds}
        calm = {job: run.result() for job, run in calm_runs.items()}
        for seed, run in runs.items():
            try:
                outcome = run.result()
                if outcome["digest"] != calm[job_at[seed]]:
                    raise Broken("its output differs from the calm run's")
            except Broken as error:
                faults.append(f"seed {seed}: {error}")
                say(f"FAILED {faults[-1]}")
                continue
            lost = outcome["figures"].get(LOST, 0)
            totals.update(outcome["figures"])
            losing += bool(lost)
            struck = ", ".join(outcome["struck"])
            say(f"seed {seed:3} {job_at[seed]:7} identical, {outcome['seconds']:2.0f} s, {lost} lost: {struck}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    say(f"\n{len(seeds) - len(faults)} of {len(seeds)} runs were identical to a calm one; {losing} lost an attempt.")
    for name, amount in sorted(totals.items()):
        say(f"{amount:6,} {name}")
    if not faults and 2 * losing < len(seeds):
        faults.append("most runs lost no attempt, so they show nothing")
    return faults


def _calm_digest(folder: Path, job: str) -> str:
    """Also held against a count in one process, or an impostor's words would pass if every run counted them."""
    digest = isolated(trial.count, str(folder), job, None)["digest"]
    copy = folder / f"alone-{job}"
    command = ["clean", "--to", str(copy)] if job == "clean" else ["submit"]
    alone = subprocess.run(
        [CLUSTER, *command, folder / "input", *JOBS[job], "--local"], capture_output=True, check=True
    )
    output = alone.stdout + (trial.content_of(copy) if job == "clean" else b"")
    if not alone.stdout or digest != hashlib.sha256(output).hexdigest():
        raise Broken(f"the calm run of {job} differs from a count in one process")
    return digest
