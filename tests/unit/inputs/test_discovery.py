import gzip
import io
import os
import socket
import threading
from contextlib import closing
from pathlib import Path

import pytest

from cluster.errors import Refusal, Unreadable, UsageError
from cluster.inputs.discovery.preview import describe
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems.growing import allow_growth, open_here, unchecked
from cluster.inputs.filesystems.local import open_shared
from cluster.inputs.report import summarize, unabridged
from cluster.jobs.search import Search
from cluster.options import Reading
from cluster.runtime.spools import Spool
from tests.support.reading import json_lines, texts_of, write


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        write(Path(name), "otter")


def names(*paths, **options):
    return [source.name for source in find(paths, **options).sources]


def test_a_folder_gives_its_files_in_a_stable_order_named_as_reached(tmp_path):
    make("zoo/b/two", "zoo/z", "zoo/a/one", "zoo/c")
    assert names("./zoo//") == ["zoo/c", "zoo/z", "zoo/a/one", "zoo/b/two"]
    assert names(".")[0] == "zoo/c"
    assert find(["zoo"]).sources[0].path == str(tmp_path / "zoo/c")


def test_relative_paths_can_start_elsewhere():
    make("far/zoo/a.txt")
    for path in "zoo", "zoo/*.txt", "**/a.txt":
        (source,) = find([path], base="far").sources
        assert (source.name, source.path) == ("zoo/a.txt", os.path.abspath("far/zoo/a.txt"))


def test_a_search_is_repeated_from_its_own_folder_without_moving_other_threads_there(monkeypatch):
    make("far/zoo/a.txt", "far/ b")
    Path("far/list").write_text("zoo\n b\n")
    search = Search([], files_from="list", folder=os.path.abspath("far"))
    with monkeypatch.context() as patched:
        patched.delattr(os, "chdir")
        found = search.again([], Spool(), Reading())
    assert [source.name for source in found.sources] == ["zoo/a.txt", " b"]


def test_hidden_entries_pipes_and_sockets_are_passed_over():
    make("zoo/a", "zoo/.cache/b", "zoo/.note")
    os.mkfifo("zoo/pipe")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("zoo/socket")
    found = find(["zoo"])
    assert [source.name for source in found.sources] == ["zoo/a"]
    assert dict(found.passed_over) == {
        "zoo/.cache": "hidden",
        "zoo/.note": "hidden",
        "zoo/pipe": "special",
        "zoo/socket": "special",
    }
    assert "socket" in find(["zoo/socket"]).refusals[0].reason


def test_a_hidden_file_is_read_when_named():
    make("zoo/.note")
    found = find(["zoo", "zoo/.note"])
    assert [(source.name, source.named) for source in found.sources] == [("zoo/.note", True)]
    assert not found.passed_over


def test_a_file_reached_many_ways_is_counted_once_by_its_own_name():
    make("zoo/real/a.txt", "outside/b.txt")
    os.symlink("real", "zoo/alias")
    os.symlink("..", "zoo/real/up")
    os.symlink("real/a.txt", "zoo/a-link.txt")
    os.symlink("../outside", "zoo/out")
    os.link("zoo/real/a.txt", "zoo/real/hard.txt")
    assert names("zoo", "zoo/real/a.txt", "zoo/real") == ["zoo/real/a.txt", "zoo/out/b.txt"]
    assert names("zoo/**/*.txt") == ["zoo/real/a.txt", "zoo/out/b.txt"]


def test_a_glob_matches_a_folder_by_the_name_of_its_link_too():
    make("zoo/a/latest/one.txt", "zoo/b/v2/two.txt", "zoo/b/v2/deep/three.txt", "zoo/b/v1/old.txt")
    os.symlink("v2", "zoo/b/latest")
    os.symlink("..", "zoo/b/up")
    assert names("zoo/**/latest/*.txt") == ["zoo/a/latest/one.txt", "zoo/b/latest/two.txt"]
    assert names("zoo/**/latest/**/t*e.txt") == names("**/latest/deep") == ["zoo/b/latest/deep/three.txt"]
    assert len(names("zoo/**e.txt")) == 2 and len(names("zoo/**e.txt", "zoo")) == 4


def test_what_is_missing_is_refused_and_the_rest_is_found():
    make("zoo/a")
    os.symlink("nowhere", "zoo/broken")
    found = find(["gone", "zoo", "zoo/*.md", "", "a\0b"])
    assert [source.name for source in found.sources] == ["zoo/a"]
    assert [refusal.name for refusal in found.refusals] == ["gone", "zoo/broken", "zoo/*.md", "", "a\0b"]


def test_globs_and_names_that_only_look_like_them():
    make("zoo/a.txt", "zoo/b.md", "zoo/deep/er/c.txt", "zoo/take [2].txt", "zoo/take 2.txt")
    assert names("zoo/take [2].txt") == ["zoo/take [2].txt"]
    assert names("zoo/take [1-3].txt") == ["zoo/take 2.txt"]
    assert names("zoo/?.*") == ["zoo/a.txt", "zoo/b.md"]
    assert names("z*/**/?.txt") == ["zoo/a.txt", "zoo/deep/er/c.txt"]
    assert names("**/er") == names("zoo/d*") == ["zoo/deep/er/c.txt"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"include": ["*.txt"]}, ["zoo/A.TXT", "zoo/build/c.txt"]),
        ({"include": ["*.md", "build/*"]}, ["zoo/b.md", "zoo/build/c.txt"]),
        ({"include": ["build/**"]}, ["zoo/build/c.txt"]),
        ({"exclude": ["build/"]}, ["zoo/A.TXT", "zoo/b.md"]),
        ({"include": ["*.txt"], "exclude": ["zoo/**/c.*"]}, ["zoo/A.TXT"]),
        ({"exclude": ["[!A]*.*"]}, ["zoo/A.TXT"]),
    ],
)
def test_filters_apply_to_what_folders_yield(filters, expected):
    make("zoo/A.TXT", "zoo/b.md", "zoo/build/c.txt", "named.rst")
    assert names("zoo", "named.rst", **filters) == [*expected, "named.rst"]


@pytest.mark.parametrize(
    "content",
    [
        "a.txt\nbé c.txt",
        "\ufeffa.txt\r\n\r\n  \r\nbé c.txt \r\n",
        '"a.txt"\r"bé c.txt"\r',
        "a.txt\0bé c.txt\0",
        "a.txt\r\nbé c.txt\r\n".encode("utf-16"),
    ],
)
def test_list_files_as_people_save_them(content):
    make("a.txt", "bé c.txt")
    found = find([], files_from=write(Path("list"), content))
    assert ([source.name for source in found.sources], found.refusals) == (["a.txt", "bé c.txt"], [])


def test_a_missing_list_is_wrong_usage_and_a_missing_entry_is_refused():
    with pytest.raises(UsageError, match="--files-from list"):
        find([], files_from="list")
    assert find([], files_from=write(Path("list"), "gone.txt\n")).refusals[0].name == "gone.txt"


def test_a_name_that_is_not_utf8_is_read_and_spelled_out():
    make(os.fsdecode(b"zoo/caf\xe9.txt"))
    assert texts_of("zoo", by="file").grouped == [("zoo/caf\\xe9.txt", "otter")]


def test_names_that_only_look_like_spelled_out_bytes_stay_apart():
    make(os.fsdecode(b"zoo/\xe9"), r"zoo/\xe9", r"zoo/\x5cxe9", r"zoo/a\x2db")
    assert names("zoo") == [r"zoo/\x5cx5cxe9", r"zoo/\x5cxe9", r"zoo/a\x2db", r"zoo/\xe9"]


def test_our_own_folder_is_passed_over(monkeypatch):
    make("zoo/a", "zoo/home/results/b")
    monkeypatch.setenv("CLUSTER_HOME", "zoo/home")
    assert names("zoo") == names("zoo/*") == ["zoo/a"]
    assert find(["zoo"]).passed_over == [("zoo/home", "home")]


def test_standard_input_is_spooled_and_its_compression_recognised(tmp_path, monkeypatch):
    piped = gzip.compress(json_lines({"text": "otter"}).encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
    (source,) = find(["-", "-"], spool=lambda: tmp_path).sources
    assert source.name == "-"
    assert texts_of(source.path, format="jsonl").strings == ["otter"]


def test_a_pause_does_not_end_a_standard_input_that_is_non_blocking(tmp_path, monkeypatch):
    reading_end, writing_end = os.pipe()
    os.set_blocking(reading_end, False)
    os.write(writing_end, b"early ")

    def finish():
        with open(writing_end, "wb") as pipe:
            pipe.write(b"late")

    with open(reading_end) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        (writer := threading.Timer(0.1, finish)).start()
        (source,) = find(["-"], spool=lambda: tmp_path).sources
        writer.join()
    assert Path(source.path).read_text() == "early late"


def test_a_named_pipe_is_spooled_under_its_own_ending(tmp_path):
    os.mkfifo("feed.csv")
    with pytest.raises(UsageError, match="pipe"):
        find(["feed.csv"])
    writer = threading.Thread(target=write, args=(Path("feed.csv"), "text\n" + "otter\n" * 300_000))
    writer.start()
    (source,) = find(["feed.csv"], spool=lambda: tmp_path).sources
    writer.join()
    assert texts_of(source.path).words == {"otter": 300_000}


def planned(size=200_000, **options):
    path = write(Path("log"), b"x" * size)
    return path, find([path], **options).sources[0]


def read_start(file):
    with closing(file):
        return file.read_at(0, 5)


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def replace_with_a_twin(path):
    status = path.stat()
    twin = write(Path("twin"), path.read_bytes())
    os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))
    twin.replace(path)


def edit_between_the_samples(path):
    with path.open("r+b") as file:
        file.seek(50_000)
        file.write(b"y")
    os.utime(path, ns=(0, 0))


@pytest.mark.parametrize("already_open", [False, True])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (Path.unlink, "no such file"),
        (lambda path: os.truncate(path, 10), "shrank"),
        (replace_with_a_twin, "replaced"),
        (lambda path: path.write_bytes(b"y" * 300_000), "changed"),
        (edit_between_the_samples, "changed"),
    ],
)
def test_a_file_that_is_no_longer_the_planned_one_is_unreadable(change, reason, already_open):
    path, source = planned()
    file = open_here(source) if already_open else None
    change(path)
    with pytest.raises(Unreadable, match=reason):
        read_start(file or open_here(source))


def test_a_file_that_only_grows_is_read_to_its_planned_size():
    path, source = planned()
    append(path)
    with pytest.raises(Unreadable, match="grew"):
        read_start(open_here(source))
    file = open_here(unchecked(source))
    append(path)
    assert file.read_at(199_998, 100) == b"xx"
    file.close()


def test_growth_is_not_trusted_unless_it_was_allowed_and_on_the_planning_host():
    path, bare = planned(may_grow=False)
    (allowed,) = allow_growth([bare])
    read_start(open_shared(allowed))  # unchanged, as over NFS
    append(path)
    for open_file, source in (open_here, bare), (open_shared, allowed):
        with pytest.raises(Unreadable, match="changed"):
            read_start(open_file(source))


def test_a_dry_run_says_what_would_happen_to_each_entry():
    make("zoo/.hidden", "zoo/new\nline")
    write(Path("zoo/a.jsonl.gz"), gzip.compress(b'{"text": "a"}'))
    write(Path("zoo/b.csv"), "id,body\n1,a\n")
    write(Path("zoo/c.png"), b"\0")
    write(Path("zoo/d.txt"), "é".encode("utf-16"))
    lines = [line.split("\t") for line in describe(find(["zoo", "gone"]), Reading())]
    assert [(verdict, name, detail[:23]) for verdict, name, detail in lines] == [
        ("read", "zoo/a.jsonl.gz", "jsonl, field text, gzip"),
        ("refuse", "zoo/b.csv", "it has no field 'text',"),
        ("pass over", "zoo/c.png", "binary file"),
        ("read", "zoo/d.txt", "text, UTF-16-LE, 4 byte"),
        ("read", "'zoo/new\\nline'", "text, 5 bytes"),
        ("pass over", "zoo/.hidden", "hidden entry"),
        ("refuse", "gone", "no such file or folder;"),
    ]


def test_the_summary_is_short_and_hides_no_cause():
    refusals = [Refusal(f"old{n}.txt", f"line {n}: not UTF-8; use --encoding ./{n}=x") for n in range(2000)]
    refusals.append(Refusal("z.zip", "an archive; unpack it"))
    tallies = {f"binary:{n:04}.png": 1 for n in range(1200)} | {"bad records": 1, "files": 9}
    lines = summarize([(".git", "hidden")], refusals, tallies)
    assert "2,001 files" in lines[0]
    assert "old0.txt" in lines[1]
    assert "1,999 more" in lines[1]
    assert "z.zip" in lines[2]
    assert lines[3:] == [
        "passed over 1 hidden entry: .git",
        "passed over 1,200 binary files: 0000.png, 0001.png, 0002.png and 1,197 more; -v names them all",
        "skipped 1 malformed record",
    ]
    assert len(unabridged([], refusals, tallies)) == 2001 + 1 + 1200
    assert summarize([], [], {"files": 9}) == []
