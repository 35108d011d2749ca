"""The cases on long phrases: the most frequent ones, which are pruned, and whole rankings."""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import places
from benchmarks.corpora import MB
from benchmarks.counting import ALNUM, shortcut, submit
from benchmarks.harness import Bench, Case, Entrant
from benchmarks.outcome import Outcome
from benchmarks.peers import TOP_PHRASES

TOP = ("--top", str(TOP_PHRASES))
KENLM = "kenlm==0.3.0"
# `cluster`, with a planner that never prunes.
UNPRUNED = "from cluster.counts import pruning; pruning.LEAST_SIZE = 2**62; from cluster.__main__ import main; main()"


def ours(corpus: Path, *options: str, name: str = "cluster") -> Entrant:
    return submit(corpus, *ALNUM, *options, name=name, place=places.workers_up)


def within_lines(size: int, text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    top = ours(corpus, "--ngram", str(size), "--within-lines", *TOP)
    return bench.compare(corpus, top, [shortcut(f"{size}-grams", corpus)], faster=3)


def beside_words(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    words = replace(ours(corpus, *TOP, name="top words"), other_work=True)
    return bench.compare(corpus, ours(corpus, "--ngram", "10", *TOP), [words], within=2.5)


def server_peak(text: str, bench: Bench) -> Outcome:
    corpus = bench.corpora[text]
    outcome = bench.compare(corpus, ours(corpus, "--ngram", "10", *TOP))
    if outcome.broken:
        return outcome
    return replace(outcome, figure=outcome.timings[0].memory["redis"] / MB, unit="MB", at_most=50)


def beside_unpruned(text: str, options: tuple[str, ...], bench: Bench, **target: float) -> Outcome:
    corpus = bench.corpora[text]
    pruned = ours(corpus, *options)
    whole = replace(pruned, name="not pruned", command=(sys.executable, "-c", UNPRUNED, *pruned.command[1:]))
    return bench.compare(corpus, pruned, [whole], **target)


def all_trigrams(text: str, bench: Bench) -> Outcome:
    """KenLM splits at white space, keeps case, pads each line, and writes numbers for words, unsorted by count."""
    corpus = bench.corpora[text]
    trigrams = submit(corpus, "--tokens", "whitespace", "--keep-case", "--ngram", "3", "--within-lines")
    # KenLM stops at its own words <s>, </s> and <unk>, which the prose holds.
    script = 'cat "$1"/* | tr "<" "(" | "$0" -o 3 -S 8G -T "$PWD/" --write_vocab_list vocabulary'
    kenlm = Entrant("KenLM", ("sh", "-c", script, count_ngrams(bench.corpora.packages), corpus), other_work=True)
    return bench.compare(corpus, replace(trigrams, place=places.workers_up), [kenlm], faster=3)


def count_ngrams(folder: Path) -> Path:
    """Builds KenLM's program once. That needs CMake, and Boost's program_options, system, thread and test."""
    if not (program := folder / "count_ngrams").exists():
        with tempfile.TemporaryDirectory() as build:
            run = partial(subprocess.run, cwd=build, check=True, stdout=sys.stderr)
            run([sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "kenlm", KENLM])
            with tarfile.open(next(Path(build).glob("*.tar.gz"))) as source:
                source.extractall(build, filter="data")
            run(["cmake", KENLM.replace("==", "-"), "-DCMAKE_BUILD_TYPE=Release"])
            run(["make", f"-j{os.cpu_count()}", "count_ngrams"])
            program.write_bytes(Path(build, "bin/count_ngrams").read_bytes())
            program.chmod(0o755)
    return program


def _cases() -> Iterator[tuple[str, str, Callable[[Bench], Outcome]]]:
    for text in ("code", "prose"):
        for size in (3, 5, 10):
            yield f"{size}-{text}", f"Top {size}-grams within lines of {text}", partial(within_lines, size, text)
        yield f"across-{text}", f"Top 10-grams across lines of {text}", partial(beside_words, text)
        yield f"server-{text}", "Redis's peak in that job", partial(server_peak, text)
    seen_five_times = partial(beside_unpruned, "prose", ("--ngram", "5", "--min-count", "5"), faster=2)
    yield "min-count", "5-grams of prose with --min-count 5", seen_five_times
    all_tied = partial(beside_unpruned, "distinct", ("--ngram", "3", *TOP), within=1.5)
    yield "tied", "Top trigrams that all occur once", all_tied
    repeated = partial(beside_unpruned, "devanagari", ("--ngram", "2", *TOP), within=1.5)
    yield "repeated", "Top pairs of a short text, repeated", repeated
    yield "trigrams", "All trigrams of prose, written out", partial(all_trigrams, "prose")


CASES = [Case(f"phrases/{name}", title, run) for name, title, run in _cases()]
