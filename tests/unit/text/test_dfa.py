"""A pattern's automaton finds just the matches that the `regex` module does, or leaves the pattern to it."""

import random

import numpy as np
import pytest
import regex

import cluster
from cluster import arrow
from cluster.text.dfa.matching import dfa_for, keep_matches

SETS = ["a", "b", "k", "é", "@", " ", ".", r"\.", r"\w", r"\W", r"\s", r"\d", "[ab]", "[^a]", r"[\w@-]", r"\p{Han}"]
TESTS = ["^", "$", r"\b", r"\B", r"(?<!\w)", "(?=@)", "(?!a)", "(?<=[é ])"]
REPEATS = ["", "", "", "+", "*", "?", "+?", "*?", "??", "{2}", "{1,3}", "{2,}", "{0,2}?"]
PIECES = [*map(str.encode, "aaabbAkKKéÉ@@.  1-中😀\u0301"), b"\n", b"\r", b"\r\n", b"\xff", b"a" * 70, b"-" * 70]


def some_pattern(rng, depth=0):
    def part():
        if rng.random() < 0.15:
            return rng.choice(TESTS)
        grouped = depth < 2 and rng.random() < 0.25
        item = f"({rng.choice(['', '?:'])}{some_pattern(rng, depth + 1)})" if grouped else rng.choice(SETS)
        return item + rng.choice(REPEATS)

    return "|".join("".join(part() for _ in range(rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 2, 3])))


def by_line(text, find):
    return [found for line in text.splitlines() if (found := [m for part in line.split(b"\xff") for m in find(part)])]


def check(pattern, texts):
    compiled, (data, offsets) = regex.compile(pattern), arrow.buffers_from(texts)
    kept, ends = keep_matches(dfa_for(pattern), np.frombuffer(data, np.uint8), offsets, True)
    for text, start, end in zip(texts, ends, ends[1:], strict=False):
        expected = by_line(text, lambda part: [m[0].encode() for m in compiled.finditer(part.decode(), timeout=0.2)])
        assert by_line(kept[start:end].tobytes(), lambda part: filter(None, [part])) == expected, (pattern, text)


@pytest.mark.parametrize("seed", range(2))
def test_random_patterns_match_as_in_the_regex_module(seed):
    rng, checked = random.Random(seed), 0
    for _ in range(40):
        pattern = rng.choice(["", "", "(?i)"]) + some_pattern(rng)
        texts = [b"".join(rng.choices(PIECES, k=rng.randint(0, 30))) for _ in range(30)]
        if dfa_for(pattern):
            try:
                check(pattern, texts)
            except TimeoutError:
                continue
            checked += 1
    assert checked > 10


@pytest.mark.parametrize(
    ("pattern", "required"),
    [(r"\w+", b""), (r"(?<!\w)#\w+", b"#"), (r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", b".@"), (r"https?://\S+", b"/:hpt")],
)
def test_usual_patterns_have_an_automaton_that_knows_what_to_skip_to(pattern, required):
    assert dfa_for(pattern).required == required
    check(pattern, ["a#b #süß, é.x@a.b.c. @a.b http://x/y?z https:/ ".encode() * 9])


@pytest.mark.parametrize(
    "pattern",
    [r"(a)\1", r"\w*", "(a*)+b", r"\w++", "(?r)a", "a{e<=1}", r"\X", "(?=ab)a", "[[:alpha:]]", "[^]a]", "(a|b)*a.{30}"],
)
def test_other_patterns_are_left_to_the_regex_module(pattern):
    assert dfa_for(pattern) is None


def test_a_stretch_that_nearly_matches_is_left_to_the_regex_module(tmp_path):
    text = "a" * 3000 + " a1"
    data, offsets = arrow.buffers_from([text.encode()])
    assert keep_matches(dfa_for(r"[a-z]+\d"), np.frombuffer(data, np.uint8), offsets, False) is None
    (tmp_path / "a.txt").write_text(text)
    assert cluster.count(tmp_path, pattern=r"[a-z]+\d", local=True).to_pylist() == [{"key": "a1", "count": 1}]
