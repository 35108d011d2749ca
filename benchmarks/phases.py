"""Where the time of a word count goes: the steps of its plan, run one after the other on one core."""

import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks import places
from benchmarks.counting import ALNUM, submit
from benchmarks.harness import CLUSTER, Bench, Case, warm
from benchmarks.outcome import Outcome, Timing
from cluster import arrow, native
from cluster.broker.connection import client
from cluster.config import DEFAULT_MEMORY, cores
from cluster.counts.job import CountJob
from cluster.counts.plan import plan_count
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems.growing import open_here
from cluster.inputs.texts import read_texts
from cluster.model import Task
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.output import write_tsv
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts
from cluster.ranking.shuffle import decode, encode, scatter
from cluster.ranking.summing import merge, rank_partition
from cluster.runtime.private_server import PrivateServer
from cluster.tasks.context import Context
from cluster.text import token_counts
from cluster.text.counting import TextCounter

RULE = Rule(tokens="alnum")
PHASES = ("start and stop", "plan", "read", "scan", "table", "shuffle", "sum", "sort", "merge", "write")


class Reader(Context):
    open = staticmethod(open_here)  # type: ignore[assignment]


class Partial(TextCounter):
    """Does only the first part of the work with each block."""

    def __init__(self, use: Callable[[memoryview], object]) -> None:
        super().__init__(RULE, grouped=False, memory=DEFAULT_MEMORY, emit=print)
        self._use = use

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        self._use(memoryview(data))

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        self._use(memoryview(data))


def scan(block: memoryview) -> None:
    token_counts(arrow.from_buffers(block, np.array([0, block.nbytes], np.int64)), RULE.tokens)


def feed(task: Task, counter: TextCounter) -> None:
    read_texts(Reader("", (0, 0), task, None, ()), Reading(), counter)
    counter.finish()


def phases(text: str, bench: Bench) -> Outcome:
    corpus, empty, seconds = bench.corpora[text], bench.new_path(), defaultdict[str, float](float)
    size = warm(corpus)
    empty.write_text("word")
    seconds["start and stop"] = bench.time(submit(empty, *ALNUM))[0].seconds
    native.load_all()

    @contextmanager
    def timed(phase: str, part_of: str = "") -> Iterator[None]:
        """`part_of` is a later step that can't be run without this one, so this one's time is taken off it."""
        began = time.perf_counter()
        yield
        took = time.perf_counter() - began
        seconds[phase] += took
        if part_of:
            seconds[part_of] -= took

    with timed("plan"):
        mapping, reducing = plan_count(CountJob(Reading(), Sizing(), RULE, Rows()), find([corpus]).sources, cores())
    partitions = range(len(reducing.tasks))
    with (
        places.workers_up(bench),
        closing(client(PrivateServer(bench.scratch / "home" / "server").state().url)) as redis,
    ):

        def through_redis(blob: bytes | memoryview) -> pa.RecordBatch:
            redis.hset("bench", "blob", blob)
            return decode(redis.hget("bench", "blob"))

        partials: list[list[pa.RecordBatch]] = [[] for _ in partitions]
        for task in mapping.tasks:
            batches: list[pa.RecordBatch] = []
            with timed("read", "scan"):
                feed(task, Partial(len))
            with timed("scan", "table"):
                feed(task, Partial(scan))
            with timed("table"):
                feed(task, TextCounter(RULE, grouped=False, memory=DEFAULT_MEMORY, emit=batches.append))
            with timed("shuffle"):
                for partition, blob in (each for batch in batches for each in scatter(batch, len(partitions))):
                    partials[partition].append(through_redis(blob))
        runs = []
        for batches in partials:
            with timed("sum", "sort"):
                sum(map(len, Adder(DEFAULT_MEMORY).sums(map(Counts.from_arrow, batches))))
            with timed("sort"):
                run = list(rank_partition(batches, Rows(), rule=RULE, memory=DEFAULT_MEMORY).chunks)
            with timed("shuffle"):
                runs.append([through_redis(encode(chunk)) for chunk in run])
    with timed("merge"):
        ranking = list(merge(runs, Rows(), rule=RULE, grouped=False))
    with timed("write"), bench.new_path().open("wb") as file:
        write_tsv(ranking, file)

    total = sum(seconds.values())
    timings = [Timing("all steps", total), *(Timing(phase, seconds[phase]) for phase in PHASES)]
    return Outcome(total, "s", timings=timings, input_bytes=size)


def serial_part(text: str, options: tuple[str, ...], bench: Bench) -> Outcome:
    """The time in which no task runs: before the first starts, and after the last is committed."""
    corpus, runs = bench.corpora[text], []
    size, command = warm(corpus), [CLUSTER, "submit", corpus, *ALNUM, *options, "-v"]
    for _ in range(bench.repeats):
        with bench.new_path().open("wb") as output:
            began = time.perf_counter()
            with subprocess.Popen(command, env=bench.environment, stdout=output, stderr=subprocess.PIPE) as job:
                lines = [(time.perf_counter(), re.search(rb"committed after ([\d.]+) s", line)) for line in job.stderr]
            ended = time.perf_counter()
        if job.returncode:
            raise RuntimeError(f"cluster submit ended with status {job.returncode}")
        # The client is still importing when the first task starts, so it would tell of that late.
        tasks = [(heard - float(task[1]), heard) for heard, task in lines if task]
        runs.append((ended - began, min(tasks)[0] - began, ended - tasks[-1][1]))
    whole, start, end = sorted(runs)[len(runs) // 2]
    timings = [Timing("cluster", whole), Timing("start", start), Timing("merge, write and stop", end)]
    return Outcome(start + end, "s", at_most=0.3, timings=timings, input_bytes=size)


CASES = [
    *(
        Case(f"phases/{text}", f"The steps for {text}, on one core", partial(phases, text))
        for text in ("code", "prose")
    ),
    *(
        Case(f"phases/serial-{name}", f"The serial part for {title}", partial(serial_part, text, options))
        for name, title, text, options in [
            ("code", "code", "code", ()),
            ("prose", "prose", "prose", ()),
            ("many", "prose, with 64 reducers", "prose", ("-r", "64")),
        ]
    ),
]
