"""Counts on workers in separate network namespaces, under seeded faults, and times recovery.

The status is 1 if a run fails or its output differs from a calm run's, and 2 if this machine can't make the hosts.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.chaos import seeds, sizing, text, timing
from benchmarks.chaos.faults import JOBS
from benchmarks.chaos.hosts import Broken, why_not
from cluster import config, native
from cluster.runtime import private_server

PARTS = ("runs", "recovery", "slowdown", "cost", "sizing")
say = partial(print, flush=True)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add("--runs", type=int, default=100, help="how many seeds (%(default)s)")
    add("--seed", type=int, default=0, help="the first seed (%(default)s)")
    add("--job", choices=JOBS, help="for every seed (default: they take turns)")
    add("--at-once", type=int, default=3 * config.cores(), help="runs side by side; they mostly wait (%(default)s)")
    add("--tasks", type=int, default=10_000, help="for cost (%(default)s)")
    add("--workers", type=int, help="for cost (100) and sizing (1000)")
    add("--terabytes", type=float, default=10, help="for sizing (%(default)s)")
    add("--ngram", type=int, default=1, help="for sizing (%(default)s)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}; choose from {', '.join(PARTS)}")
    if (
        min(options.runs, options.at_once, options.tasks, options.workers or 1, options.ngram) < 1
        or options.terabytes <= 0
    ):
        parser.error("--runs, --at-once, --tasks, --workers, --ngram and --terabytes must be positive")
    if reason := why_not() or (None if private_server.program() else private_server.HOW_TO_INSTALL):
        parser.exit(2, f"can't run: {reason}\n")
    return options


def run(options: argparse.Namespace, folder: Path) -> list[str]:
    """Returns what went wrong."""
    native.load_all()  # compiled once, before anything waits on a worker
    text.write(folder)
    measures = {
        "recovery": timing.recovery,
        "slowdown": timing.slowdown,
        "cost": partial(timing.cost, tasks=options.tasks, workers=options.workers or 100),
        "sizing": partial(
            sizing.size, terabytes=options.terabytes, workers=options.workers or 1000, ngram=options.ngram
        ),
    }
    faults = []
    for part in options.parts or PARTS:
        try:
            if part == "runs":
                faults += seeds.check(
                    folder, range(options.seed, options.seed + options.runs), options.at_once, say, options.job
                )
            else:
                say(measures[part](folder))
        except Broken as error:
            faults.append(f"{part}: {error}")
    return faults


def main() -> int:
    options, faults = parse(), []
    folder = Path(tempfile.mkdtemp(prefix="cluster-chaos-"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        faults = run(options, folder)
    except KeyboardInterrupt:
        return 130
    finally:
        if faults:
            print(*faults, f"The logs are in {folder}.", sep="\n", file=sys.stderr, flush=True)
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return 1 if faults else 0


if __name__ == "__main__":
    os._exit(main())  # without waiting for runs in other threads, which end with this process
