"""The counting kernel against the plain reference."""

import itertools
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster import config
from cluster.errors import Unreadable
from cluster.options import PRESETS, Rule
from cluster.text.counting import TextCounter
from cluster.text.kernels import CHUNK
from tests.support import reference
from tests.support.reference import ATOMS

UNIT_RULES = [*(Rule(tokens=preset) for preset in PRESETS), Rule(count="chars"), Rule(count="lines")]
PATTERNS = [r"\w+", r"^.", r"(\w)(\d)?", r"[^a]*", r"\S+\s+\S+$"]

known_chars = st.characters(exclude_categories=["Cs", "Cn"], exclude_characters="\u0295\U0001171e")
texts = st.lists(st.sampled_from(ATOMS) | st.sampled_from(ATOMS) | known_chars, max_size=150).map("".join)
windows = {
    "keep_case": st.booleans(),
    "window": st.sampled_from([1, 1, 2, 2, 3, 4, 5, 16]),
    "bag": st.booleans(),
    "within_lines": st.booleans(),
    "within_sentences": st.booleans(),
}
rules = st.one_of(
    st.builds(Rule, **windows),
    st.builds(Rule, tokens=st.sampled_from(PRESETS), **windows),
    st.builds(Rule, pattern=st.sampled_from(PATTERNS), **windows),
    st.builds(Rule, count=st.just("chars"), window=windows["window"], within_lines=st.booleans()),
    st.sampled_from(UNIT_RULES),
)
budgets = st.sampled_from([1, config.LEAST_MEMORY, config.DEFAULT_MEMORY])


def name(rule):
    return rule.tokens if rule.count == "words" else rule.count


def encode(text):
    return text.encode(errors="surrogateescape")


class Counting:
    def __init__(self, rule, grouped=False, memory=config.DEFAULT_MEMORY):
        self.batches = []
        self.counter = TextCounter(rule, grouped=grouped, memory=memory, emit=self.batches.append)

    def add_texts(self, texts, groups=None):
        data = [encode(text) for text in texts]
        offsets = np.cumsum([3, *map(len, data)])
        self.counter.add_texts(b"not" + b"".join(data) + b"text", offsets, groups)
        return self

    def add_cut(self, text, places, part_size, group=None):
        """As tasks do, each with a piece of the text that it reads in parts."""
        data = encode(text)
        edges = [0, *sorted(self.cut(data, place) for place in places), len(data)]
        for start, end in itertools.pairwise(edges):
            for part in self.parts(data, start, end, part_size):
                self.counter.add_part(part, group)
            any(map(self.counter.look_ahead, itertools.chain([b""], self.parts(data, end, len(data), part_size))))
            self.counter.end_text()
        return self

    def cut(self, data, place):
        found = self.counter.next_cut(data, place, len(data))
        return len(data) if found is None else found

    def parts(self, data, start, end, size):
        while start < end:
            stop = min(end, self.cut(data, start + size))
            yield memoryview(data)[start:stop]
            start = stop

    def result(self):
        self.counter.finish()
        counts = Counter()
        for batch in self.batches:
            batch.validate(full=True)
            for *key, count in zip(*batch.to_pydict().values(), strict=True):
                assert count > 0
                counts[key[0] if len(key) == 1 else tuple(key)] += count
        return dict(counts)


def expected_by_group(texts, groups, rule):
    counts = Counter()
    for text, group in zip(texts, groups, strict=True):
        counts.update({(group, key): count for key, count in reference.count([text], rule).items()})
    return counts


@settings(max_examples=600, derandomize=True, deadline=None)
@given(texts, rules, budgets, st.lists(st.integers(0, 400), max_size=6), st.integers(1, 200))
def test_any_text_cut_anywhere_equals_the_reference(text, rule, memory, places, part_size):
    assert Counting(rule, memory=memory).add_cut(text, places, part_size).result() == reference.count([text], rule)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(texts, st.sampled_from(["", "a", "A", "é" * 20])), max_size=6), rules, budgets)
def test_records_in_groups_equal_the_reference(records, rule, memory):
    texts, groups = [text for text, _ in records], [group for _, group in records]
    counting = Counting(rule, True, memory).add_texts(texts, pa.array(["unused", *groups])[1:])
    for text, group in records:
        counting.add_cut(text, [20], 30, group)
    assert counting.result() == expected_by_group(texts * 2, groups * 2, rule)


@pytest.mark.parametrize(
    "rule",
    [*UNIT_RULES, Rule(window=2), Rule(window=3, bag=True, within_lines=True), Rule(window=16), Rule(pattern=".")],
)
def test_texts_of_many_chunks_equal_the_reference(rule):
    chance = random.Random(1)
    texts = ["".join(chance.choices(ATOMS, k=size)) for size in [9000, *[0] * (CHUNK + 9), *[3] * 3000, 4000]]
    groups = [f"group {chance.randrange(700)}" for _ in texts]
    whole, by_group = reference.count(texts, rule), expected_by_group(texts, groups, rule)
    for memory in 1, config.DEFAULT_MEMORY:
        assert Counting(rule, memory=memory).add_texts(texts).result() == whole
        assert Counting(rule, True, memory).add_texts(texts, pa.array(groups, pa.large_string())).result() == by_group


@pytest.mark.parametrize("rule", UNIT_RULES[:4], ids=name)
@pytest.mark.parametrize("letter", ["A", "Я", "カ", "𐐀", "e\u0301", "a’", "1."])
def test_tokens_of_every_length_cross_every_block_edge(rule, letter):
    sizes = range(1, 140 // len(encode(letter)))
    # Each token starts at the same place in its block, and each text at another.
    text = b"".join(encode(letter * size).ljust(192) for size in sizes).decode()
    counting = Counting(rule)
    for shift in range(64):
        counting.add_texts([" " * shift + text])
    assert counting.result() == {key: 64 * count for key, count in reference.count([text], rule).items()}


@pytest.mark.parametrize("rule", [Rule(), Rule(window=2, tokens="alnum")])
def test_tokens_cross_the_edge_of_a_chunk(rule):
    texts = [" " * (CHUNK - shift) + "Don’t 3.14 \x1b[1mカー\x1b[0mド山\u0301 " + "z" * 40 for shift in range(90)]
    counting = Counting(rule)
    for text in texts:
        counting.add_texts([text])
    assert counting.result() == reference.count(texts, rule)


@pytest.mark.parametrize(
    "unit",
    ["山。", "word,", "word.", 'a"', "a·", ".", "'", "1;", "1..", "a''", "1,a,", "aカ", "👍\ufe0f", "\x1b[1m山,", "\0"],
)
def test_text_without_spaces_has_cuts(unit):
    data = encode(unit * 1000)
    assert Counting(Rule()).counter.next_cut(data, 500, 520) is not None


def test_a_full_table_is_flushed_and_counting_goes_on():
    text = " ".join(f"w{number % 40_000}" for number in range(100_000))
    for rule in Rule(), Rule(window=3):
        counting = Counting(rule, memory=config.LEAST_MEMORY).add_texts([text])
        assert len(counting.batches) > 2
        assert counting.result() == reference.count([text], rule)


def test_few_words_in_many_windows_are_flushed_too():
    text = " ".join(random.Random(4).choices("abc", k=40_000))
    assert Counting(Rule(window=16), memory=config.LEAST_MEMORY).add_texts([text]).batches


@pytest.mark.parametrize("rule", [Rule(), Rule(window=2)])
@pytest.mark.slow
@pytest.mark.long
def test_groups_that_are_over_are_flushed_early_but_not_those_that_return(rule, monkeypatch):
    monkeypatch.setattr("cluster.text.counters._KEYS_WORTH_A_FLUSH", 50_000)
    texts = [" ".join(f"w{number * word % 5000}" for word in range(400)) for number in range(700)]
    for period, early in (700, True), (50, False):
        groups = [f"file {number % period}" for number in range(700)]
        counting = Counting(rule, grouped=True)
        for start in range(0, 700, 70):
            counting.add_texts(texts[start : start + 70], pa.array(groups[start : start + 70]))
        assert bool(counting.batches) == early
        assert counting.result() == expected_by_group(texts, groups, rule)


def test_memory_follows_the_vocabulary():
    counting = Counting(Rule(window=2), memory=config.LEAST_MEMORY).add_texts(["to be or not " * 500_000])
    assert not counting.batches
    assert counting.result() == {"to be": 500_000, "be or": 500_000, "or not": 500_000, "not to": 499_999}


def test_batches_are_small_and_typed():
    words = [f"{number:080}" for number in range(250_000)]
    counting = Counting(Rule(), grouped=True).add_texts([" ".join(words)], pa.array(["g" * 80]))
    counting.counter.finish()
    schema = pa.schema({"group": pa.large_string(), "key": pa.large_string(), "count": pa.int64()})
    assert all(batch.schema == schema and batch.nbytes <= 16 * config.MIB for batch in counting.batches)
    assert sorted(key for batch in counting.batches for key in batch["key"].to_pylist()) == words


def test_a_key_may_be_larger_than_a_batch_and_the_budget():
    word = "É" * 3 * config.MIB
    counting = Counting(Rule(window=2), memory=config.LEAST_MEMORY).add_texts([f"a {word} b"])
    assert counting.result() == {f"a {word.lower()}": 1, f"{word.lower()} b": 1}


@pytest.mark.parametrize("rule", [Rule(), Rule(tokens="alnum", window=2), Rule(count="lines"), Rule(pattern="a+")])
def test_a_token_over_the_limit_is_refused(rule, monkeypatch):
    monkeypatch.setattr(config, "LONGEST_ITEM", config.MIB)
    text = f"\n{'a' * config.MIB}\na\n"
    assert Counting(rule).add_texts([text]).result() == reference.count([text], rule)
    for size in config.MIB + 1, 3 * config.MIB:
        with pytest.raises(Unreadable, match="over 1 MiB"):
            Counting(rule).add_texts([f"b\n{'a' * size}\n"])


def test_looking_ahead_stops_as_soon_as_it_can():
    counter = Counting(Rule(window=3, within_lines=True)).counter
    assert counter.look_ahead(b"")
    counter.end_text()
    counter.add_part(b"a ")
    assert [counter.look_ahead(data) for data in (b"", b"b ", b"... ", b"c ")] == [False, False, False, True]
    counter.end_text()
    counter.add_part(b"a ")
    assert counter.look_ahead(b"\n")


def test_offsets_outside_the_data_are_refused():
    with pytest.raises(ValueError, match="offsets"):
        Counting(Rule()).counter.add_texts(b"abc", memoryview(np.array([0, 4])))
