"""`--tokenizer` through whole commands."""

import json
import random
from pathlib import Path

import pytest
import sentencepiece

from cluster.options import Rule
from examples import train_sentencepiece
from tests.support import models, reference
from tests.support.harness import until
from tests.support.watching import configure, expected, stored, write

TEXT = "".join(random.Random(1).choices(models.ATOMS, k=3000)).replace("\r", "")


@pytest.fixture(autouse=True)
def files(shell, monkeypatch):
    monkeypatch.chdir(shell.folder)
    write("data/a.txt", TEXT)
    write("gpt2.json", models.MODELS["gpt2"]())
    write("unsplit.json", models.MODELS["unsplit"]())


def rows(path):
    return {row["key"]: row["count"] for row in map(json.loads, Path(path).read_bytes().splitlines())}


def test_the_tokenizer_travels_once_with_the_job_and_a_stored_result_needs_none(shell, server):
    url, rule = ("--url", server.url), Rule(tokenizer="unsplit.json", window=2)
    options = "--tokenizer", "unsplit.json", "--ngram", "2", "-m", "5", "--detach"
    job = shell.run("submit", "data", *options, *url).stdout.strip()
    (plan,) = server.redis.keys("*:plan")
    assert sum(field.count(rule.tokenizer.read()) for field in server.redis.hvals(plan)) == 1
    Path("unsplit.json").unlink()
    server.worker("-w", "1")
    shell.run("wait", job, "--name", "pairs", *url)
    shell.run("show", "pairs", "-o", "shown.jsonl")
    assert rows("shown.jsonl") == reference.count([TEXT], rule)


def test_a_watch_goes_on_with_the_tokenizer_that_it_began_with(shell):
    configure("interval = 0.05\nsettle = 0.05\n")
    rule = Rule(tokenizer="gpt2.json")
    shell.run("pipeline", "add-input", "texts", "data")
    shell.run("pipeline", "add-counter", "tokens", "--tokenizer", "gpt2.json", "--link", "texts")
    Path("unsplit.json").replace("gpt2.json")
    shell.cluster("watch", "-w", "1")
    until(lambda: stored("tokens"), expected("data", rule=rule))


def test_a_vocabulary_trained_on_counts_equals_one_trained_on_the_text():
    chance = random.Random(2)
    words = ["".join(chance.choices("aabcdeEéя\\.,1ﬁ", k=chance.randrange(1, 9))) for _ in range(300)]
    lines = [" ".join(chance.choices(words, [1 / rank for rank in range(1, 301)], k=12)) for _ in range(400)]
    write("corpus.txt", "\n".join(lines).replace("1 ", "1\t \xa0"))
    train_sentencepiece.train("corpus.txt", "counts", 200)
    sentencepiece.SentencePieceTrainer.train(input="corpus.txt", model_type="bpe", model_prefix="text", vocab_size=200)
    assert Path("counts.vocab").read_bytes() == Path("text.vocab").read_bytes()
