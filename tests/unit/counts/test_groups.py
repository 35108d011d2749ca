"""Whole counts with --where and several --by: their columns, and what is stored, summed, pruned and watched."""

import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cluster
from cluster import watch
from cluster.cli import run
from cluster.errors import InputRefused, MissingField
from cluster.model import Source
from cluster.options import Placement, Reading
from cluster.results.summing import sum_results
from cluster.watch.deciding import signatures
from tests.support.reading import json_lines, parquet, write
from tests.support.runners import always_pruned
from tests.support.stores import WebStore, environment
from tests.support.watching import configure

NAMES = ["", "a", "a\0", "a\0b", "a\1", "a\1\1", "a b", "a/b", "a%2Fb", "(none)", "b"]
CHANCE = random.Random(0)
POSTS = [
    {"x": CHANCE.choice(NAMES), "y": CHANCE.choice(NAMES), "n": n % 12, "text": " ".join(CHANCE.choices("ppqr", k=3))}
    for n in range(600)
]


@pytest.fixture(autouse=True)
def posts(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write(Path("d/posts.jsonl"), json_lines(*POSTS))


def count(paths="d", **options):
    return cluster.count(paths, local=True, **options)


def rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def ranking(posts):
    counts = Counter((post["x"], post["y"], word) for post in posts for word in post["text"].split())
    return sorted(((*key, amount) for key, amount in counts.items()), key=lambda row: (*row[:2], -row[3], row[2]))


KEPT = ranking(post for post in POSTS if post["n"] > 2)
ASKED = {"by": ["x", "y"], "where": "n > 2"}


def test_each_by_has_a_column_and_rows_go_by_their_values():
    table = count(**ASKED, maps=3, reducers=2)
    assert (table.column_names, rows(table)) == (["x", "y", "key", "count"], KEPT)
    assert count(pa.Table.from_pylist(POSTS), **ASKED) == count(POSTS, **ASKED) == table
    assert count(**ASKED, output="parts/", reducers=2) == table
    assert sorted(rows(pq.read_table("parts"))) == sorted(KEPT)


def test_totals_and_pruned_tops_are_of_the_whole_group(monkeypatch):
    totals, tops = Counter(), {}
    for row in KEPT:
        totals[row[:2]] += row[3]
        tops.setdefault(row[:2], row)
    assert rows(count(**ASKED, totals=True)) == [(*group, total) for group, total in totals.items()]
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned())
    assert rows(count(**ASKED, top=1, maps=2)) == list(tops.values())


def test_documents_are_the_records_that_are_kept():
    kept = [post for post in POSTS if post["n"] > 2]
    holders = Counter((post["x"], post["y"], word) for post in kept for word in set(post["text"].split()))
    assert rows(count(**ASKED, documents=True, maps=3)) == [(*row, holders[row[:3]]) for row in KEPT]


def test_a_group_does_not_take_the_name_of_another_column():
    data = [{"key": "k", "size": "s", "folder": "f", "url": "//a.org", "text": "a"}]
    table = count(data, by=["key", "size", "folder", "url:host"], ngram="1-2")
    row = {"by_key": "k", "by_size": "s", "folder": "f", "url:host": "a.org", "size": 1, "key": "a", "count": 1}
    assert table.to_pylist() == [row]


def test_a_stored_result_is_a_tree_of_the_values():
    count(**ASKED, name="posts")
    result = cluster.result("posts")
    assert rows(result.table(by=["x", "y"])) == KEPT
    leaves = [entry for _, entry in result.walk() if not entry.is_folder]
    assert sorted(row for leaf in leaves for row in rows(result.table(leaf.path, by=["x", "y"]))) == sorted(KEPT)
    summed = sum_results("some", ["posts:a", "posts:a%2Fb/(none)", "posts:a b/b*"])
    wanted = [row for row in KEPT if row[0] == "a" or row[:2] in [("a/b", ""), ("a b", "b")]]
    assert rows(summed.table(by=["x", "y"])) == wanted


def test_folders_that_cannot_match_are_not_read(capsys):
    write(Path("hive/lang=en/a.txt"), "owl")
    write(Path("hive/lang=fr/b.txt"), b"not UTF-8: \xff")
    assert run(["submit", "hive", "--local", "--where", "lang = en", "--by", "folder", "--by", "lang"]) == 0
    printed = capsys.readouterr()
    assert printed.out == "hive/lang=en\ten\towl\t1\n"
    assert "--where left out 1 file" in printed.err
    assert not count(["d", "hive/lang=fr"], where="lang = en")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "m > 1"}, "no record has the field 'm'; there are 'x', 'y', 'n', 'text'. Give `where`"),
        ({"by": ["x", "when:year"]}, "no record has the field 'when'"),
        ({"by": "x:hour"}, "no record has the field 'x:hour'.* one of :host, :year"),
    ],
)
def test_a_field_that_no_record_has_is_named(options, message):
    with pytest.raises(MissingField, match=message):
        count(**options)


def test_a_field_that_only_a_refused_file_has_is_no_failure():
    write(Path("d/more.jsonl"), '{"title": "owl"}\n{"title"')
    with pytest.raises(InputRefused) as raised:
        count(field=["text", "title"])
    assert raised.value.table == count("d/posts.jsonl")


def test_lines_of_small_and_large_files_are_texts_of_their_own():
    write(Path("t/a.txt"), "\ufeffa b\r\n\r\nb a")
    write(Path("t/b/c.txt"), "a b\n" * 20_000)
    write(Path("t/b/d.txt"), "\n")
    write(Path("t/e.md"), "a\nb")
    options = {"format": "*.txt=lines", "ngram": 2}
    assert rows(count("t", **options)) == [("a b", 20_002), ("b a", 1)]
    assert rows(count("t", format="*.txt=lines", documents=True)) == [("a", 20_003, 20_003), ("b", 20_003, 20_003)]
    assert rows(count("t", **options, by="folder")) == [("t", "a b", 2), ("t", "b a", 1), ("t/b", "a b", 20_000)]


def test_a_watched_input_follows_its_conditions():
    write(Path("d/n=1/broken.txt"), b"not UTF-8: \xff")
    for where in ["n > 2"], ["n > 5", "x = a"]:
        configure(f'[inputs.in]\nfolders = ["{Path("d").absolute()}"]\nwhere = {where}\ncounters = ["w"]\n[counters.w]')
        assert watch.Watcher(Placement(local=True)).resume_watch("w").catch_up() == []
        assert cluster.result("w").table() == count(where=where)
    assert not cluster.result("w").refusals


def test_a_watch_without_conditions_keeps_the_record_of_how_it_read():
    signature = signatures(Reading(field="body", by="file"))
    assert signature(Source("a.txt", "a.txt", 1, "")) == "readers 2: {'field': ('body',)}"
    assert signature(Source("a.pdf", "a.pdf", 1, "")) != "readers 2: {'field': ('body',)}"  # its reader has changed


def test_a_store_is_asked_only_for_what_may_match(monkeypatch):
    texts = [CHANCE.randbytes(100_000).hex() + " owl" for _ in range(40)]
    content = parquet({"n": range(40), "text": texts}, row_group_size=2)
    files = {"d/set=a/x.parquet": content, "d/set=b/x.parquet": content, "l.txt": b"a b\n" * 50_000}
    with WebStore(files) as store:
        for name, value in environment(store.url).items():
            monkeypatch.setenv(name, value)
        assert rows(count("s3://bucket/d", where=["set = a", "n > 37"], top=1)) == [("owl", 2)]
        assert 0 < sum(store.sent) < len(content) / 4
        assert rows(count("s3://bucket/l.txt", format="lines", ngram=2, maps=3)) == [("a b", 50_000)]
