"""The stage that keeps the number of blobs in step with the data."""

import random

import pytest

import cluster
from cluster.config import GIB, MIB
from cluster.counts import repartitioning
from cluster.counts.job import CountJob
from cluster.counts.plan import plan_count
from cluster.model import Source
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.tasks.context import Context
from tests.support.runners import always_pruned


@pytest.fixture
def texts(tmp_path):
    draw = random.Random(3)
    for name in "abc":
        (tmp_path / name).write_text(" ".join(f"w{int(draw.paretovariate(0.4))}" for _ in range(3000)))
    return tmp_path


@pytest.mark.parametrize("layout", [(1, 1), (3, 2), (5, 4), (9, 1)])
@pytest.mark.parametrize(
    "options", [{}, {"by": "file", "ngram": 2}, {"ngram": "1-3"}, {"ngram": 2, "top": 9}, {"ngram": "1-2", "top": 9}]
)
def test_no_layout_changes_a_count(texts, monkeypatch, layout, options):
    expected = cluster.count(texts, local=True, **options)
    monkeypatch.setattr(repartitioning, "choose_layout", lambda *_: layout)
    if "top" in options:
        monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(bits=12))
    assert cluster.count(texts, local=True, maps=5, reducers=7, memory="1M", **options) == expected


def test_blobs_grow_with_the_sum_of_maps_and_reducers(texts, monkeypatch):
    emitted, emit = [], Context.emit
    monkeypatch.setattr(Context, "emit", lambda *given: emitted.append(1) or emit(*given))
    cluster.count(texts, local=True, maps=60, reducers=60)
    assert len(emitted) <= 3 * 60


def tasks(size, workers, rows=None):
    count = CountJob(Reading(), Sizing(), Rule(window=2), rows or Rows())
    return {stage.name: stage for stage in plan_count(count, [Source("a.txt", "a.txt", size, ())], workers)}


def test_the_servers_work_stays_small_on_a_thousand_workers():
    stages = tasks(10_000 * GIB, 1000)
    groups, lanes, _ = stages["reduce"].settings[None].repartitioning
    assert len(stages["map"].tasks) <= 6000
    assert len(stages["map"].tasks) * groups + lanes * len(stages["reduce"].tasks) < repartitioning.MOST_BLOBS


def test_the_stage_is_planned_only_where_blobs_would_be_many_and_small():
    assert list(tasks(24 * MIB, 8)) == list(tasks(100 * GIB, 64)) == ["map", "reduce"]
    for rows in (Rows(), Rows(top=100)):
        stages = tasks(1024 * GIB, 1000, rows)
        maps, reducers = (len(stages[name].tasks) for name in ("map", "reduce"))
        groups, lanes, _ = stages["reduce"].settings[None].repartitioning
        assert maps * groups + lanes * reducers < maps * reducers / 20
        assert len(stages["repartition"].tasks) >= 950
