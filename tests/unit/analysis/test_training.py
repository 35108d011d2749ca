"""`cluster.train_tokenizer`, against a plain trainer, and that against `tokenizers` 0.23 where it is installed."""

import gzip
import json
import random
import re
import shutil
import string
from collections import Counter
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import pytest
import tokenizers

import cluster
from cluster.model import Observer
from cluster.options import PIECE_RULES
from cluster.options.tokenizer_file import TokenizerFile, load
from cluster.results.catalogue import FORMAT
from tests.support import bpe, models

train = partial(cluster.train_tokenizer, local=True)
SCRIPTS = [
    "It's 1948, and they'll say: all human beings are born free.\r\n\r\n    def free(self):\n\t\treturn 1_000\n",
    "Все люди рождаются свободными. Όλοι οι άνθρωποι γεννιούνται ελεύθεροι. Tous les êtres naissent libres.",
    "人人生而自由，すべての人間は、生まれながらにして自由である。모든 인간은 자유롭다. 👍🏽👍🏽",
    "يولد جميع الناس أحرارًا. सभी मनुष्य जन्म से स्वतन्त्र हैं। ทุกคนเกิดมาอิสระ כל בני האדם נולדו",
]
RECORDS = [{"text": text, "lang": lang} for text, lang in zip(SCRIPTS, ["en", "ru", "zh", "ar"], strict=True)]


def learned(tokenizer):
    model = json.loads(tokenizer)["model"]
    return model["vocab"], model["merges"]


def random_case(seed):
    """Few letters and long runs, so that most pairs tie or overlap. Some special tokens are also made by merges."""
    chance = random.Random(seed)
    atoms = chance.sample(["a", "a", "b", "ab", "aaaa", "B", " ", " ", "  ", "\n", "é", "山", "1", "'s", "!"], 5)
    texts = ["".join(chance.choices(atoms, k=chance.randrange(1, 150))) for _ in range(chance.randrange(1, 9))]
    special = chance.sample(["<|end|>", "aa", "ab", "Ġa", "ĠĠ"], chance.randrange(3))
    return texts * chance.randrange(1, 3), 258 + chance.choice([0, 5, 30, 500]), special, chance.choice(PIECE_RULES)


CASES = [*map(random_case, range(60)), *((SCRIPTS, 450, ["<s>"], rule) for rule in PIECE_RULES)]


def test_the_vocabulary_and_merges_are_those_of_the_plain_trainer():
    for texts, size, special, rule in CASES:
        trained = train(texts=texts, size=size, special=special, tokens=rule)
        assert learned(trained) == bpe.train(bpe.pieces_of(texts, rule), size, special)


@pytest.mark.skipif(not models.IS_OLDER, reason="only tokenizers 0.x has a trainer; see `make matrix`")
def test_the_plain_trainer_is_the_librarys():
    for texts, size, special, rule in CASES:
        theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
        theirs.pre_tokenizer = tokenizers.Tokenizer.from_str(train(texts=["a"], size=256, tokens=rule)).pre_tokenizer
        alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
        )
        theirs.train_from_iterator(texts, trainer)
        assert learned(theirs.to_str()) == bpe.train(bpe.pieces_of(texts, rule), size, special)


def test_more_distinct_pieces_than_tokens_let_rare_pairs_be_dropped():
    chance = random.Random(1)
    words = [" " + "".join(chance.choices("abcdef", k=chance.randrange(1, 7))) for _ in range(600)]
    texts = [word * chance.randrange(20, 30) for word in words]
    assert learned(train(texts=texts, size=400)) == bpe.train(bpe.pieces_of(texts), 400)


def test_long_pieces_and_runs():
    texts = [" " * 3001, "a" * 1023, "".join(random.Random(1).choices("ab", k=2000))]
    assert learned(train(texts=texts, size=350)) == bpe.train(bpe.pieces_of(texts), 350)


@pytest.mark.parametrize("rule", PIECE_RULES)
def test_any_text_decodes_to_itself(rule):
    trained = train(texts=SCRIPTS, size=400, special="<|end|>", tokens=rule)
    tokenizer = load("trained", trained.encode())[1]
    for text in [*SCRIPTS, "".join(map(chr, range(0x300))), " \U0010ffff<|end|>\n"]:
        ids = list(tokenizer.encode(text, add_special_tokens=False).ids)
        assert tokenizer.decode(ids, skip_special_tokens=False) == text
    assert tokenizer.token_to_id("<|end|>") == 0


def test_transformers_gives_the_counts_of_our_tokenizer(tmp_path):
    transformers, file = pytest.importorskip("transformers", reason="see `make matrix`"), tmp_path / "tokenizer.json"
    train(texts=SCRIPTS, size=400, special="<|end|>", output=file)
    tokenizer, texts = transformers.PreTrainedTokenizerFast(tokenizer_file=str(file)), [*SCRIPTS, "Free<|end|> люди"]
    ours = cluster.count(texts=texts, tokenizer=file, columns="id", local=True).to_pydict()
    assert dict(zip(ours["id"], ours["count"], strict=True)) == Counter(chain(*tokenizer(texts)["input_ids"]))


def test_a_whole_weight_is_a_repeated_text_and_a_fraction_its_inverse():
    repeated = train(texts=[SCRIPTS[0], *[SCRIPTS[1]] * 3, *[SCRIPTS[2]] * 6], size=400)
    assert train(RECORDS, by="lang", weight=["ru=3", "zh=6", "ar=0"], size=400) == repeated
    assert train(RECORDS, by="lang", weight={"en": Fraction(1, 3), "zh": 2.0, "ar": 0}, size=400) == repeated
    assert train(RECORDS, by="lang", weight={"ar": 1}, size=400) == train(texts=SCRIPTS, size=400)


def test_min_count_applies_to_the_weighted_sum_of_the_groups():
    records = [{"text": "ab cd ef", "g": "x"}, {"text": "ab", "g": "y"}, {"text": "gh", "g": "z"}]
    trained = train(records, by="g", weight={"z": 2.5}, min_count=2, size=300)
    assert learned(trained)[1] == [["g", "h"], ["a", "b"]]


def test_counts_past_32_bits(tmp_path):
    pieces = {"ab": 2**32 + 1, "cd": 2**32 + 2, "abcd": 3, "ef": 2**31, "gh": 5, "efab": 2**40}
    (tmp_path / "p.json").write_text(json.dumps(pieces))
    cluster.import_list(tmp_path / "p.json", name="p", tokens="llama3")
    assert learned(cluster.train_tokenizer(from_="p", size=300)) == bpe.train(pieces, 300)


def test_stored_counts_give_what_their_files_give():
    cluster.count(RECORDS, tokens="o200k", by="lang", name="p", local=True)
    direct = partial(train, RECORDS, tokens="o200k", size=400)
    assert train(from_="p", size=400) == direct()
    assert train(from_="p", size=400, weight={"ru": 2.5}) == direct(by="lang", weight={"ru": 2.5})
    assert train(from_=["p:en", "p:zh"], size=400) == direct(where="lang ~ en|zh")


def test_format_3_opens_and_is_written_only_for_pieces(home):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "results-format-3", home / "results")
    assert learned(train(from_="pieces", size=300)) == bpe.train(bpe.pieces_of(["It's 12345\n\nok ok"]), 300)
    for name, rule, format in ("new", "gpt2", 3), ("old", "words", 2):
        cluster.count(texts=["a"], tokens=rule, name=name, local=True)
        assert json.loads((home / "results" / name / "catalogue.json").read_text())["format"] == format <= FORMAT


def test_pieces_beyond_the_memory_are_refused_with_advice_that_works(monkeypatch):
    monkeypatch.setattr("cluster.analysis.training.merging.MEMORY_PER_CELL", 2**30 // 300)
    texts = [f" {'abcdefghij'[n % 10] * (n // 10 + 2)}" * (1 + n // 20) for n in range(60)]
    with pytest.raises(cluster.ClusterError, match="don't fit") as refused:
        train(texts=texts, size=300, memory="1G")
    least = re.search(r"min_count=(\d+)", str(refused.value))[1]
    pieces = bpe.pieces_of(texts)
    common = {piece: count for piece, count in pieces.items() if count >= int(least)}
    assert learned(train(texts=texts, size=300, memory="1G", min_count=int(least))) == bpe.train(common, 300)
    assert learned(train(texts=texts, size=300, memory="8G")) == bpe.train(pieces, 300)
    with pytest.raises(cluster.ClusterError, match="don't fit"):
        train(texts=texts, size=300, memory="1G", min_count=int(least) - 1)


def test_pairs_beyond_the_memory_are_refused_too(monkeypatch):
    monkeypatch.setattr("cluster.analysis.training.merging.SPARE_PAIRS", 0)
    texts = ["".join(random.Random(1).choices(string.ascii_letters, k=70_000)), "ab", "ab"]
    with pytest.raises(cluster.ClusterError, match="don't fit in 1 MiB; drop the rarest with `min_count=2`"):
        train(texts=texts, size=3000, memory="1M")
    assert learned(train(texts=texts, size=3000, memory="1M", min_count=2))[1] == [["a", "b"]]


def test_a_small_corpus_gives_a_smaller_vocabulary_a_note_and_progress():
    notes, stages, observer = [], [], Observer()
    observer.note, observer.update = notes.append, lambda status: stages.extend(status.stages)
    assert len(learned(train(texts=["abc"], size=1000, observer=observer))[0]) == 258
    assert any("258 tokens, not 1,000" in note for note in notes)
    assert (stages[-1].name, stages[-1].done, stages[-1].tasks) == ("merge", 258, 1000)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"size": None}, "give 256 or more"),
        ({"size": 257, "special": ["<a>", "<b>"]}, "give 258 or more"),
        ({"special": "a"}, "token of a byte"),
        ({"weight": "en=2"}, "there are none"),
        ({"weight": "en=-1", "by": "lang"}, "0 or more"),
        ({"weight": ["en=1", "en=2"], "by": "lang"}, "each group once"),
        ({"weight": "fr=2", "by": "lang"}, "'fr', which is no group; name one such as 'ar', 'en'"),
        ({"weight": "en=1e18", "by": "lang"}, "64"),
        ({"tokens": "alnum"}, "trained on pieces"),
        ({"output": "out/"}, "writes one file"),
        ({"from_": "p"}, "leave out paths"),
        ({"paths": None, "from_": "p", "where": "lang = en"}, "options for reading"),
        ({"paths": None, "from_": "words"}, "another rule .words"),
        ({"paths": None, "from_": "p", "tokens": "gpt2"}, "another rule .llama3"),
        ({"paths": None, "from_": "p", "weight": "fr=2"}, "'fr', which is no group"),
    ],
)
def test_a_mistake_is_named_and_the_output_stays(options, says, tmp_path):
    if "from_" in options:
        cluster.count(RECORDS, tokens="llama3", by="lang", name="p", local=True)
        cluster.count(RECORDS, name="words", local=True)
    (output := tmp_path / "t.json").write_text("mine")
    with pytest.raises(cluster.ClusterError, match=says):
        train(**{"paths": RECORDS, "size": 300, "output": output, **options})
    assert output.read_text() == "mine"


def test_an_output_is_neither_an_input_nor_replaced_when_one_is_missing(tmp_path):
    (text := tmp_path / "a.txt").write_text("ab ab")
    (output := tmp_path / "t.json").write_text('[{"text": "mine"}]')
    with pytest.raises(cluster.UsageError, match="among the input files"):
        train(tmp_path, size=300, output=output)
    with pytest.raises(cluster.ClusterError, match="left as it is"):
        train([text, tmp_path / "gone.txt"], size=300, output=output)
    assert output.read_text() == '[{"text": "mine"}]'
    assert train(text, size=300, output=output) == output.read_text()
    assert train(text, size=300, output=tmp_path / "t.gz").encode() == gzip.decompress((tmp_path / "t.gz").read_bytes())


def test_a_trained_tokenizer_counts_long_text_without_spaces(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.config.LONGEST_ENCODED", 1000)
    train(texts=SCRIPTS, size=400, output=(file := tmp_path / "tokenizer.json"))
    text = "人人生而自由，すべての人間は自由である。\n" * 20_000
    ours = cluster.count(texts=[text], tokenizer=file, local=True).to_pydict()
    assert dict(zip(ours["key"], ours["count"], strict=True)) == Counter(models.encoded(text, TokenizerFile.of(file)))
