import csv
import datetime
import gzip
import io
import json
import os
import random
import resource
import stat
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.errors import ClusterError, UsageError
from cluster.output import check_target, printable, write_file, write_tsv

SCHEMA = pa.schema([("key", pa.large_string()), ("count", pa.int64())])
ROWS = [("the", 1234567890123), ('a\t"b",\\\r\nc', 10), ("naïve 日本" * 9, 9), ("\0\x1b", 1)]


def batch_of(rows):
    return pa.record_batch([[key for key, _ in rows], [count for _, count in rows]], schema=SCHEMA)


def tsv_of(rows):
    escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
    return "".join(f"{key.translate(escapes)}\t{count}\n" for key, count in rows).encode()


def parsed(content, format):
    if format == "parquet":
        records = pq.read_table(io.BytesIO(content)).to_pylist()
    elif format == "jsonl":
        records = [json.loads(line) for line in content.split(b"\n")[:-1]]
    else:
        records = list(csv.DictReader(io.StringIO(content.decode(), newline="")))
    return [(record["key"], int(record["count"])) for record in records]


def write(path, rows=ROWS):
    return write_file([batch_of(rows)], SCHEMA, path)


def failing(error):
    yield batch_of(ROWS)
    raise error


keys = st.text(st.sampled_from('ab \t\n\r\\",;\0é😀'), max_size=40).map("k".__add__)


@given(st.lists(st.tuples(keys, st.integers(0, 2**63 - 1))), st.integers(0, 3))
def test_text_formats_keep_every_key(tmp_path, rows, start):
    batches = [batch_of(rows).slice(start)]
    stream = io.BytesIO()
    write_tsv(batches, stream)
    assert stream.getvalue() == tsv_of(rows[start:])
    for format in ("csv", "jsonl"):
        assert write_file(batches, SCHEMA, tmp_path / f"o.{format}") == []
        assert parsed((tmp_path / f"o.{format}").read_bytes(), format) == rows[start:]


@pytest.mark.parametrize("rows", [[], ROWS * 9000], ids=["empty", "long"])
@pytest.mark.parametrize("ending", ["", ".gz", ".ZST"])
@pytest.mark.parametrize("format", ["tsv", "csv", "jsonl", "parquet"])
def test_every_format_and_compression(tmp_path, format, ending, rows):
    path = tmp_path / f"out.{format}{ending}"
    check_target(path)
    write(path, rows)
    content = pa.input_stream(path, compression={"": None, ".gz": "gzip", ".ZST": "zstd"}[ending]).read()
    assert content == tsv_of(rows) if format == "tsv" else parsed(content, format) == rows
    assert os.listdir(tmp_path) == [path.name]


def test_csv_cells_cannot_run_as_formulas(tmp_path):
    risky, safe = ["=1+1", "+a", "-a", "@a", "\t=a", "\r=a", " =a", "＝a", '=a,"b"'], ["a=1", "'", " ", "ｱ", "Ａ"]
    (note,) = write(tmp_path / "o.csv", [(key, 1) for key in risky + safe])
    assert "9 cells" in note
    assert [key for key, _ in parsed((tmp_path / "o.csv").read_bytes(), "csv")] == ["'" + key for key in risky] + safe


def test_tables_with_any_columns(tmp_path):
    batch = pa.record_batch(
        {
            "=text": ["a\tb", None],
            "n": [-5, None],
            "x": [0.5, float("nan")],
            "ok": [True, False],
            "day": [datetime.date(2020, 1, 2), None],
            "more": [{"all": [1, 2], "raw": b"\xff"}, None],
        }
    )
    texts = {}
    for format in ("tsv", "csv", "jsonl"):
        write_file([batch], batch.schema, tmp_path / f"o.{format}", header=True)
        texts[format] = (tmp_path / f"o.{format}").read_text().splitlines()
    more = '{"all": [1, 2], "raw": "/w=="}'
    assert texts["tsv"] == [
        "=text\tn\tx\tok\tday\tmore",
        f"a\\tb\t-5\t0.5\ttrue\t2020-01-02\t{more}",
        "\t\tnan\tfalse\t\t",
    ]
    assert list(csv.reader(texts["csv"]))[:2] == [
        ["'=text", "n", "x", "ok", "day", "more"],
        ["a\tb", "-5", "0.5", "true", "2020-01-02", more],
    ]
    assert list(map(json.loads, texts["jsonl"])) == [
        {"=text": "a\tb", "n": -5, "x": 0.5, "ok": True, "day": "2020-01-02", "more": json.loads(more)},
        {"=text": None, "n": None, "x": None, "ok": False, "day": None, "more": None},
    ]


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("o.xlsx", ".parquet"),
        ("o.tsv.bz2", ".gz"),
        ("gone/o.tsv", "no folder"),
        ("", "folder"),
        ("x" * 300, "too long"),
    ],
)
def test_a_bad_target_is_refused_at_once(tmp_path, name, says):
    with pytest.raises(UsageError, match=says):
        check_target(tmp_path / name)
    assert os.listdir(tmp_path) == []


@pytest.fixture(params=["unnamed draft", "named draft"])
def old(request, tmp_path, monkeypatch):
    if request.param == "named draft":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "o.tsv"
    path.write_text("old")
    return path


@pytest.mark.parametrize("error", [KeyboardInterrupt, FileNotFoundError])
def test_a_failure_leaves_the_old_file(old, error):
    with pytest.raises(error):
        write_file(failing(error), SCHEMA, old)
    assert (os.listdir(old.parent), old.read_text()) == ([old.name], "old")


@pytest.mark.parametrize("name", ["o.tsv", "new.parquet"])
def test_running_out_of_room_leaves_the_old_file(old, name):
    write(os.devnull)  # loads the kernels, which may write their cache
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(ClusterError, match="make room"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
        try:
            write(old.parent / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(old.parent), old.read_text()) == ([old.name], "old")


def test_a_link_and_the_permissions_stay(old):
    old.chmod(0o660)
    link = old.with_name("link.tsv")
    link.symlink_to(old.name)
    write(link)
    assert (link.is_symlink(), stat.S_IMODE(old.stat().st_mode), old.read_bytes()) == (True, 0o660, tsv_of(ROWS))


def test_an_open_file_is_appended_to(old):
    with open(old, "ab") as stream:
        check_target(f"/dev/fd/{stream.fileno()}")
        write(f"/dev/fd/{stream.fileno()}")
    assert old.read_bytes() == b"old" + tsv_of(ROWS)


def test_a_pipe_stays_a_pipe_and_a_broken_off_stream_has_no_end(tmp_path):
    pipe = tmp_path / "pipe.gz"
    os.mkfifo(pipe)
    check_target(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert gzip.decompress(reader.read()) == tsv_of(ROWS)
        with pytest.raises(KeyboardInterrupt):
            write_file(failing(KeyboardInterrupt), SCHEMA, pipe)
        with pytest.raises(EOFError):
            gzip.decompress(reader.read())


def test_printable_spells_out_what_would_act():
    assert printable("a\x1b[31m\n\x9b\u202e\udcff é\u200d日") == "a\\x1b[31m\\n\\x9b\\u202e\\udcff é\u200d日"


def test_a_plain_ranking_needs_no_slow_imports():
    script = """
import sys, numpy
from cluster.options import Rows, Rule
from cluster.output import write_file
from cluster.ranking import counts, shuffle, summing
batch = counts.Counts(None, counts.Strings.of("aba"), numpy.ones(3, "int64")).to_arrow()
blobs = [blob for _, blob in shuffle.scatter(batch, 2)]
ranked = summing.rank(map(shuffle.decode, blobs), Rows(5), rule=Rule(), grouped=False, memory=1 << 20)
write_file(summing.merge([ranked.chunks, []], Rows(5), rule=Rule(), grouped=False), batch.schema, "-")
print({"pandas", "pyarrow.compute", "pyarrow.parquet", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"a\t2\nb\t1\nset()\n"


def test_numbers_are_spelled_as_python_spells_them(tmp_path):
    rng = random.Random(1)
    floats = [rng.choice([-1, 1]) * rng.random() * 10.0 ** rng.randrange(-12, 24) for _ in range(2000)]
    floats += [0.0, -0.0, 1.0, 1.0, 0.5, 1.0, 1e-4, 1e16, 5e-324, -2.2250738585072014e-308]
    integers = [-(2**63), 2**63 - 1, *(rng.randrange(-3, 3) for _ in floats[2:])]
    table = pa.table({"x": floats, "n": integers})
    write_file(table.to_batches(), table.schema, tmp_path / "o.tsv")
    assert (tmp_path / "o.tsv").read_text().splitlines() == list(map("{!r}\t{}".format, floats, integers))
