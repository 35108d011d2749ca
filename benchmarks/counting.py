"""The cases that count: each suite's targets are here, beside the commands that are held to them."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import places
from benchmarks.corpora import MB
from benchmarks.harness import CLUSTER, Bench, Case, Entrant, from_nothing, python, warm
from benchmarks.outcome import Outcome
from benchmarks.peers import PATTERNS, TOP, TOP_PER_AUTHOR, kind

ALNUM = ("--tokens", "alnum")
IN_LINES = (*ALNUM, "--within-lines", "--top", str(TOP))
# A peer's job, and the options of `submit` that ask for the same.
JOBS = {
    "words": ALNUM,
    "pairs": ("--ngram", "2", *IN_LINES),
    "bags": ("--bag", "3", *IN_LINES),
    "chars": ("--count", "chars"),
    "filtered": ("--where", "lang = en", "--where", "score > 0.5", *ALNUM),
    "hosts": ("--by", "url:host", "--by", "date:year", "--top", str(TOP_PER_AUTHOR), *ALNUM),
    "authors": ("--by", "author", "--top", str(TOP_PER_AUTHOR), *ALNUM),
}
BUDGET_MIB, INTERPRETER_MB = 256, 100


def submit(corpus: Path, *options: str, name: str = "cluster", place: Callable = from_nothing) -> Entrant:
    plain = ("--as", "text") if corpus.name == "tree" else ()  # or its .json files would be read as records
    return Entrant(name, (CLUSTER, "submit", corpus, *plain, *options), place)


def peer(tool: str, job: str, corpus: Path) -> Entrant:
    return Entrant(tool, python(f"benchmarks.peers.with_{tool.lower()}", job, corpus))


def peers(job: str, corpus: Path) -> list[Entrant]:
    return [peer(tool, job, corpus) for tool in ("ClickHouse", "Polars", "DuckDB")]


def shortcut(job: str, corpus: Path) -> Entrant:
    return replace(peer("ClickHouse", f"{job}-shortcut", corpus), name="ClickHouse tokens()", other_work=True)


def two_step(corpus: Path) -> Entrant:
    return replace(peer("ClickHouse", "words-two-step", corpus), name="ClickHouse in two steps")


def floor(name: str, corpus: Path) -> Entrant:
    return Entrant(name, python("benchmarks.peers.floor", corpus), other_work=True)


def words_from_nothing(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    beside = [two_step(corpus), floor("reading alone", corpus)]
    return bench.compare(corpus, submit(corpus, *ALNUM), peers("words", corpus), beside=beside, faster=8)


def beside_its_parts(bench: Bench) -> Outcome:
    """Gzipped JSON lines, beside decompressing them and counting the same text as plain files."""
    corpus, plain = bench.corpora["jsonl-gz"], submit(bench.corpora["prose"], *ALNUM, name="the plain text")
    warm(bench.corpora["prose"])
    outcome = bench.afresh().compare(
        corpus, submit(corpus, *ALNUM), beside=[floor("decompressing alone", corpus), plain]
    )
    if outcome.broken:
        return outcome
    ours, *parts = (timing.seconds for timing in outcome.timings)
    return replace(outcome, figure=ours / sum(parts), unit="x the time", at_most=1.15)


def beside_shortcut(job: str, text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    ours = submit(corpus, *JOBS[job], place=places.workers_up)
    exact = [two_step(corpus)] if job == "words" else []  # features/pairs checks the pairs
    return bench.compare(corpus, ours, [shortcut(job, corpus)], beside=exact, faster=2)


def default_rule(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    alnum = replace(submit(corpus, *ALNUM, name="--tokens alnum"), other_work=True)
    return bench.afresh().compare(corpus, submit(corpus), [alnum], within=1.25)


def default_rule_beside_peers(text: str, bench: Bench) -> Outcome:
    """The peers can't express the default rule, and run the simpler one."""
    corpus = bench.corpora[text]
    rivals = [replace(each, other_work=True) for each in peers("words", corpus)]
    return bench.compare(corpus, submit(corpus), rivals, faster=3, race=True)


def beside_icu(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    script = Entrant("ICU and Counter", python("benchmarks.peers.with_icu", corpus), other_work=True)
    return bench.compare(corpus, submit(corpus), [script], faster=2)


def pattern(name: str, text: str, bench: Bench) -> Outcome:
    """The tools' tables of Unicode differ a little, so the peers' answers are not compared."""
    corpus = bench.corpora[text]
    script = 'export LC_ALL=C; rg -oINa -e "$0" "$1" | sort -S 2G | uniq -c | sort -s -k1,1nr'
    ripgrep = Entrant("rg and sort", ("sh", "-c", script, PATTERNS[name], corpus))
    rivals = [peer("Polars", name, corpus), peer("ClickHouse", name, corpus), ripgrep]
    ours = submit(corpus, "--pattern", PATTERNS[name], "--keep-case")
    return bench.compare(corpus, ours, [replace(each, other_work=True) for each in rivals], faster=2, race=True)


def race(job: str, text: str, faster: float | None, bench: Bench, share: float = 1) -> Outcome:
    corpus = bench.corpora.scaled(share)[text]
    rivals, beside = peers(job, corpus), []
    if kind(str(corpus)) == "tree":
        rivals.reverse()  # ClickHouse is slow to open a file
    elif job == "words" and text in ("jsonl-gz", "parquet", "cyrillic", "devanagari", "chinese"):
        beside.append(two_step(corpus))
    return bench.compare(corpus, submit(corpus, *JOBS[job]), rivals, beside=beside, faster=faster, race=True)


def small(tool: str, place: Callable, faster: float, bench: Bench) -> Outcome:
    corpus = bench.corpora["sample"]
    ours, beside = submit(corpus, *ALNUM, place=place), [peer("Polars", "words", corpus)]
    return bench.compare(corpus, ours, [peer(tool, "words", corpus)], beside=beside, faster=faster)


def small_from_nothing(bench: Bench) -> Outcome:
    corpus = bench.corpora["sample"]
    beside = [submit(corpus, *ALNUM, "--local", name="--local"), peer("Polars", "words", corpus)]
    return replace(bench.compare(corpus, submit(corpus, *ALNUM), beside=beside), at_most=0.34)


def first_run(bench: Bench) -> Outcome:
    """Each run has an empty cache, and the package as pip installs it."""
    corpus, site = bench.corpora["sample"], bench.new_path()
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, Path(__file__).parents[1]]
    subprocess.run(install, check=True, capture_output=True)
    later = submit(corpus, *ALNUM, name="a later run")
    installed = ("sh", "-c", 'PYTHONPATH="$0" XDG_CACHE_HOME="$(mktemp -d "$PWD/cache.XXXXXX")" exec "$@"', site)
    outcome = bench.compare(corpus, Entrant("cluster", (*installed, *later.command)), beside=[later])
    return replace(outcome, at_most=3)


def two_places(text: str, place: Callable, other: str, other_place: Callable, bench: Bench, **target: float) -> Outcome:
    corpus = bench.corpora[text]
    ours, rival = submit(corpus, *ALNUM, place=place), submit(corpus, *ALNUM, name=other, place=other_place)
    return bench.afresh().compare(corpus, ours, [rival], **target)  # type: ignore[arg-type]


def beside_the_cli(command: Callable[[Path], tuple], bench: Bench) -> Outcome:
    corpus = bench.corpora["code"]
    ours, rival = Entrant("cluster", command(corpus)), submit(corpus, *ALNUM, name="cluster submit")
    return bench.afresh().compare(corpus, ours, [rival])


FROM_PYTHON = """
import sys, cluster
table = cluster.count([sys.argv[1]], tokens="alnum")
rows = zip(table["key"].to_pylist(), table["count"].to_pylist())
sys.stdout.buffer.write("".join(f"{key}\\t{count}\\n" for key, count in rows).encode())
"""


def beside_a_tenth(text: str, options: tuple[str, ...], bench: Bench) -> Outcome:
    corpus, tenth = bench.corpora[text], bench.corpora.scaled(0.1)[text]
    smaller = submit(tenth, *options, name="a tenth of the input", place=places.workers_up)
    ours = submit(corpus, *options, place=places.workers_up)
    return bench.compare(corpus, ours, [replace(smaller, other_work=True)], within=12)


def ten_times(bench: Bench) -> Outcome:
    return beside_a_tenth("prose", (*JOBS["pairs"], "--memory", f"{BUDGET_MIB}M"), bench)


def within_budget(bench: Bench) -> Outcome:
    outcome = ten_times(bench)
    if outcome.broken:
        return outcome
    peak, bound = outcome.timings[0].memory["worker"] / MB, round(BUDGET_MIB * 2**20 / MB) + INTERPRETER_MB
    return replace(outcome, figure=peak, unit="MB", at_most=bound)


def memory_by_size(bench: Bench) -> Outcome:
    """This corpus repeats itself, so a tenth of it has nearly all of its words."""
    outcome = beside_a_tenth("devanagari", ("-m", "2"), bench)
    if outcome.broken:
        return outcome
    large, little = (timing.memory["worker"] for timing in outcome.timings)
    return replace(outcome, figure=large / little, unit="x the memory", at_most=1.25)


def huge(job: str, bench: Bench) -> Outcome:
    corpus, patient = bench.corpora["huge"], replace(bench, limit=10 * bench.limit)
    parts = [submit(bench.corpora[text], *JOBS[job], name=text) for text in ("code", "prose")]
    outcome = patient.compare(corpus, submit(corpus, *JOBS[job]), beside=[replace(p, other_work=True) for p in parts])
    if outcome.broken:
        return outcome
    whole, *each = (timing.seconds for timing in outcome.timings)
    return replace(outcome, figure=whole / (4 * sum(each)), unit="x the time", at_most=1.2)


def _cases() -> Iterator[tuple[str, str, Callable[[Bench], Outcome]]]:
    both = ("code", "prose")
    for text in both:
        yield f"text/{text}", f"All words of {text}, from nothing", partial(words_from_nothing, text)
        yield f"text/up-{text}", f"All words of {text}, workers up", partial(beside_shortcut, "words", text)
        yield f"text/pairs-{text}", f"Top pairs of {text}, workers up", partial(beside_shortcut, "pairs", text)

    for text in both:
        yield f"rule/{text}", f"The default word rule on {text}", partial(default_rule, text)
    for text in ("cyrillic", "devanagari", "chinese"):
        yield f"rule/{text}-alnum", f"{text.title()} text, --tokens alnum", partial(race, "words", text, 3)
    for text in ("cyrillic", "devanagari"):
        yield f"rule/{text}", f"{text.title()} text, the default rule", partial(default_rule_beside_peers, text)
    for text in ("east-asian", "chinese-chain", "japanese-chain", "thai-chain"):
        yield f"dictionary/{text}", f"Words by dictionary, on {text}", partial(beside_icu, text)

    for name, text in product(PATTERNS, both):
        yield f"patterns/{name}-{text}", f"`{PATTERNS[name]}` in {text}", partial(pattern, name, text)

    yield "small/up", "1 MB, workers up", partial(small, "Dask", places.workers_up, 1)
    yield "small/from-nothing", "1 MB, from nothing", small_from_nothing
    yield "small/spark", "1 MB, from nothing, beside Spark", partial(small, "Spark", from_nothing, 10)
    yield "small/first-run", "1 MB, the first run after an install", first_run

    for text in both:
        scaling = partial(two_places, text, places.two_workers, "one worker", places.one_worker, faster=1.9)
        yield f"workers/two-{text}", f"Two workers beside one, on {text}", scaling
    for name, title, text, place, target in [
        ("stock-code", "rq worker -w cluster.worker.Worker", "code", places.advised_stock_workers, {"within": 1.15}),
        ("stock-prose", "rq worker -w cluster.worker.Worker", "prose", places.advised_stock_workers, {"within": 1.15}),
        ("bare", "A bare rq worker", "code", places.bare_stock_workers, {}),
        ("shipped", "Workers that can't see the files", "code", places.blind_workers, {}),
    ]:
        run = partial(two_places, text, place, "cluster worker", places.our_workers, **target)
        yield f"workers/{name}", f"{title}, on {text}", run
    yield "interfaces/local", "--local", partial(beside_the_cli, lambda path: submit(path, *ALNUM, "--local").command)
    in_python = partial(beside_the_cli, lambda path: (sys.executable, "-c", FROM_PYTHON, path))
    yield "interfaces/python", "cluster.count(), then printing in Python", in_python

    # The peers would take minutes over the whole of the first four.
    yield "features/pairs", "Top pairs", partial(race, "pairs", "prose", 2, share=0.25)
    yield "features/bags", "Top bags of three", partial(race, "bags", "prose", 2, share=0.25)
    yield "features/chars", "Characters", partial(race, "chars", "parquet", 2, share=0.25)
    yield "features/by", "Top words of each author", partial(race, "authors", "parquet", 2, share=0.25)
    yield "features/jsonl-gz", "Gzipped JSON lines", partial(race, "words", "jsonl-gz", 2)
    yield "features/parquet", "One Parquet file", partial(race, "words", "parquet", 2)
    yield "features/tree", "A tree of small files", partial(race, "words", "tree", 2)

    yield "features/jsonl-gz-parts", "Gzipped JSON lines, beside the work in it", beside_its_parts

    yield "growth/time", f"Pairs in ten times the input, --memory {BUDGET_MIB}M", ten_times
    yield "growth/budget", f"A worker's peak in that job, given {INTERPRETER_MB} MB for Python", within_budget
    yield "growth/file-size", "A worker's peak with ten times the text and the same words", memory_by_size

    for text, title in [
        ("one-line", "One huge line"),
        ("distinct", "All words distinct"),
        ("long-tokens", "Very long tokens"),
        ("tiny-files", "Tiny files"),
    ]:
        yield f"awkward/{text}", title, partial(race, "words", text, 2)

    for job in ("words", "pairs"):
        yield f"huge/{job}", f"{job.title()} of 10 GB, beside its eight parts one by one", partial(huge, job)


CASES = [Case(*case) for case in _cases()]
