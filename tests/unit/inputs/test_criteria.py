"""--where and --by in every format with records, against plain Python."""

import csv
import io
import operator
import random
import re
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cluster.inputs import report
from cluster.inputs.pieces import peek, texts_in_fields
from cluster.inputs.records.parsing import time_of
from cluster.options import Reading
from tests.support import formatted
from tests.support.reading import arrow, json_lines, parquet, pieces_of, small_blocks, texts_of, write

OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def rows_of(records):
    return [list(records[0]), *(["" if cell is None else str(cell) for cell in row.values()] for row in records)]


def as_csv(records):
    csv.writer(target := io.StringIO()).writerows(rows_of(records))
    return target.getvalue()


WRITERS = {
    "jsonl": lambda records: json_lines(*({key: row[key] for key in row if row[key] is not None} for row in records)),
    "csv": as_csv,
    "parquet": lambda records: parquet(pa.Table.from_pylist(records), row_group_size=3),
    "arrow": lambda records: arrow(pa.Table.from_pylist(records)),
    "xlsx": lambda records: formatted.xlsx(rows_of(records)),
}
VALUES = {
    "lang": ["de", "en", "eng", "fr"],
    "stars": [-3, 2, 9, 10, 2**53, 2**53 + 1],
    "score": [0.1, 0.25, 1.0, 1e-05],
    "ok": [False, True],
    "date": ["2020-12-31", "2020-12-31T23:30:00-05:00", "2021-03-04 05:06:07", "2021-03-04T05:06:07.5Z"],
    "time": [1609459199, 1609459200, 1614834367],
    "url": ["http://A.example/x", "https://me@a.example:80", "https://b.example?a=http://c.example/"],
}


def value_of(record, name):
    field, _, part = name.partition(":")
    if (value := record[field]) is None or field not in ("date", "time", "url"):
        return value
    if field == "url":
        return urlsplit(value).hostname if part else value
    time = datetime.fromtimestamp(value, UTC) if field == "time" else datetime.fromisoformat(value)
    time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return time.strftime({"year": "%Y", "month": "%Y-%m", "day": "%Y-%m-%d"}[part]) if part else time


def holds(value, sign, wanted):
    if sign == "!=":
        return not holds(value, "=", wanted)
    return value is not None and bool(re.search(wanted, value) if sign == "~" else OPERATORS[sign](value, wanted))


@pytest.mark.parametrize("ending", WRITERS)
def test_random_conditions_and_groups_agree_with_plain_python(tmp_path, monkeypatch, ending):
    chance, parts = random.Random(ending), ["url:host", "date:year", "date:day", "time:month"]
    small_blocks(monkeypatch, 1000)
    for _ in range(3 if ending == "xlsx" else 20):
        columns = {field: sorted(chance.choices(values, k=24)) for field, values in VALUES.items()}
        records = [
            {"text": f"t{row}"} | {field: None if chance.random() < 0.15 else columns[field][row] for field in columns}
            for row in range(24)
        ]
        samples = {field: chance.choice(values) for field, values in VALUES.items()}
        names = chance.sample([*VALUES, *parts], chance.randint(1, 2))
        tests = [(name, chance.choice([*OPERATORS, "!="]), value_of(samples, name)) for name in names]
        tests += [("lang", "~", "^e|r$")] * (chance.random() < 0.2)
        by = chance.sample(["lang", "stars", *parts], chance.randint(1, 3))
        path = write(tmp_path / f"a.{ending}", WRITERS[ending](records))
        cuts = chance.sample(range(path.stat().st_size), 2)
        read = texts_of(path, cuts, by=by, where=[" ".join(map(str, test)) for test in tests])
        kept = [row for row in records if all(holds(value_of(row, name), *rest) for name, *rest in tests)]
        groups = ["\0".join(str(value_of(row, name) or "") for name in by) for row in kept]
        assert read.grouped == sorted(zip(groups, (row["text"] for row in kept), strict=True)), (tests, by)
        assert read.tallies[report.LEFT_OUT] == len(records) - len(kept)


def read_column(folder, values, **options):
    """Reads a Parquet file if the values are an Arrow array, and else JSON. A record's text is its number."""
    texts = [str(row) for row in range(len(values))]
    if isinstance(values, pa.Array):
        return texts_of(write(folder / "a.parquet", parquet({"text": texts, "v": values}, row_group_size=2)), **options)
    records = ({"text": text, "v": value} for text, value in zip(texts, values, strict=True))
    return texts_of(write(folder / "a.jsonl", json_lines(*records)), **options)


NEW_YEAR = datetime(2020, 12, 31, 23, 30, tzinfo=timezone(timedelta(hours=-5)))


@pytest.mark.parametrize(
    ("values", "where", "kept"),
    [
        (["10", " 9.5 ", "+11", "1e1", "", "N/A", "9"], "v > 9", "0123"),
        ([10, "10", 10.0, "010", True, None], "v = 10", "0123"),
        (["010", "10"], "v = '10'", "1"),
        ([1, 2**64 + 1, 2**64], f"v > {2**64}", "1"),
        ([0.5, 2**53 + 1, 2**53], f"v = {2**53 + 1}", "1"),
        ([0.5, float("inf"), float("nan"), float("-inf")], "v > 1", "1"),
        ([0.5, float("nan"), None], "v != 0.5", "12"),
        (pa.array([0.5, float("nan"), 0.5, 0.5]), "v != 0.5", "1"),
        (pa.array([0.1, 0.2], pa.float32()), "v <= 0.1", "0"),
        (pa.array([1, 2**64 - 1, 2**64 - 2, 2**63], pa.uint64()), f"v >= {2**64 - 1}", "1"),
        (pa.array([1, 200], pa.uint8()), "v > 127", "1"),
        (pa.array([Decimal("9.90"), Decimal("10.10")]), "v >= 10.1", "1"),
        ([True, "TRUE", "false", 1], "v = true", "01"),
        ([" cafe\u0301 ", "Café", "café"], "v = café", "02"),
        (pa.array([" en", "de", "en ", "fr", "\u212a", "a"]), "v = en", "02"),
        (pa.array(["\u212a", "a", "b", "c"]), "v = K", "0"),
        (pa.array(["en", "fr", "de"]).dictionary_encode(), "v > de", "01"),
        (["", None, "a"], "v = ''", "0"),
        (["", None, "a"], "v ~ .", "2"),
        (["", None, "a"], "v < b", "2"),
        ([["a", "b"], [], ["c"], None], "v = b", "0"),
        ([["a", "b"], [], ["c"], None], "v != b", "123"),
        (pa.array([[1, 9], [], [3], None]), "v > 5", "0"),
        ([{"a": {"b": 1}}, {"a.b": 2}, {"A": {"B": 3}}], "v.a.b > 1", "12"),
        (pa.array([[("a", 1)], [("a", 2)], []], pa.map_(pa.string(), pa.int8())), "v.a = 2", "1"),
        (["2021-03-04", "2020-12-31", "2022"], "v >= 2021", "02"),
        (pa.array([date(2021, 3, 4), date(2020, 1, 1), date(2022, 1, 1)]), "v = 2021", "0"),
        (pa.array([NEW_YEAR, NEW_YEAR - timedelta(1)], pa.timestamp("ns", "-05:00")), "v >= 2021-01-01T04:30", "0"),
        (pa.array(["2021-03-04", "2021-03-04T23:00-05:00"]), "v >= 2021-03-05", "1"),
    ],
)
def test_values_compare_as_what_they_are(tmp_path, values, where, kept):
    read = read_column(tmp_path, values, where=where)
    assert ("".join(read.strings), read.refusals) == (kept, {})


@pytest.mark.parametrize(
    ("spelled", "number"),
    [("4,5", 4.5), ("-0,125", -0.125), ("1234,567", 1234.567), ("1,234,567", 1234567), ("1.234.567", 1234567),
     ("1,234.5", 1234.5), ("1.234,5", 1234.5), (" 1\u202f234,5", 1234.5), ("1'234", 1234), ("1.200", 1.2)],
)  # fmt: skip
def test_a_number_with_one_reading_is_that_number(tmp_path, spelled, number):
    assert read_column(tmp_path, ["7", spelled, None, "2.5e9"], where=f"v = {number}").strings == ["1"]
    assert read_column(tmp_path, [spelled], where=f"v = {number}").strings == ["0"]


@pytest.mark.parametrize(
    ("values", "point", "comma"),
    [(["1,200", "3"], ["0"], []), (["1.200", "4,5"], [], ["0"]), (["4,5", *["1"] * 9, "1.200"], [], ["10"])],
)
def test_a_number_with_two_readings_waits_for_the_users_word(tmp_path, values, point, comma):
    assert "two readings" in read_column(tmp_path, values, where="v > 100").reason
    assert read_column(tmp_path, values, where="v > 100", decimal="point").strings == point
    assert read_column(tmp_path, values, where="v > 100", decimal="comma").strings == comma


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(("first", "last"), [("4,5", "1.200"), ("1.200", "4,5"), ("4,5", "0,125"), ("0.125", "1.200")])
def test_decimal_marks_are_judged_alike_however_a_file_is_divided(tmp_path, monkeypatch, ending, first, last):
    small_blocks(monkeypatch, 200)
    records = [{"text": "a", "v": value} for value in [first, *["7"] * 120, last]]
    path = write(tmp_path / f"a.{ending}", WRITERS[ending](records))
    for cuts in [], [path.stat().st_size // 2]:
        read = texts_of(path, cuts, where="v > 1")
        assert "--decimal" in read.reason if {first, last} == {"4,5", "1.200"} else len(read.strings) == 121
        assert not texts_of(path, cuts, where="v > 1", decimal="comma").refusals


def test_a_value_that_does_not_compare_is_named(tmp_path):
    read = read_column(tmp_path, ["3", "N/A", "", "many"], where="v > 1")
    assert report.summarize([], [], read.tallies) == [
        "--where left out 3 records",
        "--where 'v > 1' met 2 values that it could not read as a number, such as 'N/A'",
    ]


DAYS = [
    "2021-03-04", " 2021-03-04T23:59:59.999999999Z", "2021-03-03T23:30:00-05:00", "2021-03-04 05:06:07 UTC",
    "2021/03/04", 20210304, "20210304050607", 1614902399, "1614816000", 1614902399.5, 1614902399999, 1614902399999999,
    1614902399999999999, 202103040506, "20210304050607123", "2021/3/4", "2021.03.04", "March 4, 2021", "4 Mar 2021",
    "Thu Mar 04 23:59:59 +0000 2021", "Wed, 3 Mar 2021 19:30:00 EST", "Fri, 5 Mar 2021 00:30:00 +0100 (CET)",
    "Fri Mar 05 2021 01:59:59 GMT+0200 (Eastern European Time)", "03/Mar/2021:23:30:00 -0100",
    "4 March 2021 11:59:59 PM",
]  # fmt: skip


@pytest.mark.parametrize("values", [DAYS, *([day, None, day] for day in DAYS)])
def test_a_date_gives_its_day_in_utc(tmp_path, values):
    read = read_column(tmp_path, values, by="v:day")
    assert read.grouped == sorted(("2021-03-04" if day else "", str(row)) for row, day in enumerate(values))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_timestamp_gives_its_month_in_utc(tmp_path, unit):
    values = pa.array([NEW_YEAR, datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)], pa.timestamp(unit, "-05:00"))
    assert read_column(tmp_path, values, by="v:month").grouped == [("1969-12", "1"), ("2021-01", "0")]


def test_spelled_dates_are_the_moments_that_were_written():
    chance = random.Random(0)
    spellings = ["%a %b %d %H:%M:%S %z %Y", "%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z"]
    spellings += ["%B %d, %Y %I:%M:%S %p %z", "%Y/%m/%d %H:%M:%S%z", "%a %b %d %Y %H:%M:%S GMT%z"]
    for spelling in spellings * 40:
        moment = chance.randrange(2 * 10**9)
        value = datetime.fromtimestamp(moment, timezone(timedelta(minutes=30 * chance.randint(-24, 24))))
        assert time_of(value.strftime(spelling)) == moment * 10**6, value.strftime(spelling)


def test_a_url_gives_its_host(tmp_path):
    hosts = {
        "HTTPS://WWW.É.fr./a": "www.é.fr",
        "a.org/b?c": "a.org",
        "//a:8": "a",
        "ftp://u:p@[::1]:21/": "::1",
        "": "",
    }
    read = read_column(tmp_path, list(hosts), by="v:host")
    assert read.grouped == sorted((host, str(row)) for row, host in enumerate(hosts.values()))


@pytest.mark.parametrize(
    ("good", "bad", "part"),
    [
        *(("2021-03-04", bad, "year") for bad in ("soon", "03/04/2021", "2021-02-30", 44259, "0000-01-01", True)),
        *(
            ("2021-03-04", bad, "year")
            for bad in (2021030405, "4-Mar-21", "March 4", "4 Mar 2021 10:00 IST", "2018-19")
        ),
        ("2021-03-04", "2021-03-04/2021-03-05", "day"),
        ("2021-03", 2021, "month"),
        ("13/04/2021", "March 2021", "day"),
        *(("http://a.org", bad, "host") for bad in ("not a url", "/index.html", "mailto:a@b.org", "http://", 7, 1.5)),
    ],
)
def test_a_value_without_the_part_is_named_or_skipped(tmp_path, good, bad, part):
    for options in {"by": f"v:{part}"}, {"where": f"v:{part} != x"}:
        assert (
            f"'v' holds {str(bad).replace('True', 'true')!r}, which has no {part}"
            in read_column(tmp_path, [good, bad], **options).reason
        )
        read = read_column(tmp_path, [good, bad], lenient=True, **options)
        assert read.strings == ["0"]
        assert report.summarize([], [], read.tallies) == ["skipped 1 malformed record"]
    assert read_column(tmp_path, [good, bad], by=f"v:{part}", where=f"v = '{good}'").strings == ["0"]


CHATS = [
    {"id": 1, "turns": [{"who": "a", "say": "w"}, {"who": "b", "say": "x"}]},
    {"id": 2, "turns": [{"who": "b", "say": "y"}]},
    {"id": 3, "turns": [{"who": "a", "say": "z"}]},
]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_a_condition_on_the_list_of_the_texts_chooses_among_its_items(tmp_path, ending):
    path = write(tmp_path / f"a.{ending}", WRITERS[ending](CHATS))
    read = texts_of(path, field="turns.say", where="turns.who = b", by=["turns.who", "id"])
    assert (read.grouped, read.tallies[report.LEFT_OUT]) == ([("b\x001", "x"), ("b\x002", "y")], 1)


def test_conditions_on_fractions_and_lists(tmp_path):
    records = [{"text": "a", "score": 1, "tags": ["x", "y"]}, {"text": "b", "score": 0.5, "tags": ["y"]}, {"text": "c"}]
    assert texts_of(write(tmp_path / "a.jsonl", json_lines(*records)), where=["score<1", "tags=y"]).strings == ["b"]


@pytest.mark.parametrize("ending", WRITERS)
def test_records_keep_their_numbers_and_may_give_empty_texts(tmp_path, ending):
    records = [{"n": row, "text": None if row % 2 else "a"} for row in range(8)]
    path = write(tmp_path / f"a.{ending}", WRITERS[ending](records))
    reading, found, first = Reading(where=["n > 3", "n < 7"], by="n"), [], 0
    with peek(*pieces_of(path, reading), reading) as piece, closing(texts_in_fields(piece, keep_empty=True)) as batches:
        for texts, groups, rows, size, _ in batches:
            found += zip(first + rows, groups.to_pylist(), texts.to_pylist(), strict=True) if len(rows) else ()
            first += size
    assert (found, first) == ([(4, "4", "a"), (5, "5", ""), (6, "6", "a")], 8)


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_a_real_field_outranks_the_other_meaning_of_its_name(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    record = {"text": "a", "folder": "inbox", "og": "http://a.org", "og:host": "mine"}
    write(tmp_path / f"d/a.{ending}", WRITERS[ending]([record] * 9))
    read = texts_of("d", [150], by=["folder", "file:folder", "og:host"], where="og:host = mine")
    assert read.grouped == [("inbox\0d\0mine", "a")] * 9
    assert "1 file has a field 'folder'" in report.summarize([], [], read.tallies)[0]


def test_folders_give_fields_to_records_and_to_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "d/Day=2021-03-04 05%3A06/city=S%C3%A3o%2FPaulo/a.jsonl", '{"text": "a"}')
    write(tmp_path / "d/day=2022-01-01/city=__HIVE_DEFAULT_PARTITION__/b.txt", "b")
    write(tmp_path / "d/day=2019-01-01/city=x/c.txt", b"not read \xff")
    write(tmp_path / "d/city=x/d.txt", "d")
    read = texts_of("d", by=["city", "day:year"], where="day > 2020-01-01")
    assert read.grouped == [("\x002022", "b"), ("São/Paulo\x002021", "a")]
    assert (list(read.refusals), read.tallies[report.RULED_OUT]) == (["d/city=x/d.txt"], 1)
    assert "it has no fields" in read.reason


@pytest.mark.parametrize(
    ("values", "where"),
    [
        ([1, 2, 3, 4], "v >= 3"),
        ([0.1, 0.2, 0.3, 0.4], "v > 0.2"),
        (["de", "el", "en", "en"], "v = en"),
        (["de", "de", "en", "fr"], "v != de"),
        (["9", "9", "10", "11"], "v > 9"),
        ([None, None, "a", "b"], "v ~ ."),
        ([False, False, True, True], "v = true"),
        ([None, None, 3, 4], "v > 2"),
        ([None, None, "2021-03-01", "2021-04-01"], "v >= 2021-03-01"),
        ([None, None, "2021-03-01", "2021-04-01"], "v:year = 2021"),
        ([None, None, "a.org", "a.org"], "v:host = a.org"),
        (["de", "de", None, None], "v != de"),
        ([{"a": 1}, {"a": 2}, {"a": 3}, {"a": 4}], "v.a > 2"),
        (["2021-01-01", "2021-02-01", "2021-03-01", "2021-04-01"], "v >= 2021-03-01"),
        ([date(year, 1, 1) for year in (2019, 2020, 2021, 2022)], "v:year > 2020"),
        ([NEW_YEAR + timedelta(days) for days in (-2, -1, 0, 1)], "v >= 2021-01-01"),
        ([1609459198, 1609459199, 1609459200, 1609459201], "v:day = 2021-01-01"),
    ],
)
def test_a_row_group_that_cannot_match_is_not_read(tmp_path, values, where):
    content = bytearray(parquet({"v": values, "text": list("abcd")}, row_group_size=2, use_dictionary=False))
    texts = pq.read_metadata(io.BytesIO(content)).row_group(0).column(1)
    content[texts.data_page_offset : texts.data_page_offset + 20] = b"\xff" * 20
    path = write(tmp_path / "a.parquet", bytes(content))
    read = texts_of(path, where=where)
    assert (read.strings, read.refusals, read.tallies[report.LEFT_OUT]) == (["c", "d"], {}, 2)
    assert "not whole Parquet" in texts_of(path).reason


@pytest.mark.parametrize("kind", [pa.int32(), pa.int64(), pa.float32(), pa.float64()])
def test_statistics_that_would_make_arrow_abort_are_not_used(tmp_path, kind):
    values = pa.array([1, 2], kind)
    content, least = parquet({"v": values, "text": ["a", "b"]}), values.buffers()[1].to_pybytes()[: kind.byte_width]
    # The footer's last spelling of the least value loses a byte.
    before, _, after = content.rpartition(bytes([len(least)]) + least)
    length = (int.from_bytes(content[-8:-4], "little") - 1).to_bytes(4, "little")
    path = write(tmp_path / "a.parquet", before + bytes([len(least) - 1]) + least[1:] + after[:-8] + length + b"PAR1")
    read = texts_of(path, where="v > 1")
    assert "not whole Parquet" in read.reason if read.refusals else read.strings == ["b"]  # by Arrow's version


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_line_that_is_not_empty_is_a_record(tmp_path, monkeypatch, encoding):
    chance = random.Random(encoding)
    small_blocks(monkeypatch, 64)
    text = "".join(chance.choices(["é", "a b", " ", "\n", "\r\n", "\r", "\u2028", "{}"], k=2000))
    path, lines = write(tmp_path / "a.json", text.encode(encoding)), re.findall("[^\r\n]+", text)
    cuts = chance.sample(range(len(text)), 20)
    assert texts_of(path, cuts, format="lines").strings == sorted(lines)
    assert texts_of(path, cuts, format="lines", where="text ~ ^a").strings == sorted(x for x in lines if x[0] == "a")
