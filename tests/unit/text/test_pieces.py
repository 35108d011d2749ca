"""`--tokens gpt2`, `llama3` and `o200k`. test_tokenizers.py has the contract that they keep with the other rules."""

import random
from collections import Counter
from itertools import pairwise

import pytest

import cluster
from cluster import arrow
from cluster.options import PIECE_RULES, Rule
from cluster.text.pieces import PATTERNS
from cluster.text.scanner import tokenizer_for
from cluster.text.strings import list_tokens
from tests.support import models, reference

ATOMS = [
    *"aAsSſtrevlLmdD''''1٣½/.!    \n\n\r\t\x1c\x85\xa0\u3000éÉǅʰ山\u0301👍\0",
    "'re",
    "'LL",
    "1234",
    reference.HOLE,
]
pytestmark = pytest.mark.parametrize("name", PIECE_RULES)


def texts(count):
    chance = random.Random(5)
    return ["".join(chance.choices(chance.sample(ATOMS, 6), k=chance.randrange(40))) for _ in range(count)]


def pieces(encoded, name):
    return list_tokens(*arrow.buffers_from(encoded), Rule(tokens=name)).to_pylist()


def test_the_pieces_are_the_matches_of_the_published_pattern(name):
    assert PATTERNS[name] == models.PIECES[name]
    samples = texts(5000)
    found = pieces([text.encode(errors="surrogateescape") for text in samples], name)
    assert found == [reference.tokens(text, Rule(tokens=name)) for text in samples]
    assert list(map("".join, found)) == [text.replace(reference.HOLE, "") for text in samples]


def test_each_character_is_of_the_kind_that_the_pattern_takes_it_for(name):
    chars = [chr(code) for code in range(0x530)] + list("\u1680\u180e\u2028\u202f\u200b\u20dd\u2160\u3005𐐀𐐨𝟘\U0010ffff")
    samples = [f"a{char}A{char}{char}b {char}1{char}'{char}!{char}\n" for char in chars]
    assert pieces([text.encode() for text in samples], name) == [
        reference.tokens(t, Rule(tokens=name)) for t in samples
    ]


def test_no_cut_changes_a_piece(name):
    tokenizer = tokenizer_for(Rule(tokens=name))
    samples = [text.encode(errors="surrogateescape") for text in texts(1000)]
    parts = []
    for data in samples:
        cuts = [place for place in range(len(data)) if tokenizer.next_cut(data, place, place + 1)]
        parts += [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]
    assert len(parts) > 3 * len(samples)
    assert [p for some in pieces(parts, name) for p in some] == [p for some in pieces(samples, name) for p in some]


def test_a_file_without_spaces_is_counted_in_many_maps(name, tmp_path):
    text = "".join(random.Random(1).choices(["山川", "ก", "。", "。\r\n", "\n\n", "1"], k=30_000))
    (tmp_path / "a.txt").write_bytes(text.encode())
    rule, options = Rule(tokens=name), {"tokens": name, "local": True, "maps": 7}
    assert tokenizer_for(rule).next_cut(text.encode(), 1000, 1100)
    expected = reference.tokens(text, rule)
    table = cluster.count(tmp_path, documents=True, **options)
    assert {row["key"]: (row["count"], row["documents"]) for row in table.to_pylist()} == {
        piece: (count, 1) for piece, count in Counter(expected).items()
    }
    pairs = cluster.count(tmp_path, ngram=2, **options).to_pydict()
    assert dict(zip(pairs["key"], pairs["count"], strict=True)) == Counter(map(" ".join, pairwise(expected)))


def test_what_needs_words_or_lines_is_refused(name):
    with pytest.raises(cluster.UsageError, match="keeps line ends"):
        cluster.count(texts=["a b"], tokens=name, bag=2)
    with pytest.raises(cluster.UsageError, match="phrases are made of words"):
        cluster.find(texts=["a b"], phrase="a", tokens=name)
