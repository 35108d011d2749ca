"""The cases of `cluster find`: 100,000 phrases, as many items at --overlap 13, wildcards and collocates."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.counting import ALNUM, submit
from benchmarks.harness import CLUSTER, Bench, Case, Entrant, python
from benchmarks.outcome import Outcome
from benchmarks.peers import OVERLAP

FORMS = {"phrases": ("phrases.txt", ()), "overlap": ("items.txt", ("--overlap", str(OVERLAP)))}
# An automaton takes 10 kB for each window, and the items have 2.8 million.
PEERS = {"phrases": ("ClickHouse", "Aho-Corasick"), "overlap": ("ClickHouse",)}


def ours(form: str, corpus: Path, lists: Path) -> Entrant:
    file, options = FORMS[form]
    return Entrant("cluster", (CLUSTER, "find", corpus, "--phrases", lists / file, *options, *ALNUM))


def beside_words(form: str, text: str, bench: Bench) -> Outcome:
    corpus, lists = bench.corpora[text], bench.corpora[f"lists-{text}"]
    words = replace(submit(corpus, *ALNUM, name="counting words"), other_work=True)
    return bench.afresh().compare(corpus, ours(form, corpus, lists), [words], within=1.25)


def beside_peers(form: str, bench: Bench) -> Outcome:
    """The text is in records, since the peers can't follow a phrase from one block of a large file to the next."""
    corpus, lists = bench.corpora["jsonl"], bench.corpora["lists-prose"]
    arguments = form, corpus, lists / FORMS[form][0]
    rivals = [Entrant(name, python("benchmarks.peers.finding", name, *arguments)) for name in PEERS[form]]
    return bench.compare(corpus, ours(form, corpus, lists), rivals, faster=2, race=True)


def wildcards(bench: Bench) -> Outcome:
    corpus = bench.corpora["prose"]
    starred = Entrant("cluster", (CLUSTER, "find", corpus, "-e", "free*", "-e", "*ing", "-e", "the * of"))
    plain = Entrant("no stars", (CLUSTER, "find", corpus, "-e", "free", "-e", "being", "-e", "the end of"))
    return bench.afresh().compare(corpus, starred, [replace(plain, other_work=True)], within=1.5)


def collocates(bench: Bench) -> Outcome:
    corpus = bench.corpora["prose"]
    near = Entrant("cluster", (CLUSTER, "find", corpus, "-e", "time", "--collocates", "5", "--top", "100"))
    words = replace(submit(corpus, name="counting words"), other_work=True)
    return bench.afresh().compare(corpus, near, [words], within=1.5)


TITLES = {"phrases": "100,000 phrases", "overlap": f"100,000 items at --overlap {OVERLAP}"}
CASES = [
    *(
        Case(f"find/{form}-{text}", f"{title} in {text}, beside counting its words", partial(beside_words, form, text))
        for form, title in TITLES.items()
        for text in ("prose", "code")
    ),
    *(Case(f"find/{form}", f"{title} in JSON lines", partial(beside_peers, form)) for form, title in TITLES.items()),
    Case("find/wildcards", "Three queries with stars, beside three without", wildcards),
    Case("find/collocates", "A word's collocates, beside counting all words", collocates),
]
