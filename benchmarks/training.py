"""Training a tokenizer, beside `gigabpe` and the trainer of `tokenizers` 0.23. All cut the text by GPT-2's pattern."""

import json
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import CLUSTER, Bench, Case, Entrant, python
from benchmarks.outcome import SAME, Outcome

PEERS = ("tokenizers==0.23.*", "gigabpe==0.1.*")
USUAL = 32_768


def ours(corpus: Path, size: int, name: str = "cluster") -> Entrant:
    return Entrant(name, (CLUSTER, "train-tokenizer", corpus, "--tokens", "gpt2", "--size", str(size)))


@contextmanager
def with_peers(bench: Bench) -> Iterator[dict[str, str]]:
    """Installs the peers beside the corpora, since the other cases need `tokenizers` 1, which has no trainer."""
    if not (folder := bench.corpora.folder / "trainers").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, *PEERS], check=True)
    yield {"PYTHONPATH": f"{folder}:{bench.environment['PYTHONPATH']}"}


def same_model(ours: bytes, theirs: bytes) -> str:
    mine, other = (json.loads(each)["model"] for each in (ours, theirs))
    return SAME if (mine["vocab"], mine["merges"]) == (other["vocab"], other["merges"]) else "other merges"


def compiled(bench: Bench) -> None:
    bench.cluster("train-tokenizer", bench.corpora["sample"], "--size", "300", "--local")


def beside(library: str, faster: float, bench: Bench) -> Outcome:
    compiled(bench)
    corpus = bench.corpora["prose"]
    command = python("benchmarks.peers.training", library, corpus, str(USUAL))
    # gigabpe takes each line for a text, and so has other pieces at line ends.
    rival = Entrant(library, command, with_peers, other_work=library == "gigabpe")
    return bench.compare(corpus, ours(corpus, USUAL), [rival], faster=faster, agree=same_model)


def large_vocabulary(bench: Bench) -> Outcome:
    compiled(bench)
    corpus = bench.corpora["prose"]
    usual = Entrant(f"{USUAL:,} tokens", ours(corpus, USUAL).command, other_work=True)
    return bench.afresh().compare(corpus, ours(corpus, 200_000), [usual], within=2)


def long_pieces(bench: Bench) -> Outcome:
    compiled(bench)
    chance, files = random.Random(1), {length: bench.new_path() for length in (1 << 20, 1 << 7)}
    letters = "".join(chance.choices("acgt", k=max(int(32 * bench.corpora.scale), 2) << 20))
    for length, file in files.items():
        file.write_text("\n".join(letters[start : start + length] for start in range(0, len(letters), length)))
    long, short = files.values()
    rival = Entrant("pieces of 128 bytes", ours(short, USUAL).command, other_work=True)
    return bench.compare(long, ours(long, USUAL), [rival], within=2)


CASES = [
    Case("training/gigabpe", "32,768 tokens from prose, beside gigabpe", partial(beside, "gigabpe", 3)),
    Case("training/tokenizers", "32,768 tokens from prose, beside tokenizers 0.23", partial(beside, "tokenizers", 10)),
    Case("training/large", "200,000 tokens from prose, beside 32,768", large_vocabulary),
    Case("training/long-pieces", "Random letters in pieces of a megabyte, beside short ones", long_pieces),
]
