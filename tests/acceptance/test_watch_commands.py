import json
import os
import signal
from functools import partial
from pathlib import Path

import pytest

from cluster import api, watch
from cluster.options import Placement, Rule
from cluster.runtime.private_server import PrivateServer
from tests.support.harness import signal_tree, until
from tests.support.watching import configure, expected, stored, write


@pytest.fixture(autouse=True)
def data(shell, monkeypatch):
    monkeypatch.chdir(shell.folder)
    configure("interval = 0.05\nsettle = 0.05\n")
    write("data/a.txt", "the owl and the fox")
    write("data/sub/b.txt", "the end")


def current(name, *folders, rule=None):
    until(lambda: stored(name), expected(*folders, rule=rule))


def test_a_watch_follows_its_folders_and_its_pipeline(shell):
    watching = shell.cluster("watch", "data", "--name", "w", "-w", "1")
    current("w", "data")
    write("more/c.txt", "the owl sleeps")
    shell.run("pipeline", "add-counter", "pairs", "--ngram", "2", "--link", "w")
    shell.run("pipeline", "add-input", "extra", "more", "--disk", "slow", "--link", "pairs")
    os.remove("data/sub/b.txt")
    current("pairs", "data", "more", rule=Rule(window=2))
    assert shell.run("show", "w").stdout == shell.run("submit", "data", "--local").stdout

    shell.run("pipeline", "pause", "extra")
    state = json.loads(shell.run("pipeline", "show", "--json").stdout)
    assert state["running"]
    assert {one["name"]: (one["state"], one["disk"]) for one in state["inputs"]}["extra"] == ("paused", "slow")
    assert "another command" in shell.run("rm", "w", status=2).stderr

    watching.send_signal(signal.SIGINT)
    shell.finish(watching, 130)
    assert PrivateServer().state() is None
    assert "not running" in shell.run("pipeline").stdout


def test_a_killed_watch_goes_on_with_what_changed(shell, server):
    server.worker()
    watching = shell.cluster("watch", "data", "--name", "w", "--url", server.url)
    current("w", "data")
    watching.kill()
    watching.wait()
    write("data/a.txt", "the cat")
    Path("data/bad.txt").write_bytes(b"\xff")
    said = shell.run("watch", "--name", "w", "--once", "--url", server.url, status=3).stderr
    assert "counted 1 text file;" in said
    assert said.count("refused data/bad.txt") == 1
    os.remove("data/bad.txt")
    assert stored("w") == expected("data")


def test_a_watch_outlives_its_private_server(shell):
    watching = shell.cluster("watch", "data", "--name", "w", "-w", "1")
    current("w", "data")
    PrivateServer().stop()
    write("data/a.txt", "later")
    current("w", "data")
    assert watching.poll() is None


class Spy:
    """Stock workers that hold the named inputs open until they are released."""

    def __init__(self, server, workers):
        for kind in ("open", "hold"):
            os.makedirs(f"spy/{kind}")
        start = partial(server.worker, "-c", "tests.support.spying", stock=True, env={"SPY": os.path.abspath("spy")})
        self._workers = {str(worker.pid): worker for worker in (start() for _ in range(workers))}

    def hold(self, *names):
        for name in names:
            Path("spy/hold", name).touch()

    def release(self, *names):
        for name in names:
            os.remove(f"spy/hold/{name}")

    def reading(self):
        return sorted(os.listdir("spy/open"))

    def kill_reader(self, name):
        sign = Path("spy/open", name)
        until(lambda: sign.exists() and sign.read_text() in self._workers)
        signal_tree(self._workers[sign.read_text()], signal.SIGKILL)
        sign.unlink()


@pytest.mark.fresh  # the spy must come before the imports
def test_a_worker_that_dies_in_an_update_loses_nothing_and_frees_its_disk(shell, server):
    spy = Spy(server, workers=2)
    shell.cluster("watch", "data", "--name", "w", "--disk", "slow", "--url", server.url)
    current("w", "data")
    before = stored("w")
    spy.hold("data-a.txt")
    write("data/a.txt", "the cat and the cat")
    spy.kill_reader("data-a.txt")
    assert shell.run("results", "--files").stdout.split()[3::4] == ["*data/a.txt-arity1", "data/sub/b.txt-arity1"]
    assert stored("w") == before
    spy.release("data-a.txt")
    current("w", "data")
    until(server.leftovers, [])


@pytest.mark.fresh  # the spy must come before the imports
def test_one_disk_reads_one_file_at_a_time_and_two_read_together(shell, server):
    spy = Spy(server, workers=3)
    for name, disk, counter in [("p", "first", "one"), ("q", "first", "two"), ("r", "second", "one")]:
        write(f"{name}/x", f"text of {name}")
        watch.add_input(name, name, disk=disk)
        if name != "r":
            watch.add_counter(counter)
        watch.link(name, counter)
    spy.hold("p-x", "q-x", "r-x")
    shell.cluster("watch", "--url", server.url)

    def maps_running():
        return sum(job.stages[0].running for job in api.status(Placement(server.url)).jobs)

    until(lambda: (maps_running(), len(spy.reading()) >= 2), (3, True))
    assert (
        "reading q/x" in shell.run("pipeline").stdout
    )  # time, too, for a task that ignored the lease to open its file
    first, other = spy.reading()
    assert (first in ("p-x", "q-x"), other) == (True, "r-x")
    second = ({"p-x", "q-x"} - {first}).pop()
    spy.release(first)
    until(spy.reading, [second, "r-x"])
    spy.release(second, "r-x")
    current("one", "p", "r")
    current("two", "q")
