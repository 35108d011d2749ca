"""Crawls, web pages and PDFs, beside a script that calls the same libraries in one process."""

from functools import partial

from benchmarks.counting import ALNUM, submit
from benchmarks.harness import Bench, Case, Entrant, python
from benchmarks.outcome import Outcome


def beside_a_script(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    script = Entrant("a plain script", python("benchmarks.peers.with_libraries", text, corpus))
    return bench.compare(corpus, submit(corpus, *ALNUM, "--workers", "2"), [script], faster=1.7)


CASES = [
    Case(f"formatted/{text}", f"All words of {title}, two workers from nothing", partial(beside_a_script, text))
    for text, title in [("wet", "gzipped WET files"), ("html", "web pages"), ("pdf", "PDFs")]
]
