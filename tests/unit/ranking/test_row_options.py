"""--columns, --match and stop words by language, from a count and from a stored result."""

import random
from itertools import groupby

import pyarrow as pa
import pytest
import regex

import cluster
from cluster import ClusterError, UsageError
from cluster.counts import pruning
from cluster.inputs.stopwords import LANGUAGES, load_stopwords
from cluster.options import Rule
from cluster.ranking import matching
from cluster.ranking.added_columns import with_columns
from tests.support.reading import small_blocks
from tests.support.stored import batches_of, rows_of

ALL = "rank,per_million,coverage"


def expected(whole, wanted, top):
    """Works out the columns from a whole ranking, whose rows end with the key and the count."""
    for _, rows in groupby(rows_of(whole), lambda row: row[:-2]):
        rows = list(rows)
        total, covered = sum(row[-1] for row in rows), 0
        for rank, row in enumerate([row for row in rows if wanted(row[-2])][:top], 1):
            covered += row[-1]
            yield (*row, rank, row[-1] * 1e6 / total, covered / total)


@pytest.fixture
def texts(tmp_path, monkeypatch):
    rng = random.Random(2)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d").mkdir()
    for name, size in ("a", 9000), ("b", 4000):
        (tmp_path / "d" / name).write_text(" ".join(f"w{int(rng.paretovariate(0.4))}" for _ in range(size)))


@pytest.mark.parametrize("options", [{}, {"by": "file"}, {"ngram": "1-2"}, {"by": "file", "ngram": "1-2"}])
def test_columns_are_of_the_unfiltered_total(texts, options):
    options = {**options, "local": True, "reducers": 3}
    whole, chosen = cluster.count("d", **options), {"match": r"w\d\d.*", "stopwords": ["w10"], "columns": ALL}
    rows = list(expected(whole, lambda key: len(key.split()[0]) > 2 and "w10" not in key.split(), None))
    assert rows_of(cluster.count("d", output="o/", **chosen, **options)) == rows
    for stored in {}, {"name": "r"}:
        assert rows_of(cluster.count("d", top=4, **chosen, **options, **stored)) == [r for r in rows if r[-3] <= 4]


@pytest.mark.parametrize("by", [None, "file"])
def test_they_are_right_where_a_count_is_pruned(texts, monkeypatch, by):
    options = {"ngram": 3, "by": by, "local": True}
    whole = cluster.count("d", **options)
    monkeypatch.setattr(pruning, "LEAST_SIZE", 0)
    monkeypatch.setattr(pruning, "SPARE_CANDIDATES", 10)
    monkeypatch.setattr(pruning, "CACHED_BITS", 10)
    small_blocks(monkeypatch, 2000)
    pruned = cluster.count("d", top=5, columns=ALL, **options)
    assert rows_of(pruned) == list(expected(whole, bool, 5))
    assert cluster.totals(pruned)["distinct"] is None
    rare = cluster.count("d", top=5, match=r"w\d{4} .*", columns=ALL, **options)
    assert rows_of(rare) == list(expected(whole, lambda key: len(key.split()[0]) == 5, 5))


def test_they_follow_the_column_of_documents():
    table = cluster.count(
        texts=["a a b c", "a b b", "c d"], min_documents=2, match="[abd]", columns="coverage", name="r"
    )
    assert rows_of(table) == [("a", 3, 2, 3 / 9), ("b", 3, 2, 6 / 9)]
    assert cluster.count(texts=["a a b c", "a b b", "c d"], min_documents=2, match="[abd]", columns="coverage") == table
    assert rows_of(cluster.compare("r", "r", top=1)) == [("a", 3, 3, 1e6 / 3, 1e6 / 3, 0, 0)]


def test_rank_and_coverage_run_on_across_batches():
    rows = [(group, f"k{n}", 20 - n) for group, size in (("", 9), ("a", 1), ("b", 11)) for n in range(size)]
    whole = pa.Table.from_batches(batches := batches_of(rows, True))
    totals = {(group, None): sum(row[2] for row in rows if row[0] == group) for group in ("", "a", "b")}
    assert rows_of(with_columns(batches, ALL.split(","), Rule(), totals)) == list(expected(whole, bool, None))


@pytest.mark.parametrize("pattern", [r"a|ab", r"\w+", r"(?i)AB?", r"a.*?", r"(.)\1", r"a\sb", r"b?", r"\p{L}{2,}|1$"])
def test_a_key_must_match_whole(pattern):
    for keys in ["a", "ab", "aa", "é", "1", "a b", "ba", "éé"], ["a\nb", "a\n", "a", "a\rb", "ab"]:
        chunks = map(matching.Counts.from_arrow, batches_of([(key, 1) for key in keys], False))
        found = [key for key, _ in rows_of(chunk.to_arrow() for chunk in matching.matching(chunks, pattern))]
        assert found == [key for key in keys if regex.fullmatch(pattern, key)]


def test_a_pattern_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr(matching, "TIMEOUT", 0.05)
    with pytest.raises(ClusterError, match="on one key"):
        cluster.count(texts=["a" * 60 + "!"], count="lines", match=r"(a|\w|aa)+\1")


@pytest.mark.parametrize("options", [{"match": "("}, {"columns": "rank,share"}, {"columns": "rank", "totals": True}])
def test_mistakes_are_named(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        cluster.count(texts=["a"], **options)


def test_stop_words_by_language(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = ["The world isn’t THE sea"]
    for code, words, left in [
        ("en", "I'm sure THE team won, but we’re not: it won't, I can't", "sure team won"),
        ("fr", "C’est l'hiver qu'il a", "l'hiver"),
        ("tr", "İçin ev NASIL", "ev"),
    ]:
        for rule in {}, {"keep_case": True}:
            assert cluster.count(texts=[words], stopwords=code, **rule)["key"].to_pylist() == left.split()
    assert cluster.count(texts=text, stopwords="en", tokens="whitespace")["key"].to_pylist() == ["sea", "world"]
    assert cluster.count(texts=["we won't go"], stopwords="en", tokens="alnum")["key"].to_pylist() == ["go"]
    assert all(90 < len(load_stopwords(code, Rule(tokens="alnum"))) < 400 for code in LANGUAGES)
    with pytest.raises(UsageError, match="one of the languages da, de"):
        cluster.count(texts=text, stopwords="english")
    with pytest.raises(UsageError, match="lists words"):
        cluster.count(texts=text, stopwords="en", count="chars")
    (tmp_path / "en").write_text("world\nsea\n")
    assert cluster.count(texts=text, stopwords="en")["key"].to_pylist() == ["the", "isn't"]
