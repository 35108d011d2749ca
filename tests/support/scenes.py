"""A small corpus with its right answer, and workers that can be held at a chosen point."""

import os
import random
import time
from collections import Counter

from cluster.options import Rule
from tests.support import reference
from tests.support.harness import ROOT, until

WORDS = ["the", "The", "sea", "don’t", "naïve", "море", "Море", "किताब", "山", "3.14", *(f"w{n}" for n in range(300))]


def tsv(counts):
    return "".join(f"{key}\t{count}\n" for key, count in sorted(counts.items(), key=lambda row: (-row[1], row[0])))


def write_corpus(folder, names=("a", "b", "c", "d"), words=3000):
    folder.mkdir(exist_ok=True)
    for name in names:
        chosen = random.Random(name).choices(WORDS, k=words)
        (folder / f"{name}.txt").write_text(" ".join(chosen) + "\n")
    return answer(folder)


def answer(folder, rule=None):
    texts = [path.read_text() for path in folder.glob("*.txt")]
    return tsv(Counter(reference.count(texts, rule or Rule())))


class Hold:
    """Pass `env` to a worker; see hooks/sitecustomize.py for the points."""

    def __init__(self, shell, point):
        self.folder = shell.folder / f".hold-{time.monotonic_ns()}"
        self.folder.mkdir()
        path = os.pathsep.join([str(ROOT / "tests/support/hooks"), os.environ["PYTHONPATH"]])
        self.env = {"HOLD": point, "HOLD_AT": str(self.folder), "PYTHONPATH": path}

    def reached(self):
        """Waits, and returns the id of the process that is held."""
        until((self.folder / "held").exists, what="the worker to reach its point")
        return int((self.folder / "held").read_text())

    def release(self):
        (self.folder / "release").touch()


def latest_job(shell, *where):
    return until(lambda: shell.status(*where)["jobs"], what="a job")[0]


def attempts(job):
    return [stage["attempts"] for stage in job["stages"]]
