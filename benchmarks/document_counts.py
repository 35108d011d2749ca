"""The cases of --documents: beside the same count without it, and beside the peers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.counting import ALNUM, peer, submit
from benchmarks.harness import Bench, Case
from benchmarks.outcome import Outcome


def beside_plain(text: str, options: tuple[str, ...], bench: Bench) -> Outcome:
    bench.cluster("submit", bench.corpora["sample"], "--local", *options, "--documents")  # compiles its kernels
    corpus = bench.corpora[text]
    plain = replace(submit(corpus, *options, name="without --documents"), other_work=True)
    return bench.afresh().compare(corpus, submit(corpus, *options, "--documents"), [plain], within=1.3)


def beside_peers(text: str, bench: Bench) -> Outcome:
    bench.cluster("submit", bench.corpora["sample"], "--local", "--documents")
    corpus = bench.corpora[text]
    rivals = [peer(tool, "documents", corpus) for tool in ("ClickHouse", "Polars", "DuckDB")]
    return bench.compare(corpus, submit(corpus, *ALNUM, "--documents"), rivals, faster=3, race=True)


def _cases() -> Iterator[tuple[str, str, Callable[[Bench], Outcome]]]:
    for text, title in ("jsonl", "JSON lines"), ("code", "five large files"), ("tree", "a tree of small files"):
        yield text, f"Words of {title}, with documents", partial(beside_plain, text, ())
    gpt2 = ("--tokenizer", "openai-community/gpt2")
    yield "gpt2", "GPT-2 tokens of JSON lines, with documents", partial(beside_plain, "jsonl", gpt2)
    yield "peers", "Words of a Parquet file, with documents", partial(beside_peers, "parquet")


CASES = [Case(f"document-counts/{name}", title, run) for name, title, run in _cases()]
