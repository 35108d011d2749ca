"""The cases of `cluster clean`, each with the copy written: beside a count, beside peers, and on hard inputs."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from benchmarks.counting import submit
from benchmarks.harness import CLUSTER, Bench, Case, Entrant, python
from benchmarks.outcome import SAME, Outcome

HARD = {
    "copies": "a million copies of one text",
    "template-70": "100,000 pages of one template, at a similarity of 0.7",
    "template-90": "100,000 pages of one template, at a similarity of 0.9",
    "tweets": "ten million short texts",
    "one-document": "one document of 300 MB",
}


def writing(name: str, command: Sequence[str | Path], copies: Path) -> Entrant:
    """Adds the copy's folder to a command. Each run first removes that of the last, and prints its path at the end."""
    script = 'rm -rf "$0" && "$@" "$0" > /dev/null && echo "$0"'
    return Entrant(name, ("sh", "-c", script, copies / f"copy-of-{name}", *command))


def ours(duplicates: str, corpus: Path, bench: Bench) -> Entrant:
    return writing("cluster", (CLUSTER, "clean", corpus, "--duplicates", duplicates, "--to"), bench.scratch)


def peer(tool: str, corpus: Path, bench: Bench) -> Entrant:
    return writing(tool, python("benchmarks.peers.cleaning", tool, corpus), bench.scratch)


def same_texts(*printed: bytes) -> str:
    """Compares two copies by their texts alone, since the peers keep any one of the equal records, in any order."""
    our_texts, their_texts = (_texts_in(Path(each.decode().strip())) for each in printed)
    if our_texts and our_texts == their_texts:
        return SAME
    return f"{(our_texts - their_texts).total():,} texts only ours, {(their_texts - our_texts).total():,} only theirs"


def _texts_in(copy: Path) -> Counter[bytes]:
    lines = (line for file in copy.glob("*.zst") for line in pa.input_stream(file).read().splitlines())
    return Counter(hashlib.sha256(json.loads(line)["text"].encode()).digest() for line in lines)


def exact(bench: Bench) -> Outcome:
    corpus = bench.corpora["jsonl-zst"]
    rivals = [peer(tool, corpus, bench) for tool in ("ClickHouse", "Polars", "DuckDB")]
    return bench.afresh().compare(corpus, ours("exact", corpus, bench), rivals, faster=2, agree=same_texts)


def near_beside_words(bench: Bench) -> Outcome:
    corpus = bench.corpora["jsonl-zst"]
    words = replace(submit(corpus, name="counting words"), other_work=True)
    return bench.afresh().compare(corpus, ours("near", corpus, bench), [words], within=3)


def near_beside(tool: str, faster: int, bench: Bench) -> Outcome:
    corpus = bench.corpora["jsonl-zst"]
    rival = replace(peer(tool, corpus, bench), other_work=True)
    return bench.compare(corpus, ours("near", corpus, bench), [rival], faster=faster)


def hard(name: str, bench: Bench) -> Outcome:
    return bench.compare(bench.corpora[name], ours("near", bench.corpora[name], bench))


CASES = [
    Case("clean/exact", "exact duplicates in .jsonl.zst", exact),
    Case("clean/near", "near duplicates in .jsonl.zst, beside counting its words", near_beside_words),
    Case("clean/rensa", "near duplicates, beside a script on rensa", partial(near_beside, "rensa", 5)),
    Case("clean/datatrove", "near duplicates, beside datatrove", partial(near_beside, "datatrove", 20)),
    *(Case(f"clean/{name}", f"near duplicates in {title}", partial(hard, name)) for name, title in HARD.items()),
]
