"""Output folders, with real workers."""

import os
from collections import Counter

import boto3
import pyarrow.parquet as pq
import pytest

import cluster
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


def test_parts_in_a_bucket_replace_the_earlier_ones_and_nothing_else(bucket):
    def count(reducers=1):
        return cluster.count(f"{bucket}/a.txt", output=f"{bucket}/[o]ut/", reducers=reducers, local=True)

    with pytest.raises(cluster.UsageError, match="no such bucket"):
        cluster.count(__file__, output="s3://absent/out/", local=True)
    files = boto3.Session().resource("s3").Bucket(bucket.removeprefix("s3://"))
    files.put_object(Key="a.txt", Body=" ".join(WORDS).encode())
    files.put_object(Key="[o]ut/")
    for reducers in (3, 2):
        assert dict(zip(*count(reducers).to_pydict().values(), strict=True)) == Counter(WORDS)
    names = [each.key for each in files.objects.all()]
    assert [name[:11] for name in names] == ["[o]ut/", "[o]ut/_SUCC", *["[o]ut/part-"] * 2, "a.txt"]
    files.put_object(Key=names[2], Body=b"the user's")
    with pytest.raises(cluster.UsageError, match="which it may not replace"):
        count()
    assert [each.key for each in files.objects.all()] == names
