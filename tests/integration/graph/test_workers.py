"""Graphs on a real server and real workers."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from cluster.errors import JobFailed, ServerFull
from cluster.graph import Count, Graph, Tokenizer, run
from tests.support.aggregates import check_aggregates
from tests.support.harness import descendants, signal_tree, until
from tests.support.random_graphs import check_case

ROWS = Graph.input("rows")


def test_random_graphs_give_the_same_records_on_workers(server):
    server.worker()
    server.worker()
    for seed in range(1000, 1015):
        check_case(seed, lambda graphs, inputs: run(graphs, inputs, url=server.url, maps=3))
    until(lambda: not server.leftovers(), what="the jobs to be freed")


def test_aggregates_and_phrases_of_whole_files_on_workers(server, tmp_path):
    server.worker()
    for seed in 3, 4:
        check_aggregates(seed, url=server.url, maps=3, reducers=2)
    (file := tmp_path / "a.txt").write_text("to\nbe\n" * 100)
    pairs = Graph.input("rows", whole_files=True).map(Tokenizer("text", ngram=2)).reduce(Count(), by=["text"])
    frame = pairs.sort("text").run({"rows": file}, url=server.url, maps=3).to_pandas()
    assert frame.to_dict("list") == {"text": ["be to", "to be"], "count": [99, 100]}


def test_a_worker_killed_mid_graph_changes_nothing(server, shell, tmp_path):
    victim = tmp_path / "victim"

    def share(key, records):
        yield key | {"words": len(records)}
        if key["word"] == "w7" and not os.path.lexists(victim):
            victim.symlink_to(str(os.getpid()))
            time.sleep(200)

    words = ROWS.map(Tokenizer("text", into="word"))
    graph = words.reduce(share, by=["word"]).join(words.reduce(Count(), by=["word"]), on=["word"]).sort("word")
    rows = [{"text": f"w{n % 50} w{n % 9}"} for n in range(2000)]
    workers = {descendants(worker.pid)[0]: worker for worker in (server.worker(), server.worker())}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(graph.run, {"rows": rows}, url=server.url)
        until(lambda: os.path.lexists(victim) or running.done())
        signal_tree(workers[int(os.readlink(victim))], signal.SIGKILL)
        assert list(running.result()) == list(graph.run({"rows": rows}))
    stages = {stage["name"]: stage for stage in shell.status("--url", server.url)["jobs"][0]["stages"]}
    assert stages["3 reduce"]["attempts"] > stages["3 reduce"]["tasks"]


def test_a_users_exception_fails_the_job_once_on_a_stock_worker(server, tmp_path):
    def invert(record):
        with open(tmp_path / "calls", "a") as calls:
            calls.write("x")
        return [{"inverse": 1 / record["n"]}]

    server.worker(stock=True)
    with pytest.raises(JobFailed, match=r"(?s)on the record \{'n': 0\}.*in invert\n.*1 / record.*division by zero"):
        ROWS.map(invert).run({"rows": [{"n": 0}]}, url=server.url)
    assert (tmp_path / "calls").read_text() == "x"


def test_a_graph_that_outgrows_the_server_says_so_and_frees_it(server):
    server.worker()
    server.redis.config_set("maxmemory", "8mb")
    graph = ROWS.map(lambda record: ({"noise": os.urandom(10_000)} for _ in range(3000))).sort("noise")
    with pytest.raises(ServerFull, match="maxmemory"):
        graph.run({"rows": [{}]}, url=server.url)
    until(lambda: not server.leftovers(), what="the job to be freed")


def test_a_worker_without_a_module_says_so(server, tmp_path, monkeypatch):
    server.worker()
    (tmp_path / "only_here.py").write_text("FACTOR = 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = import_module("only_here")
    try:
        with pytest.raises(JobFailed, match=r"has no module 'only_here'.*install it on every worker"):
            ROWS.map(lambda record: [{"n": module.FACTOR}]).run({"rows": [{}]}, url=server.url)
    finally:
        del sys.modules["only_here"]
