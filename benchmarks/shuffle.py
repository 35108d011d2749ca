"""Counts whose partial results outgrow the server, or are divided very finely."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from benchmarks import places
from benchmarks.corpora import MB
from benchmarks.counting import BUDGET_MIB, INTERPRETER_MB, submit
from benchmarks.harness import Bench, Case
from benchmarks.outcome import Outcome
from cluster.broker.connection import client
from cluster.config import MIB
from cluster.runtime.private_server import PrivateServer

RANKING = ("--ngram", "3", "--memory", f"{BUDGET_MIB}M")


@cache
def on_a_small_server(bench: Bench) -> Outcome:
    corpus, peaks = bench.corpora.scaled(0.25)["prose"], []

    @contextmanager
    def large(bench: Bench) -> Iterator[dict[str, str]]:
        with places.workers_up(bench) as variables:
            yield variables
            state = PrivateServer(bench.scratch / "home" / "server").state()
            assert state
            peaks.append(client(state.url).info("memory")["used_memory_peak"])

    @contextmanager
    def small(bench: Bench) -> Iterator[dict[str, str]]:
        # The peak holds the reducers' runs too, which are no larger than the shuffle.
        bench.cluster("up", "--server-memory", str(max(peaks[0] // 20, 8 * MIB)))
        with places.workers_up(bench) as variables:
            yield variables
            if any("(pass " in job["title"] for job in json.loads(bench.cluster("status", "--json"))["jobs"]):
                raise RuntimeError("the count took several reads")

    roomy = submit(corpus, *RANKING, name="on a large server", place=large)
    bench.time(roomy)
    return bench.compare(corpus, submit(corpus, *RANKING, place=small), [roomy], within=1.3)


def within_budget(bench: Bench) -> Outcome:
    outcome = on_a_small_server(bench)
    if outcome.broken:
        return outcome
    peak, bound = outcome.timings[0].memory["worker"] / MB, round(BUDGET_MIB * MIB / MB) + INTERPRETER_MB
    return replace(outcome, figure=peak, unit="MB", at_most=bound)


def finely_divided(bench: Bench) -> Outcome:
    """Both jobs have about as many tasks, so the figure shows what the pairs of them cost."""
    corpus = bench.corpora.scaled(0.02)["prose"]
    ours = submit(corpus, "-m", "1000", "-r", "1000", place=places.workers_up)
    rival = submit(corpus, "-m", "2000", "-r", "1", name="2,000 maps and a reducer", place=places.workers_up)
    return bench.compare(corpus, ours, [rival], within=1.3)


CASES = [
    Case("shuffle/scratch", "All triples, on a server with a tenth of their shuffle or less", on_a_small_server),
    Case("shuffle/budget", f"A worker's peak in that job, given {INTERPRETER_MB} MB for Python", within_budget),
    Case("shuffle/blobs", "1,000 maps and 1,000 reducers", finely_divided),
]
