"""How `--tokenizer` is found and identified, and what that means for counts, results and graphs."""

import pickle
import re
from collections import Counter
from pathlib import Path

import huggingface_hub
import pytest

import cluster
from cluster.counts.pruning import pruning_for
from cluster.errors import ClusterError, UsageError
from cluster.graph import Count, Graph, Tokenizer
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.options.tokenizer_file import TokenizerFile
from tests.support import models, reference

TEXT = "a bat sat,\n\n  as a b's tab\r\n" * 9


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_bytes(TEXT.encode())
    Path("model").mkdir()
    for path, name in {"one.json": "gpt2", "model/tokenizer.json": "gpt2", "other.json": "unsplit"}.items():
        Path(path).write_text(models.MODELS[name]())


def counts(table):
    return dict(zip(*table.to_pydict().values(), strict=True))


def test_a_tokenizer_is_known_by_its_content():
    assert Rule(tokenizer="one.json") == Rule(tokenizer=Path("model")) != Rule(tokenizer="other.json")
    assert pickle.loads(pickle.dumps(TokenizerFile.of("one.json"))).content == Path("one.json").read_bytes()


def test_a_recorded_tokenizer_is_not_mistaken_for_a_changed_file():
    recorded = str(TokenizerFile.of("one.json"))
    assert TokenizerFile.of(recorded).read() == Path("one.json").read_bytes()
    Path("other.json").replace("one.json")
    with pytest.raises(UsageError, match="has changed"):
        TokenizerFile.of(recorded).read()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is no tokenizer"),
        (b'{"a": 1}', "is no tokenizer"),
        (b"\n\x0e\xff", "not UTF-8"),
        (models.content({"type": "Nothing", "vocab": {}}).encode(), "that `tokenizers` .* can load"),
        (models.content(models.char_bpe() | {"dropout": 0.1}).encode(), "cuts words at random.* to null$"),
        (None, "No such file"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_tokenizer_is_refused(content, message):
    if content is not None:
        Path("bad.json").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        Rule(tokenizer="bad.json")


def large(model):
    return model | {"vocab": model["vocab"] | {f"w{n}": n for n in range(len(model["vocab"]), 40_000)}}


@pytest.mark.parametrize("job", [cluster.count, cluster.stats, cluster.matrix])
def test_a_budget_that_a_tokenizer_would_break_is_refused_with_one_that_does(job):
    Path("large.json").write_text(models.content(large(models.byte_bpe()), None, models.BYTE_LEVEL))
    with pytest.raises(UsageError, match="in each worker") as refusal:
        job("a.txt", tokenizer="large.json", memory="16M", local=True)
    job("a.txt", tokenizer="large.json", memory=re.search(r"(\d+M)\W* or more", str(refusal.value))[1], local=True)


def test_the_workers_refuse_a_large_tokenizer_that_does_not_load():
    Path("large.json").write_text(models.content(large(models.byte_bpe()), {"type": "Nothing"}))
    with pytest.raises(ClusterError, match="is no tokenizer that"):
        cluster.count("a.txt", tokenizer="large.json", local=True)


def test_a_tokenizer_that_only_the_older_library_loads_is_counted_or_names_that_library():
    steps = models.sequence(models.BYTE_LEVEL, models.PUNCTUATION)
    Path("old.json").write_text(models.content(models.byte_bpe(), None, steps))
    if models.IS_OLDER:
        counted = cluster.count("a.txt", tokenizer="old.json", local=True)
        assert counts(counted) == reference.count([TEXT], Rule(tokenizer="old.json"))
    else:
        with pytest.raises(UsageError, match="pip install 'tokenizers<1'"):
            cluster.count("a.txt", tokenizer="old.json", local=True)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("GatedRepoError", "is gated"),
        ("RepositoryNotFoundError", "no such model"),
        ("RemoteEntryNotFoundError", "has no"),
    ],
)
def test_a_name_that_the_hub_refuses_gets_its_cause(monkeypatch, error, message):
    def download(name, file):
        kind = getattr(huggingface_hub.errors, error)
        raise kind.__new__(kind)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(UsageError, match=message):
        Rule(tokenizer="some/model")


@pytest.mark.parametrize("options", [{"count": "chars"}, {"pattern": "a"}, {"ngram": 2, "within_sentences": True}])
def test_options_for_words_are_refused(options):
    with pytest.raises(UsageError, match="tokenizer"):
        Rule.of({"tokenizer": "one.json", **options})


def test_a_count_of_a_models_tokens_is_never_pruned():
    def pruning(**rule):
        return pruning_for([], 1 << 30, Rule(window=3, **rule), Reading(), Rows(top=10), Sizing())

    assert pruning() and not pruning(tokenizer="one.json")


def test_only_results_of_one_tokenizer_add_up():
    for name, file in {"one": "one.json", "same": "model", "other": "other.json"}.items():
        cluster.count("a.txt", tokenizer=file, name=name, local=True)
    wanted = reference.count([TEXT, TEXT], Rule(tokenizer="one.json"))
    Path("one.json").unlink()
    assert counts(cluster.sum_results("both", ["one", "same"]).table()) == wanted
    with pytest.raises(UsageError, match="different rules"):
        cluster.sum_results("mixed", ["one", "other"])


@pytest.mark.parametrize("window", [1, 2])
def test_stop_words_are_tokens_as_the_vocabulary_spells_them(window):
    tokens = models.encoded(TEXT, TokenizerFile.of("one.json"))
    stop = [token for token in tokens if "Ġ" in token][:2]
    windows = (tokens[start : start + window] for start in range(len(tokens) - window + 1))
    counted = cluster.count("a.txt", tokenizer="one.json", ngram=window, stopwords=stop, local=True)
    assert counts(counted) == Counter(" ".join(each) for each in windows if set(each).isdisjoint(stop))


@pytest.mark.parametrize("file", ["one.json", "other.json"])
def test_a_graph_gives_a_models_tokens(file):
    tokens = models.encoded(TEXT, TokenizerFile.of(file))
    split = Graph.input("docs").map(Tokenizer("text", into="token", tokenizer=file))

    def run(graph):
        return list(graph.run({"docs": [{"text": TEXT}]}))

    assert [row["token"] for row in run(split)] == tokens
    assert {row["token"]: row["n"] for row in run(split.reduce(Count(into="n"), by=["token"]))} == Counter(tokens)
    assert run(split.reduce(Count(into="n"), by=[])) == [{"n": len(tokens)}]
