"""Parquet and Arrow."""

import datetime
import gzip
import json
import subprocess
import sys
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from cluster.arrow import widened
from cluster.errors import ServerLost
from cluster.graph.columnar.values import column_of
from cluster.inputs import strings
from cluster.inputs.texts import read_texts
from cluster.options import Reading
from tests.support.reading import Read, arrow, parquet, pieces_of, read_records, records_of, texts_of, write

TURN = pa.struct({"n": pa.int8(), "say": pa.string()})


def test_each_parquet_row_group_has_one_owner(tmp_path):
    rows = [{"n": n, "Text": None if n % 10 == 0 else f"w{n}"} for n in range(100)]
    path = write(tmp_path / "a.parquet", parquet(pa.Table.from_pylist(rows), row_group_size=7))
    for cuts in [], [1], range(0, 10_000, 211):
        read = texts_of(path, cuts)
        assert read.strings == sorted(row["Text"] for row in rows if row["Text"])
        assert read.tallies == {
            "files": 1,
            "format:parquet": 1,
            "bytes": path.stat().st_size,
            "records without the field": 10,
        }
        assert records_of(path, cuts).records == rows
    assert read.calls == 15


def test_parquet_reads_only_the_columns_needed(tmp_path):
    table = {"text": ["a"] * 3000, "bulk": [f"{n:01000}" for n in range(3000)]}
    read = texts_of(write(tmp_path / "a.parquet", parquet(table, compression="none")))
    assert read.words == {"a": 3000}
    assert sum(read.reads) < 300_000


@pytest.mark.parametrize(
    ("column", "field", "expected"),
    [
        (pa.array(["a", None, "a"]).dictionary_encode(), "x", ["a", "a"]),
        (pa.array([b"a", None, b"b"]), "x", ["a", "b"]),
        (pa.array([7, None, 2**62]), "x", [str(2**62), "7"]),
        (pa.array([1.5, float("nan"), 2.0]), "x", ["1.5", "2.0"]),
        (pa.array([datetime.date(2024, 1, 2), None, None]), "x", ["2024-01-02"]),
        (pa.array([[{"say": "a"}, None, {"say": "b"}], None, []]), "x.say", ["a", "b"]),
        (pa.array([{"in": ["a", "b"]}, None, {"in": ["c"]}]), "X.IN", ["a", "b", "c"]),
        (pa.array([[("k", "a")], None, [("j", "b")]], pa.map_(pa.string(), pa.string())), "x.k", ["a"]),
        (pa.nulls(3), "x", []),
        (pa.array([[("k", {"n": 1, "say": "a"})], [], None], pa.map_(pa.string(), TURN)), "x.k.say", ["a"]),
        (pa.array([[("k", {"n": 1, "say": "a"})], [], None], pa.map_(pa.string(), TURN)), "x.*.say", ["a"]),
        (pa.array([["a"], [], None], pa.large_list(pa.large_string())), "x", ["a"]),
        (pa.array([["a", "b"], [None, "c"], ["d", "e"]], pa.list_(pa.string(), 2)), "x", list("abcde")),
        (pa.array([b"ab", None, b"cd"], pa.binary(2)), "x", ["ab", "cd"]),
        (pa.array(["1", None, "[2]"], pa.json_()), "x", ["1", "2"]),
        (pa.array([[(1, "a"), (1, "b")], None, [(2, "c")]], pa.map_(pa.int8(), pa.string())), "x.*", list("abc")),
        (pa.array([[(1, "a"), (1, "b")], None, [(2, "c")]], pa.map_(pa.int8(), pa.string())), "x.1", list("ab")),
    ],
)
@pytest.mark.parametrize("written", [parquet, arrow])
def test_types(tmp_path, written, column, field, expected):
    path = write(tmp_path / "part", written({"x": column, "who": [5, 5, 5]}))
    read = texts_of(path, field=field, by="who")
    assert (read.grouped, read.refusals) == ([("5", text) for text in expected], {})


TURNS = [{"role": "user", "content": "café\nline"}, {"role": "bot", "content": [{"type": "text", "text": "hi"}]}]


@pytest.mark.parametrize("written", [parquet, arrow])
@pytest.mark.parametrize("storage", [pa.string(), pa.large_string()])
def test_values_of_the_json_type_are_followed_as_in_json_lines(tmp_path, written, storage):
    def as_json(values):
        return pa.array([value and json.dumps(value, indent=1) for value in values], pa.json_(storage))

    parts = pa.StructArray.from_arrays([["user", "bot"], as_json(t["content"] for t in TURNS)], ["role", "content"])
    columns = [as_json([TURNS, None]), *(pa.ListArray.from_arrays([0, 2, 2], each) for each in (as_json(TURNS), parts))]
    for column in columns:
        path = write(tmp_path / "part", written({"chat": column}))
        read = texts_of(path, field="chat.content", by="chat.role")
        assert (read.grouped, read.refusals) == ([("bot", "hi"), ("user", "café\nline")], {})
        assert "it has no field 'chat.body', only 'chat.role'" in texts_of(path, field="chat.body").reason
        assert records_of(path).records[0] == {"chat": TURNS}


@pytest.mark.parametrize("value", ["2021-03-04", "1 2", '"a', "plain"])
def test_a_value_of_the_json_type_that_is_no_json_is_malformed(tmp_path, value):
    path = write(tmp_path / "a.parquet", parquet({"text": pa.array(['"a"', value], pa.json_())}))
    assert texts_of(path).reason.startswith("row 2: not valid JSON")
    assert texts_of(path, lenient=True).strings == ["a"]
    assert f"a JSON column holds {value!r}" in records_of(path).reason


@pytest.mark.parametrize("rows", [3, 70_000])
@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, {"data_page_version": "2.0"}])
def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path, rows, options):
    options |= {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    content = parquet({"text": ["owl and elk", *map(str, range(rows))]}, **options)
    path = write(tmp_path / "a.parquet", content.replace(b"and", b"end"))
    assert "not whole Parquet" in texts_of(path).reason
    assert "not whole Parquet" in records_of(path).reason


def test_a_key_that_only_skipped_row_groups_have_is_not_lacking(tmp_path):
    meta = pa.array([[], [("who", "x")]], pa.map_(pa.string(), pa.string()))
    path = write(tmp_path / "a.parquet", parquet({"n": [1, 2], "meta": meta}, row_group_size=1))
    assert not texts_of(path, field="meta.who", where="n = 1").refusals
    assert "it has no field 'meta.how'" in texts_of(path, field="meta.how").reason


def test_parquet_with_a_compression_ending(tmp_path):
    content = parquet({"text": ["a"]})
    write(tmp_path / "inside.parquet.gz", content)
    write(tmp_path / "outside.parquet.gz", gzip.compress(content))
    assert texts_of(tmp_path).strings == ["a", "a"]


def test_parquet_that_is_refused(tmp_path):
    path, whole = tmp_path / "a.parquet", parquet({"text": [f"w{n}" for n in range(1000)]})
    for content in b"", whole[:-20], whole[:10] + b"\xff" * 2000 + whole[2010:]:
        assert "not whole Parquet" in texts_of(write(path, content)).reason
    assert "'meta.body'" in texts_of(write(path, parquet({"meta": [{"body": "a"}]}))).reason
    assert "row 1: the field 'meta' holds an object" in texts_of(path, field="meta").reason
    assert "not valid UTF-8" in texts_of(write(path, parquet({"text": [b"a\xe9b"]}))).reason
    assert texts_of(path, lenient=True).words == {"a": 1, "b": 1}


@pytest.mark.parametrize("error", [KeyboardInterrupt, ServerLost])
def test_trouble_in_fetching_parquet_is_not_blamed_on_the_file(tmp_path, error):
    class Remote(Read):
        def open(self, source):
            file = super().open(source)
            read_at = file.read_at

            def failing(offset, length):
                if offset:
                    raise error
                return read_at(offset, length)

            file.read_at = failing
            return file

    path = write(tmp_path / "a.parquet", parquet({"text": [f"w{n}" for n in range(50_000)]}))
    read = Remote(pieces_of(path, Reading()))
    with pytest.raises(error):
        read_texts(read, Reading(), read)


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        ([2020.0, float("nan"), None, 2020.0], ["2020.0", "", "", "2020.0"]),
        ([datetime.datetime(2020, 1, 2, 3), None], ["2020-01-02 03:00:00", ""]),
        ([Decimal("1.50"), None], ["1.50", ""]),
        (pa.nulls(2, pa.float64()), ["", ""]),
        (pa.array([0.1, 1e10, 1e-7], pa.float32()), ["0.1", "10000000000.0", "1e-07"]),
        (pa.array([1, -1000], pa.timestamp("ns")), ["1970-01-01 00:00:00.000000001", "1969-12-31 23:59:59.999999"]),
        (pa.array([0], pa.timestamp("ms", "Asia/Tokyo")), ["1970-01-01 00:00:00+00:00"]),
        (pa.array([10**9 + 1, 0], pa.time64("ns")), ["00:00:01.000000001", "00:00:00"]),
        (pa.array([61 * 10**9 + 1], pa.duration("ns")), ["0:01:01.000000001"]),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), [str(uuid.UUID(int=1))]),
        ([b"\xe9", b"\xe8", b"\xe9 ", rb"\xe9"], [r"\xe9", r"\xe8", r"\xe9\x20", r"\x5cxe9"]),
        (["Jos\xe9", " Jose\u0301\u3000", "O’N"], ["Jos\xe9", "Jos\xe9", "O’N"]),
    ],
)
def test_parquet_groups_of_fractions_and_times(tmp_path, values, groups):
    texts = list("abcd"[: len(groups)])
    read = texts_of(write(tmp_path / "a.parquet", parquet({"text": texts, "when": values})), by="when")
    assert read.grouped == sorted(zip(groups, texts, strict=True))


@pytest.mark.parametrize("part", [slice(0, 4), slice(1, 3), slice(2, 2)])
def test_strings_are_widened_and_checked_wherever_a_slice_begins(part):
    texts = pa.array(["é", None, "", "fog"])[part]
    assert widened(texts).equals(texts.cast(pa.large_string()))
    assert strings.is_sound(pa.record_batch({"text": texts}))
    halves = pa.array([b"a", b"\xc3", b"\xa9", b"b"]).view(pa.string())[part]  # valid only when joined
    assert strings.is_sound(pa.record_batch({"text": halves})) == (not len(halves))


LONG = "a text too long to lie inside its view"
ENCODED = {
    "views": pa.array([[LONG, None], [], None, ["b"]], pa.list_(pa.string_view())),
    "binary views": pa.array([[LONG.encode()], [], None, [b"b"]], pa.large_list(pa.binary_view())),
    "list views": pa.array([[LONG], [], None, ["b"]], pa.list_view(pa.string())),
    "parts": pa.array([[{"text": LONG}], [], [None], [{"text": "b"}]], pa.list_(pa.struct({"text": pa.string_view()}))),
    "dictionary": pa.ListArray.from_arrays([0, 1, 1, 2, 3], pa.array([LONG, None, "b"]).dictionary_encode()),
    "runs": pa.RunEndEncodedArray.from_arrays([1, 3, 4], [LONG, None, "b"]),
    "coded lists": pa.DictionaryArray.from_arrays([0, None, 1], pa.array([[{"text": LONG}], [{"text": "b"}]])),
    "labelled": pa.opaque(pa.list_(pa.string()), "a", "b").wrap_array(pa.array([[LONG], [], None, ["b"]])),
}


@pytest.mark.parametrize("written", [parquet, arrow])
@pytest.mark.parametrize("kind", ENCODED)
def test_encoded_types_read_as_their_values(tmp_path, written, kind):
    try:
        path = write(tmp_path / "part", written({"text": ENCODED[kind]}))
    except pa.ArrowNotImplementedError:
        pytest.skip("this version of Arrow can't write it")
    assert texts_of(path).strings == [LONG, "b"]
    assert [record["text"] for record in records_of(path).records] == ENCODED[kind].to_pylist()


@pytest.mark.parametrize("written", [parquet, arrow])
def test_a_file_cannot_have_its_bytes_unpickled(tmp_path, written):
    path = write(tmp_path / "part", written({"text": column_of("text", [(1, 2)])}))
    assert [type(record["text"]) for record in records_of(path).records] == [bytes]


def test_only_the_leaves_in_use_are_read(tmp_path):
    posts = [{"body": "a", "bulk": f"{n:01000}"} for n in range(3000)]
    read = texts_of(write(tmp_path / "a.parquet", parquet({"post": posts}, compression="none")), field="post.body")
    assert read.words == {"a": 3000}
    assert sum(read.reads) < 300_000


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("short_rows", [0, 70_000])  # a small row group, and a large one that starts harmlessly
def test_repeats_in_a_dictionary_are_decoded_a_few_at_a_time(tmp_path, nested, short_rows):
    column = pa.DictionaryArray.from_arrays([None] * short_rows + [0] * 2000, ["a" * 200_000])
    if nested:
        parts = pa.StructArray.from_arrays([column[short_rows:]], ["text"])
        column = pa.ListArray.from_arrays([0] * short_rows + list(range(2001)), parts)
    path = write(tmp_path / "a.parquet", parquet({"text": column}, store_schema=False))
    read, held = Read(pieces_of(path, Reading())), pa.total_allocated_bytes()
    sizes = [(len(batch), pa.total_allocated_bytes()) for batch in read_records(read, read.pieces[0], Reading(), None)]
    assert sum(rows for rows, _ in sizes) == short_rows + 2000
    read.add_texts = lambda data, offsets, groups: sizes.append((len(offsets) - 1, pa.total_allocated_bytes()))
    read_texts(read, Reading(), read)
    assert sum(rows for rows, _ in sizes) == short_rows + 4000
    assert max(size for _, size in sizes) - held < 150_000_000  # of 400 MB


@pytest.mark.parametrize("encoding", [None, "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_a_graph_gets_the_same_types_however_a_row_group_is_read(tmp_path, encoding):
    table = pa.table({"text": [f"{n:0100}" for n in range(3001)], "tags": [["a"]] * 3001})
    options = {"use_dictionary": False, "column_encoding": {"text": encoding}} if encoding else {}
    read = records_of(write(tmp_path / "a.parquet", parquet(table, row_group_size=3000, **options)))
    assert pa.Table.from_batches(read.batches).to_pylist() == table.to_pylist()


def test_one_row_of_endless_repeats_is_refused(tmp_path):
    texts = pa.DictionaryArray.from_arrays([0] * 2000, ["a" * 200_000])
    content = parquet({"text": pa.ListArray.from_arrays([0, 2000], texts)}, store_schema=False)
    assert "row 1 repeats its values" in texts_of(write(tmp_path / "a.parquet", content)).reason


@pytest.mark.parametrize("name", ["a.arrow", "a.FEATHER", "part-0", "a.arrow.gz"])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("stream", [False, True])
def test_arrow_files_and_streams(tmp_path, name, compression, stream):
    table = pa.table({"n": range(5), "Text": pa.array(list("abcab")).dictionary_encode()})
    content = arrow(table, stream=stream, compression=compression)
    path = write(tmp_path / name, gzip.compress(content) if name.endswith("gz") else content)
    read = texts_of(path, [100, 500])
    assert (read.strings, read.tallies["format:arrow"]) == (list("aabbc"), 1)
    assert records_of(path).records == table.to_pylist()
    assert records_of(path, columns=["n"]).records == table.select(["n"]).to_pylist()
    assert not texts_of(write(tmp_path / "a.arrow", arrow(table[:0], stream=stream))).refusals


@pytest.mark.parametrize("stream", [False, True])
def test_arrow_that_is_cut_off_anywhere_is_refused(tmp_path, stream):
    whole = arrow({"text": list("abcde")}, stream=stream)
    for content in *(whole[:end] for end in range(0, len(whole), 4)), whole + whole:
        assert "not whole Arrow" in texts_of(write(tmp_path / "a.arrow", content)).reason


@pytest.mark.parametrize("kind", ["file", "stream", "parquet"])
@pytest.mark.slow
@pytest.mark.long
def test_damage_never_crashes_the_process_or_loses_rows(tmp_path, kind):
    run = subprocess.run(
        [sys.executable, "-m", "tests.support.damage", kind, tmp_path, "300"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) > 30  # refusals
