import bz2
import gzip
import io
import lzma
import sys
import tarfile
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import config
from cluster.errors import Unreadable
from cluster.inputs.texts import read_texts
from cluster.options import Reading
from tests.support.reading import Read, pieces_of, records_of, small_blocks, texts_of, words_in, write

PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
MANY = b"".join(b"otter%d\n" % number for number in range(30_000))


def test_small_files_are_separate_texts_in_one_call(tmp_path):
    for name, content in {"a": "moon", "b": "\ufefflight é", "c": ""}.items():
        write(tmp_path / name, content)
    read = texts_of(tmp_path, by="file")
    assert read.grouped == [(f"{tmp_path}/a", "moon"), (f"{tmp_path}/b", "light é"), (f"{tmp_path}/c", "")]
    assert (read.calls, read.tallies) == (1, {"files": 3, "format:text": 3, "bytes": 15})


def test_a_large_file_streams_in_few_bounded_reads(tmp_path):
    read = texts_of(write(tmp_path / "a", "wave " * 1_000_000))
    assert read.words == {"wave": 1_000_000}
    assert len(read.reads) <= 8
    assert max(read.reads) < 2 * config.MIB


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_byte_order_mark_names_the_encoding_and_is_no_text(tmp_path, encoding, name):
    content = "\ufeffçà 𝄞\r\n".encode(encoding)
    path = write(tmp_path / name, gzip.compress(content) if name.endswith("gz") else content)
    for options in {}, {"encoding": "cp1252"}, {"cuts": range(40)}:
        read = texts_of(path, **options)
        assert b"".join(text for _, text in read.texts).decode() == "çà 𝄞\r\n"
        assert read.tallies == {"files": 1, "format:text": 1, "bytes": path.stat().st_size}


@pytest.mark.parametrize(("encoding", "text"), [("cp1252", "œuf"), ("shift_jis", "表 示"), ("utf-16-be", "ab")])
def test_a_named_encoding(tmp_path, encoding, text):
    assert texts_of(write(tmp_path / "a", text.encode(encoding)), encoding=encoding).strings == [text]


@pytest.mark.parametrize(
    ("content", "options", "says"),
    [
        (b"one\r\ntwo\rthree\n\x9cuf", {}, "line 4: not valid UTF-8; name its encoding, as in --encoding"),
        (b"a\n\x81", {"encoding": "cp1252"}, "line 2: not valid cp1252"),
        ("a\nb".encode("utf-16")[:-1], {}, "line 2: not valid UTF-16-LE"),
        ("plain words".encode("utf-16-le"), {}, "a.txt=utf-16-le"),
        ("plain words".encode("utf-16-be"), {"encoding": "utf-16"}, "utf-16-be"),
        (gzip.compress(gzip.compress(b"a", mtime=0), mtime=0), {}, "compressed twice"),
        (b"log\0\0\0\0 on", {}, "a.txt=text"),
    ],
)
def test_what_is_not_text_is_refused_before_any_is_used(tmp_path, content, options, says):
    write(tmp_path / "a.txt", content)
    read = texts_of(tmp_path, **options)
    assert says in read.reason
    assert (read.texts, read.partly_used, read.tallies) == ([], False, {})


def test_a_late_bad_byte_spoils_the_task_and_names_its_line(tmp_path):
    read = texts_of(write(tmp_path / "a", MANY * 5 + b"\xc3"), cuts=[100_000])
    assert read.reason.startswith("line 150001:")
    assert read.partly_used


@pytest.mark.parametrize(("content", "encoding"), [(b"ab\xe2\x82cd \xc3", None), (b"ab\x81\x81cd \x8d", "cp1252")])
def test_lenient_leaves_a_hole_for_each_bad_byte(tmp_path, content, encoding):
    read = texts_of(write(tmp_path / "a", content), lenient=True, encoding=encoding)
    assert (read.texts, read.tallies["bad bytes"]) == ([(None, b"ab\xff\xffcd \xff")], 3)


def test_a_binary_file_is_passed_over_once_in_a_folder_and_refused_when_named(tmp_path):
    picture = write(tmp_path / "photo.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF" + MANY)
    write(tmp_path / "late", MANY + b"\0")
    for options in {"cuts": [5, 70_000]}, {"format": "text"}, {"lenient": True}:
        read = texts_of(tmp_path, **options)
        assert (read.refusals, read.tallies[f"binary:{picture}"], read.tallies["files"]) == ({}, 1, 1)
    assert "binary" in texts_of(picture).reason


def test_as_text_reads_any_file(tmp_path):
    write(tmp_path / "a.json", "{not json")
    write(tmp_path / "b.log", "crash\0\0")
    assert texts_of(tmp_path, format="text").strings == ["crash\0\0", "{not json"]


@pytest.mark.parametrize("name", ["a.zip", "a.TAR.GZ", "a.tgz", "backup"])
def test_archives_are_refused_even_in_a_folder(tmp_path, name):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz" if "gz" in name.lower() else "w") as tar:
        tar.addfile(tarfile.TarInfo("inside.txt"))
    write(tmp_path / name, archive.getvalue())
    assert "unpack it" in texts_of(tmp_path).reason


@pytest.mark.parametrize("ending", PACKERS)
def test_every_member_of_a_compressed_file_is_read(tmp_path, ending):
    pack = PACKERS[ending]
    content = pack(b"first ha") + pack(b"") + b"\0" * 8 + pack(b"lf\n" + b"a " * 1_500_000) + b"\0" * 4
    assert texts_of(write(tmp_path / f"a.{ending.upper()}", content)).words == {"first": 1, "half": 1, "a": 1_500_000}


@pytest.mark.parametrize("ending", PACKERS)
def test_a_compressed_file_that_is_cut_off_or_damaged_is_refused_even_if_lenient(tmp_path, ending):
    whole = PACKERS[ending](MANY)
    broken = [whole[:-1], whole[:500], whole[:3], b"", whole + whole[:20]]
    for content, says in [*((each, "cut off") for each in broken), (whole + b"?" + whole[1:], "damaged")]:
        assert says in texts_of(write(tmp_path / f"a.{ending}", content), lenient=True).reason
    assert "already unpacked" in texts_of(write(tmp_path / f"a.{ending}", MANY)).reason


def test_zstd_with_a_long_window(tmp_path):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    assert texts_of(write(tmp_path / "a.zst", packer.compress(b"far") + packer.flush())).strings == ["far"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "ok\n" + "x" * 3_000_000),
        ("a.jsonl", '{"text": "ok"}\n{"text": "' + "x" * 1_100_000 + '"}\n'),
        ("a.json", '[{"text": "ok"},\n{"text": "' + "x" * 1_100_000 + '"}]'),
        ("a.csv", "text\n" + "x" * 1_100_000),
    ],
    ids=["text", "jsonl", "json", "csv"],
)
def test_an_item_past_the_limit_is_refused(tmp_path, monkeypatch, name, content):
    assert not texts_of(write(tmp_path / name, content)).refusals
    monkeypatch.setattr(config, "LONGEST_ITEM", config.MIB)
    assert texts_of(tmp_path / name).reason.startswith("line 2: a token, line or record is longer than 1 MiB")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl", '{"text": "%s"}\n'), ("a.json", '[{\n"text": "%s"}]'), ("a.csv", 'id,text\n1,"%s"\n')],
)
def test_a_record_that_would_break_the_budget_is_refused_with_one_that_does(tmp_path, name, content):
    path = write(tmp_path / name, content % ("word " * 2_000_000))
    with pytest.raises(cluster.InputRefused, match=r"longer than 8 MiB.*memory.*256M"):
        cluster.count(path, memory="32M", local=True)
    assert cluster.count(path, memory="256M", local=True).to_pylist() == [{"key": "word", "count": 2_000_000}]


def test_the_file_that_a_sink_objects_to_is_the_one_refused(tmp_path):
    class Picky(Read):
        def add_texts(self, data, offsets, groups=None):
            if b"weed" in bytes(data):
                raise Unreadable("no weeds")

    for name in "rose", "weed", "yew":
        write(tmp_path / name, name)
    read = Picky(pieces_of(tmp_path, Reading()))
    read_texts(read, Reading(), read)
    assert (read.refusals, read.partly_used) == ({f"{tmp_path}/weed": "no weeds"}, True)


BITS = [b"a", b"bb", b" ", b"\n", b"\r", b"\r\n", "é".encode(), "𝄞".encode(), b"\xff", b"\xe2\x82", b"z" * 600]
CUTS = st.lists(st.integers(1, 60) | st.integers(1, 2000))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(BITS), max_size=40), st.booleans(), CUTS, st.integers(1, 50), st.booleans())
def test_no_cut_changes_a_word_a_pair_a_line_or_a_tally(tmp_path_factory, bits, marked, cuts, block, packed):
    body = b"".join(bits)
    content = b"\xef\xbb\xbf" * marked + body
    path = write(
        tmp_path_factory.getbasetemp() / ("cut.gz" if packed else "cut"), gzip.compress(content) if packed else content
    )
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, block)
        patch.setattr("cluster.inputs.blocks.REACH", 2)
        read, lines = texts_of(path, cuts, lenient=True), records_of(path, cuts, lenient=True)
    escaped = body.decode(errors="surrogateescape")
    holed = b"".join(b"\xff" if "\udc80" <= each <= "\udcff" else each.encode() for each in escaped)
    assert b"".join(text for _, text in read.texts) == holed
    assert read.pairs == Counter(pairwise(words_in(holed)))
    assert lines.records == [{"text": line.decode(errors="replace")} for line in holed.splitlines()]
    tallies = Counter({"files": 1, "format:text": 1, "bytes": path.stat().st_size, "bad bytes": holed.count(b"\xff")})
    assert read.tallies == lines.tallies == tallies


def test_small_files_of_lines_share_one_call(tmp_path):
    for name, content in {"a": "moon\r\n\nsun", "b": "\ufefflight é\n", "c": ""}.items():
        write(tmp_path / name, content)
    read = texts_of(tmp_path, format="lines")
    assert (read.calls, read.grouped) == (1, [(None, "light é"), (None, "moon"), (None, "sun")])
