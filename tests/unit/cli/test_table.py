import io
from contextlib import redirect_stdout
from unittest.mock import patch

import pyarrow as pa
import pytest
from rich.cells import cell_len

from cluster.cli.table import emit, show_ranking
from cluster.options import Rows
from cluster.ranking.filtering import schema


def batches_of(records, rows, grouped):
    columns = schema(rows, grouped)
    return [pa.record_batch([[cell] for cell in record], schema=columns) for record in records]


def shown(records, rows=Rows(), grouped=False, width=80, encoding="utf-8"):  # noqa: B008
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    tallies = {"tokens": sum(record[-1] for record in records), "distinct": len(records)}
    with redirect_stdout(file), patch.dict("os.environ", COLUMNS=str(width)):
        show_ranking(batches_of(records, rows, grouped), rows, tallies)
    file.flush()
    return file.buffer.getvalue().decode(encoding).splitlines()


def test_the_top_twenty_and_how_to_get_the_rest():
    records = [(f"w{count}", count * 100) for count in range(24, 0, -1)]
    heading, *lines, advice = shown(records)
    assert heading.split() == ["count", "share", "key"]
    assert [line.split()[-1] for line in lines] == [key for key, _ in records[:20]]
    assert lines[0].split()[:2] == ["2,400", "8.00%"]
    assert lines[0].count("█") // 2 == lines[12].count("█") > 0
    assert "top 20 of 24" in advice
    assert len(shown(records, Rows(top=24))) == 25
    assert len(shown(records[:20])) == 21


def test_groups_have_headings_and_their_own_shares():
    lines = shown([("", "x", 1), ("a", "x", 3), ("a", "y", 1)], grouped=True)
    assert [line.split()[:2] for line in lines[1:] if line] == [
        ["(none)"],
        ["1", "100.00%"],
        ["a"],
        ["3", "75.00%"],
        ["1", "25.00%"],
    ]


def test_many_groups_are_cut_short_unless_a_top_is_asked_for():
    records = [(f"g{group:02}", "x", 1) for group in range(30)]
    assert "--top N" in shown(records, grouped=True)[-1]
    assert "g29" not in shown(records, grouped=True)
    assert "g29" in shown(records, Rows(top=1), grouped=True)


def test_totals():
    assert shown([(1234,)], Rows(totals=True)) == ["1,234"]
    lines = shown([("a", 1), ("b", 3)], Rows(totals=True), grouped=True)
    assert [(line.split()[1], line.split()[-1]) for line in lines] == [
        ("share", "group"),
        ("25.00%", "a"),
        ("75.00%", "b"),
    ]


def test_text_stays_text():
    keys = ["[bold]x[/]", ":smile:", "\x1b]0;t\x07", "a\nb", "\u202eabc", " ", "\u0301", " a"]
    labels = ["[bold]x[/]", ":smile:", "\\x1b]0;t\\x07", "a\\nb", "\\u202eabc", "U+0020 space"]
    labels += ["U+0301 combining acute accent", '" a"']
    assert [line.split("█  ")[-1] for line in shown([(key, 1) for key in keys])[1:]] == labels


@pytest.mark.parametrize("width", [36, 50, 120])
def test_each_row_fits_one_line(width):
    lines = shown([("長" * 5000, 1000), ("שלום", 2), ("x" * 5000, 1)], width=width)
    assert len(lines) == 4
    assert max(map(cell_len, lines)) <= width
    assert "1,000" in lines[1] and "長" in lines[1]


def test_a_terminal_without_unicode():
    assert shown([("é", 1)], encoding="ascii")[1].endswith("##  \\xe9")


def test_emit_pipes_every_row_or_writes_a_file_with_its_notes(capsys, tmp_path):
    batches = batches_of([("=a", 2), ("b", 1)], Rows(), False)
    emit(batches, batches[0].schema, None, Rows(), {"tokens": 3, "distinct": 2})
    assert capsys.readouterr() == ("=a\t2\nb\t1\n", "")
    emit(batches, batches[0].schema, str(tmp_path / "o.csv"), Rows(), {"tokens": 3, "distinct": 2})
    assert "formula" in capsys.readouterr().err
    assert (tmp_path / "o.csv").read_text() == "key,count\n'=a,2\nb,1\n"
