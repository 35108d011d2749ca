"""A range of sizes gives each size's own rows, from one read."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cluster
from cluster import watch
from cluster.cli.table import show_ranking
from cluster.errors import UsageError
from cluster.options import Placement, Rule
from cluster.ranking.sizes import join_sizes
from cluster.runtime.local import LocalRunner
from cluster.tasks.context import Context
from cluster.watch.pipeline import load, parse
from tests.support import reference
from tests.support.reading import small_blocks
from tests.support.runners import Cramped, always_pruned, counting, request_for, submitted
from tests.support.seeds import seeds
from tests.support.watching import configure

PARTS = [*"aaabbÉ山", *"     \n.", "\r\n\r\n"]
RULES = [{}, {"within_lines": True}, {"within_sentences": True}, {"count": "chars"}, {"pattern": r"\w"}]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    Path("d/a.txt").write_text("a b a")


def rows_of(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def expected(groups, sizes, rule, top=None, min_count=1):
    for group, texts in sorted(groups.items()):
        for size in sizes:
            counts = reference.count(texts, Rule.of({**rule, "ngram": size}))
            ranked = sorted((-count, key) for key, count in counts.items() if count >= min_count)
            yield from ((*group, size, key, -count) for count, key in ranked[:top])


@pytest.mark.parametrize("seed", seeds(15, 30))
def test_a_range_equals_the_reference_at_any_cuts(seed, monkeypatch):
    draw, rule = random.Random(seed), RULES[seed % len(RULES)]
    texts = {f"d/{name}.txt": "".join(draw.choices(PARTS, k=draw.choice([2, 300, 2000]))) for name in "abc"}
    for path, text in texts.items():
        Path(path).write_bytes(text.encode())
    first, by, rows = draw.randint(1, 3), draw.choice([None, "file"]), draw.choice([{}, {"top": 3}, {"min_count": 3}])
    sizes, pruned = range(first, first + draw.randint(1, 4)), draw.sample(range(2, 7), draw.choice([0, 3, 5]))
    prune = always_pruned(bits=8, candidates=draw.choice([0, 3, 200]))
    monkeypatch.setattr(
        "cluster.counts.plan.pruning_for",
        lambda *asked: prune(*asked) if asked[2].window in pruned and asked[2].pattern is None else None,
    )
    small_blocks(monkeypatch, 100)
    options = {"ngram": sizes, "by": by, "maps": draw.randint(1, 7), "reducers": 2, "local": True, **rule, **rows}
    with submitted("d", **options) as ranking:
        table = pa.Table.from_batches(ranking.rows, ranking.kind.schema())
    groups = {(path,): [text] for path, text in texts.items()} if by else {(): texts.values()}
    assert rows_of(table) == list(expected(groups, sizes, rule, **rows))
    tokens = sum(row[-1] for row in expected(groups, sizes, rule))
    assert (ranking.tallies["files"], ranking.tallies["tokens"]) == (3, tokens)


def test_the_input_is_opened_once(monkeypatch):
    opened, open_file = [], Context.open
    monkeypatch.setattr(Context, "open", lambda self, source: opened.append(source.name) or open_file(self, source))
    table = cluster.count("d", ngram="1-2", local=True)
    assert rows_of(table) == [(1, "a", 2), (1, "b", 1), (2, "a b", 1), (2, "b a", 1)]
    assert (table.schema.field("size").type, opened) == (pa.int64(), ["d/a.txt"])


def test_an_output_folder_gets_the_sizes_too():
    table = cluster.count("d", ngram="2-3", output="out/", local=True)
    assert rows_of(table) == rows_of(pq.read_table("out")) == [(2, "a b", 1), (2, "b a", 1), (3, "a b a", 1)]


def test_totals_and_stop_words_go_by_size():
    assert rows_of(cluster.count("d", ngram="2-4", totals=True, local=True)) == [(2, 2), (3, 1), (4, 0)]
    assert rows_of(cluster.count("d", ngram="1-3", stopwords=["b"], local=True)) == [(1, "a", 2)]


def test_groups_of_a_field_come_before_sizes():
    Path("r.jsonl").write_text("\n".join(json.dumps({"text": "x y", "who": who}) for who in "qp"))
    table = cluster.count("r.jsonl", ngram="1-2", by="who", top=1, local=True)
    assert rows_of(table) == [("p", 1, "x", 1), ("p", 2, "x y", 1), ("q", 1, "x", 1), ("q", 2, "x y", 1)]


def test_groups_are_joined_however_they_lie_in_batches():
    draw = random.Random(0)
    for _ in range(50):
        tables = [sorted((draw.choice(["", "a", "é", "z"]), n) for n in range(draw.randint(1, 12))) for _ in range(3)]
        rankings = [
            pa.table(list(zip(*rows, strict=True)), ["group", "count"]).to_batches(draw.randint(1, 5))
            for rows in tables
        ]
        joined = pa.Table.from_batches(join_sizes(rankings, range(1, 4), grouped=True))
        assert rows_of(joined) == sorted((group, size, n) for size, rows in enumerate(tables, 1) for group, n in rows)


@pytest.mark.parametrize("runner", [LocalRunner, lambda: Cramped(lambda _: None)])
def test_passes_keep_the_sizes_apart(runner):
    request = request_for("d", ngram="1-2")
    with counting(runner(), request) as counted:
        rankings = [[row for batch in ranking for row in rows_of(batch)] for ranking in counted.value.rankings]
    assert rankings == [[("a", 2), ("b", 1)], [("a b", 1), ("b a", 1)]]
    assert [counted.tallies[name] for name in ("files", "tokens:1", "tokens:2", "distinct")] == [1, 3, 2, 4]


def test_each_size_is_stored_as_a_result_of_its_own_rule():
    printed = cluster.count("d", ngram="1-2", within_lines=True, top=1, name="n", local=True)
    assert rows_of(printed) == [(1, "a", 2), (2, "a b", 1)]
    assert [cluster.result(f"n-{size}").catalogue.rule for size in (1, 2)] == [
        Rule(),
        Rule(window=2, within_lines=True),
    ]
    assert rows_of(cluster.result("n-2").table()) == [("a b", 1), ("b a", 1)]


def test_one_name_that_is_taken_stops_the_job_before_it_starts(monkeypatch):
    cluster.count("d", name="n-3", local=True)
    monkeypatch.delattr(LocalRunner, "submit")
    with pytest.raises(UsageError, match="n-3 exists"):
        cluster.count("d", ngram="1-3", name="n", local=True)
    assert [summary.name for summary in cluster.list_results()] == ["n-3"]


@pytest.mark.parametrize("ngram", ["0-2", "2-1", "1-17", "1-", "1,2", range(1, 9, 2), range(0)])
def test_a_wrong_range_is_refused(ngram):
    with pytest.raises(UsageError, match="ngram"):
        cluster.count("d", ngram=ngram, local=True)


def test_the_terminal_shows_each_size_with_shares_of_its_own_tokens(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    with submitted("d", ngram="1-2", top=1, local=True) as ranking:
        show_ranking(ranking.rows, ranking.kind.shown, ranking.tallies)
    assert " ".join(capsys.readouterr().out.split()) == "count of size key size 1 2 66.67% a size 2 1 50.00% a b"


def test_a_watch_keeps_a_result_for_each_size():
    configure("settle = 0\n")
    watch.Watcher(Placement(local=True)).watch("d", "w", rule=Rule(within_sentences=True), sizes=range(1, 3)).catch_up()
    Path("d/b.txt").write_text("a. b a")
    watch.Watcher(Placement(local=True)).resume_watch("w").catch_up()
    assert rows_of(cluster.result("w-1").table()) == [("a", 4), ("b", 2)]
    assert rows_of(cluster.result("w-2").table()) == [("b a", 2), ("a b", 1)]
    watch.remove_counter("w-2")
    assert not load().counters


def test_a_range_may_not_take_the_name_of_another_counter():
    with pytest.raises(UsageError, match="n-2, which is another counter's name"):
        parse('[counters.n]\nngram = "1-3"\n[counters.n-2]\n')
