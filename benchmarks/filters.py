"""Choosing and grouping records, and taking each line for one."""

from functools import partial

from benchmarks.counting import ALNUM, race, submit
from benchmarks.harness import Bench, Case
from benchmarks.outcome import Outcome


def beside_plain_text(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    ours, rival = submit(corpus, *ALNUM, "--as", "lines"), submit(corpus, *ALNUM, name="as plain text")
    return bench.afresh().compare(corpus, ours, [rival], within=1.2)


CASES = [
    Case("filters/where", "Words of Parquet records that meet two conditions", partial(race, "filtered", "pages", 2)),
    Case("filters/groups", "Top 10 for each host and year, on Parquet", partial(race, "hosts", "pages", 2, share=0.25)),
    Case("filters/lines", "All words of prose with --as lines", partial(beside_plain_text, "prose")),
]
