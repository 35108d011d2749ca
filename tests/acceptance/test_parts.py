"""Output folders, with real workers."""

import os
from collections import Counter

import fsspec
import pyarrow.parquet as pq
import pytest

import cluster
from tests.support.harness import until
from tests.support.stores import environment, moto_server

WORDS = [f"w{number * number % 211}" for number in range(3000)]


@pytest.fixture
def detach(shell, server):
    (shell.folder / "a.txt").write_text(" ".join(WORDS))
    return lambda *more: shell.run("submit", "a.txt", "-r", 3, "--detach", *more, "--url", server.url).stdout.strip()


def assert_whole(folder, parts):
    assert sorted(name[:5] for name in os.listdir(folder)) == ["_SUCC", *["part-"] * parts]
    assert sorted(zip(*pq.read_table(folder).to_pydict().values(), strict=True)) == sorted(Counter(WORDS).items())


def test_reducers_write_while_nobody_waits_and_wait_writes_for_those_that_could_not(shell, server, detach):
    out, away = shell.folder / "out", shell.folder / "away"
    first, second = detach("-o", "out/"), detach("-o", "hidden/")
    (shell.folder / "hidden").rename(away)
    server.worker()
    until(lambda: not server.redis.scard("cluster:1:running"))
    assert len(list(out.glob(".*/*"))) == 3 + 1
    assert not list(out.glob("[!.]*"))
    away.rename(shell.folder / "hidden")
    for job, folder in ((first, out), (second, shell.folder / "hidden")):
        assert shell.run("wait", job, "--url", server.url).stdout == ""
        assert_whole(folder, 3)
    assert server.leftovers() == []


def test_wait_may_name_another_place_and_cancel_removes_the_drafts(shell, server, detach):
    server.worker()
    shell.run("wait", detach("-o", "first/"), "-o", "second/", "--name", "kept", "--url", server.url)
    assert_whole(shell.folder / "second", 1)
    shell.run("cancel", detach("-o", "first/"), "--url", server.url)
    assert os.listdir(shell.folder / "first") == []
    shell.run("show", "kept", "-o", "first/")
    assert_whole(shell.folder / "first", 1)


def test_parts_in_a_bucket_replace_the_earlier_ones(monkeypatch):
    with moto_server() as endpoint:
        for name, value in environment(endpoint).items():
            monkeypatch.setenv(name, value)
        files = fsspec.filesystem("s3", use_listings_cache=False)
        try:
            with pytest.raises(cluster.UsageError, match="no such bucket"):
                cluster.count(__file__, output="s3://parts/out/", local=True)
            files.mkdir("parts")
            files.pipe_file("parts/a.txt", " ".join(WORDS).encode())
            for reducers in (3, 2):
                table = cluster.count(
                    "s3://parts/", exclude="out", output="s3://parts/out/", reducers=reducers, local=True
                )
                assert dict(zip(*table.to_pydict().values(), strict=True)) == Counter(WORDS)
            assert [name[:15] for name in files.find("parts/out")] == ["parts/out/_SUCC", *["parts/out/part-"] * 2]
            files.rm("parts", recursive=True)  # moto's servers share their objects
        finally:
            files.clear_instance_cache()
