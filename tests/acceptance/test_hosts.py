"""Workers on other hosts: they can't see the input, keep another time, or reach the server another way."""

import gzip
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.chaos import hosts, seeds, text
from cluster.graph import Count, Graph
from tests.support.harness import BIN, ROOT, RedisServer, free_port, until

WORDS = [f"w{number * number % 211}" for number in range(30_000)]
TEXT = " ".join(WORDS) + "\n"
HOOKS = os.pathsep.join([str(ROOT / "tests/support/hooks"), str(ROOT)])
SEEDS = [15, 30, 36]  # short ones, with every kind of fault among them


def ranking(counts):
    return "".join(f"{key}\t{count}\n" for key, count in sorted(counts.items(), key=lambda row: (-row[1], row[0])))


@pytest.fixture
def data(shell):
    folder = shell.folder / "data"
    folder.mkdir()
    (folder / "a.txt").write_text(TEXT)
    return folder


@pytest.fixture
def far_worker(shell, server, data):
    """Starts a worker that finds the folder `far`, which is empty at first, where the submitter has `data`."""
    far = shell.folder / "far"
    far.mkdir()
    elsewhere = [*hosts.unshare("--mount"), "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', far, data]
    if not shutil.which("unshare") or subprocess.run([*elsewhere, "true"], capture_output=True).returncode:
        pytest.skip("hiding the input needs a mount namespace, which is not allowed here")
    return lambda *command: start_worker(shell, server, *elsewhere, *(command or [BIN / "cluster", "worker"]))


def start_worker(shell, server, *command, url=None, env=None):
    before = server.redis.smembers("rq:workers")
    process = shell.start(*command, env={"RQ_REDIS_URL": url or server.url, **(env or {})})
    until(lambda: server.redis.smembers("rq:workers") - before or process.poll() is not None, what="a worker")
    assert process.poll() is None, process.err.read_text()
    return process


def count_through(shell, server, url):
    """Our worker and then a stock one each do a whole job, with every command reaching the server by `url`."""
    for command in ([BIN / "cluster", "worker"], [BIN / "rq", "worker"]):
        worker = start_worker(shell, server, *command, url=url)
        assert shell.run("submit", "data", "--url", url).stdout == ranking(Counter(WORDS))
        assert len(shell.status("--url", url)["workers"]) == 1
        worker.terminate()
        shell.finish(worker)


@pytest.mark.slow
def test_kills_pauses_and_partitions_change_no_byte(shell):
    if reason := hosts.why_not():
        pytest.skip(reason)
    text.write(shell.folder)
    said = []
    assert seeds.check(shell.folder, SEEDS, at_once=len(SEEDS) + 1, say=said.append, only="words") == []
    assert {"kills", "pauses", "partitions", "failovers"} <= {line.split()[-1] for line in said}


def test_text_in_pieces_gzip_and_parquet_are_streamed(shell, server, data, far_worker):
    (data / "b.txt.gz").write_bytes(gzip.compress(TEXT.encode()))
    records = [" ".join(WORDS[at : at + 10]) for at in range(0, len(WORDS), 10)]
    pq.write_table(pa.table({"text": records}), data / "c.parquet", row_group_size=500)
    far_worker()
    pairs = Counter()
    for words in [WORDS, WORDS, *map(str.split, records)]:
        pairs.update(map(" ".join, pairwise(words)))
    assert shell.run("submit", "data", "--ngram", 2, "-m", 9, "--url", server.url).stdout == ranking(pairs)
    assert server.leftovers() == []


def test_a_streamed_file_that_is_edited_and_grows_is_counted_in_one_version(shell, server, data, far_worker):
    (data / "a.txt").write_text("old\n" * 500_000)
    (data / "b.txt").write_text("old\n" * 500_000)
    far_worker("env", "HOLD=map written", f"HOLD_AT={shell.folder}", f"PYTHONPATH={HOOKS}", BIN / "cluster", "worker")
    submit = shell.cluster("submit", "data", "-m", 4, "--url", server.url)
    until((shell.folder / "held").exists)  # the first half of a.txt has been counted
    with (data / "a.txt").open("r+b") as file:
        for offset in 400_000, 1_600_000:
            os.pwrite(file.fileno(), b"new\n", offset)
        os.pwrite(file.fileno(), b"more\n", 2_000_000)
    (shell.folder / "release").touch()
    assert shell.finish(submit).stdout == "old\t999998\nnew\t2\n"
    assert server.leftovers() == []


def test_a_graphs_small_files_are_streamed_together(shell, server, data, far_worker):
    for number in range(100):
        (data / f"{number}.txt").write_text("a line\n")
    far_worker()
    lines = Graph.input("lines").reduce(Count(), by=[])
    assert list(lines.run({"lines": data}, url=server.url, maps=1)) == [{"count": 101}]
    assert server.redis.info("commandstats")["cmdstat_pexpire"]["calls"] < 50  # one for each request or answer


def test_the_server_holds_little_of_a_streamed_file_at_a_time(shell, server, data, far_worker):
    server.redis.config_set("maxmemory", "20mb")
    copies = 500
    (data / "a.txt").write_text(TEXT * copies)
    far_worker()
    counted = shell.run("submit", "data", "-m", 1, "--url", server.url)
    assert counted.stdout == ranking({word: count * copies for word, count in Counter(WORDS).items()})
    size, info = len(TEXT) * copies, server.redis.info()
    assert info["total_net_output_bytes"] > size > 8 * info["used_memory_peak"]


def test_a_different_file_at_the_same_path_is_not_counted(shell, server, data, far_worker):
    impostor = shell.folder / "far" / "a.txt"
    impostor.write_text(TEXT.replace("w", "x"))
    shutil.copystat(data / "a.txt", impostor)
    far_worker(BIN / "rq", "worker")
    assert shell.run("submit", "data", "--url", server.url).stdout == ranking(Counter(WORDS))


def test_a_file_that_changes_while_it_is_streamed_is_left_out_whole(shell, server, data, far_worker):
    (data / "b.txt").write_text("the rest\n")
    first = far_worker(BIN / "rq", "worker", "-w", "cluster.worker.Worker", "--max-jobs", 2)
    submitter = shell.cluster("submit", "data", "-m", 6, "--url", server.url)
    shell.finish(first)
    assert shell.status("--url", server.url)["jobs"][0]["stages"][0]["done"] == 2
    with (data / "a.txt").open("r+") as file:
        file.write(TEXT.replace("w", "x"))
    far_worker()
    counted = shell.finish(submitter, status=3)
    assert counted.stdout == "rest\t1\nthe\t1\n"
    assert re.search(r"a\.txt.*changed", counted.stderr)


def test_detach_says_that_the_job_needs_the_submitter_and_wait_finishes_it(shell, server, far_worker):
    far_worker()
    detached = shell.run("submit", "data", "--detach", "--url", server.url)
    job = detached.stdout.strip()
    assert "can't see the input" in detached.stderr
    assert f"cluster wait {job}" in detached.stderr
    assert shell.status("--url", server.url)["jobs"][0]["state"] == "running"
    waited = shell.run("wait", job, "--url", server.url)
    assert waited.stdout == ranking(Counter(WORDS))
    assert "can't see the input" not in waited.stderr


@pytest.mark.skipif(not shutil.which("faketime"), reason="needs the faketime program")
@pytest.mark.parametrize(("program", "offset"), [("cluster", "-3d"), ("rq", "+3d")])
def test_a_worker_with_a_wrong_clock_is_as_good_as_any(shell, server, data, program, offset):
    only_the_clock = {"NO_FAKE_STAT": "1", "DONT_FAKE_MONOTONIC": "1"}
    start_worker(shell, server, "faketime", "-f", offset, BIN / program, "worker", env=only_the_clock)
    assert shell.run("submit", "data", "--url", server.url).stdout == ranking(Counter(WORDS))
    status = shell.status("--url", server.url)
    [worker], [job] = status["workers"], status["jobs"]
    assert job["retries"] == []
    assert worker["alive"]
    assert worker["heartbeat"] < 3600


def test_the_line_that_up_prints_starts_a_worker(shell, data):
    port = free_port()
    line = shell.run("up", "-w", 0, "--listen", f"127.0.0.1:{port}").stdout
    other_machine = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "CLUSTER_HOME": str(shell.folder / "other")}
    shell.start("sh", "-c", line, env=other_machine)
    assert shell.run("submit", "data").stdout == ranking(Counter(WORDS))
    assert "password" in shell.run("status", "--url", f"redis://127.0.0.1:{port}", status=1).stderr


def test_tls(shell, data):
    key, certificate, port = shell.folder / "key.pem", shell.folder / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    server = RedisServer(shell, "--tls-port", port, *files, "--tls-auth-clients", "no")
    url = f"rediss://127.0.0.1:{port}"
    count_through(shell, server, f"{url}?ssl_ca_certs={certificate}")
    assert "certificate" in shell.run("submit", "data", "--url", url, status=1).stderr


def test_a_unix_socket(shell, data):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        count_through(shell, RedisServer(shell, "--unixsocket", f"{folder}/socket"), f"unix://{folder}/socket")


def test_the_documented_rights_are_enough(shell, server, data, far_worker):
    [rights] = re.findall(r"^ACL SETUSER cluster on >PASSWORD (.*)$", (ROOT / "docs/cluster.md").read_text(), re.M)
    server.redis.execute_command("ACL", "SETUSER", "cluster", "on", ">secret", *rights.split())
    url = f"redis://cluster:secret@127.0.0.1:{server.port}"
    count_through(shell, server, url)
    cancelled, streamed = (shell.run("submit", "data", "--detach", "--url", url).stdout.strip() for _ in range(2))
    shell.run("cancel", cancelled, "--url", url)
    far_worker(BIN / "cluster", "worker", "--url", url)
    assert shell.run("wait", streamed, "--url", url).stdout == ranking(Counter(WORDS))
    # Redis 6.2 logs the CLIENT SETINFO that redis-py tries for a stock worker, and does without.
    assert [denial for denial in server.redis.acl_log() if denial["object"] != "client"] == []


def test_other_data_on_the_server_is_untouched(shell, server, data):
    others = ["session:1", "cluster", "cluster:0:jobs", "cluster:10:job:a", "rq:job:theirs"]
    server.redis.mset(dict.fromkeys(others, "kept"))
    server.redis.rpush("rq:queue:mail", "theirs")
    count_through(shell, server, server.url)
    assert [(server.redis.get(key), server.redis.ttl(key)) for key in others] == [(b"kept", -1)] * len(others)
    assert server.redis.lrange("rq:queue:mail", 0, -1) == [b"theirs"]
    ours = {key.decode() for key in server.redis.scan_iter()}.difference(others)
    assert [key for key in ours if not key.startswith(("cluster:1:", "rq:"))] == []


def test_the_deployed_server_needs_a_password_and_counts(shell, data):
    script, port, password = ROOT / "deploy/start-redis.sh", free_port(), "0123456789abcdef"
    for weak in ("", "short", f"{password}\nprotected-mode no"):
        refused = shell.finish(shell.start("sh", script, env={"CLUSTER_PASSWORD": weak}), status=2)
        assert "CLUSTER_PASSWORD" in refused.stderr
    redis = shell.start("sh", script, "--bind", "127.0.0.1", "--port", port, env={"CLUSTER_PASSWORD": password})
    until(lambda: "Ready to accept" in redis.out.read_text() or redis.poll() is not None, what="the server to start")
    assert redis.poll() is None, redis.err.read_text()
    assert "password" in shell.run("status", "--url", f"redis://127.0.0.1:{port}", status=1).stderr
    counted = shell.run("submit", "data", "-w", 1, "--url", f"redis://:{password}@127.0.0.1:{port}")
    assert counted.stdout == ranking(Counter(WORDS))
