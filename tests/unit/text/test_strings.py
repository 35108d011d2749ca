"""The word rule and its Unicode tables, for strings that are not being counted."""

import random
import subprocess
import sys
import unicodedata

import pyarrow as pa
import pytest

from cluster.options import PRESETS, Rule
from cluster.text import char_class, first_bad_byte, lower, token_counts, tokenize, words_of
from cluster.text.kernels import STRETCH
from tests.support import reference

# Every character that this Python knows, but for private ones and two whose category has changed since Python 3.11.
KNOWN = [
    char
    for char in map(chr, range(sys.maxunicode + 1))
    if unicodedata.category(char) not in ("Cn", "Cs", "Co") and char not in "\u0295\U0001171e"
]


def test_the_example_in_the_docs():
    words = words_of("Don’t re-use snake_case, 3.14 or 東京の夜.", Rule())
    assert words == ["don't", "re", "use", "snake_case", "3.14", "or", "東京", "の", "夜"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Rule(keep_case=True, window=2), ["Of The", "The a"]),
        (Rule(pattern="#[a-z]|O."), ["of", "#a"]),
        (Rule(count="lines"), ["Of The", "#a"]),
        (Rule(count="chars"), list("Of The\r\n#a")),
    ],
)
def test_words_follow_the_rule(rule, words):
    assert words_of("Of The\r\n#a", rule) == words


@pytest.mark.parametrize("preset", PRESETS)
def test_every_character_is_classed_as_the_reference_does(preset):
    text, rule = " ".join(f"{char}a{char}" for char in KNOWN), Rule(tokens=preset)
    assert words_of(text, rule) == reference.tokens(text, rule)


@pytest.mark.parametrize("keep_case", [False, True])
def test_words_are_put_in_nfc(keep_case):
    chance = random.Random(1)
    composed = [char for char in KNOWN if unicodedata.normalize("NFD", char) != char]
    marks = [char for char in KNOWN if unicodedata.combining(char)] + list("\u0301\u0307\u0308\u0323\u0345\u11a8" * 99)
    words = [unicodedata.normalize("NFD", char) for char in composed]
    for char in [*composed[::2], *"IiJΑΣ" * 200]:
        words.append(char + "".join(chance.choices(marks, k=chance.randrange(4))) + chance.choice(["", *marks[:9]]))
    text, rule = " ".join(words), Rule(keep_case=keep_case)
    assert words_of(text, rule) == reference.tokens(text, rule)


def test_a_huge_pile_of_marks_is_put_in_order():
    word = "x" + "\u0301\u0316" * 200_000
    assert words_of(word, Rule()) == ["x" + "\u0316" * 200_000 + "\u0301" * 200_000]


def test_lower_is_str_lower():
    chance = random.Random(2)
    texts = ["".join(KNOWN), "", None, *("".join(chance.choices("ΣΣaA'.\u0301ʰ İ1", k=5)) for _ in range(3000))]
    for kind in pa.string(), pa.large_string():
        lowered = lower(pa.array(["unused", *texts], kind)[1:])
        assert lowered.type == kind
        assert lowered.to_pylist() == [text and text.lower() for text in texts]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("keep_case", [False, True])
def test_tokenize_keeps_order_and_rows(preset, keep_case):
    texts = ["Et tu, Brute’s 2nd?", None, "", "山の" * 9000, "a B " * 30_000, "...", "Ж" * 40_000, "end"]
    tokens = tokenize(pa.array(["unused", *texts])[1:], preset, keep_case)
    tokens.validate(full=True)
    assert token_counts(pa.array(texts), preset).tolist() == tokens.value_lengths().to_pylist()
    assert tokens.to_pylist() == [
        reference.tokens(text or "", Rule(tokens=preset, keep_case=keep_case)) for text in texts
    ]


def test_no_texts_and_only_nulls():
    assert tokenize(pa.array([], pa.string()), "words", True).to_pylist() == []
    assert tokenize(pa.nulls(2), "words", True).to_pylist() == [[], []]
    assert lower(pa.nulls(2)).to_pylist() == [None, None]


@pytest.mark.parametrize(
    ("name", "chars"),
    {
        "upper": "AЯǅ",
        "lower": "aßя",
        "digit": "7٣",
        "punctuation": "._’。",
        "space": " \n\xa0\u3000",
        "other": "$+山²\u0301\0👍\U0010ffff",
    }.items(),
)
def test_char_classes(name, chars):
    assert {char_class(char) for char in chars} == {name}


@pytest.mark.parametrize("in_python", [8, 4096])
def test_the_first_bad_byte_is_the_one_that_python_names(monkeypatch, in_python):
    monkeypatch.setattr("cluster.text.strings._QUICKER_IN_PYTHON", in_python)
    chance = random.Random(3)
    faults = "- 80 bf c0af c1bf c2 e0 e09fbf e282 eda080 f08fbfbf f09f98 f4908080 f5808080 ff".replace(
        "-", "20"
    ).split()
    for _ in range(20_000):
        alphabet = "aя\u0800\ud7ff\U00010000\U0010ffff"[: chance.choice([1, 2, 4, 6])]
        data = "".join(chance.choices(alphabet, k=600)).encode()
        place = chance.choice([chance.randrange(600), STRETCH + chance.randrange(8)])
        data = (data[:place] + bytes.fromhex(chance.choice(faults)) + data[place:])[: chance.randrange(1200)]
        try:
            data.decode()
            assert first_bad_byte(data) == -1
        except UnicodeDecodeError as error:
            assert first_bad_byte(data) == error.start


def test_counting_imports_nothing_heavy():
    script = """if True:
        import sys
        from cluster.text import RULE_VERSION
        assert "numpy" not in sys.modules
        from cluster.options import Rule
        from cluster.text.counting import TextCounter
        sink = TextCounter(Rule(window=2), grouped=True, memory=1 << 20, emit=len)
        sink.add_part("Één twee".encode(), "group")
        sink.finish()
        print(sorted({"icu4py", "numba", "pandas", "pyarrow.compute", "regex"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
