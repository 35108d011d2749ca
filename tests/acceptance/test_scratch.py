"""Counts and graphs whose partial results outgrow the server."""

import os
import random
import resource
import shutil
import signal

import boto3
import pytest

from cluster.broker.scratch import MARKER
from cluster.graph import Graph
from cluster.options import Rule
from tests.support.harness import BIN, signal_tree, until
from tests.support.scenes import Hold, answer, latest_job
from tests.support.stores import KEY, SECRET

COUNT = ["submit", "d", "--ngram", "5", "-m", "3", "-r", "2"]


@pytest.fixture
def expected(shell):
    """The ranking of a text whose shuffle takes 10 MB."""
    draw = random.Random(5)
    (shell.folder / "d").mkdir()
    (shell.folder / "d" / "a.txt").write_text(" ".join(draw.randbytes(50).hex() for _ in range(20_000)))
    return answer(shell.folder / "d", Rule(window=5))


@pytest.fixture
def scratch(shell, server):
    """A folder that holds a file of the user's, beside a server that is too small."""
    server.redis.config_set("maxmemory", "8mb")
    (shell.folder / "s").mkdir()
    (shell.folder / "s" / "theirs").touch()
    return shell.folder / "s"


def submit(shell, server):
    return shell.cluster(*COUNT, "--url", server.url, "--scratch", "s")


def outputs(scratch):
    return [path for path in scratch.glob(".cluster-scratch-*/*") if path.name != MARKER]


def test_the_private_server_has_a_scratch_on_disk(shell, home, expected):
    shell.run("up", "-w", "1", "--server-memory", "8M")
    done = shell.run(*COUNT)
    assert done.stdout == expected
    assert "passes" not in done.stderr
    assert os.listdir(home / "scratch") == []


@pytest.mark.parametrize("damage", ["overwritten", "emptied"])
def test_damaged_files_are_made_again(shell, server, scratch, expected, damage):
    hold = Hold(shell, "reduce starting")
    server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    assert len(outputs(scratch)) == 3
    if damage == "emptied":
        shutil.rmtree(outputs(scratch)[0].parent)
    for path in outputs(scratch):
        with path.open("r+b") as file:
            os.pwrite(file.fileno(), b"zz", 500_000)
    hold.release()
    assert shell.finish(job).stdout == expected
    assert latest_job(shell, "--url", server.url)["stages"][0]["attempts"] == 6
    until(lambda: os.listdir(scratch), ["theirs"])
    until(server.leftovers, [])


def test_a_damaged_result_is_made_again_before_a_row_is_printed(shell, server, scratch, expected):
    server.worker()
    job = shell.run(*COUNT, "--url", server.url, "--scratch", "s", "--detach").stdout.strip()
    until(lambda: latest_job(shell, "--url", server.url)["state"], "done")
    until(lambda: len(outputs(scratch)), 2)  # the maps' files have gone
    for path in outputs(scratch):
        with path.open("r+b") as file:
            os.pwrite(file.fileno(), b"zz", 3_000_000)
    assert shell.run("wait", job, "--url", server.url).stdout == expected
    until(lambda: os.listdir(scratch), ["theirs"])


def test_a_bucket_serves_as_the_scratch(shell, server, scratch, expected, bucket):
    def keys():
        return [each["Key"] for each in s3.list_objects_v2(Bucket=name)["Contents"] if MARKER not in each["Key"]]

    s3, name, hold = boto3.Session().client("s3"), bucket.removeprefix("s3://"), Hold(shell, "reduce starting")
    s3.put_object(Bucket=name, Key="sa/theirs")
    server.worker(env=hold.env)
    job = shell.cluster(*COUNT, "--url", server.url, "--scratch", f"{bucket}/s[a]")
    hold.reached()
    lost, shortened, _, _ = keys()
    s3.delete_object(Bucket=name, Key=lost)
    s3.put_object(Bucket=name, Key=shortened, Body=b"short")
    server.redis.config_set("rdbcompression", "no")
    held = b"".join(filter(None, map(server.redis.dump, server.redis.keys())))
    assert [word.encode() in held for word in (bucket, KEY, SECRET)] == [True, False, False]
    hold.release()
    assert shell.finish(job).stdout == expected
    assert latest_job(shell, "--url", server.url)["stages"][0]["attempts"] == 5
    assert [each["Key"] for each in s3.list_objects_v2(Bucket=name)["Contents"]] == ["sa/theirs"]
    assert "no such bucket" in shell.run(*COUNT, "--url", server.url, "--scratch", "s3://absent", status=1).stderr


def test_a_killed_job_keeps_its_files_until_its_server_has_lost_it(shell, home, server, scratch, expected):
    hold = Hold(shell, "reduce starting")
    worker = server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    for process in (job, worker):
        signal_tree(process, signal.SIGKILL)
    shell.status("--url", server.url)
    assert len(outputs(scratch)) == 3
    server.redis.flushall()
    shell.status("--url", server.url)
    assert (os.listdir(scratch), os.listdir(home / "scratch")) == (["theirs"], [])


def test_a_full_scratch_fails_the_job_and_is_emptied(shell, server, scratch, expected):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    shell.start(BIN / "cluster", "worker", "--url", server.url, preexec_fn=limit)
    assert f"the scratch {scratch} is full" in shell.finish(submit(shell, server), status=1).stderr
    until(lambda: os.listdir(scratch), ["theirs"])


def test_a_worker_that_sees_another_folder_at_the_path_fails_the_job(shell, server, scratch, expected):
    hold = Hold(shell, "other host")
    job = submit(shell, server)
    until(lambda: list(scratch.glob(f"*/{MARKER}")))[0].unlink()
    server.worker(env=hold.env)
    assert "does not see the job's files" in shell.finish(job, status=1).stderr
    shell.run("cancel", latest_job(shell, "--url", server.url)["id"], "--url", server.url)
    assert os.listdir(scratch) == ["theirs"]


def test_a_worker_that_joins_and_cannot_reach_the_default_scratch_causes_passes(shell, home, expected):
    here, elsewhere = Hold(shell, "reduce starting"), Hold(shell, "other host")
    shell.run("up", "-w", "0", "--server-memory", "12M")
    job = shell.cluster(*COUNT)
    first = shell.cluster("worker", env=here.env)
    here.reached()
    until(lambda: outputs(next((home / "scratch").iterdir())))
    shutil.rmtree(next(home.glob("scratch/*/.cluster-scratch-*")))
    first.terminate()
    shell.cluster("worker", env=elsewhere.env)
    done = shell.finish(job)
    assert done.stdout == expected
    assert "passes" in done.stderr
    assert os.listdir(home / "scratch") == []


def test_a_graph_may_outgrow_the_server(server, scratch):
    server.worker()
    graph = Graph.input("rows").map(lambda _: ({"noise": random.Random(n).randbytes(10_000)} for n in range(1500)))
    found = graph.sort("noise").run({"rows": [{}]}, url=server.url, scratch=scratch)
    assert [record["noise"] for record in found] == sorted(random.Random(n).randbytes(10_000) for n in range(1500))
    until(lambda: os.listdir(scratch), ["theirs"])


@pytest.mark.parametrize(
    ("place", "status", "cause"),
    [
        ("s3://key:secret@bucket", 2, "no password"),
        ("d/a.txt", 1, "Not a directory"),
    ],
)
def test_a_scratch_of_no_use_is_refused_at_once(shell, server, expected, place, status, cause):
    refusal = shell.run(*COUNT, "--url", server.url, "--scratch", place, status=status).stderr
    assert cause in refusal
    assert "secret" not in refusal
