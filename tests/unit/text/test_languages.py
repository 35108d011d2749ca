"""--language, in everything that cuts a text into words."""

import json
import random
from collections import Counter

import pytest

import cluster
from cluster import text
from cluster.options import Rule
from cluster.results.folders import CATALOGUE, folder_of
from cluster.text.scanner import tokenizer_for
from tests.support import reference
from tests.support.stored import rows_of

ATOMS = [
    *(atom for atom in reference.ATOMS if atom != reference.HOLE),
    *["l'", "L’", "d\u02bc", "qu‘", "JUSQU'", "dell'", "aujourd'hui", "homme", "I", "I\u0307", "ILIK", "Ｉ", " "] * 8,
]
RULES = [{"language": "fr"}, {"language": "tr"}, {"language": "it", "keep_case": True}, {"language": "ca"}]
HERE = {"local": True, "progress": False}


def random_text(rng, size):
    return "".join(rng.choices(ATOMS, k=size))


@pytest.mark.parametrize(
    ("language", "given", "words"),
    [
        ("tr", "ILIK ılık İlik I\u0307lik Î DIŞ’I", "ılık ılık ilik ilik î dış'ı"),
        ("az", "QIZIL", "qızıl"),
        ("fr", "L’homme qu'il jusqu'aujourd'hui presqu'île", "l' homme qu' il jusqu' aujourd'hui presqu'île"),
        ("fr", "l'«été» d\u02bcun l' eau ILIK", "l' été d' un l' eau ilik"),
        ("it", "dell'arte un'ora po' qu'il", "dell' arte un' ora po qu'il"),
        ("ca", "l'home d'or porta'l", "l' home d' or porta'l"),
    ],
)
def test_examples(language, given, words):
    assert text.words_of(given, Rule(language=language)) == words.split()


@pytest.mark.parametrize("options", RULES)
def test_words_equal_the_reference_on_both_sides_of_any_safe_cut(options):
    rng, rule = random.Random(0), Rule(**options)
    for _ in range(300):
        given = random_text(rng, rng.choice([3, 10, 60]))
        assert text.words_of(given, rule) == reference.tokens(given, rule), ascii(given)
        data = given.encode()
        cut = tokenizer_for(rule).next_cut(data, rng.randrange(len(data)), len(data)) or 0
        apart = [word for side in (data[:cut], data[cut:]) for word in text.words_of(side.decode(), rule)]
        assert apart == reference.tokens(given, rule), (ascii(given), cut)


@pytest.mark.parametrize("options", RULES[:2])
def test_counts_phrases_documents_find_and_stats_agree(options, tmp_path):
    rng, rule = random.Random(1), Rule(**options)
    texts = [random_text(rng, size) + " ILIK ılık l'homme" for size in (5, 200, 6000)]
    for number, each in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(each, newline="")
    paths, given = f"{tmp_path}/*.txt", {**options, **HERE, "maps": 7, "format": "text"}
    for window in {}, {"ngram": 2, "within_sentences": True}, {"bag": 2}:
        expected = reference.ranking_with_documents([[("", each)] for each in texts], Rule.of(options | window))
        assert rows_of(cluster.count(paths, documents=True, **window, **given)) == [row[1:] for row in expected]
        assert rows_of(cluster.count(paths, **window, **given)) == [row[1:3] for row in expected]
    words = [reference.tokens(each, rule) for each in texts]
    assert cluster.stats(paths, **given)["words"].to_pylist() == [sum(map(len, words))]
    counts, queries = Counter(word for each in words for word in each), ["ILIK", "homme", "l'"]
    found = cluster.find(paths, queries, **given)["count"].to_pylist()
    assert found == [counts[reference.tokens(query, rule)[0]] for query in queries]


def test_a_stored_result_keeps_its_language_and_adds_up_only_with_its_like(tmp_path):
    (tmp_path / "a.txt").write_text("Jusqu'à l'homme qu'il aime")
    (tmp_path / "list.csv").write_text("word,count\nL'homme,3\n")
    for name, language in ("french", "fr"), ("plain", None):
        cluster.count(tmp_path / "a.txt", name=name, language=language, **HERE)
    records = [json.loads((folder_of(name) / CATALOGUE).read_text()) for name in ("french", "plain")]
    assert [(record["format"], "language" in record["rule"]) for record in records] == [(3, True), (2, False)]
    assert cluster.result("french").table(stopwords="fr")["key"].to_pylist() == ["aime", "homme"]
    assert cluster.corpus("french").contexts("l'", local=True)["match"].to_pylist() == ["l'"]
    assert cluster.corpus("french").stats(local=True)["words"].to_pylist() == [7]
    assert rows_of(cluster.import_list(tmp_path / "list.csv", "list", language="fr").table()) == [
        ("homme", 3),
        ("l'", 3),
    ]
    with pytest.raises(cluster.UsageError, match=r"french \(words, language fr.*\) and plain .* different rules"):
        cluster.sum_results("both", ["french", "plain"])


@pytest.mark.parametrize("options", [{"tokens": "alnum"}, {"pattern": "a"}, {"count": "chars"}, {"language": "xx"}])
def test_it_is_only_for_the_default_rule(options):
    with pytest.raises(cluster.UsageError, match="language"):
        Rule.of({"language": "fr", **options})
