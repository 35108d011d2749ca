"""Counts from an S3 server on loopback that delays each answer. The server shares the cores with its clients."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import corpora
from benchmarks.counting import ALNUM, submit
from benchmarks.harness import CLUSTER, Bench, Case, Entrant, python
from benchmarks.outcome import Outcome, judge
from tests.support.stores import WebStore, environment

DELAY = 0.03
OBJECTS = 1_000_000
PREFIX = "s3://bucket/data"


@contextmanager
def serving(files: dict[str, bytes], delay: float, bench: Bench) -> Iterator[dict[str, str]]:
    with WebStore(files, delay) as store:
        yield environment(store.url) | {"AWS_ALLOW_HTTP": "true"}


def from_store(corpus: Path) -> Entrant:
    files = {f"data/{path.name}": path.read_bytes() for path in corpora.files(corpus)}
    return Entrant("cluster", (CLUSTER, "submit", PREFIX, *ALNUM), partial(serving, files, DELAY))


def beside_its_parts(text: str, bench: Bench) -> Outcome:
    """The target is set against the longer of fetching alone and the local count."""
    ours = from_store(corpus := bench.corpora[text])
    fetching = Entrant("fetching alone", python("benchmarks.peers.fetching", PREFIX), ours.place, other_work=True)
    outcome = bench.afresh().compare(corpus, ours, beside=[fetching, submit(corpus, *ALNUM, name="the local count")])
    if outcome.error:
        return outcome
    longer = max(outcome.timings[1:], key=lambda timing: timing.seconds)
    timings = [replace(timing, rival=timing is longer) for timing in outcome.timings]
    return judge(timings, outcome.input_bytes, None, 1.25)


def beside_polars(text: str, bench: Bench) -> Outcome:
    """DuckDB would have to download an extension to read S3."""
    ours = from_store(corpus := bench.corpora[text])
    polars = Entrant("Polars", python("benchmarks.peers.with_polars", "words", corpus, PREFIX), ours.place)
    return bench.afresh().compare(corpus, ours, [polars], faster=2)


def planning(bench: Bench) -> Outcome:
    names = (f"data/{number // 1000:04}/{number:07}.txt" for number in range(int(OBJECTS * bench.corpora.scale)))
    place = partial(serving, dict.fromkeys(names, bytes(10_000)), 0)
    timing, _ = bench.time(Entrant("cluster", python("benchmarks.peers.planning", PREFIX), place))
    return judge([timing], 0, None, None)


CASES = [
    *(
        Case(f"remote/{text}{suffix}", f"All words of {text} in S3, 30 ms away, beside {title}", partial(run, text))
        for text in ("prose", "parquet")
        for suffix, title, run in [("", "its parts", beside_its_parts), ("-polars", "Polars", beside_polars)]
    ),
    Case("remote/planning", "List a million objects in S3, and make their plan", planning),
]
