import gzip
import json
from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import json_fuzzing
from tests.support.reading import json_lines, records_of, small_blocks, texts_of, write

NOTES = [{"id": 1, "text": 'tide é\n"[out]", \\'}, {"id": 2, "text": "tide\u2028in"}]
ONE, TWO = (json.dumps(note, ensure_ascii=False) for note in NOTES)
LAYOUTS = {
    "lines": f"{ONE}\n{TWO}",
    "escaped": json_lines(*NOTES),
    "windows": f"\ufeff{ONE}\r\n\r\n  \r\n{TWO}\r\n",
    "old mac": f"{ONE}\r{TWO}\r",
    "joined files": f"\ufeff{ONE}\n\ufeff{TWO}\n",
    "commas": f"{ONE},\n{TWO},\n",
    "no line ends": ONE + TWO,
    "array": json.dumps(NOTES),
    "indented array": json.dumps(NOTES, indent=2).replace("\n", "\r\n"),
    "array with a last comma": f"[\n{ONE},\n{TWO},\n]\n",
    "an array a line": f"[{ONE}]\n[{TWO}]\n",
    "indented records": "\n".join(json.dumps(note, indent=2) for note in NOTES),
    "utf-16": json.dumps(NOTES, indent=1).encode("utf-16"),
}


@pytest.mark.parametrize("name", ["a.JSONL", "a.ndjson", "a.json"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_records_however_it_is_cut(tmp_path, name, layout):
    path = write(tmp_path / name, LAYOUTS[layout])
    for cuts in [], range(0, 400, 7):
        assert texts_of(path, cuts).strings == sorted(note["text"] for note in NOTES)
        assert records_of(path, cuts).records == NOTES


@pytest.mark.parametrize("content", ["", "\n", "[]", "[\n]\n", '{"text": null}'])
def test_nothing_to_count_is_no_fault(tmp_path, content):
    read = texts_of(write(tmp_path / "a.json", content))
    assert (read.texts, read.refusals, read.tallies["files"]) == ([], {}, 1)


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json"])
def test_turns_take_the_group_of_their_record(tmp_path, name):
    chats = [{"Year": 1990 + n % 2, "turns": [{"say": "hi"}, {"say": "bye"}], "other": [n, "x"]} for n in range(500)]
    content = gzip.compress(json_lines(*chats).encode()) if name.endswith("gz") else json.dumps(chats, indent=2)
    read = texts_of(write(tmp_path / name, content), field="turns.say", by="year")
    assert read.grouped == sorted([("1990", "hi"), ("1990", "bye"), ("1991", "hi"), ("1991", "bye")] * 250)


def test_nan_is_no_value(tmp_path):
    nan, inf = float("nan"), float("inf")
    records = [
        {"text": 'NaN, "NaN" -Infinity', "who": "A", "scores": [nan, inf, -inf]},
        {"text": nan, "who": "A"},
        {"text": "b", "who": nan},
    ]
    read = texts_of(write(tmp_path / "a.jsonl", json_lines(*records).rstrip()), by="who")
    assert read.grouped == [("", "b"), ("A", 'NaN, "NaN" -Infinity')]


def test_an_infinity_counts_as_it_is_spelled(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"text": "a", "n": 1}\n{"text": -Infinity, "n": Infinity}\n')
    assert texts_of(path).strings == ["-Infinity", "a"]
    assert texts_of(path, field="n").strings == ["1", "Infinity"]


@pytest.mark.parametrize("value", ["-NaN", "NaNa", "1Infinity", "Infinity1", "--Infinity", "{NaN: 1}", "Infinit"])
def test_what_only_resembles_nan_or_an_infinity_is_malformed(tmp_path, value):
    read = texts_of(write(tmp_path / "a.jsonl", f'{{"text": "a", "n": NaN}}\n{{"text": "b", "n": {value}}}'))
    assert [reason.startswith("line 2: not valid JSON") for reason in read.refusals.values()] == [True]


def test_records_may_lack_a_field(tmp_path):
    records = {"text": "a", "who": "A"}, {"text": "b", "who_else": "B"}, {"text": None}
    assert texts_of(write(tmp_path / "a.jsonl", json_lines(*records)), by="who").grouped == [("", "b"), ("A", "a")]


@pytest.mark.parametrize("key", ["Text", "text ", r"\ttext", "\u00a0text", r"\u0054ext"])
def test_another_spelling_is_found_behind_an_exact_one(tmp_path, key):
    path = write(tmp_path / "a.jsonl", f'{{"text": "a"}}\n{{"{key}" : "b"}}\n')
    assert texts_of(path).strings == ["a", "b"]
    assert records_of(path, columns=["text"]).records == [{"text": "a"}, {"text": "b"}]


def test_values_that_are_not_strings(tmp_path):
    values = ['"a"', "12", "1.50", "1e3", "123456789012345678901234567890", "true", "null", "NaN", '["b", ["c"]]']
    read = texts_of(write(tmp_path / "a.jsonl", "".join(f'{{"text": {each}}}\n' for each in values) + "{}"))
    assert read.strings == sorted(["a", "12", "1.50", "1e3", "123456789012345678901234567890", "true", "b", "c"])
    assert read.tallies["records without the field"] == 3


def test_each_record_may_spell_the_field_its_own_way(tmp_path):
    records = {"Text": "a"}, {" TEXT ": "b"}, {"Text": "no", "text": "c"}
    for count in 2, 3:
        assert texts_of(write(tmp_path / "a.jsonl", json_lines(*records[:count]))).strings == list("abc"[:count])
    assert "exactly" in texts_of(write(tmp_path / "a.jsonl", json_lines({"Text": "a", "TEXT": "b"}))).reason


def test_paths_descend_objects_and_lists_and_keys_may_hold_dots(tmp_path):
    records = {"post": {"body": "a"}}, {"post.body": "b"}, {"post": [{"body": "c"}, {}, {"body": ["d"]}]}, {"post": 1}
    assert texts_of(write(tmp_path / "a.jsonl", json_lines(*records)), field="post.body").strings == list("abcd")
    for pair in records[:2], records[1::-1], (records[0], {"Post.Body": "b"}):
        assert texts_of(write(tmp_path / "a.jsonl", json_lines(*pair)), field="post.body").strings == ["a", "b"]


def test_groups(tmp_path):
    names = ["Zoë", " Zoe\u0308 ", 7, None]
    path = write(tmp_path / "a.jsonl", json_lines(*({"who": who, "text": "a"} for who in names), {"text": "b"}))
    read = texts_of(path, by="who")
    assert read.grouped == [("", "a"), ("", "b"), ("7", "a"), ("Zoë", "a"), ("Zoë", "a")]
    assert read.tallies["texts without a group"] == 2
    assert {group for group, _ in texts_of(path, by="file").texts} == {str(path)}
    assert "several values" in texts_of(write(path, json_lines({"who": [1, 2], "text": "a"})), by="who").reason


def test_each_turn_of_a_chat_can_have_its_own_group(tmp_path):
    chat = {"turns": [{"who": "A", "say": "x"}, {"who": "B", "say": "y"}]}
    path = write(tmp_path / "a.jsonl", json_lines(chat, {"turns": [{"say": "z"}]}))
    assert texts_of(path, field="turns.say", by="turns.who").grouped == [("", "z"), ("A", "x"), ("B", "y")]


def test_half_an_emoji_ends_a_word_and_is_tallied(tmp_path):
    path = write(tmp_path / "a.jsonl", r'{"text": "cut\ud83dshort \udc00 \ud83d\ude00"}')
    read = texts_of(path)
    assert (read.words, read.tallies["half characters"]) == ({"cut": 1, "short": 1, "😀": 1}, 2)
    assert "lone surrogate" in records_of(path).reason
    assert records_of(path, lenient=True).records == [{"text": "cut\ufffdshort \ufffd 😀"}]


def test_a_file_without_the_field_is_refused_with_those_that_it_has(tmp_path, monkeypatch):
    small_blocks(monkeypatch, 200)
    others = json_lines(*[{"title": "a", "meta": {"body": "b"}}] * 50)
    reason = texts_of(write(tmp_path / "a.jsonl", others), cuts=[10, 500]).reason
    assert "'title', 'meta.body'" in reason
    assert "--field" in reason
    read = texts_of(write(tmp_path / "a.jsonl", others + '{"TEXT " : "late"}'), cuts=[10, 500])
    assert (read.strings, read.refusals, read.tallies["records without the field"]) == (["late"], {}, 50)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ('{"text": "b', "not valid JSON"),
        ("{'text': 'b'}", "not valid JSON"),
        ('{"text": "b"} and more', "not valid JSON"),
        ('{"text": "b", "other": [1,}', "not valid JSON"),
        ('{"text": "b", "other": [{"deep": tru}]}', "not valid JSON"),
        (r'{"text": "b", "path": "C:\Users"}', "not valid JSON"),
        ('"b"', "not an object"),
        ('{"text": {"inner": "b"}}', "'text.inner'"),
        pytest.param('{"text": ' + "[" * 5000 + "]" * 5000 + "}", "too deeply", id="deep"),
    ],
)
def test_a_bad_record_is_named_by_line_or_skipped_by_lenient(tmp_path, line, says):
    path = write(tmp_path / "a.jsonl", '{"text": "a"}\r\n\r\n' + line + '\r\n{"text": "c"}')
    for cuts in [], [3, 18, 20]:
        reason = texts_of(path, cuts).reason
        assert reason.startswith("line 3:")
        assert says in reason
        assert "--lenient" in reason
        read = texts_of(path, cuts, lenient=True)
        assert (read.strings, read.tallies["bad records"]) == (["a", "c"], 1)


def test_lenient_skips_a_broken_first_record_and_bad_bytes(tmp_path):
    read = texts_of(write(tmp_path / "a.jsonl", b'{"text": "a\n{"text": "b\xe9c"}\n'), lenient=True)
    assert (read.words, read.tallies["bad records"], read.tallies["bad bytes"]) == ({"b": 1, "c": 1}, 1, 1)


@pytest.mark.parametrize("end", ['{"text": "b', '{"text": "b"', "{", ""])
def test_an_array_that_broke_off(tmp_path, end):
    path = write(tmp_path / "a.json", '[\n {"text": "a"},\n ' + end)
    assert texts_of(path).reason.startswith("line 3:")
    read = texts_of(path, lenient=True)
    assert (read.strings, read.tallies["bad records"]) == (["a"], 1)


@pytest.mark.parametrize("fault", ['"text" "b"}', '"text": "b\n}', '"text": "b"}]]', '"text": "b"}}'])
def test_a_fault_in_an_indented_array_names_its_own_line(tmp_path, fault):
    assert texts_of(write(tmp_path / "a.json", '[\n{"text": "a"},\n{\n' + fault + "\n]")).reason.startswith("line 4:")


def test_records_keep_their_values(tmp_path):
    columns = {"day": ["2024-01-02", "2024-01-03T04:05:06"], "big": [1, 2**70 + 1], "near": [0.5, 2**53 + 1]}
    for name, values in columns.items():
        records = [{name: value} for value in values]
        assert records_of(write(tmp_path / "a.jsonl", json_lines(*records))).records == records


VALUES = [None, "a", 1, 0.5, True, [], ["a", "b"], [1], [2.5], [None], ["a", None], [["a"]], [[]], {}, [{}], {"k": 1}]


def test_any_two_values_of_a_column_stay_as_they_are(tmp_path):
    for values in product(VALUES, repeat=2):
        path = write(tmp_path / "a.jsonl", json_lines(*({"v": value} for value in values), {}))
        assert [record.get("v") for record in records_of(path, columns=["v"]).records] == [*values, None]


def test_records_lose_no_column(tmp_path, monkeypatch):
    small_blocks(monkeypatch, 100)
    records = [{"a": n} for n in range(20)] + [{"a": n, "late": ["x"]} for n in range(50)]
    read = records_of(write(tmp_path / "a.jsonl", json_lines(*records)))
    assert [{key: value for key, value in row.items() if value is not None} for row in read.records] == records


def test_only_the_columns_asked_for_are_read(tmp_path):
    path = write(tmp_path / "a.jsonl", json_lines({"Text": "a", "odd": 1}, {"text": "b", "odd": "x"}))
    assert records_of(path, columns=["text"]).records == [{"text": "a"}, {"text": "b"}]
    assert records_of(path, columns=["body"]).records == [{"Text": None, "odd": None}, {"text": None, "odd": None}]
    assert len(records_of(path, columns=[]).records) == 2


def test_the_kernel_agrees_with_the_json_module_on_random_documents_and_their_mutations(monkeypatch):
    monkeypatch.setattr("cluster.inputs.records.json_values._room", json_fuzzing.guarded)
    outcomes = sum(map(json_fuzzing.check, range(600)), Counter())
    assert min(outcomes[name] for name in ("accepted", "refused", "texts")) > 500


def test_a_record_that_repeats_a_key_has_its_last_value(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"text": ["a", {"text": "b"}], "n": 1, "text": "c"}')
    assert texts_of(path).strings == ["c"]
    assert texts_of(path, field="*").strings == ["1", "c"]


STRINGS = st.text('ab é"\\\n,{}[]\u2028𝄞', max_size=6)
RECORDS = st.fixed_dictionaries(
    {},
    optional={
        "text": STRINGS | st.none() | st.integers() | st.lists(STRINGS, max_size=2),
        "who": st.sampled_from(["A", "B", 3, None]),
        "other": st.recursive(STRINGS | st.booleans(), lambda inner: st.dictionaries(STRINGS, inner, max_size=2)),
    },
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(RECORDS, max_size=12),
    st.sampled_from(["lines", None, 2]),
    st.lists(st.integers(1, 400), max_size=8),
    st.integers(1, 300),
)
def test_any_records_in_any_layout_and_cuts_equal_a_plain_reading(tmp_path_factory, records, layout, cuts, block):
    records.append({"text": "last"})
    content = json_lines(*records) if layout == "lines" else json.dumps(records, indent=layout, ensure_ascii=False)
    path = write(tmp_path_factory.getbasetemp() / "cut.json", content)
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, block)
        read, whole = texts_of(path, cuts, by="who"), records_of(path, cuts)
    lists = [value if isinstance(value := record.get("text"), list) else [value] for record in records]
    texts = [[str(value) for value in values if value is not None] for values in lists]
    assert read.grouped == sorted(
        (str(record.get("who") or ""), text) for record, each in zip(records, texts, strict=True) for text in each
    )
    assert read.tallies["records without the field"] == texts.count([])
    keys = "text", "who", "other"
    assert [list(map(row.get, keys)) for row in whole.records] == [list(map(row.get, keys)) for row in records]


@pytest.mark.parametrize(("name", "rest"), [("a.log", "started"), ("a.jsonl", "7")])
def test_what_only_looks_like_records_is_to_be_read_as_text_by_itself(tmp_path, name, rest):
    path = write(tmp_path / name, f'{{"text": "owl"}}\n{rest}\n')
    assert texts_of(path).reason.endswith(f"read it with --as {path}=text")
