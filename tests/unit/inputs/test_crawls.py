import gzip
import random
import sys
import zlib

import pytest

from cluster.inputs import report, sandbox
from cluster.inputs.extractors.limits import limits_for
from tests.support.formatted import crawled, response
from tests.support.reading import Read, records_of, texts_of, write

OWL, ELK = crawled("conversion", "owl é".encode(), url="<https://a.example/>"), response(b"<p>e<b>l</b>k<script>no")
HTTP = "application/http; msgtype=response"


def chunked(body):
    return b"3\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (body[:3], len(body) - 3, body[3:])


@pytest.mark.parametrize("name", ["a.warc.wet.gz", "a.warc.gz", "no-ending"])
def test_a_crawl_has_a_record_for_each_page(tmp_path, name):
    others = [crawled("warcinfo", b"no"), crawled("request", b"GET /", "application/http"), crawled("resource", b"log")]
    others += [response(b"no", content_type="image/png"), response(b"<p>no", status="404 Not Found")]
    read = records_of(write(tmp_path / name, b"".join(map(gzip.compress, [*others, OWL, ELK]))))
    assert read.records == [
        {"text": "owl é", "url": "https://a.example/", "date": "2026-01-02T03:04:05Z"},
        {"text": "elk", "url": "https://example.org/", "date": "2026-01-02T03:04:05Z"},
    ]
    assert report.summarize([], [], read.tallies) == ["skipped 5 crawl records that are not pages"]


PAGES = {
    "chunked gzip": response(
        chunked(gzip.compress("<p>café’s".encode())), "Transfer-Encoding: chunked", "Content-Encoding: gzip"
    ),
    "x-gzip": response(
        chunked(gzip.compress("<p>café’s".encode())), "Transfer-Encoding: chunked", "Content-Encoding: x-gzip"
    ),
    "deflate": response(zlib.compress("<p>café’s".encode()), "Content-Encoding: deflate"),
    "raw deflate": response(zlib.compress("<p>café’s".encode(), wbits=-15), "Content-Encoding: deflate"),
    "interim responses": response(
        "<p>café’s".encode(), status="100 Continue\r\n\r\nHTTP/2 103\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK"
    ),
    "stored decoded": response("<p>café’s".encode(), "Transfer-Encoding: chunked", "Content-Encoding: gzip"),
    "header's charset": response(b"<meta charset=koi8-r>caf\xe9\x92s", content_type='Text/HTML; charset="ISO-8859-1"'),
    "meta charset": response(b"<meta charset=windows-1252>caf\xe9\x92s", content_type="text/html; charset=none"),
    "plain": response(b"caf\xe9\x92s", content_type="text/plain;charset=latin1"),
    "cut by the crawler": response("<p>café’s中".encode()[:-1]),
    "resource": crawled("resource", "<p>café’s".encode(), "text/html"),
}


@pytest.mark.parametrize("name", PAGES)
def test_a_response_is_decoded_as_it_says(tmp_path, name):
    assert texts_of(write(tmp_path / "a.warc", PAGES[name])).strings == ["café’s"]


def segments(name, *contents):
    marks = [f"WARC-Record-ID: <{name}>"] + [f"WARC-Segment-Origin-ID: <{name}>"] * (len(contents) - 1)
    marks[-1] += f"\r\nWARC-Segment-Total-Length: {sum(map(len, contents))}"
    return [
        crawled(f"{'continuation' if n else 'response'}\r\nWARC-Segment-Number: {n + 1}\r\n{mark}", content, HTTP)
        for n, (mark, content) in enumerate(zip(marks, contents, strict=True))
    ]


def test_a_page_in_segments_is_joined_or_else_tallied(tmp_path):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"
    a, b, c, d = (segments(name, head + b"<p>ca", b"f\xc3", b"\xa9 " + name.encode()) for name in "abcd")
    records = [a[0], b[0], ELK, a[1], b[1], b[2], a[2], c[0], c[1], d[0], d[2]]
    read = texts_of(write(tmp_path / "a.warc", b"".join(records)))
    assert (read.strings, read.tallies[report.BAD_PAGES]) == (["café a", "café b", "elk"], 2)


@pytest.mark.parametrize("packed", [False, True])
def test_zstd_with_a_dictionary(tmp_path, packed):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    noise = random.Random(0)
    records = [crawled("conversion", noise.randbytes(200).hex().encode()) for _ in range(2000)]
    dictionary = zstd.train_dict(records, 300_000)
    stored = zstd.compress(dictionary.dict_content) if packed else dictionary.dict_content
    frames = [zstd.compress(record, zstd_dict=dictionary) for record in (OWL, ELK)]
    data = b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored + b"".join(frames)
    assert texts_of(write(tmp_path / "a.warc.zst", data)).strings == ["elk", "owl é"]


def test_bad_pages_are_left_out_and_tallied(tmp_path):
    bad = crawled("conversion", b"a\xffb") + response(b"<p>c\xe9d") + response(b"junk", "Content-Encoding: gzip")
    bad += response(gzip.compress(b"no " * 10**6), "Content-Encoding: gzip")
    path = write(tmp_path / "a.warc", bad + ELK)
    read = texts_of(path)
    assert read.strings == ["elk"]
    assert report.summarize([], [], read.tallies) == [
        "skipped 2 crawled pages that are damaged or over a limit",
        "2 crawled pages were skipped for undecodable bytes; --lenient skips just the bytes",
    ]
    assert sorted(texts_of(path, lenient=True).words) == ["a", "b", "c", "d", "elk"]


def test_a_page_that_hangs_the_parser_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "limits_for", lambda size: limits_for(size)._replace(seconds=0.5))
    read = texts_of(write(tmp_path / "a.warc", ELK + response(b"<div>" * 150_000) + ELK))
    assert (read.strings, read.tallies[report.BAD_PAGES]) == (["elk", "elk"], 1)


@pytest.mark.parametrize("last", [OWL, ELK, crawled("metadata", b"about")], ids=["text", "response", "other"])
def test_a_crawl_that_is_cut_off_anywhere_in_a_record_is_refused(tmp_path, last):
    for kept in range(1, len(last) - len(b"\r\n\r\n")):
        assert "cut off" in texts_of(write(tmp_path / "a.warc", OWL + last[:kept])).reason


def test_cut_off_compression_is_refused(tmp_path):
    noise = crawled("conversion", random.Random(0).randbytes(200_000).hex().encode())
    assert "gzip data is cut off" in texts_of(write(tmp_path / "a.wet.gz", gzip.compress(noise)[:-4])).reason


def test_a_task_can_be_stopped_while_the_library_reads(tmp_path, monkeypatch):
    def stop(self, size):
        raise KeyboardInterrupt

    monkeypatch.setattr(Read, "progress", stop)
    with pytest.raises(KeyboardInterrupt):
        texts_of(write(tmp_path / "a.wet", OWL * 2000))
