import os
import re
import signal

import pytest

import cluster
from tests.support.harness import signal_tree, until
from tests.support.scenes import Hold, attempts, latest_job
from tests.support.stores import WebStore, closed_endpoint, environment


def test_a_stock_worker_finishes_a_job_that_outlives_its_submitter(shell, server):
    (shell.folder / "a.txt").write_text("green tea " * 500)
    options = "--phrases", "p.txt", "--overlap", "3", "-m", "2", "--url", server.url
    (shell.folder / "p.txt").write_text("tea green tea and cake\ncoffee\n")
    submitter = shell.cluster("find", "a.txt", *options)
    job = until(lambda: re.search(r"job (\w+) waits", submitter.err.read_text()))[1]
    submitter.kill()
    os.remove(shell.folder / "p.txt")
    server.worker(stock=True)
    done = shell.run("wait", job, "--url", server.url)
    assert done.stdout == "tea green tea and cake\t3\t1\ncoffee\t1\t0\n"
    assert "1 of 2 phrases touched (50.00%)" in done.stderr


def test_workers_find_the_collocates_of_a_word_family(shell, server):
    (shell.folder / "a.txt").write_text("l'eau verte et les eaux du lac " * 300)
    server.worker()
    options = "-e", "eau*", "--collocates", "1", "--language", "fr", "--sort", "key", "-m", "4", "--url", server.url
    done = shell.run("find", "a.txt", *options)
    rows = [line.split("\t")[:3] for line in done.stdout.splitlines()]
    assert rows == [["eau*", key, "300"] for key in ("du", "l'", "les", "verte")]
    assert "600 occurrences of 1 phrase" in done.stderr


@pytest.mark.slow
def test_a_concordance_of_remote_files_survives_a_killed_worker(shell, server):
    records = "".join(f'{{"text": "cup {number} of tea"}}\n' for number in range(1, 301))
    files, hold = {"d/a.jsonl": records.encode(), "p.txt": b"of tea\n"}, Hold(shell, "map written")
    with WebStore(files) as store, closed_endpoint() as nowhere:
        doomed = server.worker(stock=True, env=hold.env | environment(store.url))
        options = "--phrases", "s3://bucket/p.txt", "--context", "1", "-m", "3", "--url", server.url
        job = shell.cluster("find", "s3://bucket/d", *options, env=environment(store.url))
        hold.reached()
        signal_tree(doomed, signal.SIGKILL)
        server.worker(env=environment(nowhere))  # so the submitter relays the bytes
        rows = shell.finish(job).stdout.splitlines()
    assert rows == [f"of tea\ts3://bucket/d/a.jsonl\t{number}\t{number}\tof tea\t" for number in range(1, 301)]
    assert attempts(latest_job(shell, "--url", server.url)) == [4]


def test_a_list_that_the_server_has_no_room_for_is_named(shell, server):
    (shell.folder / "a.txt").write_text("tea")
    server.redis.config_set("maxmemory", "4mb")
    with pytest.raises(cluster.ClusterError, match="no room for this job's 6 MB; raise its maxmemory"):
        cluster.find(shell.folder / "a.txt", ["x" * 6_000_000], url=server.url)
    assert server.leftovers() == []
