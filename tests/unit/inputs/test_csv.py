import csv
import gzip
import io
import re
import tracemalloc

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster import config
from cluster.inputs import report
from tests.support.reading import records_of, small_blocks, texts_of, write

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
    "a title on the right": ",,Weather\n" + CLEAN,
    "export details": "Weather\nSource,station\n\n" + CLEAN,
    "qualtrics": CLEAN.replace(
        "text\n", 'text\nId,Name,"How was it,\ntoday?"\n' + ",".join(['"{""ImportId"":""a""}"'] * 3) + "\n"
    ),
    "a separator after each row": CLEAN.replace("\n", ",\n"),
    "a separator after each row but the header": CLEAN.replace("\n", ",\n").replace("text,", "text"),
    "blank rows": CLEAN.replace("\n2", "\n\n,,\n2") + ',,\n"","",""\n\n',
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "spark": CLEAN.replace('""sun""', '\\"sun\\"'),
    "plain tabs": 'id\twho\ttext\n1\tAna\tfog, then "sun"\n2\tBo\tNA\n',
    "a line of spaces": CLEAN.replace("\n2", "\n   \n2"),
}


@pytest.mark.parametrize("name", ["a.CSV", "a.tsv"])
@pytest.mark.parametrize("table", TABLES)
def test_a_table_as_people_save_it(tmp_path, name, table):
    path = write(tmp_path / name, TABLES[table])
    assert texts_of(path, by="who").grouped == [("Ana", 'fog, then "sun"'), ("Bo", "NA")]
    rows = [list(record.values()) for record in records_of(path).records]
    assert rows == [["1", "Ana", 'fog, then "sun"'], ["2", "Bo", "NA"]]


def test_titles_are_named(tmp_path):
    read = texts_of(write(tmp_path / "a.csv", "Weather,,\n,,\nby Ann\n" + CLEAN), cuts=[20, 40])
    assert report.summarize([], [], read.tallies) == ["2 rows were skipped above the data: 'Weather', 'by Ann'"]


@pytest.mark.parametrize("above", ["id,body\n1,owl\n", "id,body\n1,owl\n\n", "Source,station,\nDay,Monday,\n,,\n"])
def test_rows_above_the_header_that_could_be_a_table_wait_for_the_users_word(tmp_path, above):
    path = write(tmp_path / "a.csv", above + CLEAN)
    assert "could be part of a table" in texts_of(path).reason
    assert texts_of(path, header="yes").strings == ["NA", 'fog, then "sun"']


@pytest.mark.parametrize(
    "content",
    [
        ",text\n0,fog\n1,sun\n",
        '"","text"\n"1","fog"\n"2","sun"\n',
        '"id"\t"text"\n"1"\t7\t"fog"\n"2"\t8\t"sun"\n',
        '"text"\n"1"\t"fog"\n"2"\t"sun"\n',
    ],
    ids=["pandas", "write.csv", "write.table", "write.table of one column"],
)
def test_row_names(tmp_path, content):
    assert texts_of(write(tmp_path / "a.csv", content)).strings == ["fog", "sun"]


@pytest.mark.parametrize(
    "table",
    ["clean", "windows", "semicolons", "unicode text from excel", "all quoted", "spaces after commas", "plain tabs"],
)
def test_joined_tables_give_the_rows_of_each(tmp_path, table):
    path = write(tmp_path / "a.csv", TABLES[table] * 3)
    read = texts_of(path, by="who")
    assert read.grouped == [("Ana", 'fog, then "sun"')] * 3 + [("Bo", "NA")] * 3
    assert read.tallies["repeated headers"] == 2
    assert len(records_of(path).records) == 6


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",text\n0,fog\n,text\n0,sun\n,text", ["fog", "sun"]),
        ("id,text\n1,text\nid,texts\nid,tex", ["tex", "text", "texts"]),
        ("text\nfog\ntext\n", ["fog", "text"]),
        ("text,\nfog,\ntext,\n", ["fog", "text"]),
    ],
)
def test_only_a_whole_header_of_several_columns_is_left_out(tmp_path, content, expected):
    assert texts_of(write(tmp_path / "a.csv", content)).strings == expected


def test_a_carriage_return_is_text_where_rows_end_otherwise(tmp_path):
    assert texts_of(write(tmp_path / "a.csv", "text,id\na\rb,1\r\nc,2\n")).strings == ["a\rb", "c"]


def test_in_a_single_column_no_comma_separates(tmp_path):
    assert texts_of(write(tmp_path / "a.csv", 'text\nwell, text; so\n"x\ny"\n')).strings == ["well, text; so", "x\ny"]


def test_a_cell_of_megabytes(tmp_path):
    path = write(tmp_path / "a.csv", 'text,id\n"' + "on,\n" * 700_000 + '",1\nend,2')
    assert texts_of(path).words == {"on,": 700_000, "end": 1}


def test_a_short_row_lacks_the_field_and_words_may_follow_a_quotation(tmp_path):
    read = texts_of(write(tmp_path / "a.csv", 'id,text\n1\n2,"Stop" she said\n'))
    assert (read.strings, read.tallies["records without the field"]) == (["Stop she said"], 1)


@pytest.mark.parametrize("line_end", ["\n", "\n\n", "\r\r\n"])
@pytest.mark.parametrize("header", ["id,type,note", ",type,note", "id,type,", "id,type"])
def test_a_value_is_not_taken_for_the_header(tmp_path, header, line_end):
    content = line_end.join([header, "1,text,rain", "2,photo,snow", ""])
    reason = texts_of(write(tmp_path / "a.csv", content)).reason
    assert "no field 'text'" in reason
    assert "'type'" in reason
    assert "--no-header" in reason


@pytest.mark.parametrize("rows", [["owl", "elk", "", "images, text", "yak"], ["", "a, text", "", "b, c"], ["a, text"]])
def test_a_late_row_of_one_column_is_no_header(tmp_path, rows):
    assert texts_of(write(tmp_path / "a.csv", "\n".join(["text", *rows]))).strings == sorted(filter(None, rows))


@pytest.mark.parametrize(
    "content",
    ['"3","owl, elk"\n"1","text"\n', "3;owl, elk\n1;text\n", '3, "owl, elk"\n1, text\n', "3\towl, elk\n1\ttext"],
)
def test_no_header(tmp_path, content):
    read = texts_of(write(tmp_path / "a.csv", content), no_header=True, field="2", by="1")
    assert read.grouped == [("1", "text"), ("3", "owl, elk")]


def test_options_apply_to_the_files_that_they_name(tmp_path):
    write(tmp_path / "a.csv", 'id:text\n1:"a,b"\n')
    write(tmp_path / "b.csv", 'id,text\n1,"c:d"\n')
    assert texts_of(tmp_path, separator="a.csv=:", quotes="a.csv=none").strings == ['"a,b"', "c:d"]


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
    read = texts_of(write(tmp_path / "a.csv", 'id,text\n1,"open\n' + "2,some more words\n" * 300_000))
    assert read.reason.startswith("line 2: a token, line or record is longer") and "--quotes" in read.reason
    assert sum(read.reads) < 4 * config.MIB
    read = texts_of(tmp_path / "a.csv", quotes="none", field="id")
    assert len(read.texts) == 300_001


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


def by_module(separator, **options):
    def written(rows):
        content = io.StringIO()
        csv.writer(content, delimiter=separator, **options).writerows(rows)
        return content.getvalue()

    return written


def joined(separator, spell=str):
    return lambda rows: "".join(separator.join(map(spell, row)) + "\n" for row in rows)


def as_spark(text):
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"' if set(text) & set(',\t"\r\n') else text


ESCAPING = {"escapechar": "\\", "doublequote": False}
SEPARATORS = {"csv": ",", "tsv": "\t"}
WRITERS = {("tsv", "none", "joined"): joined("\t")}
for ending, separator in SEPARATORS.items():
    WRITERS |= {
        (ending, "double", "minimal"): by_module(separator),
        (ending, "double", "full"): by_module(separator, quoting=csv.QUOTE_ALL),
        (ending, "backslash", "minimal"): by_module(separator, **ESCAPING),
        (ending, "backslash", "full"): by_module(separator, quoting=csv.QUOTE_ALL, **ESCAPING),
        (ending, "backslash", "unquoted"): by_module(separator, quoting=csv.QUOTE_NONE, **ESCAPING),
        (ending, "backslash", "spark"): joined(separator, as_spark),
    }
PARTS = ["a", "é", "text", " ", ",", ";", '"', '"', "\\", "\t", "\n", "\r"]


@st.composite
def written_tables(draw):
    writer = draw(st.sampled_from(list(WRITERS)))
    header = draw(st.permutations(["text", "b", "c"][: draw(st.integers(1, 3))]))
    texts = st.lists(st.sampled_from(PARTS[:-3] if "joined" in writer else PARTS), max_size=5).map("".join)
    if "spark" in writer:  # outside quotes it escapes nothing, so there these two are the csv module's escapes
        texts = texts.filter(lambda text: as_spark(text) != text or not (text.endswith("\\") or "\\\\" in text))
    return writer, header, draw(st.lists(st.tuples(*[texts] * len(header)).filter(any), max_size=6))


def rows_of(read):
    return [tuple(record.values()) for record in read.records]


def is_likelier_writer(writer, content, written, found):
    """Whether `found` is what the same bytes hold by a writer that "Tables" in docs/formats.md prefers."""
    ending, quotes, _ = writer
    texts = [text for row in written for text in row]
    separator = SEPARATORS[ending] if len(written[0]) > 1 else "\x1f"  # in one column nothing separates
    quoted = csv.reader(io.StringIO(content, newline=""), delimiter=separator)
    as_quoted = [tuple(row) for row in quoted if any(row)][1:]
    lines = [line for line in re.split("\r{0,2}\n", content) if line.strip(separator)][1:]
    as_plain = [
        tuple(line.split(separator)) for line in lines if len(written[0]) == 1 or separator in line or line.strip(" \t")
    ]
    if quotes == "none":
        return found == as_quoted and all(re.fullmatch(r'[^"]*|"([^"]|"")*"', text) for text in texts)
    if quotes == "backslash" and not any('"' in text for text in texts) and found in (as_quoted, as_plain):
        return True
    is_whole = {len(row) for row in as_plain} == {len(written[0])}
    return ending == "tsv" and not content.startswith('"') and is_whole and found == as_plain


@settings(derandomize=True, deadline=None, max_examples=200)
@given(written_tables(), st.integers(1, 80))
@pytest.mark.slow
def test_a_written_table_comes_back_or_is_refused_for_its_quotes(tmp_path_factory, table, block):
    writer, header, rows = table
    content = WRITERS[writer]([header, *rows])
    path = write(tmp_path_factory.getbasetemp() / f"any.{writer[0]}", content)
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, block)
        guessed, told = records_of(path), records_of(path, quotes=writer[1])
    assert (rows_of(told), told.refusals) == (rows, {})
    if guessed.refusals:
        assert ("--quotes" if writer[1] == "backslash" else f"={writer[1]}") in guessed.reason
    else:
        assert rows_of(guessed) == rows or is_likelier_writer(writer, content, rows, rows_of(guessed))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(written_tables())
def test_a_written_table_with_no_header_comes_back_with_the_options(tmp_path_factory, table):
    writer, _, rows = table
    path = write(tmp_path_factory.getbasetemp() / "any.csv", WRITERS[writer](rows))
    read = records_of(path, no_header=True, quotes=writer[1], separator=SEPARATORS[writer[0]])
    assert (rows_of(read), read.refusals) == (rows, {})


ORDINARY = [
    "C:\\in\\",
    "\\\\server\\share, mostly",
    'Schr\\"odinger \\\\ \\emph{cat}',
    '{"say": "a \\"b\\"\\n", "to": ["c", ""]}',
    'print("a\\\\")\n    return\n',
    "a \\\\ b, c",
    '"Hello"',
    '6" nail',
    "one \\\ntwo",
]


@pytest.mark.parametrize("writer", [writer for writer in WRITERS if "double" in writer], ids=" ".join)
def test_ordinary_texts_by_the_csv_module_need_no_option(tmp_path, writer):
    for texts in [ORDINARY, *([text, text] for text in ORDINARY)]:
        for order in 1, -1:
            rows = [row[::order] for row in [("id", "text"), *enumerate(texts)]]
            assert texts_of(write(tmp_path / f"a.{writer[0]}", WRITERS[writer](rows))).strings == sorted(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ['"Come in', *["sit"] * 300, 'she said"'],
        ['"a', "b"],
        ['"Hello."', '"Hi, you."'],
        ['"Stop" she said', '"a ""b"""'],
        ["C:\\in\\", "a \\\\ b", '{"a": "\\"b\\""}'],
    ],
)
@pytest.mark.parametrize("row", ["{}\t1\tx", "1\t{}\tx", "1\tx\t{}"])
def test_quotes_in_plain_tsv_are_text(tmp_path, row, texts):
    path = write(tmp_path / "a.tsv", "\n".join(map(row.format, ["text", *texts])))
    assert texts_of(path).strings == sorted(texts)


def test_quotes_in_plain_tsv_join_no_short_rows_either(tmp_path):
    content = 'id\ttext\tnote\n1\t"a\n' + "2\tb\n" * 5 + '3\tc"\n'
    assert texts_of(write(tmp_path / "a.tsv", content)).words == {'"a': 1, "b": 5, 'c"': 1}


@pytest.mark.parametrize(
    ("name", "first", "last", "expected"),
    [
        ("a.csv", '"a\\\\b"', '"c \\"d\\", e"', ["a\\b", 'c "d", e']),
        ("a.csv.gz", '"a\\\\b"', '"c \\"d\\", e"', ["a\\b", 'c "d", e']),
        ("a.csv.gz", "a", '"c \\"d\\", e"', ["a", 'c "d", e']),
        ("a.csv", '"a\\\\b"', '"c\\"', ["a\\\\b", "c\\"]),
        ("a.tsv", '"a, b"', 'c "d"', ['"a, b"', 'c "d"']),
        ("a.tsv.gz", '"a', 'c"', ['"a', 'c"']),
        ("a.tsv", '"a"', '"c\nd"', ["a", "c\nd"]),
    ],
)
def test_a_quote_on_row_100_000_decides_for_the_first_row_too(tmp_path, name, first, last, expected):
    rows = [("id", "text"), ("1", first), *[("a row with no text", "")] * 100_000, ("2", last)]
    content = joined(SEPARATORS[name[2:5]])(rows).encode()
    read = texts_of(write(tmp_path / name, gzip.compress(content, 1) if name.endswith("gz") else content))
    assert list(filter(None, read.strings)) == expected


@pytest.mark.parametrize(
    ("name", "row"),
    [("a.csv", '1,"a, ""b"""'), ("a.csv", '1,"""C:\\"""'), ("a.tsv", '1\t"a ""b"""'), ("a.tsv", '1\ta "b"')],
)
def test_an_ordinary_table_is_read_once(tmp_path, name, row):
    path = write(tmp_path / name, f"id{row[1]}text\n" + f"{'0' * 400}{row}\n" * 40_000)
    read = texts_of(path)
    assert len(read.texts) == 40_000
    assert sum(read.reads) < 1.4 * path.stat().st_size


def test_a_number_in_the_first_row_is_not_taken_for_the_field(tmp_path):
    path = write(tmp_path / "a.csv", "2,owl\n1,elk\n")
    assert "--no-header" in texts_of(path, field="2").reason
    assert texts_of(path, no_header=True, field="2").strings == ["elk", "owl"]
    assert texts_of(write(path, "0,1\n7,owl\n"), field="1").strings == ["owl"]  # as pandas names columns


def test_as_many_columns_as_allowed(tmp_path):
    header = ",".join(f"c{number}" for number in range(config.MOST_COLUMNS - 1))
    assert texts_of(write(tmp_path / "a.csv", f"{header},text\n{header},owl\nshort\n")).strings == ["owl"]


@pytest.mark.parametrize("cell", [b"a,", b'"a",'])
@pytest.mark.parametrize(("before", "says"), [(b"", "100,000 columns"), (b"id,text\n1,a\n", "2,000,001 cells")])
def test_millions_of_cells_are_refused_without_building_them(tmp_path, before, says, cell):
    content = before + cell * 2_000_000 + b"\n"
    path = write(tmp_path / "a.csv.zst", pa.compress(content, "zstd", asbytes=True))
    tracemalloc.start()
    try:
        assert says in texts_of(path).reason
        assert tracemalloc.get_traced_memory()[1] < 6 * len(content) + 16 * config.MIB
    finally:
        tracemalloc.stop()


def test_short_rows_of_a_wide_table_come_a_few_at_a_time(tmp_path):
    names = [f"c{place}" for place in range(100)]
    content = ",".join(names) + "\n" + (",".join(map(str, range(100))) + "\n") * 200 + "owl,elk\n" * 8000
    batches = records_of(write(tmp_path / "a.csv", content)).batches
    assert max(len(batch) for batch in batches) * len(names) < 300_000
    table = pa.Table.from_batches(batches)
    assert table["c1"].to_pylist() == ["1"] * 200 + ["elk"] * 8000
    assert table["c99"].to_pylist() == ["99"] * 200 + [None] * 8000


@pytest.mark.parametrize("before", ["", "id,text\n1,"])
def test_a_row_past_the_limit(tmp_path, monkeypatch, before):
    monkeypatch.setattr(config, "LONGEST_ITEM", config.MIB)
    assert "longer than 1 MiB" in texts_of(write(tmp_path / "a.csv", before + "a" * 2 * config.MIB)).reason


def test_a_group_loses_any_kind_of_space_around_it(tmp_path):
    path = write(tmp_path / "a.csv", "who,text\nAnn Lee\u00a0,a\n\u3000Ann Lee\t,b\n")
    assert texts_of(path, by="who").grouped == [("Ann Lee", "a"), ("Ann Lee", "b")]


def test_tables_with_and_without_a_header_are_counted_together(tmp_path):
    write(tmp_path / "bare.csv", "3,owl\n1,elk\n")
    write(tmp_path / "headed.csv", "id,text\n1,fox\n")
    for options in {"header": "bare.csv=no"}, {"header": "headed.csv=yes", "no_header": True}:
        assert texts_of(tmp_path, field=["text", "2"], **options).strings == ["elk", "fox", "owl"]


@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.gz"])
def test_rows_far_behind_an_early_lead_can_still_overturn_it(tmp_path, name):
    def table(last):
        content = ("id\ttext\n" + '1\tsay "b"\n' * 100 + f"2\t{' ' * 1000}\n" * 3000 + last).encode()
        return write(tmp_path / name, gzip.compress(content, 1) if name.endswith("gz") else content)

    path = table('3\t"two\nlines"\n')
    assert "more than one way" in texts_of(path).reason
    assert texts_of(path, quotes="double").words == {"say": 100, '"b"': 100, "two": 1, "lines": 1}
    assert texts_of(table('3\t"Stop" owl\n4\n')).words == {"say": 100, '"b"': 100, '"Stop"': 1, "owl": 1}
