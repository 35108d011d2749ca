import csv
import datetime
import gzip
import io
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster import config
from cluster.errors import ServerLost
from cluster.inputs import strings
from cluster.inputs.readers.csv import Table
from cluster.inputs.readers.csv_dialect import Dialect
from cluster.inputs.texts import read_texts
from cluster.options import Reading
from tests.reading import Read, parquet, pieces_of, records_of, small_blocks, texts_of, write

CLEAN = 'id,who,text\n1,Ana,"fog, then ""sun"""\n2,Bo,NA\n'
TABLES = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac, no last line end": CLEAN.replace("\n", "\r").strip(),
    "semicolons": 'id;who;text\n1;Ana;fog, then "sun"\n2;Bo;NA\n',
    "bars": 'id|who|text\n1|Ana|fog, then "sun"\n2|Bo|NA\n',
    "unicode text from excel": 'id\twho\ttext\r\n1\tAna\t"fog, then ""sun"""\r\n2\tBo\tNA\r\n'.encode("utf-16"),
    "all quoted": '"id","who","text"\n"1","Ana","fog, then ""sun"""\n"2","Bo","NA"\n',
    "spaces after commas": 'id, who, text\n1, Ana, "fog, then ""sun"""\n2, Bo, NA\n',
    "header in capitals with spaces": CLEAN.replace("id,who,text", " ID ,Who ,TEXT "),
    "a hint for excel": "sep=,\r\n" + CLEAN,
    "titles": "Weather, by text message\n\n" + CLEAN,
    "padded titles": "Weather,,\n,,\n" + CLEAN,
    "a title that is the field's name": "Text\n\n" + CLEAN,
    "export details": "Source,station\nDay,Monday\n" + CLEAN,
    "padded export details": "Source,station,\nDay,Monday,\n,,\n" + CLEAN,
    "a separator after each row": CLEAN.replace("\n", ",\n"),
    "a separator after each row but the header": CLEAN.replace("\n", ",\n").replace("text,", "text"),
    "blank rows": CLEAN.replace("\n2", "\n\n,,\n2") + ',,\n"","",""\n\n',
    "a line of spaces": CLEAN.replace("\n2", "\n   \n2"),
}


@pytest.mark.parametrize("name", ["a.CSV", "a.tsv"])
@pytest.mark.parametrize("table", TABLES)
def test_a_table_as_people_save_it(tmp_path, name, table):
    path = write(tmp_path / name, TABLES[table])
    assert texts_of(path, by="who").grouped == [("Ana", 'fog, then "sun"'), ("Bo", "NA")]
    rows = [list(record.values()) for record in records_of(path).records]
    assert rows == [["1", "Ana", 'fog, then "sun"'], ["2", "Bo", "NA"]]


def test_regular_rows_take_no_python_each(tmp_path, monkeypatch):
    monkeypatch.setattr(Table, "_by_hand", None)
    content = "id,text\n" + '1,"a\nb"\n2,6" nail\n3,\n' * 100_000
    assert texts_of(write(tmp_path / "a.csv.gz", gzip.compress(content.encode(), 1))).words == dict.fromkeys(
        ["a", "b", '6"', "nail"], 100_000
    )


def test_in_a_single_column_no_comma_separates(tmp_path):
    assert texts_of(write(tmp_path / "a.csv", 'text\nwell, text; so\n"x\ny"\n')).strings == ["well, text; so", "x\ny"]


def test_a_cell_of_megabytes(tmp_path):
    path = write(tmp_path / "a.csv", 'text,id\n"' + "on,\n" * 700_000 + '",1\nend,2')
    assert texts_of(path).words == {"on,": 700_000, "end": 1}


def test_a_short_row_lacks_the_field_and_words_may_follow_a_quotation(tmp_path):
    read = texts_of(write(tmp_path / "a.tsv", 'id\ttext\n1\n2\t"Stop" she said\n'))
    assert (read.strings, read.tallies["records without the field"]) == (["Stop she said"], 1)


@pytest.mark.parametrize("header", ["id,type,note", ",type,note"])
def test_a_value_is_not_taken_for_the_header(tmp_path, header):
    reason = texts_of(write(tmp_path / "a.csv", header + "\n1,text,rain\n2,photo,snow\n")).reason
    assert "'type', 'note'" in reason
    assert "--field" in reason


@pytest.mark.parametrize(
    ("rows", "says"),
    [('2,"open\n3,c\n', "never closes"), ('2,"open\n3,"c"\n', "never closes"), ("2,one, two\n3,c\n", "3 cells")],
)
def test_a_bad_row_is_named_by_line_or_skipped_by_lenient(tmp_path, rows, says):
    path = write(tmp_path / "a.csv", 'id,text\n1,"a\nb"\n' + rows)
    assert texts_of(path).reason.startswith("line 4:")
    assert says in texts_of(path).reason
    read = texts_of(path, lenient=True)
    assert (read.strings, read.tallies["bad records"]) == (["a\nb", "c"], 1)


def test_an_open_quote_is_given_up_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "LONGEST_ITEM", config.MIB)
    read = texts_of(write(tmp_path / "a.csv", 'id,text\n1,"open\n' + "2,b\n" * 2_000_000))
    assert read.reason.startswith("line 2: a quote")
    assert sum(read.reads) < 4 * config.MIB


def test_tables_with_nothing_or_too_much_to_choose_from(tmp_path):
    for content in "", "\r\n", "id,text", "id,text\n":
        read = texts_of(write(tmp_path / "a.csv", content))
        assert (read.texts, read.refusals) == ([], {})
    assert "several columns" in texts_of(write(tmp_path / "a.csv", "text,text\na,b\n")).reason
    assert "never closes" in texts_of(write(tmp_path / "a.csv", '"id,text\n1,a\n')).reason


def test_bad_bytes_in_a_table(tmp_path):
    path = write(tmp_path / "a.csv", b"who,text\nRen\xe9,caf\xe9s\n")
    assert texts_of(path).reason.startswith("line 2: not valid UTF-8")
    assert texts_of(path, by="who", encoding="latin-1").grouped == [("René", "cafés")]
    assert texts_of(path, by="who", lenient=True).texts == [("Ren\ufffd", b"caf\xffs")]
    assert records_of(path, lenient=True).records == [{"who": "Ren\ufffd", "text": "caf\ufffds"}]


def test_cells_stay_strings_and_columns_can_be_chosen(tmp_path):
    path = write(tmp_path / "a.csv", ",Zip,day\n0,007,2024-01-02\n1,,null\n")
    assert records_of(path).records[0] == {"column 1": "0", "Zip": "007", "day": "2024-01-02"}
    assert records_of(path, columns=["zip"]).records == [{"zip": "007"}, {"zip": ""}]
    assert records_of(path, columns=["day", "x"]).records[1] == {"day": "null", "column 1": None, "Zip": None}
    assert len(records_of(path, columns=[]).records) == 2


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(*[st.text('aé ,;\t"\r\n', max_size=5)] * 2), max_size=10),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 80),
    st.booleans(),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator, quoting, block, by_hand):
    content = io.StringIO()
    csv.writer(content, delimiter=separator, quoting=quoting).writerows([("text", "other"), *rows])
    path = write(tmp_path_factory.getbasetemp() / "any.csv", content.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, block)
        if by_hand:
            patch.setattr(Table, "_by_arrow", lambda *_: None)
        assert [tuple(row.values()) for row in records_of(path).records] == list(filter(any, rows))
        assert texts_of(path).strings == sorted(row[0] for row in rows if any(row))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(['"', '"', "a", " ", ",", "\n", "\r\n", '"a"', ',"', '"\n']), max_size=14))
def test_arrow_gets_only_quoting_that_it_reads_as_we_do(tmp_path_factory, parts):
    path = write(tmp_path_factory.getbasetemp() / "odd.csv", "id,text\n1," + "".join(parts))
    quick = records_of(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dialect, "regular_rows", lambda *_: 0)
        slow = records_of(path)
    assert quick.refusals == slow.refusals
    assert quick.refusals or quick.records == slow.records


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


def test_a_group_loses_any_kind_of_space_around_it(tmp_path):
    path = write(tmp_path / "a.csv", "who,text\nAnn Lee\u00a0,a\n\u3000Ann Lee\t,b\n")
    assert texts_of(path, by="who").grouped == [("Ann Lee", "a"), ("Ann Lee", "b")]


@pytest.mark.parametrize("part", [slice(0, 4), slice(1, 3), slice(2, 2)])
def test_strings_are_widened_and_checked_wherever_a_slice_begins(part):
    texts = pa.array(["é", None, "", "fog"])[part]
    assert strings.widened(texts).equals(texts.cast(pa.large_string()))
    assert strings.is_sound(pa.record_batch({"text": texts}))
    halves = pa.array([b"a", b"\xc3", b"\xa9", b"b"]).view(pa.string())[part]  # valid only when joined
    assert strings.is_sound(pa.record_batch({"text": halves})) == (not len(halves))
