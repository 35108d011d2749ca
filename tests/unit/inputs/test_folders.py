"""The fields that `key=value` folders give, in whole jobs."""

import json
from pathlib import Path

import pytest

import cluster
from cluster.errors import InputRefused, MissingField
from cluster.graph import Count, Files, Graph
from tests.support.reading import json_lines, texts_of, write
from tests.unit.inputs.test_criteria import WRITERS

each_format = pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet", "arrow"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, *records):
    return write(Path(name), WRITERS[name.rpartition(".")[2]](list(records)))


def rows(paths="d", **options):
    return [tuple(row.values()) for row in cluster.count(paths, local=True, **options).to_pylist()]


@each_format
def test_a_records_own_field_outranks_its_folders(ending, caplog):
    save(f"d/lang=en/a.{ending}", {"text": "a", "lang": "en-GB"}, {"text": "b", "lang": "fr"})
    save(f"d/lang=fr/a.{ending}", {"text": "c", "lang": "fr"}, {"text": "d", "lang": "en-GB"})
    assert rows(by="lang", totals=True) == [("en-GB", 2), ("fr", 2)]
    assert not caplog.text
    assert rows(where="lang = fr") == [("b", 1), ("c", 1)]
    assert rows(where="lang = en-GB") == [("a", 1), ("d", 1)]
    assert rows(f"d/lang=en/a.{ending}", where="lang = fr") == [("b", 1)]
    assert rows(field="lang", tokens="whitespace") == [("en-gb", 2), ("fr", 2)]


@pytest.mark.parametrize("value", ["x", 7, 0.5])
@pytest.mark.parametrize("others", [1, 50])
def test_a_json_record_without_a_value_takes_its_folders_with_a_note(value, others, caplog):
    lacking, own = [{"text": "a"}] * others, {"text": "b", "v": value}
    write(Path("d/v=3/a.jsonl"), json_lines(*lacking, own))
    write(Path("d/v=3/b.jsonl"), json_lines(own, *lacking))
    assert sorted(rows(by="v")) == sorted([("3", "a", 2 * others), (str(value), "b", 2)])
    assert f"{2 * others} texts have no value for `by` 'v', and took that of a" in caplog.text
    assert rows(where="v = 3") == [("a", 2 * others)]
    assert rows(where=f"v = {value}") == [("b", 2)]


@each_format
def test_folders_that_cannot_match_are_passed_over_unless_their_records_have_the_field(ending, caplog):
    for lang in "en", "fr":
        save(f"d/lang={lang}/n=1/a.{ending}", {"text": lang, "n": 2})
    assert rows(where=["lang = en", "n = 2"]) == [("en", 1)]
    assert f"`where` left out 1 {'record' if ending == 'jsonl' else 'file'}" in caplog.text
    save(f"d/lang=fr/n=1/largest.{ending}", *[{"text": "many", "n": 2}] * 500)
    save(f"d/lang=fr/n=1/b.{ending}", {"text": "own", "n": 2, "lang": "en"})
    assert rows(where=["lang = en", "n = 2"]) == [("en", 1), ("own", 1)]


@pytest.mark.parametrize("ending", ["jsonl", "json"])
def test_a_records_own_field_counts_however_late_it_comes(ending):
    records = [*[{"text": "non " * 250}] * 5000, {"text": "own", "lang": "en"}]
    write(Path(f"d/lang=fr/c.{ending}"), json_lines(*records) if ending == "jsonl" else json.dumps(records))
    assert rows(where="lang = en") == [("own", 1)]


def test_a_file_whose_schema_is_unreadable_is_refused_in_any_folder():
    write(Path("d/lang=fr/a.parquet"), "cut off")
    assert list(texts_of("d", where="lang = en").refusals) == ["d/lang=fr/a.parquet"]


@each_format
def test_a_field_that_only_a_folder_that_is_ruled_out_has_is_no_mistake(ending):
    save(f"d/spam=true/a.{ending}", {"text": "a"})
    save(f"d/b.{ending}", {"text": "b"})
    assert rows(where="spam != true") == [("b", 1)]


@each_format
def test_a_folders_field_can_be_counted_and_name_documents(ending):
    save(f"d/city=New York/a.{ending}", {"text": "a", "n": 1}, {"text": "b", "n": 2})
    assert rows(field="city") == [("new", 2), ("york", 2)]
    assert rows(field=["city", "text"], where="n = 2") == [("b", 1), ("new", 1), ("york", 1)]
    assert cluster.find("d", ["b"], context=1, id="city", local=True)["document"].to_pylist() == ["New York"]


@pytest.mark.parametrize("options", [{"where": "day:year = 2021"}, {"by": "day:year"}])
def test_a_text_whose_folder_lacks_the_part_is_refused(options):
    write(Path("d/day=soon/a.txt"), "a")
    assert "its folder's value 'soon' gives no day:year" in texts_of("d", **options).reason


@each_format
def test_a_graph_gets_the_folders_below_its_paths_and_any_that_it_names(ending):
    save(f"run=3/lang=en/a.{ending}", {"text": "a"}, {"text": "b"})
    save(f"run=3/lang=fr/a.{ending}", {"text": "c", "lang": "own"})
    source, inputs = Graph.input("d"), {"d": Files("run=3")}
    assert list(source.run(inputs)) == [
        {"text": "a", "lang": "en"},
        {"text": "b", "lang": "en"},
        {"text": "c", "lang": "own"},
    ]
    counted = source.reduce(Count("n"), by=["run", "LANG"]).sort("n").run(inputs)
    assert list(counted) == [{"run": "3", "LANG": "own", "n": 1}, {"run": "3", "LANG": "en", "n": 2}]


@pytest.mark.parametrize("last", [{"text": "c"}, {"text": "c", "more": {}}])  # Arrow reads one, and Python the other
def test_a_graph_fills_in_what_json_records_lack(last):
    write(Path("d/lang=en/a.jsonl"), json_lines({"text": "a", "lang": "own"}, {"text": "b"}, last))
    assert [record["lang"] for record in Graph.input("d").run({"d": "d"})] == ["own", "en", "en"]


@pytest.mark.parametrize("options", [{"by": "who"}, {"where": "who != x"}, {"field": ["text", "who"]}])
@pytest.mark.parametrize(
    ("name", "content", "may_have"),
    [
        ("b.jsonl", '{"text": "b", "who": "x"}\n{"te', True),
        ("b.csv", b"text,who\nb\xff,x\n", True),
        ("b.parquet", "cut off", True),
        ("b.txt", "b", False),
        ("b.json", '{"version": 1}', True),
    ],
)
def test_a_field_is_missing_only_if_no_refused_file_may_have_it(options, name, content, may_have):
    save("d/a.jsonl", {"text": "a"})
    write(Path("d", name), content)
    with pytest.raises(InputRefused if may_have else MissingField) as raised:
        rows(**options)
    assert not may_have or raised.value.table["key"].to_pylist() == ["a"]
