"""Unused and rare tokens, and their ids and text: alike from a count, a stored result and a sum of its parts."""

import json
from collections import Counter

import pytest

import cluster
from tests.support import models

RECORDS = [{"text": "και και και ab\nab", "lang": "el"}, {"text": "ab ab cd<|end|>", "lang": "en"}]


@pytest.fixture
def file(tmp_path):
    cluster.train_tokenizer(RECORDS, size=268, special="<|end|>", output=tmp_path / "t.json", local=True)
    return cluster.options.TokenizerFile.of(tmp_path / "t.json")


def ranking(file, records):
    counts = Counter(token for record in records for token in models.encoded(record["text"], file))
    vocabulary = json.loads(file.read())["model"]["vocab"]
    tokens = sorted(vocabulary, key=lambda token: (-counts[token], token))
    return [{"key": token, "count": counts[token], "id": vocabulary[token]} for token in tokens]


@pytest.mark.parametrize(
    "options",
    [{"min_count": 0}, {"min_count": 0, "max_count": 0}, {"min_count": 0, "max_count": 1, "top": 9}, {"max_count": 2}],
)
def test_rows_between_two_counts(file, options):
    def wanted(records):
        counts = range(options.get("min_count", 1), options.get("max_count", 99) + 1)
        return [row for row in ranking(file, records) if row["count"] in counts][: options.get("top")]

    def count(**more):
        return cluster.count(records, tokenizer=file, columns="id", local=True, **options, **more).to_pylist()

    records = [*RECORDS, {"text": "x", "lang": "other"}]
    each = [{"group": record["lang"]} | row for record in records for row in wanted([record])]
    assert count(reducers=3) == wanted(records)
    assert count(by="lang") == count(by="lang", name="r") == each
    assert cluster.result("r").table(["el", "en"], columns="id", **options).to_pylist() == wanted(RECORDS)


def test_tokens_are_shown_as_readable_text(file):
    rows = cluster.count(RECORDS, tokenizer=file, columns="text", documents=True, min_count=0, local=True).to_pylist()
    found = {row["key"]: (row["text"], row["documents"]) for row in rows}
    assert [found[key] for key in ("ĠÎºÎ±Î¹", "Ċ", "<|end|>", "z")] == [
        (" και", 1),
        ("\n", 1),
        ("<|end|>", 1),
        ("z", 0),
    ]


def test_max_count_is_for_words_too_and_comes_before_top():
    table = cluster.count(texts=["a a a b b c d"], max_count=2, top=2, local=True)
    assert table.to_pydict() == {"key": ["b", "c"], "count": [2, 1]}


def test_mistakes_are_named(file):
    for options in {}, {"tokenizer": file, "ngram": 2}:
        with pytest.raises(cluster.UsageError, match="for a model's single tokens"):
            cluster.count(RECORDS, columns="id", **options)
    with pytest.raises(cluster.UsageError, match="give `min_count=0`"):
        cluster.count(RECORDS, max_count=0)
