"""The guide docs/machines.md, with every machine on loopback."""

import re

import pyarrow.parquet as pq

import cluster
from tests.support.guides import run_step, start_step, steps_of
from tests.support.harness import ROOT, free_port, until


def test_the_guide_joins_workers_and_counts_on_them(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    address, shared = f"127.0.0.1:{free_port()}", shell.folder / "shared"
    up, (join, _), *rest = [
        (commands.replace("10.0.0.5:6379", address).replace("/shared", str(shared)), shown)
        for commands, shown in steps_of("machines.md")
    ]

    line = run_step(shell, *up).strip()
    join = join.replace("PASSWORD", re.search("//:(.*)@", line)[1])
    assert join.startswith(line)
    start_step(shell, join, CLUSTER_HOME=str(shell.folder / "other"))
    until(lambda: len(shell.status()["workers"]) == 3, what="the workers to join")

    for step in rest:
        run_step(shell, *step)
    written = pq.read_table(shared / "phrases").sort_by([("count", "descending"), ("key", "ascending")])
    assert written.to_pylist() == cluster.count(shared / "crawl.jsonl", ngram=5, local=True).to_pylist()
    assert not list((shared / "scratch").iterdir())
