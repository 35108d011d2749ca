"""One file in many pieces must read as it does in one."""

import bz2
import csv
import gzip
import io
import random
import threading

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster.inputs import bzip2, compression
from cluster.inputs.splits import cut
from cluster.model import Source
from cluster.options import Reading, Sizing
from tests.support.reading import Read, json_lines, pieces_of, read_records, records_of, small_blocks, texts_of, write


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


PACKERS = {".zst": zstd, ".bz2": bz2.compress}


def packed(ending, data, size):
    return b"".join(PACKERS[ending](data[at : at + size]) for at in range(0, len(data), size))


def lines(count, seed=0):
    chance = random.Random(seed)
    return "".join(f"é{chance.getrandbits(40):x} owl{number}\n" for number in range(count)).encode()


def outcome(path, cuts=(), **options):
    counted, read = texts_of(path, cuts, **options), records_of(path, cuts, **options)
    if counted.refusals or read.refusals:
        return counted.refusals, read.refusals
    return counted.words, counted.pairs, counted.tallies, read.records, read.tallies


def evenly(path, count):
    return [path.stat().st_size * number // count for number in range(1, count)]


def rows_by_piece(path, count, **options):
    reading = Reading(**options)
    pieces = pieces_of(path, reading, evenly(path, count))
    return [sum(map(len, read_records(Read([piece]), piece, reading, None))) for piece in pieces]


def assert_same_at_any_cuts(folder, name, content, seed, **options):
    path, chance = write(folder / name, content), random.Random(seed)
    with pytest.MonkeyPatch.context() as patch:
        small_blocks(patch, chance.choice([61, 256, 5000]))
        patch.setattr(bzip2, "PAGE", chance.choice([38, 5000]))
        cuts = [chance.randrange(len(content) + 1) for _ in range(6)] + [chance.randrange(8)]
        assert outcome(path, cuts, **options) == outcome(path, **options)


def text_of(bits, seed):
    chance = random.Random(seed)
    return "".join(chance.choices([*bits, "owl", " ", "\n"], k=chance.choice([5, 300, 1500])))


seeds = st.integers(0, 2**32)
quickly = settings(max_examples=20, deadline=None, derandomize=True)


@quickly
@given(seeds, st.sampled_from(["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]), st.booleans(), st.booleans())
def test_wide_encodings(tmp_path_factory, seed, encoding, marked, lenient):
    text = "\ufeff" * marked + text_of(["😀", "😀", "é", "\r\n", "\ufeff", *["\ud83d", "\ude00"] * (seed % 2)], seed)
    content = text.encode(encoding, "surrogatepass") + b"x" * (seed % 5 == 0)
    options = {} if marked else {"encoding": encoding}
    assert_same_at_any_cuts(tmp_path_factory.mktemp("a"), "a.txt", content, seed, lenient=lenient, **options)


@quickly
@given(seeds, st.sampled_from(list(PACKERS)), st.sampled_from([2, 150, 700]), st.sampled_from(["utf-8-sig", "cp1252"]))
def test_frames_and_streams(tmp_path_factory, seed, ending, size, encoding):
    data = text_of(["é", "\r\n", "\r"], seed).encode(encoding)[: size * 20] + b"\x81" * (seed % 2)
    content = packed(ending, data, size) + b"\0" * (seed % 7) + PACKERS[ending](b"") + PACKERS[ending](b" end")
    options = {"encoding": encoding, "lenient": seed % 3 == 0}
    assert_same_at_any_cuts(tmp_path_factory.mktemp("a"), f"a.txt{ending}", content, seed, **options)


@quickly
@given(seeds, st.sampled_from(["csv", "tsv"]), st.sampled_from([{}, {"doublequote": False, "escapechar": "\\"}]))
def test_tables(tmp_path_factory, seed, format, quoting):
    chance, target = random.Random(seed), io.StringIO()
    table = csv.writer(target, delimiter="," if format == "csv" else "\t", **quoting)
    table.writerow(["id", "text"])
    for number in range(150):  # the cells look like rows themselves
        bits = ["owl", " ", "é", *["\n7,elk", "\n7\telk", '"', "\\", '"\n'] * (number > seed % 150)]
        table.writerow([number, "".join(chance.choices(bits, k=4))])
        target.write(chance.choice(["1,2,3\t4\t5\n", '1,"a\n', "1,\udcff\n"]) * (chance.random() < 0.005))
    content = b"\xef\xbb\xbf" * (seed % 2) + target.getvalue().encode(errors="surrogateescape")
    assert_same_at_any_cuts(tmp_path_factory.mktemp("a"), f"a.{format}", content, seed, lenient=seed % 3 > 0)


TEXT = lines(18_000)
SHARED = {
    "a.txt.zst": lambda: packed(".zst", TEXT, 20_000),
    "a.jsonl.zst": lambda: packed(".zst", json_lines(*({"text": line} for line in range(18_000))).encode(), 20_000),
    "streams.txt.bz2": lambda: packed(".bz2", TEXT, 20_000),
    "blocks.txt.bz2": lambda: bz2.compress(TEXT, 1),
    "a.csv": lambda: b"text\n" + TEXT,
}


@pytest.mark.parametrize("name", SHARED)
def test_every_piece_has_its_part(tmp_path, monkeypatch, name):
    small_blocks(monkeypatch, 20_000)
    rows = rows_by_piece(write(tmp_path / name, SHARED[name]()), 2)
    assert sum(rows) == 18_000
    assert min(rows) > 4000


@pytest.mark.parametrize("name", ["utf-16.txt", "a.txt.zst", "a.txt.bz2", "a.csv"])
def test_a_later_piece_names_the_line_in_the_whole_file(tmp_path, monkeypatch, name):
    small_blocks(monkeypatch, 1000)
    text = "\ufefftext\n" + lines(900).decode() + "\udc80\n"
    content = text.encode("utf-16-le" if "16" in name else "utf-8", "surrogatepass")
    path = write(tmp_path / name, packed(name[-4:], content, 999) if name[-4:] in PACKERS else content)
    assert texts_of(path, evenly(path, 5)).reason.startswith("line 902: not valid UTF")


@pytest.mark.parametrize("ending", PACKERS)
def test_damage_anywhere_reads_as_it_does_in_one_piece(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(bzip2, "_SMALL_STREAM", 400)  # so that both decoders meet damage
    whole, chance = packed(ending, lines(200), 1000), random.Random(0)
    for place in [*chance.sample(range(20, len(whole)), 25), *range(len(whole) - 11, len(whole), 2)]:
        for content in whole[:place], whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :]:
            path = write(tmp_path / f"a.txt{ending}", content)
            one, many = texts_of(path, lenient=True), texts_of(path, evenly(path, 4), lenient=True)
            assert one.refusals == many.refusals
            assert one.refusals or one.words == many.words


def test_a_block_that_is_lost_from_a_stream_of_several_pieces(tmp_path):
    whole = bz2.compress(TEXT, 1)
    bits = f"{int.from_bytes(whole):0{8 * len(whole)}b}"
    first, _, *rest = bits[32:].split(signature := f"{bzip2.BLOCK_SIGNATURE:048b}")[1:]
    bits = signature.join([bits[:32], first, *rest])
    bits = bits[: bits.rindex(f"{bzip2.END_SIGNATURE:048b}") + 80]
    path = write(tmp_path / "a.bz2", (int(bits, 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8)))
    for cuts in (), evenly(path, 5):
        assert "is damaged" in texts_of(path, cuts).reason


@pytest.mark.parametrize("signature", [bzip2.BLOCK_SIGNATURE, bzip2.END_SIGNATURE])
def test_a_signature_inside_every_bzip2_block(tmp_path, signature):
    """A block lists the bytes that it uses as a bit each, so these letters spell the signature there."""
    letters = [48 + place for place, bit in enumerate(f"{signature:048b}") if bit == "1"]
    chance = random.Random(0)
    text = b"".join(bytes(chance.sample(letters, 9)) + b"\n" for _ in range(25_000))
    path = write(tmp_path / "a.bz2", content := bz2.compress(text, 1))
    assert f"{int.from_bytes(content):b}".count(f"{signature:048b}") >= 4
    for cuts in (), [5, *evenly(path, 4)]:
        assert [record["text"] for record in records_of(path, cuts).records] == text.decode().split()


def stored_frame(data):
    """A zstd frame of one block that is not compressed."""
    return b"\x28\xb5\x2f\xfd\0\x38" + (len(data) << 3 | 1).to_bytes(3, "little") + data


def test_a_zstd_frame_inside_another_is_never_counted_as_one(tmp_path):
    start, inner, options = zstd(lines(600)) * 2, zstd(b" elk " * 99), {"lenient": True, "format": "text"}
    path = write(tmp_path / "a.zst", start + stored_frame(b"owl " + inner + b" owl") + start)
    assert outcome(path, [len(start) + 5], **options) == outcome(path, **options)
    write(path, start + stored_frame(b"owl " + inner) + start)  # nothing after the inner frame gives it away
    assert "give -m 1" in texts_of(path, [len(start) + 5], **options).reason
    assert not texts_of(path, **options).refusals


def test_a_later_piece_does_not_search_a_file_that_is_one_large_frame(tmp_path):
    path = write(tmp_path / "a.zst", zstd(TEXT * 2 + random.Random(0).randbytes(200_000) + bytes(33 << 20)))
    read = Read(pieces_of(path, Reading(), evenly(path, 2))[1:])
    assert not list(read_records(read, read.pieces[0], Reading(), None))
    assert not read.refusals
    assert sum(read.reads) <= path.stat().st_size  # once, for the first bytes of its text


def test_a_large_stream_is_unpacked_on_a_thread_that_ends_with_it(monkeypatch):
    monkeypatch.setattr(compression, "WITHOUT_THREAD", 50_000)
    monkeypatch.setattr(compression, "_INPUT_SIZE", 1000)
    whole, before = gzip.compress(TEXT, 1) + bytes(20_000) + gzip.compress(TEXT, 1), set(threading.enumerate())

    def unpacked(data):
        return compression.decompressed(iter([data]), "gzip", 7000)

    assert b"".join(unpacked(whole)) == 2 * TEXT
    assert any(set(threading.enumerate()) - before for _ in unpacked(whole))
    assert not any(set(threading.enumerate()) - before for _ in unpacked(gzip.compress(TEXT[:40_000])))
    for content, says in (whole[:-1], "cut off"), (whole[:-5] + b"12345", "damaged"):
        with pytest.raises(compression.Unreadable, match=says):
            b"".join(unpacked(content))
    assert not set(threading.enumerate()) - before


@pytest.mark.parametrize(
    ("path", "files", "workers", "pieces"),
    [
        ("/a.csv", 1, 1, 1),
        ("/a.csv", 1, 2, 2),
        ("/a.csv", 1, 64, 8),
        ("/a.csv", 9, 4, 9),
        ("s3://b/a.csv", 1, 64, 1),
        ("/a.csv.bz2", 1, 64, 1),
        ("/a.zst", 1, 64, 64),
        ("/a.zst", 9, 4, 9),
        ("/a.bz2", 1, 64, 128),
    ],
)
def test_a_file_that_is_costly_to_cut_is_cut_only_for_idle_workers(path, files, workers, pieces):
    tasks = cut([Source(path, path, 10**10, (number,)) for number in range(files)], Reading(), Sizing(), workers)
    assert sum(len(task.pieces) for task in tasks) == pieces
    assert sum(task.size for task in tasks) == files * 10**10
