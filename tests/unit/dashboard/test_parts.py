"""The dashboard's tree, charts and drawings, with no server."""

import json
import math
import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cluster
from cluster.analysis.scores.compare import Comparison
from cluster.dashboard import cache, charts, tree
from cluster.dashboard.cards import Card, cards
from cluster.dashboard.fields import Fields
from cluster.dashboard.labels import key_text, unspelled
from cluster.errors import ClusterError
from cluster.graph import Count, Graph
from cluster.graph.drawing.formats import nodes_of
from cluster.model import JobKind, JobState, JobStatus, StageStatus
from cluster.results.ranking import Row
from tests.support import stored

FILES = ["/abs/f", "/g", "a.txt", "a/1", "a/b/2", "a/b/3", "a/bb/4", "ab/c/5"]


def is_under(file, path):
    return file == path or file.startswith(path.rstrip("/") + "/")


def test_ticks_select_what_clicking_file_by_file_would():
    stored.store("r", {file: {file: 1} for file in FILES})
    result = cluster.result("r")
    entries = [entry for _, entry in result.walk()]
    folders = [entry.path for entry in entries if entry.is_folder]

    @given(st.lists(st.tuples(st.sampled_from("+-"), st.sampled_from([entry.path for entry in entries])), max_size=8))
    def check(clicks):
        selected = set()
        for sign, path in clicks:
            under = {file for file in FILES if is_under(file, path)}
            selected = selected | under if sign == "+" else selected - under
        ticks = tree.ticks(result.children, ["".join(click) for click in clicks])
        assert sorted(file for path in ticks.whole for file in FILES if is_under(file, path)) == sorted(selected)

        lines = list(tree.lines(result.children, ticks, set(folders) - {"ab/c"}, {}))  # which stands alone
        assert [line.entry for line in lines] == entries
        for line in [*lines, *tree.found([entry for entry in entries if not entry.is_folder], ticks, has_folders=True)]:
            under = [file in selected for file in FILES if is_under(file, line.entry.path)]
            assert line.state == ("on" if all(under) else "mixed" if any(under) else "off")

    check()


def test_a_tick_on_a_group_selects_that_group_alone():
    stored.store("posts", {"": {"sea": 1}, "AC": {"sky": 2}, "AC/DC": {"sun": 4}}, by="band")
    opened = cache.OpenResult("posts")
    ticks = opened.ticks(("+", "+AC"))
    assert opened.select(("+", "+AC")).ranking().page().rows == [(1, "sky", 2), (2, "sea", 1)]
    found = tree.found(opened.result.search("ac").entries, ticks, has_folders=False)
    assert [(line.entry.path, line.state) for line in found] == [("AC", "on"), ("AC/DC", "off")]


def job(name, state, created, **more):
    return JobStatus(name, JobState(state), name, JobKind.COUNT, (), created, 1, **more)


def test_jobs_that_can_go_on_and_then_those_that_ended_last_come_first():
    jobs = [job("stopped", "stopped", 0), job("resumed", "done", 1, stopped_seconds=9), job("running", "running", 2)]
    listed = cards([*jobs, job("newer", "done", 3)], [])
    assert [card.job.id for card in listed] == ["running", "stopped", "resumed", "newer"]


def test_a_job_that_its_operation_has_not_yet_heard_of_is_shown_once():
    operation = SimpleNamespace(title="mine", job=job("id", "running", 2), job_ids=set(), running=True)
    assert [card.job.id for card in cards([job("other", "running", 1)], [operation])] == ["id", "other"]
    assert [card.job.id for card in cards([job("mine", "running", 1)], [operation])] == ["mine"]


def settled(opened, address, work):
    opened.answer(Fields(address), "question", work)
    assert opened.answers["question"].wait(60)
    return opened.answer(Fields(), "question", work)


def test_a_failed_answer_is_tried_again_only_when_its_page_is_opened_anew():
    def full(_):
        raise ClusterError("the disk is full")

    stored.store("r", {"a": {"sea": 1}})
    opened = cache.OpenResult("r")
    assert settled(opened, "", full).error == settled(opened, "", lambda _: 1).error == "the disk is full"
    assert settled(opened, "fresh=", lambda _: 1).value == settled(opened, "fresh=", lambda _: 2).value == 1


def test_slow_work_is_given_up_when_nobody_asks(monkeypatch):
    def slow(operation):
        go_on.wait(60)
        operation.progress("adding", 1, 2)
        return 1

    stored.store("r", {"a": {"sea": 1}})
    opened, go_on = cache.OpenResult("r"), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "PATIENCE", 0)
        assert opened.answer(Fields(), "question", slow).running
    operation = opened.answers["question"]
    go_on.set()
    assert operation.wait(60) and operation.was_interrupted
    assert settled(opened, "", slow).value == 1


def test_a_comparison_ends_when_its_progress_callback_raises():
    def left(*_):
        raise KeyboardInterrupt

    for name, counts in ("a", {"sea": 1}), ("b", {"sky": 2}):
        stored.store(name, {"f": counts})
    with pytest.raises(KeyboardInterrupt):
        Comparison("a", "b", {}, left).keywords(5)


def test_the_folders_above_the_files_share_one_line():
    stored.store("r", {"/home/me/books/a.txt": {"x": 1}, "/home/me/books/b/c.txt": {"x": 1}})
    children = cluster.result("r").children
    lines = tree.lines(children, tree.ticks(children, ["+/home/me/books"]), (), {})
    shown = [(line.entry.name, line.depth, line.state) for line in lines]
    assert shown == [("/home/me/books", 0, "on"), ("a.txt", 1, "on"), ("b", 1, "on")]


@given(st.lists(st.integers(1, 10**13), min_size=1, max_size=100))
def test_points_lie_where_the_gridlines_say(counts):
    rows = [Row(rank, "k", count) for rank, count in enumerate(sorted(counts, reverse=True), 1)]

    def value(tick):
        return float(tick.label.rstrip("kMBT")) * 1000 ** ("kMBT".find(tick.label[-1]) + 1)

    def read(ticks, at, scale):
        first, last = ticks[0], ticks[-1]
        return (at - first.at) / (last.at - first.at) * scale(value(last))

    top, log_log = charts.top(rows, sum(counts)), charts.log_log(rows, sum(counts))
    assert all(0 <= p.x <= chart.wide and 0 <= p.y <= chart.high for chart in (top, log_log) for p in chart.points)
    for point, row in zip(top.points, rows, strict=True):
        assert read(top.up, point.y, float) == pytest.approx(row.occurrences, abs=value(top.up[-1]) / 1000)
    for (x, y, *_), row in zip(log_log.points, rows, strict=True):
        assert read(log_log.across, x, math.log10) == pytest.approx(math.log10(row.rank), abs=0.01)
        assert read(log_log.up, y, math.log10) == pytest.approx(math.log10(row.occurrences), abs=0.01)


def test_a_drawing_keeps_every_step_and_edge_and_shows_labels_as_text():
    docs = Graph.input('<b>"docs"\uffff')
    graph = docs.reduce(Count(into="n"), by=[]).join(docs, on=[])
    stages = [StageStatus("1 map", 3, done=3), StageStatus("2 reduce", 1, running=1)]

    def drawn(graph, working):
        status = job("j", "running", 0, drawing=json.dumps(nodes_of({"out": graph}, working)))
        return Card(replace(status, stages=stages), None, True).picture

    picture = drawn(graph, {1: ["1 map"], 2: ["1 map", "2 reduce"]})
    assert re.findall(r'<g class="(\w+)"', picture) == ["input", "reducer", "joiner", "output"]
    assert picture.count('fill="none"') == 4
    assert re.findall(r"\d of \d tasks", picture) == ["3 of 3 tasks", "3 of 4 tasks"]
    assert "&lt;b&gt;" in picture
    assert re.findall("[━┈]+", picture) == ["━━━━━━━━━━", "━━━━━━━┈┈┈"]
    assert ">0 of 1 task<" in drawn(docs, {1: ["2 reduce"]})


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        (" ", "␣"),
        ("\n", "\\n"),
        ("\xa0", "U+00A0"),
        ("a\u202eb", "a\\u202eb"),
        *((char, f"U+{ord(char):04X}") for char in "\ufe0f\u3164\u2800\u115f\uffa0\u034f\u200b\U000e0100\uffff"),
        ("\u3164\u2800 a ", "U+3164 U+2800 a␣"),
        ("\u0301", "◌\u0301"),
        ("❤\ufe0f می\u200cروم", "❤\ufe0f می\u200cروم"),
        ("किताब", "किताब"),
        ("x" * 999, "x" * 200 + "…"),
    ],
)
def test_every_key_can_be_seen_and_typed_as_it_is_shown(key, shown):
    assert key_text(key) == shown
    assert unspelled(shown.removesuffix("…")) == key[:200]


@pytest.mark.parametrize(
    ("clicks", "paths", "lost"),
    [
        ([], None, []),
        (["+a/1", "-a/1"], None, []),
        (["+a/gone"], set(), ["a/gone"]),
        (["+gone/1", "+a/1", "-a/gone"], {"a/1"}, ["gone/1"]),
        (["+a/gone", "+a"], {"a"}, []),
    ],
)
def test_a_tick_on_a_file_that_has_gone_is_named_and_selects_nothing(clicks, paths, lost):
    stored.store("r", {file: {file: 1} for file in FILES})
    ticks = tree.ticks(cluster.result("r").children, clicks)
    assert (ticks.paths, ticks.lost) == (paths, lost)
