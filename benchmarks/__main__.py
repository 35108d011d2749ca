"""Runs cluster and its peers as whole processes on the same text, and checks that their answers agree.

The status is 1 if answers differ or a case fails. A missed target is reported, and leaves the status 0.
"""

import argparse
import compileall
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path

import cluster
from benchmarks import (
    cleaning,
    counting,
    dashboard,
    document_counts,
    filters,
    finding,
    formatted,
    graphs,
    in_python,
    models,
    one_file,
    phases,
    phrases,
    profiles,
    records,
    remote,
    report,
    scores,
    shards,
    shuffle,
    stored,
    training,
)
from benchmarks.corpora import Corpora, default_folder
from benchmarks.debian import Unavailable
from benchmarks.harness import Bench, Case
from benchmarks.outcome import Outcome
from cluster.config import cores

CASES = [
    *shards.CASES,
    *counting.CASES,
    *formatted.CASES,
    *document_counts.CASES,
    *filters.CASES,
    *records.CASES,
    *one_file.CASES,
    *phrases.CASES,
    *finding.CASES,
    *cleaning.CASES,
    *shuffle.CASES,
    *remote.CASES,
    *models.CASES,
    *training.CASES,
    *profiles.CASES,
    *in_python.CASES,
    *phases.CASES,
    *stored.CASES,
    *scores.CASES,
    *dashboard.CASES,
    *graphs.CASES,
]
# What users would choose us for. These run by default, in about a quarter of an hour.
MAIN = [
    "shards",
    "filters/where",
    "profiles/peers",
    "profiles/matrix",
    "document-counts/peers",
    "find/phrases",
    "find/overlap",
    "models/gpt2",
    "clean/exact",
    "clean/near",
    "training/gigabpe",
    "small/from-nothing",
]
TOOLS = ("cluster-count", "polars", "chdb", "duckdb", "dask", "pyspark", "pyarrow", "rq")


def choose(cases: list[Case], wanted: list[str]) -> list[Case]:
    """The cases of these suites, names or globs; with none, the main ones."""
    chosen = {}
    for pattern in wanted or MAIN:
        matches = {
            case.name: case for case in cases if fnmatch(case.name, pattern) or fnmatch(case.name, f"{pattern}/*")
        }
        if not matches:
            raise SystemExit(f"No suite or case is called {pattern}; --list shows them.")
        chosen |= matches
    return list(chosen.values())


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="suites, cases or globs (default: the main cases)")
    add("--all", action="store_true", help="every case but those of 10 GB; it takes hours")
    add("--list", action="store_true", help="show the cases")
    add("--scale", type=float, default=1.0, help="the share of each corpus to use; the targets are for 1")
    add("--held-out", action="store_true", help="in place of the prose, a text that nothing is tuned on")
    add("--repeats", type=int, default=3, help="runs of each command, fewer of a slow one; the median counts")
    add("--limit", type=float, default=120, help="seconds after which a run is stopped")
    add("--corpora", type=Path, default=default_folder(), help="where text is kept ($CLUSTER_CORPORA, or %(default)s)")
    add("--json", type=Path, default=Path("build/bench.json"), help="where results go (%(default)s)")
    options = parser.parse_args()
    if not 0.001 <= options.scale <= 1 or options.repeats < 1 or options.limit <= 0:
        parser.error("--scale must be from 0.001 to 1, and --repeats and --limit above 0")
    return options


def describe(bench: Bench) -> dict:
    installed = {each.name: each.version for each in metadata.distributions()}
    versions = {tool: installed[tool] for tool in TOOLS if tool in installed}
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    machine = {"machine": platform.machine(), "cores": cores(), "memory": memory, "load_before": os.getloadavg()[0]}
    settings = {"date": time.strftime("%Y-%m-%d"), "scale": bench.corpora.scale, "repeats": bench.repeats}
    return machine | settings | {"python": platform.python_version(), "versions": versions}


def warm_up(bench: Bench) -> None:
    """Compiles our kernels and brings each peer's code into the page cache, so that no case pays for it."""
    compileall.compile_dir(Path(cluster.__file__).parent, quiet=1)  # as pip has done for the peers
    sample = bench.corpora["sample"]
    for options in (counting.JOBS["words"], counting.JOBS["pairs"], counting.JOBS["chars"]):
        with suppress(RuntimeError):  # the cases will report it
            bench.cluster("submit", sample, "--local", *options)
    for peer in counting.peers("words", sample):
        subprocess.run(peer.command, env=bench.environment, capture_output=True)


def main() -> int:
    options = parse()
    if options.list:
        print("\n".join(f"{case.name:<26}{case.title}" for case in CASES))
        return 0
    every = [case for case in CASES if not case.name.startswith("huge/")]
    cases, results = every if options.all else choose(CASES, options.names), []
    if sys.platform != "linux":
        raise SystemExit("The benchmark reads /proc and Debian's packages: run it on Debian 12, or in its container.")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        corpora = Corpora(options.corpora.absolute(), options.scale, options.held_out)
        bench = Bench(corpora, Path(scratch).resolve(), options.repeats, options.limit)
        setup = describe(bench)
        warm_up(bench)
        for case in cases:
            try:
                outcome = case.run(bench)
            except (RuntimeError, OSError, subprocess.TimeoutExpired) as error:
                outcome = Outcome(None, "", error=str(error))
            results.append(report.Result(case.name, case.title, outcome))
            print(report.details(results[-1]), flush=True)
            options.json.write_text(report.to_json(setup, results))
    print(*map(report.summary, results), f"\nWritten to {options.json}", sep="\n")
    return int(any(result.outcome.broken for result in results))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and workers are stopped too
    try:
        sys.exit(main())
    except Unavailable as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
