"""Counts of a model's tokens against the library's on whole texts."""

import json
import random
from collections import Counter

import pyarrow as pa
import pytest

import cluster
from cluster import config
from cluster.errors import ClusterError, Unreadable
from cluster.options import Rule
from cluster.text.model.cuts import GPT2
from cluster.text.model.encoder import SEPARATOR, encoder_for
from tests.support import models, reference
from tests.support.models import BYTE_LEVEL, LLAMA3, METASPACE, MODELS, sequence
from tests.unit.text.test_counting import Counting, expected_by_group


def some_text(chance, size, more=()):
    return "".join(chance.choices([*chance.sample(models.ATOMS, 12), " ", *more], k=chance.randrange(size)))


def some_rule(chance, file):
    windows = {"window": chance.choice([2, 3]), "bag": chance.random() < 0.4, "within_lines": chance.random() < 0.3}
    return Rule(tokenizer=file, **chance.choice([{}, windows]))


@pytest.mark.parametrize("name", MODELS)
def test_a_text_cut_anywhere_counts_as_the_library_encodes_it_whole(name):
    chance = random.Random(name)
    for _ in range(40):
        text, rule = some_text(chance, 300, [reference.HOLE]), some_rule(chance, models.model(name))
        counting = Counting(rule, memory=chance.choice([1, config.LEAST_MEMORY]))
        counting.add_cut(text, chance.sample(range(400), 4), chance.randrange(1, 200))
        assert counting.result() == reference.count([text], rule), (text, rule)


@pytest.mark.parametrize("name", MODELS)
def test_records_in_groups_count_as_the_library_encodes_each(name):
    chance = random.Random(name)
    for _ in range(15):
        texts, rule = [some_text(chance, 40) for _ in range(12)], some_rule(chance, models.model(name))
        groups = chance.choices(["", "a", "é"], k=len(texts))
        counting = Counting(rule, grouped=True, memory=config.LEAST_MEMORY).add_texts(texts, pa.array(groups))
        assert counting.result() == expected_by_group(texts, groups, rule), (texts, rule)


@pytest.mark.parametrize("more", [[], ["\1"]])
def test_a_byte_that_parts_pieces_may_be_in_the_text_too(more):
    chance, rule = random.Random(3), Rule(tokenizer=models.model("gpt2"))
    texts = [some_text(chance, 30, more).replace(SEPARATOR, "") for _ in range(300)]
    assert Counting(rule).add_texts(texts).result() == reference.count(texts, rule)


def some_pattern(chance):
    sets = ["a", "s", " ", "'", r"\s", r"\S", r"\p{L}", r"\p{N}", r"[^\s\p{L}]", r"[\r\n]", "[.,]", "(?i:a|'s)"]

    def part():
        return chance.choice(sets) + chance.choice(["", "", "+", "{1,2}"])

    def choice():
        return chance.choice(["", chance.choice(sets) + "?"]) + part() + chance.choice(["", part(), r"(?!\S)", "$"])

    return "|".join([*(choice() for _ in range(chance.randint(1, 3))), chance.choice([r"\s+", r"\p{L}+", "1"])])


def some_tokenizer(chance, normalizers):
    """A random combination of steps, with and without cuts."""
    digits, words = {"type": "Digits", "individual_digits": False}, {"type": "WhitespaceSplit"}
    byte_level = [BYTE_LEVEL, BYTE_LEVEL | {"add_prefix_space": True}, sequence(digits, BYTE_LEVEL)]
    byte_level += [models.split(each) for each in (GPT2, LLAMA3, LLAMA3.replace("{1,3}", ""), models.O200K, r"\S+\s*")]
    byte_level += [sequence(models.PUNCTUATION, BYTE_LEVEL), models.split(*models.DEEPSEEK)]
    spaced = [METASPACE | {"prepend_scheme": each} for each in ("always", "first", "never")]
    plain = [*spaced, METASPACE | {"split": False}, sequence(words, METASPACE), sequence(digits, words), words, digits]
    plain += [
        {"type": "Whitespace"},
        {"type": "BertPreTokenizer"},
        sequence(words, {"type": "FixedLength", "length": 2}),
    ]
    normalizer, kind = chance.choice([None, None, {"type": "NFC"}, chance.choice(normalizers)]), chance.random()
    if kind < 0.2:
        behavior = chance.choice(["Isolated", "Isolated", "Removed", "Contiguous", "MergedWithNext"])
        patterns = [some_pattern(chance) for _ in range(chance.randint(1, 2))]
        model, splitter = models.byte_bpe(), models.split(*patterns, behavior=behavior, invert=chance.random() < 0.3)
    elif kind < 0.4:
        model = models.sentence_bpe(chance.randrange(2, 5)) | chance.choice([{}, {}, {"byte_fallback": False}])
        model |= chance.choice([{}, {}, {}, {"unk_token": None}, {"ignore_merges": True}])
        normalizer, splitter = chance.choice(
            [(models.MARKING, None), (models.PREPENDING, None), (None, chance.choice(spaced) | {"split": False})]
        )
    elif kind < 0.7:
        model = models.byte_bpe(chance.randrange(1, 5)) | {"ignore_merges": chance.random() < 0.2}
        splitter = chance.choice([BYTE_LEVEL, chance.choice(byte_level)])
    else:
        model, splitter = chance.choice([models.char_bpe, models.word_piece, models.unigram])(), chance.choice(plain)
    flags = ["single_word", "lstrip", "rstrip", "normalized"]
    added = [
        (token, *chance.sample(flags, chance.randrange(3)))
        for token in chance.sample(
            ["<s>", "a b", "   ", "a1.", " a_", "t.\n", "\n\n\t", "山я山", "sss", "K b"], chance.randrange(3)
        )
    ]
    return models.content(model, normalizer, splitter, added), [token for token, *_ in added]


def check_combinations(seeds, tmp_path):
    (rules := tmp_path / "rules.tsv").write_text("20\t61\n")
    normalizers = [{"type": each} for each in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Nmt", "StripAccents")]
    normalizers += [models.BERT, models.charsmap(rule_name="nmt_nfkc"), models.charsmap(rule_tsv=str(rules))]
    normalizers += [{"type": "Prepend", "prepend": "▁"}, {"type": "Strip", "strip_left": True, "strip_right": True}]
    with_cuts = 0
    for seed in seeds:
        content, added = some_tokenizer(chance := random.Random(seed), normalizers)
        rule = Rule(tokenizer=models.loaded(content))
        texts = [some_text(chance, 30, added).replace(SEPARATOR, "") for _ in range(200)]
        steps = {name: str(step)[:300] for name, step in json.loads(content).items() if name != "model"}
        counted = Counting(rule, memory=config.LEAST_MEMORY).add_texts(texts).result()
        assert counted == reference.count(texts, rule), (seed, steps)
        with_cuts += encoder_for(rule.tokenizer).cuts.pairs.any()
    assert with_cuts > len(seeds) / 3


def test_any_combination_of_steps_counts_as_the_library_encodes_whole_texts(tmp_path):
    check_combinations(range(50), tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_the_usual_kinds_of_tokenizer_have_cuts(name):
    assert (encoder_for(models.model(name)).next_cut(b"a, b. s t 1 2 A b", 0, 17) is None) == (name == "unsplit")


@pytest.mark.parametrize(("name", "window"), [("unsplit", 1), ("llama3", 1), ("llama3", 2)])
def test_a_text_that_is_too_long_to_encode_at_once_is_refused(name, window):
    counting = Counting(Rule(tokenizer=models.model(name), window=window))
    with pytest.raises(Unreadable, match="over 16 MiB"):
        counting.add_texts(["a" * (config.LONGEST_ENCODED + 2 * config.MIB)])


def test_a_longer_text_with_cuts_is_counted():
    rule, times = Rule(tokenizer=models.model("gpt2")), config.LONGEST_ENCODED // 7 + 1
    expected = Counter(models.encoded(" stabst", rule.tokenizer))
    assert Counting(rule).add_texts([" stabst" * times]).result() == {key: n * times for key, n in expected.items()}


@pytest.mark.parametrize("name", ["mistral", "llama2"])
@pytest.mark.parametrize("window", [1, 2])
def test_a_text_that_is_encoded_in_stretches_keeps_its_blanks(monkeypatch, tmp_path, name, window):
    monkeypatch.setattr("cluster.text.model.encoder._STRETCH", 8)
    text = some_text(random.Random(4), 5000, ["a b", " <s> "]).replace(SEPARATOR, "")
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    table = cluster.count(path, tokenizer=models.model(name), ngram=window, documents=window == 1, local=True)
    counted = dict(zip(table["key"].to_pylist(), table["count"].to_pylist(), strict=True))
    assert counted == reference.count([text], Rule(tokenizer=models.model(name), window=window))


@pytest.mark.parametrize("name", ["gpt2", "mistral", "llama2"])
def test_long_records_that_are_counted_in_parts_keep_their_windows_groups_and_documents(monkeypatch, name):
    monkeypatch.setattr("cluster.text.counting._PART", 8)
    monkeypatch.setattr("cluster.text.model.tokens._AT_ONCE", 16)
    chance = random.Random(name)
    for _ in range(10):
        texts, rule = [some_text(chance, 40) for _ in range(12)], some_rule(chance, models.model(name))
        groups = chance.choices("ab", k=len(texts))
        counting = Counting(rule, grouped=True, memory=chance.choice([1, config.LEAST_MEMORY]))
        assert counting.add_texts(texts, pa.array(groups)).result() == expected_by_group(texts, groups, rule)
    table = cluster.count(pa.table({"text": texts}), tokenizer=rule.tokenizer, ngram=2, documents=True, local=True)
    held = Counter(key for text in texts for key in reference.count([text], Rule(tokenizer=rule.tokenizer, window=2)))
    assert dict(zip(table["key"].to_pylist(), table["documents"].to_pylist(), strict=True)) == held


def test_text_that_the_model_has_no_token_for_fails_the_job():
    rule = Rule(tokenizer=models.loaded(models.content(models.unigram() | {"unk_id": None})))
    with pytest.raises(ClusterError, match="can't encode the text"):
        Counting(rule).add_texts(["z"]).result()


def test_a_vocabulary_may_have_gaps_in_its_ids():
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 3}, "merges": []}
    rule = Rule(tokenizer=models.loaded(models.content(model, None, {"type": "Whitespace"})))
    assert Counting(rule).add_texts(["a cc b ca", "c"]).result() == {"a": 2, "b": 1, "c": 4}
