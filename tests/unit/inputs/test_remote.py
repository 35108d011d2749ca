"""Counts from stores on loopback, in this process."""

import gzip
import io
import random
import re
import sys
import threading
import tracemalloc
from collections import Counter
from contextlib import nullcontext
from email.utils import formatdate
from itertools import count as numbers
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import cluster
from cluster.cli import run
from cluster.errors import InputRefused, Unreadable, UsageError
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems import read_ahead, urls
from cluster.inputs.filesystems import store as remote
from cluster.inputs.filesystems.store import base, libraries, web
from cluster.inputs.pieces import open_source
from cluster.model import Piece, Source
from tests.support.reading import write
from tests.support.stores import (
    DIRECTORY_BUCKET,
    HUB_BUCKET,
    REPOSITORY,
    SECRET,
    WebStore,
    closed_endpoint,
    environment,
    s3_error,
)

FILES = {
    "d/a.txt": b"ant ant",
    "d/b é+%41.txt": b"bee",
    "d/[x].txt": b"fox",
    "d/empty.txt": b"",
    "d/sub/c.txt.gz": gzip.compress(b"cow"),
    "d/sub/e.log": b"emu",
    "d/.git/f.txt": b"hidden",
    "d2/g.txt": b"gnu",
}


@pytest.fixture
def store(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(base, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(base, "_tries_to_connect", {})
    web._denials.clear()
    with WebStore(FILES, page=3) as store:
        for name, value in environment(store.url).items():
            monkeypatch.setenv(name, value)
        yield store


@pytest.fixture(params=["s3", "hf", "web"])
def root(request, store):
    return {
        "s3": "s3://bucket",
        "directory bucket": f"s3://{DIRECTORY_BUCKET}",
        "hf": f"hf://{REPOSITORY}",
        "hf bucket": f"hf://{HUB_BUCKET}",
        "web": f"{store.url}/bucket",
    }[request.param]


def counts(*paths, **options):
    table = cluster.count(list(paths), local=True, **options)
    return dict(zip(table["key"].to_pylist(), table["count"].to_pylist(), strict=True))


def fetch(source, start, stop):
    return remote.read(source.path, start, stop, source.stamp)


def refusal(url):
    with pytest.raises(InputRefused) as refused:
        counts(url, write(Path("good.txt"), "owl"))
    assert refused.value.table["key"].to_pylist() == ["owl"]
    ((name, reason),) = refused.value.refusals
    assert name == url.removesuffix("/")
    return reason


@pytest.mark.parametrize("root", ["s3", "directory bucket", "hf", "hf bucket"], indirect=True)
@pytest.mark.parametrize(
    ("paths", "filters"),
    [
        *(([path], {}) for path in ["d", "d/", "d*", "d/*.txt", "**/*.txt", "d/**/*.gz", "d/[x].txt", "d/?.txt"]),
        (["d/.git"], {}),
        (["d/*/"], {}),
        (["d/sub", "d", "d/a.txt"], {}),
        (["d"], {"exclude": ["sub"]}),
        (["d"], {"include": ["*.log", "a.*"]}),
    ],
)
def test_a_url_finds_what_the_same_path_would(root, tmp_path, paths, filters):
    for name, content in FILES.items():
        write(tmp_path / name, content)
    here, there = find(paths, **filters), find([f"{root}/{path}" for path in paths], **filters)
    assert here.sources and not there.refusals
    assert sorted((each.name, each.size, each.named) for each in there.sources) == sorted(
        (f"{root}/{each.name}", each.size, each.named) for each in here.sources
    )


def test_an_empty_object_does_not_hide_the_folder_of_its_name(store):
    store.files["d2"] = b""
    assert counts("s3://bucket/d2", "s3://bucket/d/empty.txt") == {"gnu": 1}
    store.fault = lambda seen: 403 if "list-type" in seen.query else None
    assert counts("s3://bucket/d/a.txt", "s3://bucket/d/empty.txt") == {"ant": 2}


def test_a_store_is_listed_once_by_pages(store):
    found = counts("s3://bucket/d/**", write(Path("good.txt"), "owl"))
    assert found == Counter(["ant", "ant", "bee", "fox", "cow", "emu", "owl"])
    pages = [seen.query.get("continuation-token") for seen in store.requests if "list-type" in seen.query]
    assert pages == [None, "3", "6"]


def test_a_glob_does_not_hold_the_objects_that_it_skips(store, monkeypatch):
    def listing(prefix):
        yield from (base.RemoteObject(f"{prefix}{number}.jpg", 1, "tag") for number in range(50_000))
        yield base.RemoteObject(f"{prefix}a.txt", 1, "tag")

    monkeypatch.setattr(remote, "listing", listing)
    find(["s3://bucket/d/a.txt"])  # for the imports
    tracemalloc.start()
    found, (_, peak) = find(["s3://bucket/*.txt"]), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found.sources) == 1 and peak < 1_000_000


def test_faults_that_pass_change_nothing(store, root, monkeypatch):
    monkeypatch.setattr(read_ahead, "LONGEST_RANGE", 100_000)
    words = random.Random(0).choices(["ant", "bee", "cows"], k=100_000)
    store.files["big.txt"] = " ".join(words).encode()
    tries = Counter()

    def fault(seen):
        tries[request := (seen.path, seen.headers.get("Range"), str(seen.query))] += 1
        return {1: 503, 2: "cut", 3: random.Random(str(request)).choice([429, 500, "drop"])}.get(tries[request])

    store.fault = fault
    assert counts(f"{root}/big.txt" if root.startswith("http") else f"{root}/big*", maps=3) == Counter(words)


@pytest.mark.parametrize(("header", "pause"), [("7", 7), (formatdate(1009, usegmt=True), 9), ("soon", 0)])
def test_retry_after_is_honoured(store, root, monkeypatch, header, pause):
    pauses, calls = [], numbers()
    monkeypatch.setattr(base, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(time=lambda: 1000))
    store.fault = lambda seen: None if next(calls) else (503, {"Retry-After": header})
    assert len(find([f"{root}/d/a.txt"]).sources) == 1
    assert pauses == [pytest.approx(pause, abs=0.01)]


@pytest.mark.parametrize(
    ("fault", "cause"), [(404, "no such object"), (403, "denied"), (500, "keeps failing"), ("cut", "keeps failing")]
)
def test_a_lasting_fault_in_a_read_refuses_the_file(store, root, fault, cause):
    store.fault = lambda seen: fault if seen.headers.get("Range", "").endswith("-6") else None
    is_expired_link = fault == 403 and root.startswith("hf:")
    assert ("keeps failing" if is_expired_link else cause) in refusal(f"{root}/d/a.txt")


def test_a_content_encoding_is_unpacked_or_named(store):
    store.fault = lambda seen: (200, {"Content-Encoding": seen.path[1:]}, gzip.compress(b"ant"))
    assert counts(f"{store.url}/gzip") == {"ant": 1}
    assert "packs it as br" in refusal(f"{store.url}/br")


def test_advice_for_one_file_works_for_a_url(store, root):
    store.files["nul.txt"] = b"ant \0 ant"
    advised = re.search(r"format='(\S+=text)'", refusal(f"{root}/nul.txt"))[1]
    assert counts(f"{root}/nul.txt", format=advised) == {"ant": 2}


def test_a_server_that_mishandles_ranges_gives_no_short_count(store):
    store.fault = lambda seen: 416 if "Range" in seen.headers else None
    assert counts(f"{store.url}/bucket/d/a.txt", f"{store.url}/bucket/d/empty.txt") == {"ant": 2}
    store.fault = lambda seen: (206, {"Content-Range": "bytes 0-2/7"}, b"ant")
    assert "a part in place of the file" in refusal(f"{store.url}/bucket/d/a.txt")


@pytest.mark.parametrize("url", ["s3://bucket/d/", "s3://bucket/d/a.txt"])
def test_a_server_that_is_not_s3_is_named(store, url):
    store.fault = lambda seen: (200, {}, b"<html>Sign in</html>")
    assert "check AWS_ENDPOINT_URL" in refusal(url)


def test_a_listing_that_fails_midway_gives_no_files(store):
    store.fault = lambda seen: 500 if "continuation-token" in seen.query else None
    assert "keeps failing" in refusal("s3://bucket/d/")


def test_urls_that_lead_nowhere_are_refused_by_name(store, monkeypatch):
    for url, cause in {
        "s3://bucket/d/z.txt": "no such object",
        "s3://bucket/z/": "no object under this prefix",
        "s3://bucket/d/*.csv": "nothing matches",
        "s3://no bucket/z": "no bucket can have this name",
        f"hf://{REPOSITORY}/z": "no such object",
        "hf://datasets/owner": "names no repository",
        f"{store.url}/bucket/d/": "can't be listed",
    }.items():
        assert cause in refusal(url)
    with closed_endpoint() as endpoint:
        assert "can't be reached" in refusal(f"{endpoint}/a.txt")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "AWS settings" in refusal("s3://bucket/d/a.txt")


def test_the_hub_is_read_at_the_commit_that_was_listed(store):
    (source,) = find([f"hf://{REPOSITORY}@refs/convert/parquet/d/a.txt"]).sources
    store.files["d/a.txt"] = b"new new"
    assert [fetch(source, 0, 3), fetch(source, 3, 7)] == [b"ant", b" ant"]
    assert source.name == f"hf://{REPOSITORY}@refs/convert/parquet/d/a.txt"
    assert store.requests[0].headers["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize("root", ["hf", "hf bucket"], indirect=True)
def test_the_hub_is_asked_for_one_link_to_a_file_and_another_when_that_expires(store, root, monkeypatch):
    def resolves():
        return sum("/resolve/" in seen.path for seen in store.requests)

    monkeypatch.setattr(read_ahead, "LONGEST_RANGE", 100_000)
    store.files["big/a.txt"] = b"ant " * 500_000
    assert counts(f"{root}/big/", maps=3) == {"ant": 500_000} and resolves() == 1
    (source,) = find([f"{root}/d/a.txt"]).sources
    store.fault = lambda seen: 403 if "/cdn/" in seen.path and resolves() == 2 else None
    assert fetch(source, 0, 3) == b"ant" and resolves() == 3


def test_a_bucket_on_the_hub_is_read_as_it_is_now_and_at_one_version(store):
    assert counts(url := f"hf://{HUB_BUCKET}/d/a.txt") == {"ant": 2}
    store.files["d/a.txt"] = b"new new"
    assert counts(url) == {"new": 2}
    (source,) = find([f"hf://{HUB_BUCKET}/d2/"]).sources
    store.files["d2/g.txt"] = b"yak"
    with pytest.raises(Unreadable, match="changed"):
        fetch(source, 0, 3)


def test_a_range_may_come_in_parts(store, root):
    store.longest = 3
    assert counts(f"{root}/d/a.txt") == {"ant": 2}


def test_two_versions_under_one_weak_tag_are_not_mixed(store, monkeypatch):
    def fault(seen):
        store.files["a.txt"] = (b"old " if len(store.requests) < 4 else b"new ") * 200_000

    monkeypatch.setattr(read_ahead, "LONGEST_RANGE", 100_000)
    store.fault, store.headers = fault, {"ETag": 'W/"same"'}
    assert counts(f"{store.url}/bucket/a.txt") == {"old": 200_000}


def test_a_web_server_gets_ten_requests_at_once_and_few_after_it_blocks_them(store):
    def fault(seen):
        threads.add(threading.current_thread())  # the server has one for each connection
        return 403 if is_blocked else None

    store.files |= {f"{number}.txt": b"ant" for number in range(200)}
    given = [f"{store.url}/bucket/{number}.txt" for number in range(200)]
    store.fault, store.delay, threads, is_blocked = fault, 0.005, set(), False
    assert len(find(given).sources) == 200 and len(threads) <= 10
    store.requests, is_blocked = [], True
    refusals = find(given).refusals
    assert len(refusals) == 200 and len(store.requests) < 70
    assert all("may be limiting requests" in reason for _, reason in refusals)


def test_an_archived_object_is_named_as_one(store):
    store.fault = lambda seen: s3_error(403, "InvalidObjectState") if seen.path.endswith("g.txt") else None
    assert "restore it" in refusal("s3://bucket/d2/g.txt")
    with pytest.raises(InputRefused, match="restore it"):
        counts("s3://bucket/d2/", "s3://bucket/d/a.txt")


def test_a_bucket_that_charges_its_readers_is_paid_only_if_the_user_agrees(store, monkeypatch):
    store.fault = lambda seen: None if "x-amz-request-payer" in seen.headers else s3_error(403, "AccessDenied")
    monkeypatch.setenv(*re.search(r"(AWS_REQUEST_PAYER)=(\w+)", refusal("s3://bucket/d2/")).groups())
    assert counts("s3://bucket/d2/") == {"gnu": 1}


def test_without_the_right_to_list_a_new_output_is_written_and_a_hidden_one_is_kept(store):
    def fault(seen):
        name = seen.path.removeprefix("/bucket/")
        is_denied = seen.method != "PUT" and (name not in store.files or name == "hidden.tsv")
        return s3_error(403, "AccessDenied") if is_denied else None

    store.fault, store.files["hidden.tsv"] = fault, b"theirs"
    counts("s3://bucket/d/a.txt", output="s3://bucket/new.tsv")
    with pytest.raises(cluster.ClusterError, match="it exists, and these credentials may not read it"):
        counts("s3://bucket/d/a.txt", output="s3://bucket/hidden.tsv")
    assert (store.files["new.tsv"], store.files["hidden.tsv"]) == (b"ant\t2\n", b"theirs")
    store.fault = lambda seen: s3_error(403, "InvalidAccessKeyId")
    with pytest.raises(UsageError, match="InvalidAccessKeyId"):
        counts(write(Path("a.txt"), "ant"), output="s3://bucket/other.tsv")


def test_an_upload_asks_for_no_checksum_and_its_size_is_checked(store):
    counts("s3://bucket/d/a.txt", output="s3://bucket/out.tsv")
    (put,) = (seen for seen in store.requests if seen.method == "PUT")
    assert not any("checksum" in name.lower() for name in put.headers)  # over TLS, it would go into the body's framing
    store.fault = lambda seen: (200,) if seen.method == "PUT" else None  # and the earlier bytes stay
    with pytest.raises(cluster.ClusterError, match="its store kept 6 bytes"):
        counts("s3://bucket/d/", output="s3://bucket/out.tsv")


PAGE = "<html><body><p>caf\u00e9</p></body></html>"


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(
    ("name", "media", "content", "options"),
    [
        ("page.php", "text/html", PAGE.encode(), {}),
        ("page", "Text/HTML; charset=ISO-8859-1", PAGE.encode("cp1252"), {}),
        ("page.html", "text/html; charset=utf-8", f"<meta charset=koi8-r>{PAGE}".encode(), {}),
        ("a.txt", 'text/plain; charset="windows-1252"', b"caf\xe9", {}),
        ("a.txt", "text/plain; charset=koi8-r", b"caf\xe9", {"encoding": "cp1252"}),
        ("a.txt", "text/csv; charset=binary", "caf\u00e9".encode(), {}),
        ("export", "text/csv", "id,text\n1,caf\u00e9\n".encode(), {}),
        ("a.txt", "text/html", PAGE.encode(), {"format": "html"}),
    ],
)
def test_a_content_type_gives_the_format_and_the_encoding(store, ranges, name, media, content, options):
    store.files[name], store.headers, store.ranges = content, {"Content-Type": media}, ranges
    assert counts(f"{store.url}/bucket/{name}", **options) == {"caf\u00e9": 1}


def test_a_stored_result_reads_a_page_again_as_it_was_counted(store):
    store.files["page.php"], store.headers = PAGE.encode(), {"Content-Type": "text/html"}
    counts(f"{store.url}/bucket/page.php", name="page")
    assert cluster.corpus("page").stats(local=True)["words"].to_pylist() == [1]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", ["d/a.txt", "d/sub/c.txt.gz"])
def test_a_page_that_is_sent_for_another_kind_of_file_is_refused(store, ranges, name):
    expected = counts(url := f"{store.url}/bucket/{name}")
    store.headers, store.ranges = {"Content-Type": "text/html; charset=utf-8"}, ranges
    advised = re.search(r"login page.*format='(\S+)'", refusal(url))[1]
    assert counts(url, format=advised) == expected
    with pytest.raises(UsageError, match="login page"):
        counts("s3://bucket/d", stopwords=url)


def test_public_data_needs_no_credentials(store, root, monkeypatch, tmp_path):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN":
        monkeypatch.delenv(name)
    monkeypatch.setattr("huggingface_hub.get_token", lambda: None)  # the user may have one in a file
    store.fault = lambda seen: 403 if "Authorization" in seen.headers else None
    assert counts(f"{root}/d/a.txt") == {"ant": 2}


def test_parquet_fetches_only_the_columns_in_use(store, root):
    chance = random.Random(0)
    texts = [f"owl {chance.randbytes(100).hex()}" for _ in range(3000)]
    table = pa.table({"a": [chance.randbytes(1000) for _ in texts], "text": texts})
    pq.write_table(table.append_column("b", table["a"]), content := io.BytesIO(), row_group_size=500)
    store.files["t.parquet"] = content.getvalue()
    assert counts(f"{root}/t.parquet", maps=2) == Counter(" ".join(texts).split())
    assert sum(store.sent) < 1_000_000 < len(content.getvalue()) / 6


def test_ranges_are_fetched_ahead_once_each_and_few_are_held(store, monkeypatch):
    for name, size in {"LONGEST_RANGE": 10_000, "AHEAD": 50_000, "HELD": 100_000}.items():
        monkeypatch.setattr(read_ahead, name, size)
    content = store.files["big"] = random.Random(0).randbytes(500_000)
    (source,) = find(["s3://bucket/big"]).sources
    ahead = read_ahead.ReadAhead([Piece(source, 0, source.size)])
    file = read_ahead.RemoteFile(source, ahead)
    assert file.read_at(0, 1) == content[:1] and len(ahead._held) == 5
    assert b"".join(file.read_at(at, 25_000) for at in range(0, 500_000, 25_000)) == content
    assert sum(store.sent[1:]) == len(content) and len(ahead._held) == 10


def test_a_compressed_list_with_a_base_url_and_stop_words(store):
    store.files |= {"paths.gz": gzip.compress(b"d/a.txt\nd/sub/c.txt.gz\ns3://bucket/d2\n"), "stop.txt": b"cow"}
    options = {"files_from": "s3://bucket/paths.gz", "stopwords": f"{store.url}/bucket/stop.txt"}
    assert counts(**options, base_url=f"{store.url}/bucket/") == {"ant": 2, "gnu": 1}
    for wrong in {"files_from": "s3://bucket/z"}, {"stopwords": "s3://bucket/z"}, {"base_url": "s3://bucket"}:
        with pytest.raises(UsageError, match=r"no such object|takes the URL"):
            counts("s3://bucket/d", **wrong)


def test_a_listed_name_may_hold_what_ends_a_url(store, root):
    store.files |= {"p": b"wrong", "p#1.txt": b"hen", "p?.txt": b"hen"}
    assert counts(files_from=write(Path("list"), "p#1.txt\np?.txt"), base_url=root) == {"hen": 2}


def test_a_server_without_ranges_is_downloaded_whole(store):
    store.ranges, calls = False, numbers()
    store.fault = lambda seen: "cut" if next(calls) == 1 else None
    assert counts(f"{store.url}/bucket/d/sub/c.txt.gz") == {"cow": 1}


@pytest.mark.parametrize("cuts", [[], [1], [2], [1, 3], [2, 3]])
def test_a_dropped_download_of_no_stated_length_is_not_taken_for_whole(store, cuts):
    store.ranges, store.lengths, calls = False, False, numbers()
    store.fault = lambda seen: "cut" if next(calls) in cuts else None
    assert counts(f"{store.url}/bucket/d/a.txt") == {"ant": 2}


def test_answers_that_end_alike_do_not_outweigh_a_stated_length(store):
    def fault(seen):
        store.lengths = (call := next(calls)) == 0
        return "cut" if call in (1, 2) else None

    store.ranges, store.fault, calls = False, fault, numbers()
    assert counts(f"{store.url}/bucket/d/a.txt") == {"ant": 2}


@pytest.mark.parametrize("root", ["hf", "web"], indirect=True)
def test_a_small_file_may_be_sent_whole_in_place_of_a_range(store, root):
    (source,) = find([f"{root}/d/a.txt"]).sources
    store.ranges = False
    assert fetch(source, 3, 6) == b" an"


def test_a_store_that_has_answered_is_given_time_to_come_back_but_only_once(monkeypatch):
    def tries():
        def refused():
            raise base.RequestFailed("refused", connected=False)

        pauses.clear()
        with pytest.raises(Unreadable, match="can't be reached"):
            base.retrying("s3://bucket/a", refused)
        return len(pauses) + 1

    monkeypatch.setattr(base, "_tries_to_connect", {})
    monkeypatch.setattr(base, "time", SimpleNamespace(sleep=(pauses := []).append))
    assert [tries(), tries()] == [3, 1]
    base.retrying("s3://bucket/b", list)
    assert [tries(), tries()] == [9, 1]


def test_urls_that_differ_only_in_their_queries_are_two_files(store):
    assert counts(f"{store.url}/get?file=d/a.txt", f"{store.url}/get?file=d2/g.txt") == {"ant": 2, "gnu": 1}


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("submit http://me:SECRET@HOST/bucket/z.txt?sig=SECRET --local", 1, "/bucket/z.txt: no such object"),
        ("submit http://me:a/SECRET@HOST/z.txt --local", 2, "no valid host"),
        ("submit s3://key:a/SECRET@bucket/d --local", 2, "can't hold a key"),
        ("submit s3://bucket/d?X-Amz-Signature=SECRET --local", 2, "can't hold a key"),
        ("submit ftp://me:SECRET@HOST/d --local", 2, "no known kind of URL"),
        *(
            (f"submit s3://bucket/d --local {option} s3a://key:SECRET@bucket/{name}", 2, "no known kind of URL")
            for option, name in [("-o", "out/"), ("-o", "out.tsv"), ("--stopwords", "z"), ("--files-from", "z")]
        ),
        ("submit s3://bucket/d --local -o http://HOST/a.tsv?sig=SECRET", 2, "web server"),
        ("submit s3://bucket/d --local --stopwords http://HOST/z?sig=SECRET", 2, "no such object"),
        ("submit --local --files-from http://HOST/z?sig=SECRET", 2, "no such object"),
        ("submit s3://bucket/d --local --as http://HOST/z?sig=SECRET=text", 2, "without its login and query"),
        ("submit s3://bucket/d --local --encoding http://me:SECRET@HOST/z=cp1252", 2, "without its login and query"),
        ("submit s3://bucket/d --local -o s3://bucket/d2", 2, "it is a folder"),
        ("submit s3://bucket/d --local -o s3://bucket", 2, "it is a folder"),
        ("watch http://HOST/d?sig=SECRET --name n", 2, "can't be watched"),
    ],
)
def test_no_message_holds_a_credential(store, capsys, arguments, status, cause):
    assert run(arguments.replace("HOST", store.url.removeprefix("http://")).split()) == status
    assert cause in (message := capsys.readouterr().err) and "SECRET" not in message


def test_another_process_can_not_open_a_signed_url(store, monkeypatch):
    (source,) = find([f"{store.url}/bucket/d/a.txt?sig=1"]).sources
    monkeypatch.setattr(urls, "_revealed", {})
    with pytest.raises(Unreadable, match="submit it again"):
        open_source(source).read_at(0, 1)


@pytest.mark.parametrize(
    ("scheme", "library", "extra"),
    [("s3", "s3transfer", "s3"), ("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure")],
)
def test_a_missing_extra_is_named_with_its_install_line(store, monkeypatch, scheme, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    remote._module.cache_clear()
    with pytest.raises(UsageError, match=rf"pip install 'cluster-count\[{extra}\]'"):
        counts(f"{scheme}://bucket/d")


class ClientAuthenticationError(Exception):
    """As Azure's library raises when it finds no credentials."""


class Versioned(MemoryFileSystem):
    """As much of adlfs as reading needs. Azure's library unpacks a blob whose encoding is gzip, unless told not to."""

    loop = property(lambda self: fsspec.asyn.get_loop())
    service_client = property(lambda self: self)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("az://"))

    def info(self, path):
        details = super().info(path)
        return details | {"etag": str(hash(self.cat_file(path))) if details["type"] == "file" else ""}

    def find(self, path, detail):
        return {name: self.info(name) for name in self.store if name.startswith(f"{self._strip_protocol(path)}/")}

    def get_blob_client(self, container, name):
        async def download_blob(offset, length, decompress=True):
            data = self.cat_file(f"{container}/{name}", offset, offset + length)
            unpacked = gzip.decompress(data) if decompress and name.endswith(".gz") else data
            return SimpleNamespace(readall=AsyncMock(return_value=unpacked))

        return nullcontext(SimpleNamespace(download_blob=download_blob))


def test_a_store_behind_fsspec_is_read_anonymously_and_at_one_version(store, monkeypatch):
    system = Versioned(skip_instance_cache=True)
    system.store, system.pseudo_dirs = {}, [""]
    system.pipe({f"/box/{name}": content for name, content in FILES.items()})

    def url_to_fs(url, use_listings_cache, anon=False):
        if not anon:
            raise ClientAuthenticationError
        return system, url.removeprefix("az://")

    monkeypatch.setattr(fsspec, "url_to_fs", url_to_fs)
    monkeypatch.setattr(remote, "_module", lambda scheme: libraries)
    monkeypatch.setattr(libraries, "_public", set())
    assert counts("az://box/d/sub", "az://box/d*/g.txt") == {"cow": 1, "emu": 1, "gnu": 1}
    assert "no such object" in refusal("az://box/z")
    (source,) = find(["az://box/d/a.txt"]).sources
    system.pipe("/box/d/a.txt", b"new new")
    with pytest.raises(Unreadable, match="changed"):
        open_source(source).read_at(0, 1)


def test_ranges_that_were_expected_earlier_hide_no_part_of_a_later_one(monkeypatch):
    """Parquet's reader expects a condition's column first, and then that with the columns around it."""
    asked = []
    monkeypatch.setattr(read_ahead.store, "read", lambda url, a, b, stamp: asked.append((a, b)) or bytes(b - a))
    file = read_ahead.RemoteFile(Source("a", "s3://b/a", 10**7, ()))
    file.expect([(100, 200)])
    file.expect([(0, 1000)])
    assert (file.read_at(500, 10), asked) == (bytes(10), [(0, 1000)])
