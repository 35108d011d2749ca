"""Counts of documents against plain Python, however the work is divided."""

import json
import random
from itertools import groupby, islice

import pyarrow.parquet as pq
import pytest

import cluster
from cluster.counts import repartitioning
from cluster.counts.pruning import pruning_for
from cluster.errors import UsageError
from cluster.model import Source
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.text import documents as counter
from tests.support import models, reference
from tests.support.reading import json_lines, parquet, small_blocks, write
from tests.support.runners import Cramped, always_pruned, counting, request_for
from tests.support.seeds import seeds
from tests.support.stored import rows_of

# Spellings that some rule makes one key. Some grow when they are normalised, and some share their first bytes.
WORDS = (
    "the The THE a b é e\u0301 É ΟΣ ος I İ i\u0307 I\u0307 it’s it's \ufdf2 الله Ⱥ ⱥ Слово слово 한 \u1112\u1161\u11ab "
    f"oﬃce office offices officer Aé aé 我们喜欢 {'X' * 30} {'x' * 30} {'Ж' * 13} {'ж' * 13}"
).split()
GAPS = [" ", " ", " ", "\n", "\n\n", "—", ". "]
RULES = [
    {},
    {"keep_case": True},
    {"tokens": "whitespace"},
    {"tokens": "letters", "ngram": 2, "within_lines": True},
    {"ngram": 2},
    {"ngram": 3, "within_sentences": True},
    {"ngram": 16},
    {"bag": 2},
    {"bag": 3, "within_lines": True},
    {"pattern": r"\w+(?: \w)?", "bag": 2},
    {"count": "chars"},
    {"count": "chars", "ngram": 3},
    {"count": "lines"},
]


def corpus(folder, draw, words=WORDS, by=None):
    """Writes text files and records. Returns their documents, as the reference takes them."""

    def text(size):
        return "".join(word + draw.choice(GAPS) for word in draw.choices(words, k=draw.randint(0, size)))

    documents = []
    for number in range(draw.randint(2, 5)):
        if by != "turns.who" and draw.random() < 0.6:
            path = write(folder / f"{number}.txt", content := text(draw.choice([5, 300, 3000])))
            documents.append([(str(path) if by else "", content)])
            continue
        records = [
            {"turns": [{"who": draw.choice("pq"), "say": text(15)} for _ in range(draw.randint(1, 3))]}
            for _ in range(draw.choice([2, 60]))
        ]
        for record in records if by != "turns.who" else ():
            record["text"] = [turn["say"] for turn in record["turns"]]
        if draw.random() < 0.5:
            path = write(folder / f"{number}.jsonl", json_lines(*records))
        else:
            table = {name: [record[name] for record in records] for name in records[0]}
            path = write(folder / f"{number}.parquet", parquet(table, row_group_size=7))
        for record in records:
            documents.append([({None: "", "file": str(path)}.get(by, t["who"]), t["say"]) for t in record["turns"]])
    return documents


def expected(documents, rule, by=None, top=None, min_count=1, min_documents=0):
    rows = reference.ranking_with_documents(documents, Rule.of(rule))
    rows = [row for row in rows if row[2] >= min_count and row[3] >= min_documents]
    return [row[not by :] for _, some in groupby(rows, lambda row: row[0]) for row in islice(some, top)]


def counted(path, **options):
    return rows_of(cluster.count(path, **{"documents": True, "local": True, "workers": 1} | options))


@pytest.mark.parametrize("seed", seeds(26, 52))
def test_any_cuts_and_budgets_equal_plain_python(tmp_path, monkeypatch, seed):
    draw, rule = random.Random(seed), RULES[seed % len(RULES)]
    by = draw.choice([None, None, "file", "turns.who"])
    documents = corpus(tmp_path, draw, by=by)
    shown = draw.choice([{}, {}, {"top": 5}, {"min_count": 3}, {"min_documents": 2}, {"min_documents": 3, "top": 4}])
    sizing = {"maps": draw.randint(1, 9), "reducers": draw.randint(1, 3), "memory": draw.choice(["1M", "1G"])}
    if draw.random() < 0.6:
        small_blocks(monkeypatch, draw.choice([200, 2000]))
    if draw.random() < 0.5:
        monkeypatch.setattr(counter, "_MOST_AT_ONCE", draw.choice([20, 500]))  # flushes, also within a document
    if draw.random() < 0.3:
        monkeypatch.setattr(repartitioning, "choose_layout", lambda *_: (2, 2))
    if "pattern" not in rule:
        monkeypatch.setattr("cluster.counts.plan.pruning_for", always_pruned(candidates=draw.choice([0, 3, 1000])))
    field = "turns.say" if by == "turns.who" else None
    assert counted(tmp_path, **rule, **shown, **sizing, by=by, field=field) == expected(documents, rule, by, **shown)


@pytest.mark.parametrize("by", [None, "file"])
def test_tables_that_fill_in_maps_and_reducers(tmp_path, by):
    draw = random.Random(1)
    texts = [" ".join(f"w{draw.randrange(30_000)}" for _ in range(size)) for size in (40_000, 50, 30_000, 900, 20_000)]
    paths = [write(tmp_path / f"{number}.txt", text) for number, text in enumerate(texts)]
    documents = [[(str(path) if by else "", path.read_text())] for path in paths]
    assert counted(tmp_path, by=by, memory="1M", maps=2, reducers=1) == expected(documents, {}, by)


@pytest.mark.parametrize("name", models.MODELS)
def test_a_token_in_several_pieces_of_a_document_counts_once(tmp_path, name):
    documents = corpus(tmp_path, random.Random(name), ["a", "ab", "aba", "b", "Ba", "stab", "é"])
    rule = {"tokenizer": models.model(name), "ngram": 2 if name == "bert" else 1}
    assert counted(tmp_path, **rule, maps=3, memory=random.Random(name).choice(["1M", "1G"])) == expected(
        documents, rule
    )


@pytest.mark.parametrize("rule", [{}, {"keep_case": True}, {"tokens": "whitespace"}])
def test_every_character_gives_the_keys_of_a_plain_count(tmp_path, rule):
    chars = [chr(code) for code in range(0x80, 0x1F000) if not 0x3400 <= code < 0xF900]
    path = write(
        tmp_path / "a.txt", "".join(f"a{char} б{char}б क\u094d{char} क{char}\u094d a{char}\n" for char in chars)
    )
    plain = cluster.count(path, local=True, **rule)
    with_documents = cluster.count(path, local=True, documents=True, **rule)
    assert with_documents.select(["key", "count"]).equals(plain)
    assert with_documents["documents"].unique().to_pylist() == [1]


def test_several_fields_are_one_document(tmp_path):
    records = [{"title": "Owl", "body": "owl elk"}, {"Title": "elk", "body": "elk"}, {"title": None, "body": "owl"}]
    write(tmp_path / "a.jsonl", json_lines(*records))
    write(tmp_path / "b.csv", "title,body\nowl,owl\n")
    assert counted(tmp_path, field=["title", "body"]) == [("owl", 5, 3), ("elk", 3, 2)]


def test_lines_filters_and_python_data_have_documents(tmp_path):
    assert counted(write(tmp_path / "a.txt", "a A\n\na b\n"), format="lines", maps=3) == [("a", 3, 2), ("b", 1, 1)]
    records = [{"text": "a a", "n": n, "lang": "en", "day": f"202{n % 2}-01-01"} for n in range(5)]
    rows = counted(write(tmp_path / "b.jsonl", json_lines(*records)), where="n > 0", by=["lang", "day:year"])
    assert rows == [("en", "2020", "a", 4, 2), ("en", "2021", "a", 4, 2)]
    assert rows_of(cluster.count(texts=iter(["a a", None, "A b"]), min_documents=2)) == [("a", 3, 2)]


def test_each_size_of_a_range_has_its_documents(tmp_path):
    documents = corpus(tmp_path, random.Random(2))
    rows = [(size, *row) for size in (1, 2, 3) for row in expected(documents, {"ngram": size}, min_documents=2)]
    assert counted(tmp_path, ngram="1-3", documents=False, min_documents=2, maps=4) == rows


def test_passes_keep_a_cut_file_one_document(tmp_path):
    documents = corpus(tmp_path, random.Random(3))
    request = request_for(tmp_path, documents=True, maps=7)
    with counting(runner := Cramped(lambda _: None), request) as counts:
        assert rows_of(counts.rows) == expected(documents, {})
    assert runner.passes == 4


def test_min_documents_is_pruned_by_counts_and_by_the_top():
    sources, rule = [Source("a.txt", "/a.txt", 2**30, ())], Rule(window=5, documents=True)
    pruning = pruning_for(sources, 2**30, rule, Reading(), Rows(top=10, min_documents=50), Sizing())
    assert (pruning.rows.top, pruning.rows.min_count) == (10, 50)


def test_every_output_has_the_column(tmp_path):
    write(tmp_path / "d/a.txt", "owl owl elk")
    write(tmp_path / "d/b.txt", "Owl")
    for name in ["o.tsv", "o.csv", "o.jsonl", "o.parquet", "o/"] * 2:  # an earlier ranking may be replaced
        counted(tmp_path / "d", output=f"{tmp_path}/{name}", reducers=2)
    rows = [{"key": "owl", "count": 3, "documents": 2}, {"key": "elk", "count": 1, "documents": 1}]
    assert (tmp_path / "o.tsv").read_text() == "owl\t3\t2\nelk\t1\t1\n"
    assert (tmp_path / "o.csv").read_text() == "key,count,documents\nowl,3,2\nelk,1,1\n"
    assert list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())) == rows
    assert pq.read_table(tmp_path / "o.parquet").to_pylist() == rows
    assert pq.read_table(tmp_path / "o").sort_by("key").to_pylist() == rows[::-1]
    assert counted(tmp_path / "d", match="o.*", columns="rank") == [("owl", 3, 2, 1)]


@pytest.mark.parametrize("summary", ["totals", "classes"])
def test_documents_of_several_keys_are_not_added(tmp_path, summary):
    with pytest.raises(UsageError, match=f"{summary}.* adds up keys"):
        counted(tmp_path, count="chars", **{summary: True})
