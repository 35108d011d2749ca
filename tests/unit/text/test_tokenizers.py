"""The contract that every tokenizer keeps. A new one needs a rule in RULES, and its tokens in the reference."""

import random
from itertools import pairwise

import pytest

from cluster import arrow
from cluster.options import PIECE_RULES, PRESETS, Rule
from cluster.text.scanner import tokenizer_for
from cluster.text.sink import CUT_CONTEXT
from cluster.text.strings import list_tokens
from cluster.text.tokenizers import TextTokenizer
from tests.support import models, reference

RULES = {
    **{preset: Rule(tokens=preset) for preset in PRESETS + PIECE_RULES},
    "keep-case": Rule(keep_case=True),
    "chars": Rule(count="chars"),
    "lines": Rule(count="lines"),
    "pattern": Rule(pattern=r"\w+ \w+|^.|\S$"),
    "model": Rule(tokenizer=models.model("gpt2")),
}
# Each is about as long as the context that may decide a cut.
LONG_RUNS = ["\xad" * 130, "\u0301" * 130, "1;" * 63, "1;" * 64, "1;" * 140]


@pytest.fixture(params=RULES)
def rule(request):
    return RULES[request.param]


def samples():
    chance = random.Random(2)
    for _ in range(12):
        atoms = [*chance.sample(reference.ATOMS, 9), "\x1b[", "m", "\n", chance.choice(LONG_RUNS)]
        yield "".join(chance.choices(atoms, k=50)).encode(errors="surrogateescape")


def tokens(texts, rule):
    return list_tokens(*arrow.buffers_from(texts), rule).to_pylist()


def is_cut(tokenizer, data, place):
    return tokenizer.next_cut(data, place, place + 1) is not None


def test_every_tokenizer_has_a_rule_here():
    assert {type(tokenizer_for(rule)) for rule in RULES.values()} == set(TextTokenizer.__subclasses__())


def test_each_text_gives_the_tokens_of_the_reference_in_order(rule):
    texts = [b"", *samples(), b"two wo", b"rds", b""]
    assert tokens(texts, rule) == [reference.tokens(text.decode(errors="surrogateescape"), rule) for text in texts]


def test_cutting_at_every_cut_changes_no_token(rule):
    tokenizer = tokenizer_for(rule)
    for data in samples():
        cuts = [place for place in range(len(data)) if is_cut(tokenizer, data, place)]
        stretches = [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]
        assert [token for some in tokens(stretches, rule) for token in some] == tokens([data], rule)[0]


def test_a_cut_is_decided_by_its_context_alone(rule):
    tokenizer = tokenizer_for(rule)
    for data in samples():
        for place in range(len(data)):
            first = max(0, place - CUT_CONTEXT)
            near = data[first : place + CUT_CONTEXT]
            assert is_cut(tokenizer, near, place - first) == is_cut(tokenizer, data, place)


def test_lines_of_prose_can_be_cut(rule):
    assert tokenizer_for(rule).next_cut(b"one two three\n" * 99, 500, 520) is not None


def test_the_search_gives_the_first_cut_in_any_bytes(rule):
    tokenizer, data = tokenizer_for(rule), random.Random(3).randbytes(3000)
    for start in range(0, 3100, 97):
        cuts = (place for place in range(start, len(data)) if is_cut(tokenizer, data, place))
        assert tokenizer.next_cut(data, start, 5000) == next(cuts, None)
