import gzip
from pathlib import Path

import pytest

from cluster.inputs import report
from tests.support.formatted import ods, open_document, xlsx
from tests.support.reading import records_of, texts_of, write

# Saved by LibreOffice, with a title above the header, dates and formulas.
OLD_EXCEL = Path(__file__).parents[2] / "fixtures/report.xls.gz"


def test_values_are_spelled_as_people_write_them():
    assert [list(record.values()) for record in records_of(OLD_EXCEL).records] == [
        ["1", "café owl", "2021-03-04", "0.3", "TRUE"],
        ["2", "", "2021-03-04 05:06:07", "0.3", ""],
        ["3", "12345678901", "26:00:00", "0.0000001", "10000000000000000000000"],
    ]


def test_open_document_values(tmp_path):
    cells = 'office:value-type="float" office:value="0"', 'office:value-type="time" office:time-value="PT26H00M00S"'
    assert texts_of(write(tmp_path / "a.ods", ods("text", "owl", *cells))).strings == ["0", "26:00:00", "owl"]


def test_an_open_document_cell_with_no_type_is_its_text(tmp_path):
    note = "<office:annotation><text:p>no</text:p></office:annotation>"
    cells = ["<text:p>text</text:p>", "<text:p>owl</text:p>", "", note, f"{note}<text:p>elk</text:p>"]
    rows = "".join(f"<table:table-row><table:table-cell>{cell}</table:table-cell></table:table-row>" for cell in cells)
    book = open_document("spreadsheet", f'<table:table table:name="s">{rows}</table:table>')
    assert texts_of(write(tmp_path / "a.ods", book)).strings == ["elk", "owl"]


def test_every_sheet_that_has_the_field_is_read_and_the_others_are_tallied(tmp_path):
    book = xlsx([["id", "text"], [1, "owl"]], [["notes"], ["no"]], [], [["Text ", "id"], ["elk", 2.0]])
    read = texts_of(write(tmp_path / "a.xlsm", book), by="id")
    assert read.grouped == [("1", "owl"), ("2", "elk")]
    assert report.summarize([], [], read.tallies) == ["skipped 1 sheet without the field"]


@pytest.mark.parametrize(
    "above", [[["Report"]], [["Report"], ["By", "Ann"], []], [[], [None, "Report"], []], [["Text"], []]]
)
def test_titles_above_the_header_are_passed_over(tmp_path, above):
    book = xlsx([*above, ["id", "text", "year"], [1, "owl"], [2, "text", 2020], []])
    assert texts_of(write(tmp_path / "a.xlsx", book)).strings == ["owl", "text"]


def test_a_header_that_comes_again_is_left_out(tmp_path):
    read = texts_of(write(tmp_path / "a.xlsx", xlsx([["id", "text"], [1, "fog"], ["id", "text"], [2, "text"]])))
    assert (read.strings, read.tallies[report.HEADER_ROWS]) == (["fog", "text"], 1)


def test_a_row_of_data_is_not_taken_for_the_header(tmp_path):
    path = write(tmp_path / "a.xlsx", xlsx([["id", "kind"], [1, "text"], [2, "image"]]))
    assert "only 'id', 'kind'" in texts_of(path).reason
    assert texts_of(path, field="kind").strings == ["image", "text"]


def test_without_a_header_columns_are_numbered_from_a(tmp_path):
    path = write(tmp_path / "a.xlsx", xlsx({"B3": "owl", "C3": "no", "B4": "elk"}))
    assert texts_of(path, no_header=True, field="2").strings == ["elk", "owl"]


def test_a_long_sheet_comes_in_several_batches(tmp_path):
    cells = {"A1": "text", "ALL1": "far"} | {f"A{row}": row for row in range(2, 302)}
    read = records_of(write(tmp_path / "a.xlsx", xlsx(cells)), columns=["text"])
    assert [record["text"] for record in read.records] == list(map(str, range(2, 302)))
    assert len(read.batches) > 1


@pytest.mark.parametrize(
    "content, cause",
    [
        (xlsx([["text"], ["owl"]])[:-30], "cut off"),
        (gzip.decompress(OLD_EXCEL.read_bytes())[:3000], "cut off"),
        (xlsx([["text", "text"], ["a", "b"]]), "several columns"),
        (b"<html><table><td>owl", "=html"),
        (b"id\ttext\n1\towl\n", "=csv"),
    ],
    ids=["cut", "old and cut", "same names", "html", "tsv"],
)
def test_refusals(tmp_path, content, cause):
    assert cause in texts_of(write(tmp_path / "a.xls", content)).reason


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "field", "is_data"),
    [
        ("1,Good film/2,Bad film", "good film", True),
        ("2,owl/1,elk", "2", True),
        ("ham,see you/spam,win now/ham,soon", "ham", True),
        ("word,count/the,5/word,3", "word", False),
        ("name,2020,2021/owl,4,5", "name", False),
        ("word,0,1/owl,0.5,0.25", "word", False),
        ("who,say/al,owl/who,say/bo,elk", "say", False),
        ("text,0/text,1", "text", False),
    ],
)
def test_a_first_row_that_looks_like_data_waits_for_the_users_word(tmp_path, ending, rows, field, is_data):
    cells = [row.split(",") for row in rows.split("/")]
    path = write(tmp_path / f"a.{ending}", xlsx(cells) if ending == "xlsx" else rows.replace("/", "\n"))
    assert ("looks like data" in str(texts_of(path, field=field).refusals)) == is_data
    assert len(texts_of(path, field=field, header="yes").texts) == sum(row != cells[0] for row in cells)
