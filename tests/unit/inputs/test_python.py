"""Data in Python as a count's input."""

import logging
import random
from collections import Counter
from decimal import Decimal
from unittest.mock import Mock

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster.arguments import in_python
from cluster.counts import pruning
from cluster.messages import Message
from cluster.options import Rule
from tests.support import reference
from tests.support.messages import wordings

TEXTS = ["The cat sat", None, "the end of the café", "", "a cat"]
LABELS = ["x", "y", "y", "x", None]
COLUMNS = {"body": TEXTS, "label": LABELS, "n": list(range(5))}
TABLE = pa.table(COLUMNS)
WORDS = {"the": 3, "cat": 2, "sat": 1, "end": 1, "of": 1, "café": 1, "a": 1}

datasets.disable_progress_bars()


def counts(*given, **options):
    rows = [tuple(row.values()) for row in cluster.count(*given, **options).to_pylist()]
    return {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in rows}


def dataset():
    return datasets.Dataset.from_dict(COLUMNS)


STRINGS = {
    "list": lambda: TEXTS,
    "generator": lambda: iter(TEXTS),
    "values of a dict": lambda: dict(enumerate(TEXTS)).values(),
    "NaN and NA": lambda: [float("nan"), *TEXTS, pd.NA, np.float32("nan"), pd.NaT],
    "bytes": lambda: [text and text.encode() for text in TEXTS],
    "numpy": lambda: np.array([text or "" for text in TEXTS]),
    "Arrow": lambda: pa.array(["no", *TEXTS])[1:],
    "Arrow chunks": lambda: pa.chunked_array([TEXTS[:2], [], TEXTS[2:]], pa.large_string()),
    "Arrow views": lambda: pa.array(TEXTS, pa.string_view()),
    "Arrow dictionary": lambda: pa.array(TEXTS).dictionary_encode(),
    "pandas": lambda: pd.Series(TEXTS),
    "pandas objects": lambda: pd.Series(TEXTS, dtype=object),
    "pandas categories": lambda: pd.Series(TEXTS, dtype="category"),
    "pandas index": lambda: pd.Index(TEXTS),
    "Polars": lambda: pl.Series(TEXTS),
    "Polars categories": lambda: pl.Series(TEXTS, dtype=pl.Categorical),
    "Polars objects": lambda: pl.Series(TEXTS, dtype=pl.Object),
    "data set": lambda: dataset()["body"],
}
FRAMES = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(2),
    "Arrow data set": lambda: pyarrow.dataset.dataset(TABLE),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object).assign(odd=[object(), 1, "a", [], {}]),
    "pandas categories": lambda: pd.DataFrame(COLUMNS).astype({"body": "category", "label": "category"}),
    "pandas index": lambda: pd.DataFrame(COLUMNS).set_index("label"),
    "Polars": lambda: pl.DataFrame(COLUMNS).with_columns(pl.col("label").cast(pl.Enum(["y", "x"]))),
    "lazy Polars": lambda: pl.LazyFrame(COLUMNS).with_columns(pl.col("label").cast(pl.Categorical)),
    "data set": dataset,
    "shuffled data set": lambda: dataset().select([0, 1, 2, 3, 4, 0]).select(range(5)).shuffle(seed=1),
    "formatted data set": lambda: dataset().with_format("numpy", columns=["n"]),
    "iterable data set": lambda: dataset().to_iterable_dataset(),
    "dicts": lambda: TABLE.to_pylist(),
    "generator of dicts": lambda: iter(TABLE.to_pylist()),
}


@pytest.mark.parametrize("kind", STRINGS)
def test_any_iterable_or_column_of_strings_is_counted(kind):
    assert counts(texts=STRINGS[kind]()) == WORDS


@pytest.mark.parametrize("kind", FRAMES)
def test_any_frame_is_counted_by_its_fields(kind):
    wanted = Counter(
        (label or "", w) for t, label in zip(TEXTS, LABELS, strict=True) for w in (t or "").lower().split()
    )
    assert counts(FRAMES[kind](), field="body", by="label", maps=3) == wanted


@pytest.mark.parametrize("kind", FRAMES)
def test_a_missing_column_is_named_with_those_that_there_are(kind):
    with pytest.raises(cluster.ClusterError, match=r"no column 'text', only .*'body'.*`field`"):
        cluster.count(FRAMES[kind]())
    with pytest.raises(cluster.ClusterError, match=r"no column 'lable', only .*'label'"):
        cluster.count(FRAMES[kind](), field="body", by="lable")
    with pytest.raises(cluster.UsageError, match=r"the column 'n' holds .*int.* not text"):
        cluster.count(FRAMES[kind](), field="n")


@settings(max_examples=25)
@given(st.lists(st.none() | st.text("ab é\n世\0", max_size=12), max_size=30), st.integers(1, 40), st.integers(1, 2))
def test_each_text_is_counted_once_at_any_cuts(texts, maps, ngram):
    wanted = reference.count([text for text in texts if text], Rule(tokens="alnum", window=ngram))
    assert counts(texts=texts, tokens="alnum", ngram=ngram, maps=maps) == wanted


def test_each_text_is_one_document():
    table = cluster.count(texts=["a a b", None, "a", "c b b"] * 50, min_documents=51, maps=7)
    assert table.to_pydict() == {"key": ["a", "b"], "count": [150, 150], "documents": [100, 100]}


def test_a_data_set_is_read_as_it_shows_itself():
    assert counts(dataset().filter(lambda row: row["n"] == 4), field="body") == {"a": 1, "cat": 1}
    assert counts(dataset().with_transform(lambda rows: {"text": ["z"] * len(rows["n"])})) == {"z": 5}
    assert counts(dataset().to_iterable_dataset().map(lambda row: {"text": "z"}).take(3)) == {"z": 3}


def test_a_generator_is_read_once_though_the_job_reads_twice(monkeypatch, home):
    monkeypatch.setattr(pruning, "LEAST_SIZE", 0)
    chance, stages, spooled = random.Random(1), set(), []
    texts = [" ".join(chance.choices("abcdefgh", k=200)) for _ in range(3000)]

    class Watching(cluster.model.Observer):
        def update(self, status):
            stages.update(stage.name for stage in status.stages)
            spooled.extend(home.glob("spool/*/*.parquet"))

    top = cluster.count(texts=iter(texts), ngram=5, top=5, observer=Watching())
    assert top.equals(cluster.count(texts=texts, ngram=5)[:5])
    assert "bound" in stages and spooled and not list(home.glob("spool/*"))


def test_an_error_in_the_generator_reaches_the_caller_and_leaves_nothing(home):
    def failing():
        yield from ["word " * 100_000] * 30
        raise OSError("its own")

    with pytest.raises(OSError, match="its own"):
        cluster.count(texts=failing(), memory="1M", name="r")
    assert not list(home.glob("spool/*")) and not cluster.list_results()


def test_records_may_change_their_keys_and_types_on_the_way(monkeypatch):
    monkeypatch.setattr("cluster.inputs.python.values.BATCH_BYTES", 1)
    records = [{"id": 1}, {"text": "a"}, {"text": "a", "by": 1}, {"by": 1}, {"text": ["a", "b"], "by": "1"}]
    assert counts(records, by="by") == {("", "a"): 1, ("1", "a"): 2, ("1", "b"): 1}


def test_a_field_that_early_records_lack_or_spell_otherwise_is_still_counted(monkeypatch):
    assert counts([{"Text": "a"}, {"text": "a"}]) == {"a": 2}
    monkeypatch.setattr("cluster.inputs.python.values.BATCH_BYTES", 1)
    assert counts([{"id": 1}, {"post": {"body": "a"}}, {}], field="post.body") == {"a": 1}
    records = [{"text": "a"}, {"text": "b", "url": "http://x.org", "folder": "f"}]
    assert counts(records, by=["url:host", "folder"]) == {("", "", "a"): 1, ("x.org", "f", "b"): 1}


@pytest.mark.parametrize("lacking", [{}, {"post": None}, {"post": {}}, {"post": []}, {"post": {"title": "t"}}])
def test_a_nested_field_may_be_lacking_for_a_long_stretch(monkeypatch, lacking):
    monkeypatch.setattr("cluster.inputs.python.values.BATCH_BYTES", 1)
    records = [lacking, {"post": {"body": "a", "n": 1}}, lacking, {"post": {"body": "b"}}]
    assert counts(iter(records), field="post.body", by="post.n") == {("1", "a"): 1, ("", "b"): 1}
    with pytest.raises(cluster.ClusterError, match=r"no column 'post.bdy', only .*'post.body'"):
        counts(records, field="post.bdy")


@pytest.mark.parametrize("wrap", [list, pd.DataFrame])
def test_nested_values_are_read_as_in_json(wrap):
    posts = [{"body": "a\ud83d", "n": 1, "id": 1, "more": {}}, {"Body": "a", "n": 0.5, "id": object()}]
    records = wrap([{"post": post} for post in posts])
    assert counts(records, field="post.body", by="post.n") == {("1", "a"): 1, ("0.5", "a"): 1}


def test_a_frame_that_lacks_a_nested_field_is_refused_with_those_that_it_has():
    for frame in pa.table({"post": [{"body": "a"}]}), pd.DataFrame({"post": [{"body": "a"}]}):
        with pytest.raises(cluster.ClusterError, match=r"no field 'post.bdy', only 'post.body'"):
            counts(frame, field="post.bdy")


def test_records_may_mix_strings_lists_and_parts():
    parts = [{"type": "image"}, {"type": "text", "text": "b"}]
    chats = [{"chat": [{"role": "x", "content": "a"}, {"role": "y", "content": parts}], "tags": "t"}]
    chats += [{"chat": {"role": "x", "content": ["c"]}, "tags": tags} for tags in (["s", "t"], ["s"], np.nan)]
    wanted = {("x", "a"): 1, ("y", "b"): 1, ("x", "c"): 1}
    assert counts(chats, field="chat.content", by="chat.role", where="tags = t") == wanted


@pytest.mark.parametrize("kind", FRAMES)
def test_where_reads_columns_that_are_not_counted(kind):
    assert counts(FRAMES[kind](), field="body", where=["n >= 2", "label != y"]) == {"a": 1, "cat": 1}


def test_slices_of_a_large_column_are_planned_by_their_own_size():
    large, sizes = pl.Series(["a word " * 10] * 20_000), []

    class Watching(cluster.model.Observer):
        def update(self, status):
            sizes.append(status.stages[0].size)

    slices = pl.concat([large[n : n + 1] for n in range(50)], rechunk=False)
    assert counts(texts=slices, observer=Watching()) == {"a": 500, "word": 500}
    assert max(sizes) < 10_000


def test_a_record_that_its_generator_reuses_is_counted_as_it_was():
    record = {}
    assert counts(record.update(text=word) or record for word in "ab") == {"a": 1, "b": 1}
    assert counts(record.update(text=word) or {"text": [record]} for word in "ab") == {"a": 1, "b": 1}


@pytest.mark.parametrize("wrap", [list, lambda texts: pd.Series(texts, dtype=object)])
def test_a_lone_surrogate_ends_a_word_as_it_does_in_json(wrap, caplog):
    with caplog.at_level(logging.WARNING):
        assert counts(texts=wrap(["a\ud83db", "é\udcff"]), tokens="whitespace") == {"a": 1, "b": 1, "é": 1}
    assert "skipped 2 lone surrogates" in caplog.text


def test_bytes_that_are_not_utf8_are_refused_unless_lenient():
    with pytest.raises(cluster.InputRefused, match=r"the texts: row 1 .* not valid UTF-8.*`lenient=True`"):
        cluster.count(texts=[b"caf\xe9 au"])
    assert counts(texts=[b"caf\xe9 au"], lenient=True) == {"caf": 1, "au": 1}


def test_columns_of_any_name_and_groups_of_any_type():
    assert counts(pd.DataFrame([["a", "x"]]), field="0", by="1") == {("x", "a"): 1}
    assert counts(pd.DataFrame({("post", "body"): ["a"], ("n", ""): [1]}), field="post.body", by="n") == {("1", "a"): 1}
    frame = pd.DataFrame({"text": ["a", "a"], "file": "f", "meta": [{"lang": "en"}, None], "mixed": [Decimal(1), "1"]})
    frame = frame.assign(month=pd.Period("2021-03"), band=pd.cut([1, 1], [0, 5]))
    for by, group in {"FILE": "f", "mixed": "1", "month": "2021-03", "band": "(0, 5]"}.items():
        assert counts(frame, by=by) == {(group, "a"): 2}
    assert counts(frame, by="meta.lang") == {("en", "a"): 1, ("", "a"): 1}


@pytest.mark.parametrize("empty", [[], iter([]), [None], pd.Series([], dtype=float), pd.Series([np.nan])])
def test_no_text_gives_no_rows(empty):
    table = cluster.count(texts=empty)
    assert (table.column_names, len(table), cluster.totals(table)["tokens"]) == (["key", "count"], 0, 0)


MISTAKES = [
    (lambda: cluster.count({"text": ["a"]}), "a dict is no input"),
    (lambda: cluster.count(TABLE), "no column 'text'"),
    (lambda: cluster.count(texts="one text"), r"`texts=\[text\]`"),
    (lambda: cluster.count(texts=["a", 7]), "`int 7` at position 1, which is not text"),
    (lambda: cluster.count(texts=[["a", "b"]]), "`list .* at position 0"),
    (lambda: cluster.count(texts=pl.Series([1])), "holds int64 values, not text"),
    (lambda: cluster.count(texts=TABLE), "as the first argument"),
    (lambda: cluster.count(texts=["a"], by="label"), "have no fields"),
    (lambda: cluster.count(texts={"a": "b"}), "not a dict"),
    (lambda: cluster.count(texts=[b"a"], encoding="cp1252"), "`encoding` is for files"),
    (lambda: cluster.count("d", texts=["a"]), "not both"),
    (lambda: cluster.count(TABLE, field="body", by="file"), "`by='FILE'`"),
    (lambda: cluster.count([{"text": "a"}, "b"]), "must be a dict"),
    (lambda: cluster.count(pd.DataFrame({"text": ["a", 2021]})), "the column 'text' holds `int 2021`"),
    (lambda: cluster.count(pd.DataFrame([["a", "b"]], columns=["text"] * 2)), "several columns are named"),
    (lambda: cluster.count(datasets.DatasetDict(train=dataset())), "has the splits 'train'; give one"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES)
def test_a_mistake_is_named(call, message):
    with pytest.raises(cluster.ClusterError, match=message):
        call()


def test_every_message_has_a_case(monkeypatch):
    def message_of(call):
        with pytest.raises(cluster.ClusterError) as raised:
            call()
        return str(raised.value)

    messages = [message_of(call) for call, _ in MISTAKES]
    for error in OSError("full"), pa.ArrowNotImplementedError("odd"):
        monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", Mock(side_effect=error))
        messages.append(message_of(lambda: cluster.count(texts=iter("a"))))
    unseen = [
        text for _, text in wordings("inputs/python") if not any(Message(text, in_python) in each for each in messages)
    ]
    assert unseen == []


def test_strings_in_the_first_argument_are_still_paths(tmp_path):
    (path := tmp_path / "a.txt").write_text("one")
    for paths in [str(path)], iter([path]):
        assert counts(paths, local=True) == {"one": 1}


@pytest.mark.parametrize("kind", ["numpy", "Arrow", "Arrow chunks", "pandas", "pandas index", "Polars"])
def test_a_column_in_the_first_argument_is_texts(kind):
    column = STRINGS[kind]()
    assert counts(column) == WORDS
    assert cluster.matrix(column)[1] == sorted(WORDS)
    assert cluster.stats(column)["words"].to_pylist() == [10]
    assert cluster.find(column, ["cat"])["count"].to_pylist() == [2]


def test_a_result_of_data_is_stored_and_written(tmp_path):
    table = cluster.count(TABLE, field="body", name="posts", output=tmp_path / "out.csv")
    assert cluster.result("posts").table().equals(table)
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "the,3"
