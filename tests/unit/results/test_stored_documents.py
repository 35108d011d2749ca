"""Documents in stored, summed and watched results."""

import json
import random
import shutil
from pathlib import Path

import pytest

import cluster
from cluster.errors import UsageError
from cluster.options import Placement, Rule
from cluster.results import parquet, updating
from cluster.results.folders import folder_of, root
from cluster.watch import Watcher
from tests.support import models, reference
from tests.support.reading import json_lines, write
from tests.support.stored import rows_of
from tests.support.watching import Notes, configure

TOTAL = [("owl", 4, 3), ("elk", 3, 2), ("yak", 2, 1)]


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"d/x/a.txt": "owl Owl elk", "d/x/b.txt": "owl", "d/c.txt": "owl elk elk yak yak"}.items():
        write(Path(name), text)


def store(name, path="d", **options):
    return rows_of(cluster.count(path, name=name, local=True, **options))


def catalogue(name):
    return json.loads((folder_of(name) / "catalogue.json").read_text())


def test_a_result_and_its_parts_keep_their_documents():
    assert store("r", by="file", min_documents=1, top=1)[0] == ("d/c.txt", "elk", 2, 1)
    stored = cluster.result("r")
    assert rows_of(stored.table()) == TOTAL
    assert rows_of(stored.table(min_documents=2)) == TOTAL[:2]
    assert rows_of(stored.table("d/x")) == [("owl", 3, 2), ("elk", 1, 1)]
    assert rows_of(stored.table("d/x", min_documents=2)) == [("owl", 3, 2)]
    assert rows_of(stored.table(totals=True)) == [(9,)]
    assert stored.select("d/x").ranking().page(limit=1).rows == [(1, "owl", 3, 2)]


@pytest.mark.parametrize(
    "options",
    [
        {"documents": True},
        {"ngram": 2, "within_sentences": True},
        {"tokenizer": "bert"},
        {"by": ["file", "folder"]},
        {"count": "chars", "ngram": 2},
    ],
)
def test_what_format_1_cannot_describe_takes_format_2(options):
    rows = store("r", **options | ({"tokenizer": models.model("bert")} if "tokenizer" in options else {}))
    assert catalogue("r")["format"] == 2
    assert rows_of(cluster.result("r").table(by=options.get("by"))) == rows


def test_format_2_opens():
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "results-format-2", root())
    assert rows_of(cluster.result("documents").table()) == TOTAL
    assert rows_of(cluster.result("documents").table("d/x")) == [("owl", 3, 2), ("elk", 1, 1)]


def test_a_sum_has_documents_only_if_all_its_parts_have():
    store("a", by="file", documents=True)
    store("b", documents=True)
    store("plain")
    assert rows_of(cluster.sum_results("both", ["a:d/x", "b"]).table(top=2)) == [("owl", 7, 5), ("elk", 4, 3)]
    mixed = cluster.sum_results("mixed", ["a", "plain"], note=(notes := []).append)
    assert rows_of(mixed.table(top=1)) == [("owl", 8)]
    assert notes == [
        "left out the column documents: plain has no counts of documents; count it again with `documents=True`"
    ]
    with pytest.raises(UsageError, match="mixed has no counts of documents"):
        mixed.table(min_documents=2)


def test_the_groups_of_one_document_are_never_added():
    write(Path("t.jsonl"), json_lines({"turns": [{"who": "p", "say": "hi"}, {"who": "q", "say": "hi hi"}]}))
    rows = store("r", "t.jsonl", field="turns.say", by="turns.who", documents=True)
    assert rows == [("p", "hi", 1, 1), ("q", "hi", 2, 1)]
    for stored in cluster.result("r"), cluster.sum_results("copy", "r"):
        assert rows_of(stored.table()) == [("hi", 3)]
        assert rows_of(stored.table("q")) == [("hi", 2, 1)]
        assert rows_of(stored.table(by="turns.who")) == rows
        with pytest.raises(UsageError, match="lie in several groups"):
            stored.table(documents=True)


@pytest.mark.parametrize("few_rows", [0, 30, 10**6], ids=["summed again", "amended", "short"])
def test_a_watched_result_follows_its_files(monkeypatch, few_rows):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 8)
    monkeypatch.setattr(updating, "FEW_ROWS", few_rows)
    draw, words = random.Random(few_rows), [f"w{number}" for number in range(40)]
    write(Path("d/all.txt"), " ".join(words))
    inputs = f'[inputs.i]\nfolders = ["{Path("d").absolute()}"]\ncounters = ["r"]\n'
    configure(f"settle = 0\n[counters.r]\ndocuments = true\n{inputs}")

    def check():
        Watcher(Placement(local=True), observer=Notes()).catch_up()
        documents = [[("", path.read_text())] for path in Path("d").rglob("*.txt")]
        rows = reference.ranking_with_documents(documents, Rule())
        assert rows_of(cluster.result("r").table()) == [row[1:] for row in rows]

    check()
    # The count of `yak` stays as it is, and only its documents change.
    write(Path("d/c.txt"), "owl elk elk yak")
    write(Path("d/x/b.txt"), "owl yak")
    check()
    for _ in range(6):
        path = Path(f"d/{draw.choice('cef')}.txt")
        if path.exists() and draw.random() < 0.3:
            path.unlink()
        else:
            with path.open(draw.choice("aw")) as file:
                file.write(" ".join(draw.choices(words[:5], k=4)) + "\n")
        check()
