"""What a file is taken for, which files describe a data set, and options that apply to some files only."""

import gzip
import json
import lzma
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster.errors import UsageError
from cluster.graph import Files, Graph
from cluster.inputs import per_file, report
from cluster.inputs.discovery.datasets import without_descriptions
from cluster.inputs.discovery.search import find
from cluster.messages import Message
from cluster.options import Reading
from tests.support.reading import json_lines, parquet, records_of, texts_of, write

POSTS = json_lines({"id": 1, "text": "né\nfox"}, {"id": 2, "text": "fox"})
LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(*paths, **options):
    return {row["key"]: row["count"] for row in cluster.count(paths, local=True, **options).to_pylist()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((name, POSTS) for name in ("wiki_00", "a.txt", "app.log", "a.jl", "a.JSONLINES", "RC_2015-01.1")),
        ("blank first", "\r\n" + POSTS.replace("}\n", "}\r\n")),
        ("marked", "\ufeff" + POSTS),
        ("wide", POSTS.encode("utf-16")),
        ("dump.gz", gzip.compress(POSTS.encode(), mtime=0)),
        ("packed", lzma.compress(POSTS.encode())),
        ("a.jsonl", gzip.compress(POSTS.encode(), mtime=0)),
        ("wrong.bz2", gzip.compress(POSTS.encode(), mtime=0)),
        *((name, parquet({"text": ["né\nfox", "fox"]})) for name in ("000000_0", "a.pq", "a.parq", "a.csv")),
        ("table.gz", gzip.compress(parquet({"text": ["né\nfox", "fox"]}), mtime=0)),
        ("a.tab", 'id\ttext\n1\t"né\nfox"\n2\tfox\n'),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_records_are_read_as_records_by_any_name_and_at_any_cut(tmp_path, name, content):
    path = write(tmp_path / name, content)
    for cuts in (), range(0, 900, 7):
        read = texts_of(path, cuts)
        assert (read.strings, read.tallies["files"]) == (["fox", "né\nfox"], 1)
        assert [record["text"] for record in records_of(path, cuts).records] == ["né\nfox", "fox"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_long_first_record_is_known_in_a_wide_encoding(tmp_path, encoding):
    content = ('{"text": "' + "a " * 50_000 + '"}\n').encode(encoding)
    assert texts_of(write(tmp_path / "dump", content)).words == {"a": 50_000}


def test_a_first_record_may_be_far_longer_than_the_head(tmp_path):
    path = write(tmp_path / "part", json_lines({"text": "owl " * 500_000}, {"text": "elk"}))
    assert texts_of(path, [1_000_000]).words == {"owl": 500_000, "elk": 1}


@pytest.mark.parametrize("content", ["{{infobox}} owl", '{"a": 1} owl\n', "{\n owl\n}", "PAR1 owl", "[1] owl"])
def test_text_that_only_looks_like_records_is_text(tmp_path, content):
    assert texts_of(write(tmp_path / "a.txt", content)).strings == [content]


@pytest.mark.parametrize("name", ["train.txt", "a.parquet", "a.jsonl.gz", "logo.png"])
def test_a_pointer_to_a_large_file_is_refused(tmp_path, name):
    write(tmp_path / name, LFS)
    assert "git lfs pull" in texts_of(tmp_path).reason


def test_as_text_overrules_the_first_bytes(tmp_path):
    write(tmp_path / "a", POSTS)
    write(tmp_path / "b.txt", LFS)
    assert texts_of(tmp_path, format="text").strings == sorted([POSTS, LFS])


@pytest.mark.parametrize("name", ["talk.pptx", "letter.DOC"])
def test_an_office_format_without_a_reader_is_refused_even_in_a_folder(tmp_path, name):
    write(tmp_path / name, b"\xd0\xcf\x11\xe0\0\0")
    assert "office format" in texts_of(tmp_path).reason
    assert texts_of(write(tmp_path / name, "plain after all")).strings == ["plain after all"]


@pytest.mark.parametrize(
    ("name", "content", "marked"),
    [("a.xml", "<s>a</s>", 1), ("a.tex", r"\emph{a}", 1), ("wiki_00", '<doc id="1">\na', 1), ("a.txt", "<b>", 0),
     ("array", '[{"text": "a"}]', 1), ("notes", "a < b", 0)],
)  # fmt: skip
def test_the_summary_says_when_markup_was_counted(tmp_path, name, content, marked):
    read = texts_of(write(tmp_path / name, content))
    assert read.strings == [content]
    assert sum("markup" in note for note in report.summarize([], [], read.tallies)) == marked


@pytest.mark.parametrize("options", [{"field": "text"}, {"by": "who"}])
def test_a_file_without_fields_is_refused_once_a_field_is_named(tmp_path, options):
    write(tmp_path / "a.jsonl", json_lines({"text": "owl", "who": "ann"}))
    write(tmp_path / "empty", "")
    write(tmp_path / "logo.png", b"\x89PNG\0")
    prose = write(tmp_path / "prose.txt", "elk")
    read = texts_of(tmp_path, **options)
    assert (read.strings, list(read.refusals)) == (["owl"], [str(prose)])


def test_a_readers_crash_refuses_its_file_and_no_other(tmp_path, monkeypatch):
    def crashing(piece, *wanted):
        raise ZeroDivisionError("no idea")
        yield

    write(tmp_path / "d/a.parquet", parquet({"text": ["elk"]}))
    write(tmp_path / "d/b.txt", "owl")
    monkeypatch.setattr("cluster.inputs.readers.parquet.read", crashing)
    with pytest.raises(cluster.InputRefused, match=r"d/a\.parquet: .*ZeroDivisionError: no idea") as refused:
        counts("d")
    assert refused.value.table.to_pylist() == [{"key": "owl", "count": 1}]
    assert records_of(tmp_path / "d").records == [{"text": "owl"}]


def described(files, *named, **options):
    for name, content in files.items():
        write(Path("d", name), content)
    found = without_descriptions(find(["d", *named]), Reading(**options))
    return [name.removeprefix("d/") for name, why in found.passed_over if why == "description"]


CARD = {"README.md": "card", "LICENSE": "terms", "_delta_log/0.json": "{}", "state.json": "{}"}


def test_a_data_sets_description_is_passed_over():
    data = {"data/000000_0": parquet({"text": ["a"]}), "data/b.jsonl": POSTS, "cover.png": b"\x89PNG\0"}
    assert described(CARD | data | {"_SUCCESS": ""}) == sorted(CARD)  # the empty one with no note
    assert described({}, field="text") == sorted(CARD)
    assert "README.md" not in described({}, "d/README.md")
    assert described({}, format="text") == []
    assert counts("d") == {"fox": 2, "a": 1, "né": 1}
    assert len(Graph.input("docs").run({"docs": Files("d")}).to_arrow()) == 3


def test_records_with_the_field_are_read_whatever_their_name():
    files = {"README.md": "card", "licenses.jsonl": POSTS, "_more/a.csv": "text\nowl\n", "_ids.csv": "id\n1\n"}
    assert described(files) == ["README.md", "_ids.csv"]
    assert counts("d") == {"fox": 2, "né": 1, "owl": 1}


def test_a_saved_data_set_is_counted_once_after_a_map():
    import datasets

    datasets.Dataset.from_dict({"text": ["owl"]}).save_to_disk("d/train")
    datasets.load_from_disk("d/train").map(lambda row: {"size": 1})
    assert len(list(Path("d/train").glob("*.arrow"))) == 2
    assert counts("d") == counts("d/*/*.arrow") == {"owl": 1}


@pytest.mark.parametrize("others", [{}, {"a.jsonl": POSTS, "notes": "prose"}])
def test_a_readme_is_text_unless_all_else_holds_records(others):
    assert described(CARD | others) == []


def test_a_folder_with_an_underscore_may_hold_the_whole_data_set(tmp_path):
    write(tmp_path / "_raw/a.jsonl", POSTS)
    write(tmp_path / "_raw/README", "card")
    assert counts("_raw") == {"fox": 2, "né": 1}


def test_an_encoding_applies_to_the_files_that_its_glob_matches(tmp_path):
    for name, encoding in {"d/new.txt": "utf-8", "d/old/a.txt": "cp1252", "d/old/b.TXT": "cp850"}.items():
        write(tmp_path / name, "café".encode(encoding))
    assert counts("d", encoding=["old/*=cp1252", "b.TXT=cp850"]) == {"café": 3}
    assert counts("d", encoding=["new.txt=utf-8", "cp1252", "b.TXT=cp850"]) == {"café": 3}
    with pytest.raises(UsageError, match="`encoding` is given twice"):
        counts("d", encoding=["cp1252", "cp850"])


NAMES = st.lists(st.text("ab*?[]!=' \\é", min_size=1, max_size=4), min_size=1, max_size=3).map("/".join)


@settings(derandomize=True, deadline=None)
@given(NAMES, NAMES, st.sampled_from([";", "=", "tab"]))
def test_advice_for_one_file_applies_to_no_other(name, other, value):
    _, item = shlex.split(Message(per_file.advice(name, "--separator", value)))
    assert per_file.value_for(name, (item,)) == value
    for different in {other, f"{other}/{name}"} - {name}:
        assert per_file.value_for(different, (item,)) is None


@pytest.mark.parametrize(
    ("name", "content", "options", "says"),
    [
        ("a.txt", "", {}, "the input is empty"),
        ("a.txt", "?!", {}, "no text holds a word"),
        ("a.txt", "a\nb", {"ngram": 2, "within_lines": True}, "no line holds 2 words in a row"),
        ("a.txt", "a", {"pattern": "b"}, "no text holds a match of `pattern`"),
        ("a.txt", "a", {"min_count": 2}, "dropped by `min_count=2`"),
        ("a.txt", "a", {"stopwords": ["a"], "totals": True, "by": "file"}, "dropped by `stopwords`"),
        ("a.jsonl", json.dumps({"text": None}), {}, "no text in the field holds a word"),
    ],
)
def test_a_count_with_input_but_no_rows_says_why(tmp_path, caplog, name, content, options, says):
    assert counts(write(tmp_path / name, content), **options) == {}
    assert says in caplog.text


def test_the_summary_has_the_files_of_each_format(tmp_path):
    for name, content in {"a": "x", "b.md": "y", "c.log": POSTS}.items():
        write(tmp_path / name, content)
    assert report.files_read(texts_of(tmp_path).tallies) == "3 files (2 text, 1 jsonl)"
    assert report.files_read(texts_of(tmp_path / "a").tallies) == "1 text file"
