"""Whatever the Python API is given works as meant, or raises UsageError."""

import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cluster
from cluster import UsageError, graph, watch
from cluster.graph import Count, Graph, RetainColumns
from cluster.options import Placement, Reading, Rule, Sizing

ROWS = Graph.input("rows")
FRAME = pd.DataFrame({"d": ["a b"]})
NEVER_RIGHT = [b"d", re.compile("d"), FRAME, pa.table(FRAME), [["d"]], {1: "d"}]
# A right value for each argument that has no default.
NEEDED = {"n": 1, "size": 1, "other": ROWS, "outputs": {"a": ROWS}, "inputs": {"rows": []}}
NEEDED |= dict.fromkeys(["function", "keep", "mapper", "reducer"], len)


@pytest.fixture
def books(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    Path("d/a.txt").write_text("a b A")
    Path("d/b.md").write_text("c")
    cluster.count("d", by="file", name="books", local=True)
    return cluster.result("books")


def public_api(books):
    classes = (watch.Watcher, graph.Files, Rule, Reading, Placement, Sizing)
    named = [getattr(module, name) for module in (cluster, graph, watch) for name in module.__all__]
    yield from (each for each in named if inspect.isfunction(each) and each is not watch.pipeline_state)
    yield from (*classes, *(each for each in named if hasattr(each, "needs")))
    methods = [
        (books, "select table children search walk"),
        (books.select(), "ranking"),
        (books.select().ranking(), "page sample"),
        (watch.Watcher(), "watch resume_watch"),
        (ROWS, "input map reduce sort join window run draw"),
        (ROWS.run({"rows": []}), "write"),
    ]
    yield from (getattr(owner, name) for owner, names in methods for name in names.split())


def test_every_argument_of_the_api_refuses_what_is_never_right(books):
    for function in public_api(books):
        parameters = list(inspect.signature(function).parameters.values())
        if parameters and parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
            rest = inspect.signature(graph.run).parameters.values()
            parameters[-1:] = [each for each in rest if each.kind is each.KEYWORD_ONLY]
        starred = any(each.kind is each.VAR_POSITIONAL for each in parameters)
        plain = [each for each in parameters if each.kind is not each.VAR_POSITIONAL]
        needed = {each.name: NEEDED.get(each.name, "d") for each in plain if each.default is each.empty}
        with pytest.raises(UsageError, match="no option `misspelt`"):
            function(**needed, misspelt=1)
        for wrong in NEVER_RIGHT:
            for parameter in plain:
                if parameter.annotation == "Any":  # data in Python, which has tests of its own
                    continue
                with pytest.raises(UsageError, match=f"`{parameter.name}` takes"):
                    function(**needed | {parameter.name: wrong})
            if starred:
                with pytest.raises(UsageError, match="takes"):
                    function(wrong)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ROWS.join(ROWS, on={"a": "b"}), "not {'a': 'b'}; both sides need the same names"),
        (lambda: ROWS.join(ROWS, on="a", suffixes={"_a", "_b"}), "`suffixes` takes"),
        (lambda: ROWS.join(ROWS, on="a", suffixes="ab"), "two different suffixes"),
        (lambda: ROWS.sort({"a", "b"}), "`columns` takes"),
        (lambda: ROWS.sort("a", "b", descending="no"), "True or False"),
        (lambda: ROWS.window(True), "a whole number, not True"),
        (lambda: ROWS.run({"rows": []}, worker=2), "did you mean `workers`"),
        (lambda: cluster.count(["d", 1]), "not one that holds 1; or give a frame"),
        (lambda: cluster.count("d", ngrams=2), "count has no option `ngrams`; did you mean `ngram`"),
        (lambda: cluster.count("d", pattern=re.compile("a")), "as its text"),
        (lambda: cluster.count("d", keep_case="false"), "True or False, not 'false'"),
        (lambda: cluster.count("d", top=True), "a whole number"),
        (lambda: cluster.count("d", stopwords=["a", 1]), "not one that holds 1"),
        (lambda: cluster.count("d", "e"), "too many positional"),
        (lambda: cluster.count("d", output="a\0"), "`output` takes"),
        (lambda: list(ROWS.run({"rows": FRAME["d"]})), "can't convert a Series"),
        (lambda: cluster.count(None), "name a file or folder"),
    ],
)
def test_the_message_names_the_mistake(mistake, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        mistake()


def test_other_spellings_work_as_meant(books):
    options = {"include": {"*.txt"}, "top": np.int64(1), "keep_case": np.False_, "min_count": None, "local": 1}
    assert cluster.count(Path().glob("d"), **options).to_pylist() == [{"key": "a", "count": 2}]
    assert books.table(pd.Series(["d/a.txt"]), stopwords=iter("a"))["key"].to_pylist() == ["b"]
    assert [each.name for each in cluster.list_results("books")] == ["books"]
    watch.add_input("texts", "d", include="*.txt")
    watch.add_counter("words", inputs="texts")
    assert [list(each.inputs) for each in watch.pipeline_state().counters] == [["texts"]]
    counted = ROWS.map(RetainColumns("text")).reduce(Count(), by={"text"}).sort(["text"], descending=[True])
    assert [row["text"] for row in counted.run({"rows": {"d/a.txt", Path("d/b.md")}})] == ["c", "a b A"]
