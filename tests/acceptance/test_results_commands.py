import json
import resource
import signal

import pyarrow.parquet as pq
import pytest

import cluster
from tests.support.harness import until
from tests.support.watching import configure, write


@pytest.fixture
def books(shell, monkeypatch):
    monkeypatch.chdir(shell.folder)
    write("data/a/one.txt", "the owl and the fox")
    write("data/a/two.txt", "the end")
    write("data/c.txt", "Owl")
    write("data/tab\t.txt", "fox fox")
    cluster.count("data", by="file", name="books", local=True)


@pytest.mark.quick
def test_a_stored_result_prints_as_the_count_did(shell, server, books):
    server.worker()
    options = ["--by", "file", "--top", "1"]
    counted = shell.run("submit", "data", *options, "--name", "again", "--url", server.url).stdout
    server.kill()
    assert shell.run("show", "again", *options).stdout == counted
    assert shell.run("show", "again").stdout == "fox\t3\nthe\t3\nowl\t2\nand\t1\nend\t1\n"
    assert shell.run("show", "again:data/a", "again:data/a/one.txt", "again:data/c.txt", "--totals").stdout == "8\n"
    write("stop.txt", "THE\n")
    shell.run("show", "again:data/a/two.txt", "--stopwords", "stop.txt", "-o", "out.tsv")
    assert (shell.folder / "out.tsv").read_text() == "end\t1\n"


def test_the_tree_of_the_empty_group_is_that_group_alone(shell, books):
    write("said.jsonl", '{"text": "a b", "who": "x"}\n{"text": "c"}\n')
    cluster.count("said.jsonl", by="who", name="said", local=True)
    assert [shell.run("tree", part).stdout for part in ("said", "said:")] == ["\t1\nx\t2\n", "\t1\n"]


def test_listing_the_tree_a_sum_and_removal(shell, books):
    assert shell.run("tree", "books:data", "--depth", "1").stdout == "data/a/\t7\ndata/c.txt\t1\ndata/tab\\t.txt\t2\n"
    assert "--replace" in shell.run("sum", "books", "books", status=2).stderr
    shell.run("sum", "part", "books:data/a")
    assert shell.run("results", "part", "--files").stdout.split()[3::4] == [
        "data/a/one.txt-arity1",
        "data/a/two.txt-arity1",
    ]
    configure("[counters.books]")
    said = shell.run("rm", "other", "books", status=1).stderr
    assert "no result is named other" in said
    assert "the pipeline would count books again" in said
    (listed,) = json.loads(shell.run("results", "--json").stdout)
    assert (listed["name"], listed["state"], listed["files"], listed["tokens"]) == ("part", "ready", 2, 7)
    assert pq.read_table(listed["ranking"]).to_pylist()[0] == {"key": "the", "count": 3}


def test_a_replace_that_is_killed_leaves_the_old_result_and_frees_a_waiting_sum(shell, server, books):
    before = cluster.result("books").table()
    replacing = shell.cluster("submit", "data/a", "--name", "books", "--replace", "--url", server.url)  # no worker
    until(lambda: cluster.list_results()[0].state == "counting")
    assert shell.run("results").stdout.splitlines()[1].startswith("*books ")
    summing = shell.cluster("sum", "all", "books")
    until(lambda: "waiting" in summing.err.read_text())
    replacing.send_signal(signal.SIGKILL)
    shell.finish(summing)
    assert cluster.result("books").table() == cluster.result("all").table() == before


def test_a_write_that_finds_no_room_leaves_the_old_result(shell, books):
    before = cluster.result("books").catalogue

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))

    process = shell.cluster("sum", "books", "books:data/a", "--replace", preexec_fn=limit_files)
    assert shell.finish(process, 1).stderr.startswith("error: can't store books: File too large; make room")
    assert cluster.result("books").catalogue == before


def test_every_command_says_that_a_result_lacks_a_refused_file(shell, books):
    (shell.folder / "data/a/bad.txt").write_bytes(b"caf\xe9")
    with pytest.raises(cluster.InputRefused):
        cluster.count("data", by="file", name="most", local=True)
    for command in (["show", "most"], ["tree", "most:data/a"], ["sum", "all", "books", "most"]):
        assert "refused and not counted: data/a/bad.txt; " in shell.run(*command).stderr
    assert "refused" not in shell.run("show", "most:data/c.txt").stderr
    states = [line.rpartition("  ")[2] for line in shell.run("results").stdout.splitlines()[1:]]
    assert states == ["ready, 1 file refused", "ready", "ready, 1 file refused"]
    (listed,) = json.loads(shell.run("results", "most", "--refused", "--json").stdout)
    assert (listed["path"], listed["reason"][:23]) == ("data/a/bad.txt", "line 1: not valid UTF-8")


@pytest.mark.parametrize("wordless", [{}, {"data/dots": "...", "data/empty": ""}])
def test_binary_files_are_no_part_of_a_result(books, wordless):
    before = cluster.result("books").catalogue
    for path, text in {"data/a/picture.png": "\0 pixels", **wordless}.items():
        write(path, text)
    for by in (None, "file"):
        cluster.count("data", by=by, name="books", replace=True, local=True)
        after = cluster.result("books").catalogue
        assert after.files - before.files == len(wordless)
        assert after.input_bytes - before.input_bytes == len("".join(wordless.values()))
    assert [table.path for table in cluster.file_tables("books") if not table.tokens] == list(wordless)
