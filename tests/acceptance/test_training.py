"""`cluster train-tokenizer` as a command, on real workers."""

import json
import signal

from tests.support import bpe
from tests.support.guides import run_guide
from tests.support.harness import ROOT, until
from tests.support.reading import write


def test_the_guide_prints_what_it_shows(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    run_guide(shell, "training.md")


def test_a_stopped_training_is_resumed_and_printed(shell, server):
    text, url = "It's the théâtre, isn't it?\n\n" * 50, ("--url", server.url)
    write(shell.folder / "d/a.txt", text)
    waiting = shell.cluster("train-tokenizer", "d", "--size", "270", "-m", "3", "-r", "2", *url)
    until(lambda: "waits for a worker" in waiting.err.read_text())
    waiting.send_signal(signal.SIGINT)
    job = shell.finish(waiting, 130).stderr.partition("`cluster resume ")[2].split()[0]
    server.worker()
    model = json.loads(shell.run("resume", job, *url).stdout)["model"]
    assert (model["vocab"], model["merges"]) == bpe.train(bpe.pieces_of([text]), 270)
    assert server.leftovers() == []
