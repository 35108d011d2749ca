"""Graphs over documents: whole files, n-grams and dotted fields."""

import gzip
import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cluster.errors import InputRefused, JobFailed, UsageError
from cluster.graph import Count, Files, Graph, LowerCase, RetainColumns, Tokenizer
from examples import tf_idf

DOCS = Graph.input("docs")
each_way = pytest.mark.parametrize("options", [{}, {"threads": 2, "maps": 7, "reducers": 2}], ids=["thread", "plan"])


@each_way
def test_a_whole_file_is_one_record_however_it_is_saved_or_cut(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    text = "one é\n\ntwo\n" * 500
    saved = {"a.txt": text.encode(), "b.txt": text.replace("\n", "\r\n").encode("utf-16"), "e.txt": b""}
    saved |= {"c.txt.gz": gzip.compress(text.encode()), "d.txt": text.encode("utf-8-sig")}
    for name, data in (saved | {"f.jsonl": b'{"id": "x", "text": "own"}\n' * 2}).items():
        (tmp_path / name).write_bytes(data)
    expected = [{"id": name, "text": text if saved[name] else ""} for name in sorted(saved)]
    expected += [{"id": "x", "text": "own"}] * 2
    assert list(DOCS.run({"docs": Files(".", whole_files=True)}, **options)) == expected


def test_a_file_too_long_for_a_record_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.inputs.readers.text.LONGEST_ITEM", 100)
    for size in 100, 101:
        (tmp_path / f"{size}.txt").write_text("a" * size)
    with pytest.raises(InputRefused, match=r"101\.txt.*too long") as refused:
        DOCS.run({"docs": Files(tmp_path, whole_files=True)}).to_arrow()
    assert refused.value.table["text"].to_pylist() == ["a" * 100]


@each_way
def test_tf_idf_takes_files_for_documents(tmp_path, options):
    for name in "otter", "heron":
        (tmp_path / f"{name}.txt").write_text(f"The\nit and\n{name} the {name}\n{name}s and it\n{name}ry")
    words = [record["word"] for record in tf_idf.graph.run({"docs": tmp_path}, **options)]
    assert words == ["heron", "heronry", "herons", "otter", "otterry", "otters"]


@each_way
@pytest.mark.parametrize("size", [2, 5])
def test_ngrams(size, options):
    rng = random.Random(size)
    texts = [rng.choices(["a", "B", "é", "it's"], k=rng.choice([0, 1, size - 1, size, 90])) for _ in range(40)]
    docs = [{"id": id, "text": rng.choice([" ", ",\n"]).join(words) or None} for id, words in enumerate(texts)]
    runs = [(id, " ".join(each[at : at + size])) for id, each in enumerate(texts) for at in range(len(each) - size + 1)]
    phrases = DOCS.map(Tokenizer("text", ngram=size))

    def rows(graph):
        return [tuple(record.values()) for record in graph.run({"docs": docs}, **options)]

    assert rows(phrases) == runs
    for by, place in ("id", 0), ("text", 1):
        assert dict(rows(phrases.reduce(Count(), by=by))) == Counter(run[place] for run in runs)
    assert {row[:2]: row[2] for row in rows(phrases.reduce(Count(), by=["id", "text"]))} == Counter(runs)
    with pytest.raises(UsageError, match="ngram"):
        Tokenizer("text", ngram=0)


@each_way
@pytest.mark.parametrize("source", ["list", "table", "jsonl", "parquet"])
def test_dotted_fields(tmp_path, source, options):
    docs = [
        {"meta": {"by": {"Name": "ann"}, "body": "A b a"}, "turns": [{"say": "x"}, {"say": "y"}]},
        {"meta": None, "turns": []},
        {"meta": {"by": None, "body": "c"}, "turns": None},
        {"meta": {"by": {"Name": "ann"}, "body": "a"}, "turns": None},
    ]
    (tmp_path / "jsonl").write_text("\n".join(map(json.dumps, docs)))
    pq.write_table(table := pa.Table.from_pylist(docs), tmp_path / "parquet")
    inputs = {"docs": {"list": docs, "table": table}.get(source, tmp_path / source)}
    words = DOCS.map(LowerCase("meta.body")).map(Tokenizer("meta.body", into="word"))
    counts = words.reduce(Count(), by=["meta.by.name", "word"]).sort("word").run(inputs, **options)
    assert [tuple(record.values()) for record in counts] == [("ann", "a", 3), ("ann", "b", 1), (None, "c", 1)]
    said = DOCS.map(RetainColumns(["turns.say"])).run(inputs, **options)
    assert [record["turns.say"] for record in said] == [["x", "y"], None, None, None]
    pairs = DOCS.join(DOCS, on=["meta.by.name"]).reduce(Count())
    assert list(pairs.run(inputs, **options)) == [{"count": 4}]
    with pytest.raises(JobFailed, match=r"no record has a column 'meta\.autor'"):
        list(DOCS.reduce(Count(), by=["meta.autor"]).run(inputs, **options))


@each_way
def test_a_dotted_name_of_the_record_itself_comes_first(options):
    docs = [{"a.b": 1, "a": {"b": 2}}, {"a": {"b": 3}}, {"a.b": 4}]
    assert [each["a.b"] for each in DOCS.map(RetainColumns(["a.b"])).run({"docs": docs}, **options)] == [1, 3, 4]
