"""Paths, several fields, fields that no record has, and the limits on a JSON record."""

import re
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import config, text
from cluster.errors import MissingField
from cluster.inputs.records import fields
from tests.support.reading import arrow, json_lines, parquet, small_blocks, texts_of, write


def as_csv(records):
    return "\n".join(",".join(row) for row in [records[0], *(record.values() for record in records)])


NESTED = {
    "jsonl": lambda records: json_lines(*records),
    "parquet": lambda records: parquet(pa.Table.from_struct_array(pa.array(records))),
    "arrow": lambda records: arrow(pa.Table.from_struct_array(pa.array(records))),
}
WRITERS = NESTED | {"csv": as_csv}


def saved(folder, ending, records, name="a"):
    return write(folder / f"{name}.{ending}", WRITERS[ending](records))


def counts(path, **options):
    return {row["key"]: row["count"] for row in cluster.count(path, local=True, **options).to_pylist()}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_needs_only_one_of_several_fields(tmp_path, ending):
    saved(tmp_path, ending, [{"ask": "a b", "answer": "a", "id": "x"}] * 2)
    saved(tmp_path, ending, [{"Answer": "c", "id": "x"}] * 2, "b")
    assert counts(tmp_path, field=["ask", "answer"]) == {"a": 4, "b": 2, "c": 2}
    assert counts(tmp_path, field=["ask", "answer"], ngram=2) == {"a b": 2}
    saved(tmp_path, ending, [{"id": "x", "body": "y"}], "c")
    assert "no field 'ask' or 'answer'" in texts_of(tmp_path, field=["ask", "answer"]).reason


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("options", [{"by": "sorce"}, {"field": ["text", "sorce"]}])
def test_a_field_that_no_record_has_fails_the_count(tmp_path, monkeypatch, ending, options):
    folder = saved(tmp_path / "d", ending, [{"text": "a", "source": "x"}] * 2).parent
    with monkeypatch.context() as patch:
        if ending != "jsonl":  # a schema tells before any task has run
            patch.setattr("cluster.tasks.stages.map_task", None)
        with pytest.raises(MissingField, match="no record has the field 'sorce'; there are 'source', 'text'"):
            counts(folder, **options)
    saved(folder, ending, [{"text": "a", "sorce": ""}], "z")
    assert counts(folder, **options)["a"]


@pytest.mark.parametrize("value", ["x", None])
def test_one_late_record_is_enough_to_have_a_field(tmp_path, value):
    records = [{"text": "a"}] * 50 + [{"text": "a", "meta": {"Who": value}}]
    assert counts(saved(tmp_path, "jsonl", records), by="meta.who", maps=3)


def test_only_its_records_tell_the_keys_of_a_map(tmp_path):
    meta = pa.array([[], [("who", "x")]], pa.map_(pa.string(), pa.string()))
    path = write(tmp_path / "a.parquet", parquet({"text": ["a", "b"], "meta": meta}))
    assert counts(path, by="meta.who") == {"a": 1, "b": 1}
    with pytest.raises(MissingField):
        counts(path, by="meta.how")


def test_a_count_of_no_records_lacks_no_field(tmp_path):
    assert counts(write(tmp_path / "a.jsonl", ""), by="who") == {}


PARTS = [{"type": "image"}, {"type": "text", "text": "a"}]


@pytest.mark.parametrize("ending", NESTED)
@pytest.mark.parametrize("field", ["chat.content", "chat.content.text"])
@pytest.mark.parametrize("content", ["a", ["a"], PARTS])
def test_the_usual_chats(tmp_path, ending, field, content):
    chat = [{"role": "tool", "content": None}, {"role": "user", "content": content}]
    read = texts_of(saved(tmp_path, ending, [{"chat": chat}] * 3), field=field, by="chat.role")
    assert (read.grouped, read.refusals) == ([("user", "a")] * 3, {})


@pytest.mark.parametrize(
    ("value", "field", "expected"),
    [
        (["a", {"text": "b"}, {"type": "image"}, [{"Text": "c"}]], "x", "abc"),
        (["a", {"text": "b"}, 1, 1.5, True], "x.text", "ab"),
        ({"text": {"text": "a"}, "id": 1}, "x", "a"),
        ({"0": "a", "1": ["b"], "2": None}, "x.*", "ab"),
        ({"en": {"say": "a"}, "fr": {"say": "b", "id": 1}}, "*.*.say", "ab"),
    ],
)
def test_paths(tmp_path, value, field, expected):
    assert texts_of(saved(tmp_path, "jsonl", [{"x": value}] * 2), field=field).strings == sorted(expected * 2)


@pytest.mark.parametrize("ending", NESTED)
def test_an_exact_key_wins_even_if_it_leads_nowhere(tmp_path, ending):
    path = saved(tmp_path, ending, [{"x": {"A": 1, "a": "once"}}] * 2)
    assert texts_of(path, field=["x.A.text", "x.a"]).strings == ["once"] * 2


KEYS = st.sampled_from(["a", "b", "text", "A"])
SHAPES = st.recursive(
    st.sampled_from([pa.string(), pa.string(), pa.int64()]),
    lambda inner: inner.map(pa.list_) | st.dictionaries(KEYS, inner, min_size=1, max_size=3).map(pa.struct),
    max_leaves=5,
)


def values_of(kind):
    if pa.types.is_struct(kind):
        values = st.fixed_dictionaries({}, optional={field.name: values_of(field.type) for field in kind})
    elif pa.types.is_list(kind):
        values = st.lists(values_of(kind.value_type), max_size=3)
    else:
        values = st.sampled_from(["x", "y", ""] if kind == pa.string() else [1, 2])
    return st.tuples(st.integers(0, 5), values).map(lambda pair: None if pair[0] == 5 else pair[1])


@st.composite
def paths_in(draw, kind):
    parts = []
    while pa.types.is_nested(kind) and not (parts and draw(st.integers(0, 4)) == 4):
        if pa.types.is_list(kind):
            kind = kind.value_type
        else:
            field = draw(st.sampled_from(list(kind)))
            parts, kind = [*parts, draw(st.sampled_from([field.name] * 5 + ["*", "b"]))], field.type
    return ".".join(parts + draw(st.sampled_from([[], [], ["text"]])))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.data(), st.dictionaries(KEYS, SHAPES, min_size=1, max_size=3).map(pa.struct))
@pytest.mark.slow
def test_arrow_and_plain_python_find_the_same_texts(tmp_path_factory, data, kind):
    records = data.draw(st.lists(values_of(kind).map(lambda record: record or {}), min_size=2, max_size=5))
    options = {"field": data.draw(st.lists(paths_in(kind), min_size=1, max_size=2)), "lenient": True}
    options["by"] = data.draw(st.none() | paths_in(kind))
    table = pa.Table.from_struct_array(pa.array(records, kind))

    def outcome(content, name):
        read = texts_of(write(tmp_path_factory.getbasetemp() / name, content), **options)
        tallies = {name: amount for name, amount in read.tallies.items() if re.match("field:|bad|rec|texts", name)}
        return "refused" if read.refusals else (Counter(read.texts), tallies)

    files = (json_lines(*records), "a.jsonl"), (parquet(table), "a.parquet"), (arrow(table), "a.arrow")
    fast = [outcome(*file) for file in files]
    assert fast[1] == fast[2]


@given(st.text("ae \t\u3000\u0301\u0323\u212b\u1100\u1161’é"))
@settings(derandomize=True, deadline=None)
def test_group_names_are_composed_and_trimmed_by_our_own_tables(name):
    assert text.tidy(pa.array([name, None])).to_pylist() == [unicodedata.normalize("NFC", name.strip()), ""]


def test_names_match_in_any_case_and_composition():
    assert fields.match(["id", "\u00a0RE\u0301SUME\u0301"], "résumé") == "\u00a0RE\u0301SUME\u0301"
    assert fields.match(["ΛΌΓΟΣ"], "λόγος") == "ΛΌΓΟΣ"
    assert fields.match(["\U00010d50"], "\U00010d70") == "\U00010d50"  # Garay, which is newer than some Pythons


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "dump"])
@pytest.mark.parametrize(
    ("value", "says"),
    [("[" + "{}," * 1000 + "{}]", "over 1,000 keys and values"), ("[" * 201 + "]" * 201, "too deeply")],
)
def test_a_record_past_a_limit_is_refused(tmp_path, monkeypatch, name, value, says):
    monkeypatch.setattr(config, "MOST_JSON_ITEMS", 1000)
    small_blocks(monkeypatch, 100)
    big = f'{{"text": {value}}}'
    path = write(tmp_path / name, f'[{big},\n{{"text": "a"}}]' if name == "a.json" else f'{big}\n{{"text": "a"}}')
    assert texts_of(path, lenient=True).strings == ["a"]
    assert says in texts_of(path).reason


def test_brackets_and_commas_in_strings_are_no_items(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "MOST_JSON_ITEMS", 1000)
    value = '\\"[{,:' * 1000
    assert texts_of(saved(tmp_path, "jsonl", [{"text": value}])).strings == [value]


NUMBERED = pa.array([[(1, "a"), (2, "b")]], pa.map_(pa.int64(), pa.string()))
PAIR = [{"text": {"ask": "a", "answer": "b"}}]


@pytest.mark.parametrize(
    ("name", "content", "advice", "options"),
    [
        ("a.jsonl", json_lines({"body": "a b"}), "only 'body'; name one with --field", {"field": "body"}),
        ("a.arrow", arrow({"m": [[{"say": "a b"}]]}), "only 'm.say'; name one with --field", {"field": "m.say"}),
        ("a.jsonl", json_lines({"text": [{"say": "a b"}]}), "only 'text.say'", {"field": "text.say"}),
        ("a.json", '{"a": "b"}', "read it with --as ./a.json=text", {"format": "./a.json=text"}),
        ("a.jsonl", json_lines(*PAIR), "add `.*` to its name", {"field": "text.*"}),
        ("a.parquet", NESTED["parquet"](PAIR), "name a part: 'text.a", {"field": ["text.ask", "text.answer"]}),
        ("a.parquet", parquet({"text": NUMBERED}), "add `.*` to its name", {"field": "text.*"}),
        ("a.arrow", arrow({"text": [b"a\xe9b"]}), "--lenient", {"lenient": True}),
        ("a.arrow", arrow({"Text": ["a b"], "TEXT": ["c"]}), "spell it exactly", {"field": "Text"}),
        ("a.jsonl", '{"text": "a b"}\n' + "[" * 300, "--lenient", {"lenient": True}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_following_a_refusals_advice_gives_the_right_count(tmp_path, monkeypatch, name, content, advice, options):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / name, content)
    assert advice in texts_of(name).reason
    assert counts(name, **options) == {"a": 1, "b": 1}
