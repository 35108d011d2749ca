"""A pruned count prints the rows of a whole one, however badly its buckets are chosen."""

import json
import random
import re
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import arrow
from cluster.config import GIB, MIB
from cluster.counts.pruning import pruning_for
from cluster.model import Source
from cluster.options import PRESETS, Reading, Rows, Rule, Sizing
from cluster.tasks import pruning as pruning_tasks
from cluster.tasks.context import Context
from cluster.text.buckets import BucketSums, Hashing
from cluster.text.counting import TextCounter
from tests.support.reading import small_blocks
from tests.support.reference import ATOMS, HOLE, count, ranking_with_documents
from tests.support.runners import always_pruned, submitted

# Spellings that some rule makes one key, or nearly. Some lie on either side of the kernel's short size.
SPELLINGS = [
    "a A b",
    "é e\u0301 É",
    "ΟΣ ος Σ",
    "I İ i\u0307",
    "it’s it's it\u02bcs \u02bcit",
    "ok o\u212a \uff2f\uff2b o\xadk",
    f"{'office' * 3} {'oﬃce' * 3} oﬃce office",
    f"{'x' * 16} {'X' * 16} {'X' * 17} {'x' * 17} {'ж' * 13}",
    "\ufdf2 الله \ufdfa",
    "한 \u1112\u1161\u11ab ｶﾞ ガ",
    "山 我们喜欢 我们 กินข้าว",
]
HUGE = "y" * 20_000  # longer than the scanner's buffer
GAPS = [" ", " ", " ", "\n", "\r\n", "\n\n", "—", ". ", "。", ""]
MATCHES = [
    ".*",
    ".*",
    "w2 .*",
    ".*1 w3",
    "w1 w1|w4 .*",
    r"w1\d? w12?",
    "(?i)W2 .*",
    r"(w2|w3)\b.*",
    r".*\d{3}",
    r"w1\sw.",
]
GROUPS = [*"pppP", "", "q" * 300, "q" * 301]
runs = st.fixed_dictionaries(
    {"count": st.just("chars"), "ngram": st.sampled_from([2, 9, "3-5"]), "within_lines": st.booleans()}
)
rules = (
    st.just({"count": "lines"})
    | runs
    | st.one_of(
        st.fixed_dictionaries(
            {
                "tokens": st.just("words") | st.sampled_from(PRESETS),
                "keep_case": st.booleans(),
                kind: st.sampled_from([1, 2, 3, 5, 16, *ranges]),
                "within_lines": st.booleans(),
                "within_sentences": st.booleans(),
            }
        )
        for kind, ranges in [("ngram", ["1-3"]), ("bag", [])]
    )
)
rows = st.fixed_dictionaries(
    {"top": st.sampled_from([None, 1, 3, 20]), "min_count": st.sampled_from([1, 2, 4, 300])},
    optional={
        "stopwords": st.just(["a", "É", "oﬃce", "我们"]),
        "by": st.sampled_from(["file", "who"]),
        "match": st.sampled_from([".*office.*", "é.*", ".*ος", ".*x{3}.*|a.*"]),
    },
)


def ranking(path, **options):
    """Returns the rows, and the tallies together with the groups' totals."""
    with submitted(path, True, **{"local": True, "workers": 1, **options}) as counted:
        rows = [row for batch in counted.rows for row in batch.to_pylist()]
        return rows, {**counted.tallies, **counted.value.group_totals}


def compare(path, forced, block=64, **options):
    """Returns the tallies of the pruned count."""
    whole, expected = ranking(path, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cluster.counts.plan.pruning_for", always_pruned(**forced))
        small_blocks(patch, block)
        pruned, tallies = ranking(path, **options)
    assert pruned == whole
    assert {"distinct": expected.get("distinct", 0)} | tallies == {"distinct": 0} | expected
    return tallies


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.randoms(use_true_random=True), rules, rows, st.sampled_from([3, 6, 12]), st.sampled_from([0, 2, 7]))
@pytest.mark.slow
def test_pruned_and_whole_counts_agree(tmp_path_factory, draw, rule, shown, bits, candidates):
    folder = tmp_path_factory.mktemp("texts")
    words = " ".join(draw.sample(SPELLINGS, draw.randint(1, 5))).split()
    draw.shuffle(words)
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    huge, lenient = draw.random() < 0.1, draw.random() < 0.3

    def text(size, gaps=GAPS):
        return "".join(word + draw.choice(gaps) for word in draw.choices(words, weights, k=size))

    for number in range(draw.randint(1, 3)):
        if shown.get("by") == "who" or draw.random() < 0.2:
            records = [{"text": text(draw.randint(0, 60)), "who": draw.choice(GROUPS)} for _ in range(30)]
            (folder / f"{number}.jsonl").write_text("\n".join(map(json.dumps, records)))
        else:
            content = text(draw.choice([3, 200, 4000]), GAPS + [HOLE] * lenient) + f" {HUGE} {HUGE.upper()}" * 3 * huge
            (folder / f"{number}.txt").write_bytes(content.encode(errors="surrogateescape"))
    forced = {"bits": bits, "probes": draw.randint(1, 2), "candidates": candidates}
    shown = shown | {"memory": draw.choice(["1M", "1M", "1G"])}
    sizing = {"maps": draw.randint(1, 4), "reducers": 2}
    compare(folder, forced, draw.choice([200, 20_000]), lenient=lenient, **sizing, **rule, **shown)


@pytest.mark.parametrize("rule", [{"ngram": 1}, {"ngram": 2}, {"bag": 2}, {"ngram": 2, "keep_case": True}])
def test_every_spelling_of_a_key_falls_in_the_bucket_of_its_exported_form(rule):
    def buckets(texts, **other):
        sums = BucketSums(Hashing(Rule.of(rule), 16, 2, frozenset()))
        counter = TextCounter(Rule.of(rule | other), grouped=False, memory=MIB, emit=list, buckets=sums)
        counter.add_texts(*arrow.buffers_from([text.encode() for text in texts]))
        return sums.buckets

    words = [*" ".join(SPELLINGS).split(), *(atom for atom in ATOMS if atom != HOLE), HUGE, HUGE.upper()]
    draw = random.Random(0)
    text = "".join(
        word + draw.choice(GAPS) for word in draw.sample(words, len(words)) + draw.choices(words[:-2], k=9000)
    )
    hashed, keys = buckets([text]), count([text], Rule.of(rule)).elements()
    assert hashed.sum() > 5000
    assert (hashed == buckets(keys, tokens="whitespace", keep_case=True)).all()


@pytest.fixture
def summed_rows(monkeypatch):
    """How many rows reach the reducers."""
    from cluster.tasks import reduce

    sizes, decode = [], reduce.decode
    monkeypatch.setattr(reduce, "decode", lambda blob: sizes.append(len(batch := decode(blob))) or batch)
    return sizes


@pytest.mark.parametrize("options", [{"top": 3}, {"min_count": 50}, {"top": 3, "by": "file"}, {"top": 2, "bag": 3}])
def test_rare_keys_never_reach_the_reducers(tmp_path, monkeypatch, summed_rows, options):
    draw = random.Random(0)
    for name in "ab":
        parts = (
            draw.choice(["to be or not to be", *(f"w{draw.getrandbits(30)}" for _ in range(9))]) for _ in range(20_000)
        )
        (tmp_path / name).write_text(" ".join(parts))
    options = options if "bag" in options else {"ngram": 3, **options}
    whole = ranking(tmp_path, maps=3, **options)[0], sum(summed_rows)
    summed_rows.clear()
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(bits=14, candidates=30))
    small_blocks(monkeypatch, 2000)
    pruned, tallies = ranking(tmp_path, maps=3, **options)
    assert (pruned, "distinct" in tallies) == (whole[0], False)
    assert sum(summed_rows) < whole[1] / 10


@pytest.fixture
def second_reads(monkeypatch):
    """Whether each map read its pieces again."""
    reads, filter_of = [], pruning_tasks.filter_of
    monkeypatch.setattr("cluster.tasks.map.filter_of", lambda task: reads.append(found := filter_of(task)) or found)
    return reads


def test_one_read_or_two_give_the_plain_references_rows(tmp_path, monkeypatch, second_reads):
    """Each bound task gets other candidates, as it would if the sample ran again in between."""
    draw, read = random.Random(0), Context.read

    def with_fewer_candidates(task, stage, *rest):
        blobs = read(task, stage, *rest)
        return [bytes(blob)[8 * draw.choice([0, 0, 5]) :] for blob in blobs] if stage == "choose" else blobs

    monkeypatch.setattr(Context, "read", with_fewer_candidates)
    small_blocks(monkeypatch, 3000)
    for _ in range(25):
        own = [f"r{number} s{number} " * draw.choice([0, 0, 0, 40]) for number in range(40)]  # repeats in one document
        texts = [each + " ".join(f"w{int(draw.paretovariate(0.7))}" for _ in range(150)) for each in own]
        (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
        top, least, match = draw.choice([1, 5, 30]), draw.choice([1, 2, 9]), draw.choice(MATCHES)
        rows = ranking_with_documents([[("", text)] for text in texts], Rule(window=2))
        expected = [row[1:] for row in rows if row[3] >= least and re.fullmatch(match, row[1])][:top]
        forced = always_pruned(draw.choice([9, 14]), draw.randint(1, 2), draw.choice([5, 60, 400]), draw.choice([1, 3]))
        monkeypatch.setattr("cluster.counts.plan.pruning_for", forced)
        options = {"top": top, "min_documents": least, "match": match, "maps": draw.randint(1, 5)}
        found, tallies = ranking(tmp_path, ngram=2, **options)
        assert [tuple(row.values()) for row in found] == expected
        assert tallies["tokens"] == sum(row[2] for row in rows)
    assert any(second_reads) and not all(second_reads)


@pytest.mark.parametrize("ngram", [2, "2-3"])
def test_a_sample_of_json_refuses_nothing_that_the_count_would_not(tmp_path, monkeypatch, ngram):
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(bits=14, candidates=30, stride=4))
    others = ['{"title": "no text"}'] * 2000
    rare = [*others[:1000], '{"text": "to be to be"}', *others]  # the sample passes over the only text
    (tmp_path / "rare.jsonl").write_text("\n".join(rare))
    (tmp_path / "broken.jsonl").write_text("\n".join(['{"text": "or not"}'] * 1800 + ["{"] + others))
    with pytest.raises(cluster.InputRefused, match="line 1801") as raised:
        cluster.count(tmp_path, ngram=ngram, top=1, local=True)
    assert [refusal.name for refusal in raised.value.refusals] == [str(tmp_path / "broken.jsonl")]
    assert raised.value.table.to_pylist()[0]["count"] == 2


@pytest.mark.parametrize("bits", [14, 21])
def test_a_sample_that_has_the_top_spares_the_second_read(tmp_path, second_reads, bits):
    draw = random.Random(0)
    (tmp_path / "a").write_text(" ".join(f"w{int(draw.paretovariate(0.5))}" for _ in range(300_000)))
    compare(tmp_path, {"bits": bits, "candidates": 200}, 100_000, ngram=2, top=5, maps=3)
    assert second_reads == [None] * 3


def test_a_phrase_that_the_sample_misses(tmp_path, second_reads):
    (tmp_path / "a").write_text("a b " * 50 + " ".join(f"w{number}" for number in range(9000)) + " x y" * 60)
    compare(tmp_path, {"candidates": 2}, 100_000, ngram=2, top=1, maps=1)
    assert all(second_reads)


@pytest.mark.parametrize("candidates", [0, 3])
def test_a_phrase_that_is_frequent_only_in_sum(tmp_path, candidates):
    for number in range(12):
        (tmp_path / f"{number}.txt").write_text(f"p{number} q{number} " * 5 + "x y")
    assert "distinct" not in compare(tmp_path, {"candidates": candidates}, ngram=2, top=1, maps=12)


def test_a_tie_at_the_cut(tmp_path):
    (tmp_path / "few").write_text("w7 w8 " * 3000)
    (tmp_path / "many").write_text(" ".join(f"w{number}" for number in range(4000)))
    assert "distinct" not in compare(tmp_path, {}, 1000, ngram=2, top=5, maps=2, memory="1M")


def test_counts_past_sixteen_bits_and_several_slices(tmp_path):
    (tmp_path / "a").write_text("ha " * 200_000 + "ho " * 70_000 + "hi " * 66_000)
    for options in {"top": 2}, {"min_count": 68_000}, {"min_count": 2, "workers": 2}:
        compare(tmp_path, {"bits": 22}, 100_000, ngram=2, maps=2, **options)


@pytest.mark.parametrize(("stage", "candidates"), [("choose", 3), ("select", 0)])
def test_a_file_that_changes_between_the_reads_is_left_out_of_all(tmp_path, monkeypatch, stage, candidates):
    (tmp_path / "steady").write_text("a b a b c")
    (tmp_path / "restless").write_text("x y " * 50)
    run = getattr(pruning_tasks, f"{stage}_task")
    change = (tmp_path / "restless").write_text
    monkeypatch.setattr(pruning_tasks, f"{stage}_task", lambda task: [change("z"), run(task)])
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(candidates=candidates))
    with pytest.raises(cluster.InputRefused, match="restless") as refused:
        cluster.count(tmp_path, ngram=2, top=1, local=True, maps=2)
    assert refused.value.table.to_pylist() == [{"key": "a b", "count": 2}]


def test_a_file_that_is_bad_only_at_its_end_sets_no_cut(tmp_path, monkeypatch):
    (tmp_path / "good.txt").write_text("a b a b c")
    (tmp_path / "bad.txt").write_bytes(b"x y " * 30_000 + b"\xff")
    small_blocks(monkeypatch, 1000)
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned())
    with pytest.raises(cluster.InputRefused, match="bad") as refused:
        cluster.count(tmp_path, ngram=2, top=1, local=True, maps=4)
    assert refused.value.table.to_pylist() == [{"key": "a b", "count": 2}]


def plan(rows, name="a.txt", size=GIB, by=None, sizing=None, **rule):
    return pruning_for([Source(name, name, size, ())], size, Rule(**rule), Reading(by=by), rows, sizing or Sizing())


def test_the_planner_prunes_only_where_it_can_win():
    top = Rows(top=100)
    for window, by in product([2, 10], [None, "file"]):
        assert plan(top, window=window, by=by).rows.top == 100
    assert plan(top, "a.jsonl.gz", window=5) and plan(top, window=2, pattern=r"\w+")
    assert plan(top, size=100 * GIB, window=5).probes == 2
    assert plan(Rows(min_count=5), window=5).bits == 27
    for unpruned in (
        plan(Rows(), window=5),
        plan(Rows(top=100, totals=True), window=5),
        plan(Rows(top=10**7), window=5),
        plan(Rows(min_count=5), window=2),
        plan(Rows(min_count=5), window=5, sizing=Sizing(memory=64 * MIB)),
        plan(top, size=MIB, window=5),
        plan(top),
        plan(top, "a.pdf", window=5),
        plan(top, window=5, pattern=r"\w+ \w+"),
        plan(top, window=5, sizing=Sizing(maps=100_000)),
    ):
        assert unpruned is None
