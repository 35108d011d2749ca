"""The totals that commands show: their unit, the distinct keys, and the shares of groups."""

import json
import sys

import pytest

from cluster import cli
from tests.support.runners import always_pruned

POSTS = [("ann", "en", "a a a b"), ("bob", "en", "a c"), ("ann", "en", "c d a b"), ("bob", "fr", "e e e e a")]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "dumb")  # no colours
    lines = (json.dumps({"who": who, "lang": lang, "text": text}) for who, lang, text in POSTS)
    (tmp_path / "p.jsonl").write_text("\n".join(lines))

    def run(line):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert cli.run(line.replace("count ", "count p.jsonl --local ", line.startswith("count")).split()) == 0
        out, err = capsys.readouterr()
        return " ".join(word for word in out.split() if "█" not in word), err

    return run


@pytest.mark.parametrize(
    ("rule", "total"),
    [("", "15 words"), ("--ngram 2", "11 phrases"), ("--count chars", "26 characters"), ("--count lines", "4 lines")],
)
def test_totals_name_their_unit(run, rule, total):
    assert total in run(f"count {rule} --name posts")[1]
    assert total in run("show posts")[1]
    assert total in run("results")[0]


def test_a_key_is_distinct_once_however_many_groups_have_it(run):
    assert "distinct" not in run("count --by who")[1]
    assert "15 words, 5 distinct" in run("count --by who --name posts")[1]
    assert "15 words 5 " in run("results")[0]


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize(
    ("options", "table"),
    [
        ("--by who --top 1", "ann 4 50.00% a bob 4 57.14% e"),
        ("--by who --min-count 4", "ann 4 50.00% a bob 4 57.14% e"),
        ("--by who --by lang --top 1", "ann, en 4 50.00% a bob, en 1 50.00% a bob, fr 4 80.00% e"),
        (
            "--by lang --top 1 --ngram 1-2",
            "en, size 1 5 50.00% a en, size 2 2 28.57% a a fr, size 1 4 80.00% e fr, size 2 3 75.00% e e",
        ),
    ],
)
def test_a_share_is_of_the_whole_group(run, monkeypatch, options, table, pruned):
    if pruned:
        monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned())
    assert run(f"count {options} -m 2 -r 3")[0] == f"count of group key {table}"
    if "--ngram" not in options:
        assert (
            run(f"count {options} --name posts")[0] == run(f"show posts {options}")[0] == f"count of group key {table}"
        )


def test_the_totals_of_groups_add_up_over_passes(run, monkeypatch):
    monkeypatch.setattr("cluster.counts.passes.all_shards", lambda _: [(0, 3), (1, 3), (2, 3)])
    assert run("count --by who --top 1")[0] == "count of group key ann 4 50.00% a bob 4 57.14% e"
