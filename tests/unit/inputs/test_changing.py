"""Files that are edited or grow while they are counted."""

import os
import random
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import cluster
from cluster import graph, watch
from cluster.errors import InputRefused, Unreadable
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems import growing
from cluster.options import Placement, Sizing
from cluster.runtime import local
from tests.support.runners import Cramped, counting, request_for
from tests.support.watching import configure, stored

LINES = 100_000
SIZE = 4 * LINES
EARLY, LATE = SIZE // 5, 4 * SIZE // 5  # between the samples, and in different tasks


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(growing, "BLOCK", 10_000)
    Path("d").mkdir()
    Path("d/log").write_text("old\n" * LINES)


def grow():
    with open("d/log", "a") as file:
        file.write("more\n")


def edit_and_grow():
    with open("d/log", "r+b") as file:
        for offset in EARLY, LATE:
            os.pwrite(file.fileno(), b"new\n", offset)
    grow()


@pytest.fixture
def at_open(monkeypatch):
    """Maps the number of an opening of a file, from 1, to what happens just before it."""
    actions, opened, real = {}, [], local.open_here

    def open_here(source):
        opened.append(source)
        actions.pop(len(opened), lambda: None)()
        return real(source)

    monkeypatch.setattr(local, "open_here", open_here)
    yield actions
    assert not actions


def count():
    table = cluster.count("d", local=True, workers=1, maps=2)
    return dict(zip(*table.to_pydict().values(), strict=True))


@pytest.mark.parametrize("opening", [1, 2])
def test_a_file_that_only_grows_is_counted_to_its_first_size(at_open, opening):
    at_open.update({opening: grow, opening + 1: grow, opening + 2: grow})
    assert count() == {"old": LINES}


def test_an_edit_between_two_tasks_gives_no_mix_of_versions(at_open):
    at_open[2] = edit_and_grow
    assert count() == {"old": LINES - 2, "new": 2}


def test_an_edit_to_a_file_that_is_known_to_grow_refuses_it(at_open, monkeypatch):
    Path("d/other").write_text("other")
    at_open[1], real = grow, growing.checked

    def edit_first(file, source):
        if source.pin:
            edit_and_grow()
        return real(file, source)

    monkeypatch.setattr(growing, "checked", edit_first)
    with pytest.raises(InputRefused, match="d/log: it changed") as refused:
        count()
    assert refused.value.table.to_pylist() == [{"key": "other", "count": 1}]


def test_a_file_at_rest_is_read_once(monkeypatch):
    Path("d/log").write_text("old\n" * 10 * LINES)
    read, real = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: read.append(len(data := real(*arguments))) or data)
    assert count() == {"old": 10 * LINES}
    assert 10 * SIZE <= sum(read) < 11 * SIZE


def test_all_passes_count_the_same_version():
    runner = Cramped(lambda number: number == 3 and edit_and_grow())
    request = request_for("d")
    with counting(runner, request) as counted:
        rows = Counter({row["key"]: row["count"] for batch in counted.rows for row in batch.to_pylist()})
    assert rows == {"old": LINES - 2, "new": 2}


def test_a_watch_stores_no_mix_of_versions(at_open):
    configure("settle = 0\n")
    at_open[2] = edit_and_grow
    watch.Watcher(Placement(local=True, workers=1), sizing=Sizing(maps=2)).watch("d", "w").catch_up()
    assert stored("w")[0] == [("old", LINES - 2), ("new", 2)]


@pytest.mark.parametrize("placement", [{}, {"threads": 2}])
def test_two_inputs_of_a_graph_read_the_same_version(monkeypatch, placement):
    def find_then_grow(*arguments, **named):
        found = find(*arguments, **named)
        grow()
        return found

    monkeypatch.setattr("cluster.jobs.search.find", find_then_grow)
    lines = {name: graph.Graph.input(name).reduce(graph.Count(into="n"), by=["text"]) for name in "ab"}
    results = graph.run(lines, {"a": "d", "b": "d/log"}, **placement)
    assert list(results["a"]) == list(results["b"]) == [{"text": "old", "n": LINES}]


def test_a_reader_outside_a_job_checks_what_it_has_read():
    (source,) = find(["d"]).sources
    for change, outcome in (grow, None), (edit_and_grow, "changed"):
        file = growing.open_alone(source)
        file.read_at(0, SIZE // 2)
        change()
        assert len(file.read_at(SIZE // 2, SIZE)) == SIZE // 2
        if outcome:
            with pytest.raises(Unreadable, match=outcome):
                file.close()
        else:
            file.close()


def test_checked_reads_give_the_bytes_asked_for():
    chance = random.Random(1)
    Path("d/log").write_bytes(content := chance.randbytes(65_001))
    (source,) = find(["d"]).sources
    grow()
    source = source._replace(pin=growing.take_pin(source, growing.open_here, lambda: None))
    places = [0, 1, 9_999, 10_000, 10_001, 30_000, 65_000, 65_001, 70_000]
    with closing(growing.open_here(source)) as file:
        for offset, length in (chance.choices(places, k=2) for _ in range(200)):
            assert file.read_at(offset, length) == content[offset : offset + length]
