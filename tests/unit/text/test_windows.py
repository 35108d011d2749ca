"""Windows that stop at sentences' ends, and windows of characters."""

import random

import pytest

from cluster.options import PRESETS, Rule
from cluster.text.kernels import CHUNK
from tests.support import reference
from tests.unit.text.test_counting import PATTERNS, Counting

PAIRS = Rule(window=2, within_sentences=True)
TOKENS = [*({"tokens": preset} for preset in PRESETS), *({"pattern": pattern} for pattern in [*PATTERNS, r"[\w.]+"])]
ATOMS = [*"ab3山   \n\n\r\t.!?,。।\U00011047\xa0\u3000\xad", "\r\n", "\r\n", "word ", "é ", " " * 70, reference.HOLE]


@pytest.mark.parametrize("words", [{}, {"pattern": r"\d\.\d|\w+"}])
@pytest.mark.parametrize(
    ("gap", "stops"),
    [
        *((gap, True) for gap in [". ", "?", " ! ", "。", "\n\n", "\r\n\r\n", "\r\r", "\n\r", "\n \t\xa0\n"]),
        *((gap, False) for gap in [", ", "… ", "\n", "\r\n", " \r\n ", "\n-\n", "\r\n*\r\n"]),
    ],
)
def test_what_ends_a_sentence(words, gap, stops):
    counts = Counting(Rule(window=2, within_sentences=True, **words)).add_texts([f"costs 3.5 now{gap}elk"]).result()
    assert counts == {"costs 3.5": 1, "3.5 now": 1} | ({} if stops else {"now elk": 1})


@pytest.mark.parametrize("words", TOKENS, ids=str)
def test_sentences_cut_anywhere_equal_the_reference(words):
    chance = random.Random(5)
    for _ in range(40):
        text = "".join(chance.choices([*chance.sample(ATOMS, 6), "a ", "\r\n"], k=120))
        flags = {"bag": chance.random() < 0.3, "within_lines": chance.random() < 0.2}
        rule = Rule(window=chance.choice([2, 2, 3]), within_sentences=True, **flags, **words)
        counting = Counting(rule).add_texts([text]).add_cut(text, chance.sample(range(300), 5), chance.choice([1, 40]))
        assert counting.result() == reference.count([text, text], rule), (text, rule)


@pytest.mark.parametrize(
    "gap", ["\r\n", "\r\n\r\n", "\n  \n", " 。", f"\n{' ' * 2 * CHUNK}\n", f"\n-{' ' * 2 * CHUNK}\n"], ids=len
)
def test_a_gap_may_cross_the_edge_of_a_chunk(gap):
    texts = [f"{' ' * (CHUNK - shift)}a b{gap}c d" for shift in range(12)]
    counting = Counting(PAIRS, memory=1)
    for text in texts:
        counting.add_texts([text])
    assert counting.result() == reference.count(texts, PAIRS)


def test_runs_of_characters():
    text = f"Aé\r\n山 {reference.HOLE}b"
    within = {"Aé": 1, "山 ": 1, " b": 1}
    assert Counting(Rule(count="chars", window=2, within_lines=True)).add_texts([text]).result() == within
    across = within | {"é\r": 1, "\r\n": 1, "\n山": 1}
    assert Counting(Rule(count="chars", window=2)).add_texts([text]).result() == across
