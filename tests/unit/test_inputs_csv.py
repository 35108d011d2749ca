import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster import config
from cluster.inputs.readers.csv import Table
from cluster.inputs.readers.csv_dialect import Dialect
from tests.reading import records_of, small_blocks, texts_of, write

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


def test_a_group_loses_any_kind_of_space_around_it(tmp_path):
    path = write(tmp_path / "a.csv", "who,text\nAnn Lee\u00a0,a\n\u3000Ann Lee\t,b\n")
    assert texts_of(path, by="who").grouped == [("Ann Lee", "a"), ("Ann Lee", "b")]
