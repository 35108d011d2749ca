"""`compare` and `collocations`, against published values and plain references."""

import math
import random
from collections import Counter
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import UsageError, cli
from cluster.analysis.scores import collocations, formulas, scoring
from cluster.analysis.scores.compare import Comparison
from cluster.blobs.spill import SpillBuffer
from cluster.options import Rows, Rule
from cluster.ranking.filtering import schema
from cluster.results.reserving import reserve
from tests.support.stored import ranked, rows_of, sources_of, store

PAIRS = Rule(window=2)


def keep(name, counts, rule=None):
    keys, numbers = zip(*ranked(counts), strict=True)
    with reserve(name, rule or Rule(), None, replace=True) as held:
        held.store([pa.record_batch([keys, numbers], schema=schema(Rows(), False))], sources_of([name]))


def g2(cells):
    return 2 * sum(observed * math.log(observed / expected) for observed, expected in cells if observed)


def compared(a, b):
    total_a, total_b = sum(a.values()), sum(b.values())

    def row(x, y):
        share = (x + y) / (total_a + total_b)
        ratio = math.log2((x or 0.5) / total_a / ((y or 0.5) / total_b))
        return x, y, x * 1e6 / total_a, y * 1e6 / total_b, g2([(x, share * total_a), (y, share * total_b)]), ratio

    return {key: row(a.get(key, 0), b.get(key, 0)) for key in a | b}


def associated(pairs, gap=" "):
    """`pairs` maps two words to their count."""
    firsts, seconds, total = Counter(), Counter(), sum(pairs.values())
    for (first, second), count in pairs.items():
        firsts[first] += count
        seconds[second] += count

    def row(o, r, c):
        observed = [o, r - o, c - o, total - r - c + o]
        expected = [x * y / total for x in (r, total - r) for y in (c, total - c)]
        likelihood, dice = g2(zip(observed, expected, strict=True)), 14 + math.log2(2 * o / (r + c))
        return o, math.log2(o / expected[0]), (o - expected[0]) / math.sqrt(o), likelihood, dice

    return {gap.join(pair): row(count, firsts[pair[0]], seconds[pair[1]]) for pair, count in pairs.items()}


def check(table, expected, column="log_likelihood"):
    rows = {key: rest for key, *rest in rows_of(table)}
    assert len(table) == len(expected) and rows.keys() == expected.keys()
    for key, row in expected.items():
        assert all(math.isclose(x, y, abs_tol=1e-7) for x, y in zip(rows[key], row, strict=True)), key
    order = list(zip((-score for score in table[column].to_pylist()), rows, strict=True))
    assert order == sorted(order)


@pytest.mark.parametrize(
    ("measure", "count", "first", "second", "published"),
    [
        ("t_score", 8, 15_828, 4_675, 0.999932),
        ("log_likelihood", 150, 12_593, 932, 1291.319057),
        ("pmi", 20, 42, 20, 18.377968),
    ],
)
def test_the_values_that_manning_and_schuetze_publish(measure, count, first, second, published):
    total = 14_307_668
    keep("p", {"x y": count, "x z": first - count, "z y": second - count, "z z": total - first - second + count}, PAIRS)
    [row] = cluster.collocations("p", match="x y").to_pylist()
    assert row[measure] == pytest.approx(published, abs=1e-6)
    columns = (pa.array([value]) for value in (count, first, second))
    assert getattr(formulas, measure)(*columns, total).tolist() == [row[measure]]


def test_a_rare_pair_in_a_huge_corpus_keeps_its_digits():
    total = 10**15
    assert formulas.log_likelihood([1], [1], [1], total)[0] == pytest.approx(2 * (math.log(total) + 1), rel=1e-12)


counts = st.dictionaries(st.text("ab\0é ", min_size=1, max_size=3), st.sampled_from([1, 1, 2, 3, 40]), min_size=1)


@settings(max_examples=25)
@given(counts, counts, st.integers(1, 3))
def test_compare_matches_a_plain_reference(a, b, top):
    keep("a", a, Rule("lines"))
    keep("b", b, Rule("lines"))
    check(table := cluster.compare("a", "b"), compared(a, b))
    leads = [(row, row[1] * sum(b.values()) - row[2] * sum(a.values())) for row in rows_of(table)]
    sides = [[row for row, lead in leads if sign * lead > 0][:top] for sign in (1, -1)]
    with patch.object(scoring, "COMMONEST", 3):
        assert cluster.compare("a", "b", top=top) == table.slice(0, top)
        assert list(map(rows_of, Comparison("a", "b", {}).keywords(top))) == sides


def test_a_rare_key_can_beat_all_the_commonest(monkeypatch):
    monkeypatch.setattr(scoring, "COMMONEST", 2)
    keep("a", {"the": 100, "of": 90, "owl": 20, "x": 1})
    keep("b", {"the": 101, "of": 89, "x": 20})
    keep("c", {"de": 101, "la": 89, "the": 1})
    assert rows_of(cluster.compare("a", "b", top=1))[0][:3] == ("owl", 20, 0)
    assert [row[:3] for row in rows_of(cluster.compare("a", "c", top=2))] == [("de", 0, 101), ("la", 0, 89)]


@pytest.mark.parametrize("commonest", [2, 8192])
def test_min_documents_drops_the_keyword_of_one_text_and_leaves_the_scores(commonest, monkeypatch):
    monkeypatch.setattr(scoring, "COMMONEST", commonest)
    cluster.count(texts=["nbsp " * 9 + "bad", "bad bad tea"], documents=True, name="a", local=True)
    cluster.count(texts=["good tea", "fine"], documents=True, name="b", local=True)
    everything = rows_of(cluster.compare("a", "b"))
    assert everything[0][0] == "nbsp"
    kept = [row for row in everything if row[0] in ("bad", "tea")]
    assert rows_of(cluster.compare("a", "b", min_documents=2)) == kept
    assert rows_of(cluster.compare("a", "b", min_documents=2, top=1)) == kept[:1]
    keep("c", {"tea": 1})
    with pytest.raises(UsageError, match="c has no counts of documents; count it again with `documents=True`"):
        cluster.compare("a", "c", min_documents=2)


def test_huge_counts_stay_exact():
    a, b = {"x": 2**61 + 1, "y": 2**30, "z": 2**30 - 1}, {"x": 3, "y": 2**31, "w": 2**62}
    keep("a", a)
    keep("b", b)
    assert {row[:3] for row in rows_of(cluster.compare("a", "b"))} == {(k, a.get(k, 0), b.get(k, 0)) for k in a | b}


def test_filters_choose_rows_but_leave_the_totals(tmp_path):
    files = {"d/1": {"the": 9, "tea": 2, "t": 1}, "d/2": {"tea": 1, "owl": 4}, "e": {"the": 1, "tin": 3, "tea": 1}}
    store("r", files)
    expected = compared({"the": 9, "tea": 3, "t": 1, "owl": 4}, files["e"])
    table = cluster.compare(["r:d/1", "r:d/2"], "r:e", stopwords=["The"], match="t.*", min_count=3)
    check(table, {key: expected[key] for key in ("tea", "tin")})
    assert cluster.compare("r:d/*", "r:e", output=tmp_path / "o.parquet") == pq.read_table(tmp_path / "o.parquet")


@settings(max_examples=20)
@given(st.lists(st.sampled_from(["a", "b", "ab", "é"]), min_size=2), st.sampled_from(["pmi", "t_score", "count"]))
def test_collocations_match_a_plain_reference(words, column):
    pairs = Counter(pairwise(words))
    keep("p", {" ".join(pair): count for pair, count in pairs.items()}, PAIRS)
    expected = associated(pairs)
    check(cluster.collocations("p", sort=column), expected, column)
    some = {key: row for key, row in expected.items() if "a" in key.split() and "b" not in key.split() and row[0] > 1}
    check(cluster.collocations("p", with_word="A", stopwords=["b"], min_count=2), some)

    bags = Counter(" ".join(sorted(pair)) for pair in pairs.elements())
    keep("p", bags, Rule(window=2, bag=True))
    both_ways = associated(pairs + Counter(pair[::-1] for pair in pairs.elements()))
    check(cluster.collocations("p"), {key: (count, *both_ways[key][1:]) for key, count in bags.items()})

    text = " ".join(words)
    pairs = Counter(pairwise(text))
    keep("p", {"".join(pair): count for pair, count in pairs.items()}, Rule("chars", window=2))
    check(cluster.collocations("p", with_word=" "), {k: row for k, row in associated(pairs, "").items() if " " in k})


def test_the_top_pairs_are_the_same_if_only_the_commonest_words_are_totalled(monkeypatch):
    real, totalled = collocations.totals_by_row, []
    monkeypatch.setattr(collocations, "totals_by_row", lambda *given: totalled.append(1) or real(*given))
    for seed in range(12):
        rng, bag = random.Random(seed), seed % 3 == 0
        pairs = ([f"w{int(rng.paretovariate(0.4))}" for _ in "ab"] for _ in range(3000))
        counts = Counter(" ".join(sorted(pair) if bag else pair) for pair in pairs)
        counts.update({f"x{number} y{number}": rng.randrange(1, 60) for number in range(20)})
        if seed % 2:  # a word that is in no common pair, and that avoids the commonest
            counts.update({f"shy z{number}": 1 for number in range(3000)} | {"shy w1": 1})
        keep("p", counts, Rule(window=2, bag=bag))
        whole, with_word = cluster.collocations("p"), cluster.collocations("p", with_word="w3")
        with patch.object(scoring, "COMMONEST", 60):
            assert cluster.collocations("p", with_word="w3") == with_word
            for top in 1, 5, 30:
                assert cluster.collocations("p", top=top) == whole.slice(0, top)
    assert 12 * 2 < len(totalled) < 12 * 5


def test_with_takes_a_star_for_any_characters_of_one_word():
    keep("p", {"free tea": 4, "a freedom": 3, "carefree x": 2, "f ree": 1, "3.1 a": 1, "3x1 a": 1}, PAIRS)
    for word, keys in {
        "Free*": "free tea|a freedom",
        "f*e": "free tea",
        "*free": "free tea|carefree x",
        "3.1*": "3.1 a",
    }.items():
        assert cluster.collocations("p", with_word=word, sort="count")["key"].to_pylist() == keys.split("|")
    with pytest.raises(UsageError, match="would match every word"):
        cluster.collocations("p", with_word="*")
    keep("c", {"a*": 4, "\n\\": 3, "ab": 2, "b\n": 1}, Rule(count="chars", window=2))
    for char, keys in {"*": ["a*"], "\n": ["\n\\", "b\n"], "\\": ["\n\\"], "b": ["ab", "b\n"]}.items():
        assert cluster.collocations("c", with_word=char, sort="count")["key"].to_pylist() == keys


def test_huge_totals_of_words_stay_exact():
    pairs = {("a", "b"): 2**40 + 1, ("a", "a"): 2**20, ("b", "a"): 2**20 - 1, ("c", "b"): 2**41}
    keep("p", {" ".join(pair): count for pair, count in pairs.items()}, PAIRS)
    rows = {key: (count, pytest.approx(pmi)) for key, count, pmi, *_ in rows_of(cluster.collocations("p"))}
    assert rows == {key: row[:2] for key, row in associated(pairs).items()}


def test_more_keys_than_memory_holds_give_the_same_rows(monkeypatch):
    monkeypatch.setattr(scoring, "LEAST_MEMORY", 8 << 20)
    spills = []
    monkeypatch.setattr(SpillBuffer, "spill", lambda *given, real=SpillBuffer.spill: spills.append(1) or real(*given))
    rng = random.Random(1)
    for name in "ab":
        keys = (f"w{rng.randrange(40_000)} w{int(rng.paretovariate(0.3))}" for _ in range(40_000))
        keep(name, Counter(keys), PAIRS)
    for ask in partial(cluster.compare, "a", "b"), partial(cluster.collocations, ["a", "b"]):
        spills.clear()
        whole = ask()
        assert not spills and ask(memory="1M") == whole and spills


def test_what_cannot_be_scored_is_refused():
    keep("words", {"a": 1})
    keep("spaced", {"a b": 2, "new york city": 1}, Rule(pattern=r"[a-z ]+", window=2))
    keep("pairs", {"a b": 1}, PAIRS)
    store("files", {"full": {"a": 1}, "empty": {}})
    for call, says in [
        (lambda: cluster.compare("words", "pairs"), "different rules"),
        (lambda: cluster.compare("words", "files:empty"), "second part has no tokens"),
        (lambda: cluster.collocations("words"), "no pairs.*ngram=2"),
        (lambda: cluster.collocations("spaced"), "'new york city' can be split"),
        (lambda: cluster.collocations("pairs", with_word="a b"), "one token"),
        (lambda: cluster.collocations("pairs", sort="dice"), "log_dice"),
    ]:
        with pytest.raises(UsageError, match=says):
            call()


def test_a_terminal_shows_the_keywords_of_both_sides(capsys, monkeypatch):
    keep("a", {"x": 900, "y": 90, "\x1b[2J": 50}, Rule("lines"))
    keep("b", {"x": 9000, "y": 1, "z": 3}, Rule("lines"))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    assert cli.run(["compare", "a", "b", "--top", "2"]) == 0
    last_words = [line.split()[-1] for line in capsys.readouterr().out.splitlines() if line]
    assert last_words == ["a", "key", "y", r"\x1b[2J", "b", "key", "x", "z"]
