import datetime
import gzip
from decimal import Decimal

import pyarrow as pa
import pytest

from cluster.errors import ServerLost
from cluster.inputs import strings
from cluster.inputs.texts import read_texts
from cluster.options import Reading
from tests.reading import Read, parquet, pieces_of, records_of, texts_of, write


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
    ],
)
def test_parquet_types(tmp_path, column, field, expected):
    path = write(tmp_path / "a.parquet", parquet({"x": column, "who": [5, 5, 5]}))
    read = texts_of(path, field=field, by="who")
    assert (read.grouped, read.refusals) == ([("5", text) for text in expected], {})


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
    assert "row 1: the field holds an object" in texts_of(path, field="meta").reason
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
    ],
)
def test_parquet_groups_of_fractions_and_times_take_no_python_each(tmp_path, monkeypatch, values, groups):
    monkeypatch.setattr("cluster.inputs.fields.entries", None)
    texts = list("abcd"[: len(groups)])
    read = texts_of(write(tmp_path / "a.parquet", parquet({"text": texts, "when": values})), by="when")
    assert read.grouped == sorted(zip(groups, texts, strict=True))


@pytest.mark.parametrize("part", [slice(0, 4), slice(1, 3), slice(2, 2)])
def test_strings_are_widened_and_checked_wherever_a_slice_begins(part):
    texts = pa.array(["é", None, "", "fog"])[part]
    assert strings.widened(texts).equals(texts.cast(pa.large_string()))
    assert strings.is_sound(pa.record_batch({"text": texts}))
    halves = pa.array([b"a", b"\xc3", b"\xa9", b"b"]).view(pa.string())[part]  # valid only when joined
    assert strings.is_sound(pa.record_batch({"text": halves})) == (not len(halves))
