"""JSON lines: compressed, with values of mixed types, and with far more fields than text."""

import resource
import statistics
import time
from functools import partial

from benchmarks.corpora import files
from benchmarks.counting import ALNUM, peer, submit
from benchmarks.harness import Bench, Case, warm
from benchmarks.outcome import Outcome, Timing
from cluster.inputs.compression import decompressed

FIELDS = {"chats": ("--field", "messages.content"), "posts": ()}
SHARE = 0.25  # of the prose, for those two


def cpu_seconds(bench: Bench, *arguments: object) -> float:
    """The median CPU time of a command that runs in one process."""

    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        bench.cluster(*map(str, arguments), "--local")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return statistics.median(once() for _ in range(bench.repeats))


def cost_of_json(command: str, bench: Bench) -> Outcome:
    """The CPU time that .jsonl.zst takes beyond the plain text and decompressing, for each gigabyte of JSON."""
    corpus, plain, size, unpacking = bench.corpora["jsonl-zst"], bench.corpora["prose"], 0, 0.0
    warm(plain)
    for path in files(corpus):
        packed, began = path.read_bytes(), time.process_time()
        size += sum(map(len, decompressed(iter([packed]), "zstd", 1 << 20)))
        unpacking += time.process_time() - began
    ours, text = (cpu_seconds(bench, command, each) for each in (corpus, plain))
    timings = [Timing("cluster, CPU", ours), Timing("the plain text, CPU", text), Timing("decompressing", unpacking)]
    extra = (ours - text - unpacking) / size * 1e9
    return Outcome(extra, "s of CPU a GB", at_most=0.8, timings=timings, input_bytes=warm(corpus))


def beside_one_type(name: str, bench: Bench) -> Outcome:
    mixed, uniform = (bench.corpora.scaled(SHARE)[each] for each in (f"{name}-mixed", name))
    warm(uniform)
    rival = submit(uniform, *ALNUM, *FIELDS[name], name="with one type")
    return bench.afresh().compare(mixed, submit(mixed, *ALNUM, *FIELDS[name]), [rival], within=1.25)


def beside_peers(name: str, tools: tuple[str, ...], bench: Bench) -> Outcome:
    corpus = bench.corpora.scaled(SHARE)[name]
    ours = submit(corpus, *ALNUM, *FIELDS[name.removesuffix("-mixed")])
    return bench.compare(corpus, ours, [peer(tool, "words", corpus) for tool in tools], faster=2, race=True)


CASES = [
    Case("records/words", "All words of .jsonl.zst, beyond its parts", partial(cost_of_json, "submit")),
    Case("records/stats", "stats of .jsonl.zst, beyond its parts", partial(cost_of_json, "stats")),
    Case("records/chat-types", "Chats that mix strings, lists and objects", partial(beside_one_type, "chats")),
    Case("records/post-types", "Short records whose many fields vary in type", partial(beside_one_type, "posts")),
    # Polars gives each field one type, so it can't read those chats.
    Case("records/chats", "All words of such chats", partial(beside_peers, "chats-mixed", ("ClickHouse", "DuckDB"))),
    Case(
        "records/posts",
        "All words of short records with many other fields",
        partial(beside_peers, "posts", ("ClickHouse", "Polars", "DuckDB")),
    ),
]
