"""A pruned count prints the rows of a whole one, however badly its buckets are chosen."""

import json
import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster.config import GIB, MIB
from cluster.counts.pruning import pruning_for
from cluster.model import Source
from cluster.options import PRESETS, Reading, Rows, Rule, Sizing
from cluster.tasks import pruning as pruning_tasks
from cluster.text.buckets import BucketSums, Hashing
from cluster.text.counting import TextCounter
from tests.support.reading import small_blocks
from tests.support.reference import ATOMS, HOLE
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
    optional={"stopwords": st.just(["a", "É", "oﬃce", "我们"]), "by": st.sampled_from(["file", "who"])},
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


@settings(derandomize=True, deadline=None, max_examples=70)
@given(st.randoms(use_true_random=True), rules, rows, st.sampled_from([3, 6, 12]), st.sampled_from([-1, 0, 300]))
@pytest.mark.slow
def test_pruned_and_whole_counts_agree(tmp_path_factory, draw, rule, shown, bits, most_keys):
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
    forced = {"bits": bits, "probes": draw.randint(1, 2), "most_keys": most_keys}
    shown = shown | {"memory": draw.choice(["1M", "1M", "1G"])}  # a small table soon shows that keys are many
    sizing = {"maps": draw.randint(1, 4), "reducers": 2}
    compare(folder, forced, draw.choice([200, 20_000]), lenient=lenient, **sizing, **rule, **shown)


@pytest.mark.parametrize("rule", [{"ngram": 1}, {"ngram": 2}, {"bag": 2}, {"ngram": 2, "keep_case": True}])
def test_every_spelling_of_a_key_falls_in_the_bucket_of_its_exported_form(rule):
    def buckets(text, exported):
        sums = BucketSums(Hashing(Rule.of(rule), 16, 2, frozenset()))
        emit, hashed = (sums.add, None) if exported else (list, sums)
        counter = TextCounter(Rule.of(rule), grouped=False, memory=MIB, emit=emit, buckets=hashed)
        counter.add_part(text.encode())
        counter.finish()
        return sums.buckets

    words = [*" ".join(SPELLINGS).split(), *(atom for atom in ATOMS if atom != HOLE), HUGE, HUGE.upper()]
    draw = random.Random(0)
    text = "".join(
        word + draw.choice(GAPS) for word in draw.sample(words, len(words)) + draw.choices(words[:-2], k=9000)
    )
    hashed = buckets(text, exported=False)
    assert hashed.sum() > 5000
    assert (hashed == buckets(text, exported=True)).all()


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
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(bits=14, most_keys=100))
    small_blocks(monkeypatch, 2000)
    pruned, tallies = ranking(tmp_path, maps=3, **options)
    assert (pruned, "distinct" in tallies) == (whole[0], False)
    assert sum(summed_rows) < whole[1] / 10


def test_a_phrase_that_is_frequent_only_in_sum(tmp_path):
    for number in range(12):
        (tmp_path / f"{number}.txt").write_text(f"p{number} q{number} " * 5 + "x y")
    assert "distinct" not in compare(tmp_path, {"most_keys": -1}, ngram=2, top=1, maps=12)


def test_a_tie_at_the_cut_and_tasks_that_end_both_ways(tmp_path):
    (tmp_path / "few").write_text("w7 w8 " * 3000)
    (tmp_path / "many").write_text(" ".join(f"w{number}" for number in range(4000)))
    assert "distinct" not in compare(tmp_path, {"most_keys": 500}, 1000, ngram=2, top=5, maps=2, memory="1M")


def test_a_map_that_followed_an_earlier_run_of_its_bound_task_is_never_summed(tmp_path, monkeypatch):
    """The outputs of `bound` and `select` were lost and made again, and this time a task counted everything."""
    (tmp_path / "few").write_text("w7 w8 " * 4000)
    (tmp_path / "many").write_text(" ".join(f"w{number}" for number in range(4000)))

    def earlier_filter(context):
        with monkeypatch.context() as patch:
            patch.setattr(pruning_tasks, "_choice", lambda _: pruning_tasks.Choice([0, 1], None))
            return pruning_tasks.filter_of(context)

    monkeypatch.setattr("cluster.tasks.map.filter_of", earlier_filter)
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(most_keys=500))
    with pytest.raises(cluster.ClusterError, match="ran twice"):
        ranking(tmp_path, ngram=2, top=1, maps=2, memory="1M")


def test_counts_past_sixteen_bits_and_several_slices(tmp_path):
    (tmp_path / "a").write_text("ha " * 200_000 + "ho " * 70_000 + "hi " * 66_000)
    for options in {"top": 2}, {"min_count": 68_000}, {"min_count": 2, "workers": 2}:
        compare(tmp_path, {"bits": 22, "most_keys": -1}, 100_000, ngram=2, maps=2, **options)


def test_few_keys_are_counted_in_one_read(tmp_path):
    (tmp_path / "a").write_text("a b c " * 1000)
    assert compare(tmp_path, {"most_keys": 1000}, ngram=2, top=1)["distinct"] == 3


def test_a_file_that_changes_between_the_reads_is_left_out_of_both(tmp_path, monkeypatch):
    (tmp_path / "steady").write_text("a b a b c")
    (tmp_path / "restless").write_text("x y " * 50)
    select = pruning_tasks.select_task
    monkeypatch.setattr(
        pruning_tasks, "select_task", lambda task: [(tmp_path / "restless").write_text("z"), select(task)]
    )
    monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(most_keys=-1))
    with pytest.raises(cluster.InputRefused, match="restless") as refused:
        cluster.count(tmp_path, ngram=2, top=1, local=True, maps=2)
    assert refused.value.table.to_pylist() == [{"key": "a b", "count": 2}]


def plan(rows, name="a.txt", size=GIB, by=None, sizing=None, **rule):
    return pruning_for([Source(name, name, size, ())], size, Rule(**rule), Reading(by=by), rows, sizing or Sizing())


def test_the_planner_prunes_only_where_it_can_win():
    top = Rows(top=100)
    for window, by in product([1, 2, 10], [None, "file"]):
        assert plan(top, window=window, by=by).top == 100
    assert plan(top, "a.jsonl.gz", window=5)
    assert plan(top, size=100 * GIB, window=5).probes == 2
    assert plan(Rows(min_count=5), window=5).bits == 27
    for unpruned in (
        plan(Rows(), window=5),
        plan(Rows(top=100, totals=True), window=5),
        plan(Rows(top=10**7), window=5),
        plan(Rows(min_count=5), window=2),
        plan(Rows(min_count=5), window=5, sizing=Sizing(memory=64 * MIB)),
        plan(top, size=MIB, window=5),
        plan(top, "a.jsonl.gz"),
        plan(top, "a.pdf", window=5),
        plan(top, window=5, pattern=r"\w+ \w+"),
        plan(top, window=5, sizing=Sizing(maps=100_000)),
    ):
        assert unpruned is None
