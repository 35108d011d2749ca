"""Output folders, with real workers."""

import os
from collections import Counter

import pyarrow.parquet as pq
import pytest

from tests.support.harness import until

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
