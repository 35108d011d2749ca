"""Going back from a stored result to its files."""

import json
import os
from pathlib import Path

import pytest

import cluster
from cluster.results.folders import folder_of
from tests.support import stored

POSTS = [
    {"lang": "en", "year": 2020, "stars": 5, "body": "Green tea is good"},
    {"lang": "en", "year": 2021, "stars": 1, "body": "bad tea here"},
    {"lang": "en", "year": 2021, "stars": 4, "body": "more TEA please"},
    {"lang": "fr", "year": 2021, "stars": 4, "body": "du tea vert"},
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("posts.jsonl").write_text("".join(json.dumps(post) + "\n" for post in POSTS))
    for name, content in {"d/a/1.txt": "café tea one", "d/a/2.txt": "two tea", "d/b/3.txt": "tea café"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode("cp1252"))


def count(path, name, **options):
    cluster.count(path, name=name, local=True, **options)


def lines(part, key="tea"):
    table = cluster.corpus(part).contexts(key, context=1, local=True)
    return [" ".join(filter(None, (row["left"], row["match"], row["right"]))) for row in table.to_pylist()]


def test_contexts_follow_the_reading_and_the_selected_groups_from_any_folder(monkeypatch):
    count("posts.jsonl", "posts", field="body", where="stars > 3", by=["lang", "year"])
    monkeypatch.chdir("d")
    assert lines("posts") == ["Green tea is", "more TEA please", "du tea vert"]
    assert lines("posts:en/2021") == ["more TEA please"]
    cluster.sum_results("english", "posts:en")
    assert lines("english") == ["Green tea is", "more TEA please"]
    assert lines("english:en/2020") == ["Green tea is"]
    rows = cluster.corpus("english").stats(local=True).select(["year", "documents", "words"]).to_pylist()
    assert rows == [{"year": "2020", "documents": 1, "words": 4}, {"year": "2021", "documents": 1, "words": 3}]


@pytest.mark.parametrize("options", [{"by": "file"}, {"by": "folder"}, {"by": "folder", "format": "lines"}])
def test_contexts_come_from_the_selected_files_only(options):
    count("d", "d", encoding="d/*/*.txt=cp1252", **options)
    assert lines("d:d/a") == ["café tea one", "two tea"]


def test_a_sum_reads_each_part_in_its_own_way_and_a_bag_in_any_order():
    count("d", "d", encoding="cp1252", bag=2)
    count("posts.jsonl", "posts", field="body", bag=2)
    cluster.sum_results("both", ["d", "posts"])
    assert lines("both", "café tea") == ["café tea one", "tea café"]
    assert lines("both", "green tea") == ["Green tea is"]
    with pytest.raises(cluster.UsageError, match="different options"):
        cluster.corpus("both").stats(local=True)


def test_files_that_are_gone_or_changed_are_named():
    count("d", "d", encoding="cp1252")
    os.remove("d/a/1.txt")
    Path("d/a/2.txt").write_text("new tea")
    os.utime("d/a/2.txt", (1, 1))
    os.chmod("d/b/3.txt", 0o600)
    with pytest.raises(cluster.InputRefused) as refused:
        lines("d")
    assert refused.value.refusals == [("d/a/1.txt", "it is gone"), ("d/a/2.txt", "it has changed since it was counted")]
    assert refused.value.table["right"].to_pylist() == ["café"]
    with pytest.raises(cluster.UsageError, match=r"d/a/1\.txt: it is gone"):
        cluster.corpus("d").count_pairs(local=True)


def test_a_result_without_a_record_says_so_and_so_does_its_sum():
    count("d", "new", encoding="cp1252", by="file")
    stored.store("old", {"a": {"tea": 1}})
    path = folder_of("old") / "catalogue.json"
    record = {key: value for key, value in json.loads(path.read_text()).items() if key not in ("inputs", "readings")}
    path.write_text(json.dumps(record))
    cluster.sum_results("both", ["new", "old"])
    for name in "old", "both":
        with pytest.raises(cluster.UsageError, match=f"{name} has no record of the text"):
            cluster.corpus(name)


def test_pairs_are_found_only_if_they_are_of_the_same_text():
    count("posts.jsonl", "posts", field="body", by="lang")
    count("posts.jsonl", "other", field="body", by="lang", where="stars > 3", ngram=2)
    assert cluster.corpus("posts").pairs() is None
    assert cluster.corpus("posts:fr").count_pairs(local=True).name == "posts-pairs"
    assert cluster.corpus("posts").pairs() is None
    assert cluster.collocations(cluster.corpus("posts:fr").pairs(), sort="key")["key"].to_pylist() == [
        "du tea",
        "tea vert",
    ]
    assert cluster.corpus("posts").count_pairs(local=True).name == "posts-pairs-2"
    assert cluster.corpus("posts:en").pairs(["en"]).tokens == 7


def test_collocates_are_those_of_find_in_the_selected_groups():
    count("posts.jsonl", "posts", field="body", where="stars > 3", by="lang")
    table = cluster.corpus("posts:en").collocates("tea", span=1, stopwords=["is"], local=True)
    texts = ["Green tea is good", "more TEA please"]
    found = cluster.find(texts=texts, phrase="tea", collocates=1, stopwords=["is"], local=True)
    assert table == found.drop_columns("phrase")
    assert table["key"].to_pylist() == ["green", "more", "please"]


def test_a_filtered_ranking_and_its_coverage_are_those_of_show():
    stored.store("r", {"a": {f"w{n}": n for n in range(1, 60)} | {"the": 500}})
    options = {"stopwords": ["the"], "match": r"w\d\d|the", "min_count": 12}
    ranking, table = cluster.selection("r").ranking(**options), cluster.result("r").table(columns="coverage", **options)
    assert [row.key for row in ranking.page().rows] == table["key"].to_pylist() == [f"w{n}" for n in range(59, 11, -1)]
    assert ranking.coverage(range(1, 49)) == table["coverage"].to_pylist()


@pytest.mark.parametrize(("ngram", "key", "near"), [(1, "bo", ["ann", "cy"]), (2, "ann bo", ["cy"])])
def test_a_key_is_found_though_its_pattern_does_not_match_it(ngram, key, near):
    Path("mail.txt").write_text("bo @Ann and @Bo, @cy")
    count("mail.txt", "r", pattern=r"(?<=@)\w+", ngram=ngram)
    assert len(lines("r", key)) == 1
    assert sorted(cluster.corpus("r").collocates(key, local=True)["key"].to_pylist()) == near
