"""One small corpus, worked out on paper from the definitions that other corpus tools publish.

The sources are quanteda's pages on `valuetype`, `tokens_select` and `dfm_match`, and its G² in `textstat_keyness`;
Rayson's G² as AntConc's author quotes it; and the formulas for PMI, logDice and Gries's DP in RKorAPClient.
"""

from math import log, log2, sqrt

import pytest

import cluster

TEXTS = ["we pour hot tea and hot tea tastes good", "hot days need cold water and shade", "we like cold tea"]


@pytest.fixture
def stored():
    cluster.count(
        [{"text": text, "part": part} for text, part in zip(TEXTS, "abc", strict=True)], by="part", name="all"
    )
    return cluster.result("all")


def test_a_word_in_two_windows_counts_once():
    rows = {row.pop("key"): row for row in cluster.find(texts=TEXTS, phrase="tea", collocates=2).to_pylist()}
    # `and hot` lies in the windows of both matches of the first text, and no window reaches into another text.
    counts = {"pour": 1, "hot": 2, "and": 1, "tastes": 1, "good": 1, "like": 1, "cold": 1}
    assert {key: row["count"] for key, row in rows.items()} == counts
    # So 8 of the 20 words are inside and 12 outside. Chance would put 1.2 of the 3 `hot` inside, and 1.8 outside.
    g2 = 2 * (2 * log(2 / 1.2) + 6 * log(6 / 6.8) + 1 * log(1 / 1.8) + 11 * log(11 / 10.2))
    scores = {"pmi": log2(2 / 1.2), "t_score": 0.8 / sqrt(2), "log_likelihood": g2, "log_dice": 14 + log2(4 / (3 + 3))}
    assert rows["hot"] == pytest.approx({"phrase": "tea", "count": 2, **scores})


def test_a_star_stands_for_any_characters_of_one_word_or_none():
    found = cluster.find(texts=TEXTS, phrase=["tea*", "t*", "*d", "hot * and", "pour * hot", "p*hot"])
    assert found["count"].to_pylist() == [3, 4, 6, 1, 0, 0]
    assert found["documents"].to_pylist() == [2, 2, 3, 1, 0, 0]


def test_keyness_has_two_terms(stored):
    # `tea` is 2 of 9 words against 1 of 11, where chance would give 1.35 and 1.65.
    [row] = cluster.compare("all:a", ["all:b", "all:c"], match="tea").to_pylist()
    assert row["log_likelihood"] == pytest.approx(2 * (2 * log(2 / 1.35) + 1 * log(1 / 1.65)))


def test_dispersion_is_not_normalised(stored):
    # The parts have 45%, 35% and 20% of the words. `tea` lies in them as 2, 0 and 1, and `shade` as 0, 1 and 0.
    found = stored.table(columns="dispersion", match="tea|shade")["dispersion"].to_pylist()
    assert found == pytest.approx([((2 / 3 - 0.45) + 0.35 + (1 / 3 - 0.2)) / 2, (0.45 + 0.65 + 0.2) / 2])


def test_a_vocabulary_drops_other_keys_and_gives_zeros_for_absent_ones():
    matrix, keys = cluster.matrix(texts=TEXTS, vocabulary=["tea", "milk", "cold"])
    assert (keys, matrix.toarray().tolist()) == (["tea", "milk", "cold"], [[2, 0, 0], [0, 0, 1], [1, 0, 1]])
