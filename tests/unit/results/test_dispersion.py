"""Gries's DP, against a published value and its definition."""

import random
from collections import Counter

import pytest

import cluster
from cluster.options import Rows
from cluster.results.selecting import selection
from tests.support.stored import store


def dispersion(key, groups):
    tokens, count = sum(sum(group.values()) for group in groups), sum(group.get(key, 0) for group in groups)
    return sum(abs(group.get(key, 0) / count - sum(group.values()) / tokens) for group in groups) / 2


def shown(parts, memory=1 << 30, **rows):
    chunks = selection(parts).ranked(Rows(**rows), memory=memory).chunks
    return [row for chunk in chunks for row in chunk.to_pylist()]


def test_the_example_that_gries_publishes():
    sizes = [9, 10, 10, 10, 11]
    store("r", {str(count): {"a": count, "other": size - count} for count, size in enumerate(sizes, 1)})
    assert cluster.result("r").table(columns="dispersion", match="a")["dispersion"].to_pylist() == [pytest.approx(0.18)]


@pytest.mark.parametrize(("keys", "memory"), [(30, 1 << 30), (20_000, 1 << 20)])
def test_parts_and_sums_follow_the_definition_at_any_memory(keys, memory):
    rng = random.Random(keys)
    one, two = (
        {name: Counter(f"w{rng.randrange(keys)}" for _ in range(rng.randrange(keys))) for name in names}
        for names in (["d/a", "d/b", "d/c", "e"], ["d/a", "f"])
    )
    store("one", one | {"d/empty": {}})
    store("two", two)
    added = [one["d/a"] + two["d/a"], one["d/b"], one["d/c"], two["f"]]
    for parts, groups in ("one", [*one.values()]), (["one:d", "two"], added):
        rows = shown(parts, memory, columns=("dispersion", "rank"))
        assert [{**row, "dispersion": 0} for row in rows] == [
            {**row, "dispersion": 0} for row in shown(parts, columns=("rank",))
        ]
        assert all(abs(row["dispersion"] - dispersion(row["key"], groups)) < 1e-12 for row in rows[:: keys // 30])
        assert shown(parts, memory, columns=("dispersion", "rank"), top=3) == rows[:3]
        assert list(rows[0]) == ["key", "count", "dispersion", "rank"]


def test_what_has_no_groups_is_told_how_to_get_them():
    cluster.count(texts=["a"], name="r", local=True)
    with pytest.raises(cluster.UsageError, match=r"needs two groups or more.*`by='file'`, or with `by` a field"):
        cluster.result("r").table(columns="dispersion")
    with pytest.raises(cluster.UsageError, match="from a stored result"):
        cluster.count(texts=["a"], columns="dispersion", local=True)


def test_one_group_has_no_dispersion():
    store("r", {"a": {"x": 1}, "b": {"y": 1}})
    with pytest.raises(cluster.UsageError, match="needs two groups or more; select more"):
        cluster.result("r").table("a", columns="dispersion")
