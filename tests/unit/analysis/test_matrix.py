"""`cluster.matrix`, against plain Python."""

import random
import sys
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster.analysis.matrix import vectorizing
from cluster.options import Rule
from tests.support import models, reference
from tests.support.reading import json_lines, small_blocks, write

TEXTS = st.lists(st.sampled_from([*"aAb   \n.éÉ😀ｚ", "the ", "The ", "x" * 30 + " "]), max_size=25).map("".join)
RULES = st.sampled_from(
    [
        *({}, {"keep_case": True}, {"tokens": "whitespace"}, {"pattern": "[a-z]+"}, {"ngram": 2}, {"ngram": "1-3"}),
        *({"bag": 2}, {"ngram": 2, "within_sentences": True}, {"count": "chars", "ngram": "1-2"}, {"count": "lines"}),
        {"tokenizer": models.model("gpt2")},
    ]
)


def counted(texts, options):
    rule, sizes = Rule.with_sizes(options)
    return sum((reference.count(texts, each) for each in rule.each(sizes)), Counter())


def rows_of(matrix, vocabulary):
    """Returns each row's counts by key, once the matrix has shown itself to be well formed."""
    matrix.check_format()
    assert matrix.format == "csr" and matrix.shape[1] == len(vocabulary) and matrix.data.all()
    assert vocabulary == sorted(set(vocabulary)) and matrix.getnnz(axis=0).all()
    assert all((row.indices[1:] > row.indices[:-1]).all() for row in matrix)
    return [dict(zip(map(vocabulary.__getitem__, row.indices), row.data, strict=True)) for row in matrix]


@settings(max_examples=50)
@given(st.lists(TEXTS | st.lists(st.lists(TEXTS, min_size=1, max_size=2), min_size=1), max_size=4), RULES, st.data())
def test_each_document_has_its_row_at_any_cuts(tmp_path_factory, files, rule, data):
    folder, documents = tmp_path_factory.mktemp("files"), []
    for number, content in enumerate(files):
        if isinstance(content, str):
            write(folder / f"{number}.txt", content)
        else:
            write(folder / f"{number}.jsonl", json_lines(*({"text": texts} for texts in content)))
        documents += [[content]] if isinstance(content, str) else content
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, 64)
        patch.setattr(vectorizing, "_MOST_HELD", data.draw(st.sampled_from([0, 1 << 20])))
        least = data.draw(st.sampled_from([None, 2]))
        got = cluster.matrix(folder, local=True, maps=data.draw(st.integers(1, 9)), min_documents=least, **rule)
    whole = [counted(texts, rule) for texts in documents]
    holders = Counter(key for row in whole for key in row)
    assert rows_of(*got) == [{key: row[key] for key in row if holders[key] >= (least or 1)} for row in whole]


def test_long_rows_and_many_keys_in_little_memory():
    chance = random.Random(1)
    texts = [" ".join(f"w{chance.randrange(90_000)}" for _ in range(chance.randrange(900))) for _ in range(300)]
    assert rows_of(*cluster.matrix(texts=texts, memory="16M", maps=2)) == [Counter(text.split()) for text in texts]


@pytest.mark.parametrize(
    "options",
    [
        {"min_count": 3},
        {"min_documents": 2},
        {"min_documents": 3, "top": 1},
        {"top": 2},
        {"top": 2, "stopwords": ["a"]},
        {"min_count": 99},
    ],
    ids=str,
)
@pytest.mark.parametrize("ngram", [1, "1-2"])
def test_its_columns_are_the_keys_of_the_same_count(options, ngram):
    texts = ["a a a b c", "", "b c d d d d", "b c e a"]
    vocabulary = sorted(cluster.count(texts=texts, ngram=ngram, **options)["key"].to_pylist())
    whole = [counted([text], {"ngram": ngram}) for text in texts]
    expected = [{key: count for key, count in row.items() if key in vocabulary} for row in whole]
    assert rows_of(*cluster.matrix(texts=texts, ngram=ngram, **options)) == expected


@pytest.mark.parametrize("maps", [1, 7])
def test_a_key_counts_once_in_a_long_file_for_min_documents(tmp_path, maps):
    write(tmp_path / "a.txt", "owl cat É é é " * 9000)
    write(tmp_path / "b.txt", "Owl the")
    got = cluster.matrix(tmp_path, min_documents=2, top=1, maps=maps, local=True)
    assert rows_of(*got) == [{"owl": 9000}, {"owl": 1}]


def test_a_vocabulary_gives_held_out_texts_the_same_columns():
    options = {"ngram": "1-2", "min_documents": 2, "local": True}
    _, keys = cluster.matrix(texts=["green tea", "green tea é", "é a"], **options)
    assert keys == ["green", "green tea", "tea", "é"]
    wanted = ["é", "absent", *keys[:3]]
    matrix, keys = cluster.matrix(texts=["Tea tea new", "", "green tea é"], vocabulary=wanted, maps=2, **options)
    assert keys == wanted and matrix.has_canonical_format
    assert matrix.toarray().tolist() == [[0, 0, 0, 0, 2], [0] * 5, [1, 0, 1, 1, 1]]
    assert cluster.matrix(texts=["a"], vocabulary=[], local=True)[0].shape == (1, 0)
    for wrong, message in (["a", "a"], "'a' twice"), (["green tea"], "never gives"), (["Tea"], "never gives"):
        with pytest.raises(cluster.UsageError, match=message):
            cluster.matrix(texts=["a"], vocabulary=wrong, local=True)


def test_a_frame_keeps_the_order_of_its_rows():
    frame = pa.table({"body": [f"w{number}" for number in range(300)]})
    assert rows_of(*cluster.matrix(frame, field="body", maps=3)) == [{f"w{number}": 1} for number in range(300)]


def test_a_refused_file_has_no_row(tmp_path):
    write(tmp_path / "a.txt", b"good " * 3000 + b"\xff")
    write(tmp_path / "b.txt", "one")
    with pytest.raises(cluster.InputRefused) as refused:
        cluster.matrix(tmp_path, local=True, maps=4)
    assert rows_of(*refused.value.table) == [{"one": 1}]


def test_without_scipy_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(cluster.ClusterError, match=r"pip install 'cluster-count\[matrix\]'"):
        cluster.matrix(texts=["a"])
