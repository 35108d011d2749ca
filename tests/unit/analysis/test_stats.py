"""`cluster.stats` and its command, against plain Python."""

import json
import math
from collections import Counter, defaultdict

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import cli
from cluster.analysis.stats import profiles
from cluster.options import Rule
from tests.support import models, reference
from tests.support.reading import json_lines, parquet, small_blocks, write

TEXTS = st.lists(st.sampled_from([*"ab  \n.é東", "word ", "don’t ", "😀", "Слово ", "x" * 70]), max_size=30).map(
    "".join
)
RULES = st.sampled_from([{}, {"tokens": "whitespace"}, {"tokens": "letters"}, {"pattern": "[a-z]{2}"}])
FIELDS = {"text": st.none() | TEXTS, "lang": st.sampled_from(["en", "fr"]), "n": st.integers(0, 1)}
RECORDS = st.lists(st.fixed_dictionaries({}, optional=FIELDS))
SIZING = st.fixed_dictionaries({"maps": st.integers(1, 9), "reducers": st.integers(1, 3)})


def profile(documents, rule=None, model=None, unit="words"):
    """Each document is a list of texts."""
    texts = [text for document in documents for text in document]
    words = [sum(len(reference.tokens(text, Rule.of(rule or {}))) for text in document) for document in documents]
    tokens = [sum(len(models.encoded(text, model)) for text in document) for document in documents if model]
    lengths, size = tokens if unit == "tokens" else words, len("".join(texts).encode())
    ranks = {"shortest": 0, "median": 50, "p90": 90, "p99": 99, "longest": 100}
    return {
        "documents": len(words),
        "empty": lengths.count(0),
        "bytes": size,
        "characters": len("".join(texts)),
        "words": sum(words),
        **({"tokens": sum(tokens), "bytes_per_token": size / sum(tokens) if any(tokens) else 0} if model else {}),
        **{name: sorted(lengths)[max(math.ceil(rank * len(words) / 100), 1) - 1] for name, rank in ranks.items()},
        "histogram": [{unit: length, "documents": n} for length, n in sorted(Counter(lengths).items())],
    }


def stats(*arguments, **options):
    return cluster.stats(*arguments, local=True, histogram=True, **options).to_pylist()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert cli.run(["stats", *arguments, "--local"]) == status
        return capsys.readouterr()

    return run


@settings(max_examples=25)
@given(st.lists(TEXTS, min_size=1, max_size=5), RULES, SIZING, st.booleans())
def test_a_file_is_one_document_at_any_cuts(tmp_path_factory, texts, rule, sizing, by_file):
    folder = tmp_path_factory.mktemp("files")
    paths = [str(write(folder / f"{number}.txt", text)) for number, text in enumerate(texts)]
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, 16)
        got = stats(folder, by="file" if by_file else None, **rule, **sizing)
    each = [{"group": path} | profile([[text]], rule) for path, text in zip(paths, texts, strict=True)]
    assert got == (each if by_file else [profile([[text] for text in texts], rule)])


@settings(max_examples=25)
@given(st.lists(st.lists(st.tuples(st.sampled_from("xyz"), TEXTS), min_size=1, max_size=3), min_size=1), SIZING)
def test_a_record_is_a_document_in_each_group_of_its_texts(tmp_path_factory, chats, sizing):
    records = ({"turns": [{"role": role, "text": text} for role, text in chat]} for chat in chats)
    path, groups = write(tmp_path_factory.mktemp("chats") / "a.jsonl", json_lines(*records)), defaultdict(list)
    for chat in chats:
        for group in dict(chat):
            groups[group].append([text for role, text in chat if role == group])
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, 200)
        assert stats(path, field="turns.text", **sizing) == [profile([[text for _, text in chat] for chat in chats])]
        grouped = stats(path, field="turns.text", by="turns.role", **sizing)
    assert grouped == [{"group": group} | profile(documents) for group, documents in sorted(groups.items())]


@settings(max_examples=25)
@given(st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from(["gpt2", "bert", "llama3"]), SIZING)
def test_a_model_adds_its_tokens_at_any_cuts(tmp_path_factory, texts, name, sizing):
    folder, model = tmp_path_factory.mktemp("files"), models.model(name)
    paths = [str(write(folder / f"{number}.txt", text)) for number, text in enumerate(texts)]
    assert stats(folder, tokenizer=model, **sizing) == [profile([[text] for text in texts], model=model)]
    each = [{"group": path} | profile([[text]], model=model) for path, text in zip(paths, texts, strict=True)]
    assert stats(folder, tokenizer=model, by="file", **sizing) == each


@settings(max_examples=12)
@given(st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from(["words", "tokens"]), SIZING)
def test_several_models_have_their_own_rows_and_lengths(tmp_path_factory, texts, unit, sizing):
    folder, files = tmp_path_factory.mktemp("files"), [models.model("llama3"), models.model("gpt2")]
    paths = [str(write(folder / f"{number}.txt", text)) for number, text in enumerate(texts)]
    names = [{"tokenizer": file.rpartition("#")[0]} for file in files]
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, 16)
        assert stats(folder, tokenizer=files, lengths=unit, by="file", **sizing) == [
            name | {"group": path} | profile([[text]], model=file, unit=unit)
            for name, file in zip(names, files, strict=True)
            for path, text in zip(paths, texts, strict=True)
        ]
    assert stats(texts=texts, tokenizer=files, lengths=unit) == [
        name | profile([[text] for text in texts], model=file, unit=unit)
        for name, file in zip(names, files, strict=True)
    ]


def test_lengths_in_tokens_need_a_model():
    with pytest.raises(cluster.UsageError, match="needs a model"):
        stats(texts=["a"], lengths="tokens")


def test_quantiles_are_by_nearest_rank():
    [row] = stats(texts=["a " * length for length in range(1, 201)])
    assert [row[name] for name in profiles.PERCENTILES] == [1, 100, 180, 198, 200]


def test_groups_that_fill_many_batches_each_get_one_row():
    size = 100_000
    frame = pa.table({"text": ["a b", "c"] * size, "id": [f"{number // 2:06}" for number in range(2 * size)]})
    table = cluster.stats(frame, by="id", memory="16M", maps=3, reducers=2)
    assert table["group"].to_pylist() == [f"{number:06}" for number in range(size)]
    assert [table[name].unique().to_pylist() for name in ("documents", "words", "median")] == [[2], [3], [1]]


def test_skipped_bytes_and_a_byte_order_mark_are_no_text(tmp_path):
    write(tmp_path / "a.txt", b"\xef\xbb\xbf" + b"caf\xe9 \xc3\xa9 " * 30)
    [row] = stats(tmp_path, lenient=True)
    assert (row["bytes"], row["characters"], row["words"]) == (210, 180, 60)


def test_no_documents_have_no_lengths():
    [row] = stats(texts=[])
    assert (row["documents"], row["words"], row["median"], row["histogram"]) == (0, 0, None, [])


def test_a_refused_file_is_left_out_whole(tmp_path, run):
    write(tmp_path / "d/a.txt", "one two")
    write(tmp_path / "d/b.txt", b"good " * 3000 + b"\xff bad")
    printed = run("d", "--json", "-m", "5", status=3)
    assert [(row["documents"], row["words"]) for row in json.loads(printed.out)] == [(1, 2)]
    assert "refused d/b.txt" in printed.err
    with pytest.raises(cluster.InputRefused) as refused:
        stats("d")
    assert refused.value.table["words"].to_pylist() == [2]


def test_several_groups_get_a_column_each(tmp_path, run):
    write(tmp_path / "a.jsonl", json_lines({"text": "a b", "lang": "en", "words": 7}))
    header, row = run("a.jsonl", "--by", "lang", "--by", "words").out.splitlines()
    assert header.split("\t")[:4] == ["lang", "by_words", "documents", "empty"]
    assert row == "en\t7\t1\t0\t3\t3\t2\t2\t2\t2\t2\t2"


@settings(max_examples=25)
@given(RECORDS, st.sampled_from(["a.jsonl", "a.parquet", None]), st.integers(1, 5))
def test_a_record_without_text_is_empty_and_one_that_is_filtered_out_is_none(tmp_path_factory, records, name, maps):
    data = records = [{"text": "first", "lang": "en", "n": 1}, *records]
    if name:
        content = json_lines(*records) if "json" in name else parquet(pa.Table.from_pylist(records))
        data = write(tmp_path_factory.mktemp("records") / name, content)
    groups = defaultdict(list)
    for record in (each for each in records if each.get("n") == 1):
        groups[record.get("lang", "")].append([record.get("text") or ""])
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, 64)
        assert stats(data, maps=maps) == [profile([[each.get("text") or ""] for each in records])]
        grouped = stats(data, by="lang", where="n > 0", maps=maps)
        matrix, _ = cluster.matrix(data, maps=maps, local=True)
    assert grouped == [{"group": group} | profile(documents) for group, documents in sorted(groups.items())]
    assert matrix.sum(axis=1).A1.tolist() == [len(cluster.words(each.get("text") or "")) for each in records]


def test_a_terminal_gets_a_histogram_and_nothing_that_acts_on_it(tmp_path, run, monkeypatch):
    texts = ["", "a", "a b c", "a b c d", "a " * 12]
    write(tmp_path / "a.jsonl", json_lines(*({"text": text, "by": "\x1b[2J[red]"} for text in texts)))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    lines = [line.split() for line in run("a.jsonl", "--by", "by").out.splitlines()]
    assert lines[1][-1] == "\\x1b[2J[red]"
    assert [line[:2] for line in lines[4:]] == [["0", "1"], ["1", "1"], ["2-4", "2"], ["5-9", "0"], ["10-19", "1"]]
    assert ["median", "3", "words"] in [line.split() for line in run("a.jsonl").out.splitlines()]
