"""`cluster stats` beside a count and beside other tools, and `cluster.matrix` beside scikit-learn."""

from dataclasses import replace
from functools import partial

from benchmarks.counting import ALNUM, submit
from benchmarks.harness import CLUSTER, Bench, Case, Entrant, python
from benchmarks.outcome import Outcome


def beside_the_count(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    count = replace(submit(corpus, "--top", "10", name="submit --top 10"), other_work=True)
    return bench.afresh().compare(corpus, Entrant("cluster", (CLUSTER, "stats", corpus)), [count], faster=1)


def beside_peers(bench: Bench) -> Outcome:
    corpus = bench.corpora["jsonl"]
    tools = ("Polars", "ClickHouse", "DuckDB")
    rivals = [Entrant(tool, python("benchmarks.peers.profiles", tool.lower(), corpus)) for tool in tools]
    shortcut = Entrant("ClickHouse tokens()", python("benchmarks.peers.profiles", "tokens", corpus), other_work=True)
    ours = Entrant("cluster", (CLUSTER, "stats", corpus, *ALNUM))
    return bench.compare(corpus, ours, rivals, beside=[shortcut], faster=2.5, race=True)


def matrix(bench: Bench) -> Outcome:
    corpus = replace(bench.corpora, scale=bench.corpora.scale / 4)["jsonl"]
    ours, theirs = (python("benchmarks.peers.matrices", tool, corpus) for tool in ("cluster", "sklearn"))
    return bench.compare(corpus, Entrant("cluster", ours), [Entrant("CountVectorizer", theirs)], faster=10)


CASES = [
    *(
        Case(f"profiles/count-{text}", f"stats of {text} beside counting its words", partial(beside_the_count, text))
        for text in ("jsonl", "prose")
    ),
    Case("profiles/peers", "stats of JSON lines, from nothing", beside_peers),
    Case("profiles/matrix", "A document-term matrix of 300 MB of JSON lines", matrix),
]
