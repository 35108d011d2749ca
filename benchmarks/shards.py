"""The headline: the command that users type, on compressed JSON lines, Parquet and plain text."""

from dataclasses import replace
from functools import partial

from benchmarks.counting import ALNUM, JOBS, shortcut, submit, two_step
from benchmarks.harness import Bench, Case, Entrant
from benchmarks.outcome import Outcome

SHAPES = {"jsonl-zst": 2.5, "jsonl-gz": 2.5, "parquet": 2.5, "prose": 3.5}  # times as fast as the best query


def words(shape: str, bench: Bench) -> Outcome:
    """No peer can express the default rule, so the answers are compared under `alnum`, and both times are shown."""
    corpus = bench.corpora[shape]
    typed = replace(submit(corpus, name="the default rule"), other_work=True)
    return bench.compare(corpus, submit(corpus, *ALNUM), [two_step(corpus)], beside=[typed], faster=SHAPES[shape])


def beside_our_own(options: tuple[str, ...], others: tuple[str, ...], within: float, bench: Bench) -> Outcome:
    corpus = bench.corpora["jsonl-zst"]
    other = replace(submit(corpus, *others, name=" ".join(others) or "all words"), other_work=True)
    return bench.afresh().compare(corpus, submit(corpus, *options), [other], within=within)


def pairs(bench: Bench) -> Outcome:
    corpus = bench.corpora["jsonl-zst"]
    return bench.compare(corpus, submit(corpus, *JOBS["pairs"]), [shortcut("pairs", corpus)], faster=2.5)


def overhead(bench: Bench) -> Outcome:
    corpus = bench.corpora["prose"]
    local: Entrant = submit(corpus, *ALNUM, "--local", name="--local")
    outcome = bench.afresh().compare(corpus, submit(corpus, *ALNUM), beside=[local])
    if outcome.broken:
        return outcome
    ours, in_process = (timing.seconds for timing in outcome.timings)
    return replace(outcome, figure=ours - in_process, unit="s", at_most=0.3)


TOP = ("--top", "100")
_OURS = {
    "rule": ("The default rule beside alnum", (), ALNUM, 1.15),
    "rule-phrases": ("The same for top trigrams", ("--ngram", "3", *TOP), ("--ngram", "3", *TOP, *ALNUM), 1.15),
    "top-2": ("Top pairs beside all words", ("--ngram", "2", *TOP), (), 1.5),
    "top-10": ("Top 10-grams beside all words", ("--ngram", "10", *TOP), (), 1.5),
    "boilerplate": ("The same with --min-documents 2", ("--ngram", "10", "--min-documents", "2", *TOP), (), 1.75),
}
CASES = [
    *(Case(f"shards/{shape}", f"All words of {shape}", partial(words, shape)) for shape in SHAPES),
    *(Case(f"shards/{name}", title, partial(beside_our_own, *rest)) for name, (title, *rest) in _OURS.items()),
    Case("shards/pairs", "Top pairs of jsonl-zst", pairs),
    Case("shards/overhead", "What Redis and RQ add to --local", overhead),
]
