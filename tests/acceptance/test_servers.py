"""Servers and workers as people really have them: replicated, hosted, or started with the wrong options."""

import re
from contextlib import closing

import pytest

import cluster
from benchmarks.chaos.failover import ReplicatedPair
from benchmarks.chaos.proxy import Proxy
from cluster import config
from cluster.broker.blobs import RedisBlobWriter
from cluster.broker.connection import Server
from cluster.broker.jobs import Jobs
from cluster.broker.queue import Workers
from cluster.errors import JobFailed
from cluster.model import Observer, Plan, Stage, Task
from cluster.runtime.remote import RemoteRunner
from tests.support.harness import RedisServer, descendants, until
from tests.support.scenes import Hold, latest_job, write_corpus


@pytest.fixture
def expected(shell):
    return write_corpus(shell.folder / "d")


@pytest.fixture
def pair(shell, server):
    """`server` is the first primary, and its `url` leads through the proxy."""
    pair = ReplicatedPair(server.redis, RedisServer(shell).redis, until)
    server.url = f"redis://127.0.0.1:{pair.proxy.port}"
    with closing(pair.proxy):
        yield pair


def live_workers(pair):
    return sorted(worker.pid for worker in Workers(Server(pair.primary, "the primary")).list() if worker.alive)


@pytest.mark.slow
def test_clients_masters_and_workers_follow_a_failover(shell, server, pair, expected):
    hold = Hold(shell, "map")
    busy, idle = server.worker(env=hold.env), server.worker("--queue", "idle")
    shell.finish(shell.cluster("submit", "d", "--url", server.url, "--queue", "idle"))  # opens a task's connections
    master = shell.cluster("master", "--url", server.url)
    job = shell.cluster("submit", "d", "-m", "4", "--url", server.url)
    hold.reached()
    until(lambda: b"advancing" in master.err.read_bytes())
    pair.fail_over()
    until(lambda: live_workers(pair), sorted(descendants(busy.pid) + descendants(idle.pid)), seconds=30)
    hold.release()
    assert shell.finish(job).stdout == expected
    assert shell.run("submit", "d", "--url", server.url, "--queue", "idle").stdout == expected
    assert latest_job(shell, "--url", server.url)["retries"] == []
    until(lambda: b"answers again" in master.err.read_bytes())
    assert "is a replica" in shell.run("submit", "d", "--url", f"redis://127.0.0.1:{server.port}", status=1).stderr


def test_a_failover_that_loses_writes_gives_the_exact_count_or_says_why_not(shell, server, pair, expected):
    hold = Hold(shell, "reduce written")
    replicated = shell.cluster("submit", "d", "-m", "4", "-r", "2", "--url", server.url)
    until(lambda: b"waits for a worker" in replicated.err.read_bytes())
    pair.stop_replicating()
    lost = shell.cluster("submit", "d", "--url", server.url, "--queue", "other")
    server.worker(env=hold.env)
    hold.reached()
    until(lambda: b"waits for a worker" in lost.err.read_bytes())
    pair.fail_over()
    hold.release()
    assert shell.finish(replicated).stdout == expected
    ended = shell.finish(lost, status=1)
    assert ended.stdout == ""
    assert re.search("a failover lost the job.*submit it again", ended.stderr)


def emit_one(context):
    context.emit(0, b"one")


def one_task(function):
    return Plan([Stage("only", f"tests.acceptance.test_servers:{function.__name__}", [Task()], keep=True)], "test")


def test_a_result_is_never_read_from_two_runs_of_a_job(server, pair):
    runner = RemoteRunner(Server.at(server.url), "default")
    job = runner.submit(one_task(emit_one))
    pair.stop_replicating()
    server.worker()
    job.wait(Observer())
    assert list(job.read("only", 0)) == [b"one"]
    pair.fail_over()
    until(lambda: Jobs(Server(pair.primary, "the primary")).list()[0].state, "done")
    runner.server.close()
    with pytest.raises(JobFailed, match=f"lost the end of job.*cluster wait {job.id}"):
        next(job.read("only", 0))
    job.wait(Observer())
    assert list(job.read("only", 0)) == [b"one"]


def test_a_hosted_server_that_hides_figures_and_commands_counts(shell, expected):
    removed = [word for name in ("MEMORY", "CONFIG", "CLIENT") for word in ("--rename-command", name, "")]
    server = RedisServer(shell, *removed)
    fields = rb"(?m)^(mem_clients_normal|total_system_memory|maxmemory|maxmemory_policy|used_memory|role):"
    with closing(Proxy(server.port, edit=lambda data: re.sub(fields, lambda name: name[0].upper(), data))) as proxy:
        url = f"redis://127.0.0.1:{proxy.port}"
        assert "total_system_memory" not in Server.at(url).redis.info()
        assert shell.run("submit", "d", "--url", url, "-w", "1").stdout == expected
        writer = RedisBlobWriter(RemoteRunner(Server.at(url), "default").create(one_task(emit_one)).store)
        writer.add(0, bytes(10_000))
        writer.seal()
        assert 10_000 <= writer.pressure()[0] < 11_000


def test_a_worker_with_another_serializer_fails_the_job_and_is_named(shell, server, expected, monkeypatch):
    monkeypatch.setattr(config, "MOST_ROUNDS_ALL_FAILING", 2)
    server.worker("--serializer", "json", stock=True)
    with pytest.raises(JobFailed, match=r"no task could be started.*start it without --serializer"):
        cluster.count(shell.folder / "d", url=server.url)
    job = latest_job(shell, "--url", server.url)["id"]
    assert "DeserializationError" in shell.run("status", job, "--url", server.url).stdout
    server.worker("-w", "cluster.worker.Worker", "--serializer", "json", stock=True)
    assert shell.run("resume", job, "--url", server.url).stdout == expected


def test_a_crash_keeps_its_traceback_for_the_log_status_and_verbose(shell, server):
    write_corpus(shell.folder / "d", ["poison"])
    worker = server.worker(env=Hold(shell, "crash on poison").env)
    said = shell.run("submit", "d", "-v", "--url", server.url, status=1).stderr
    advised = re.search("`cluster (status .*)` shows the traceback", said)[1].split()
    for text in (said, shell.run(*advised).stdout, worker.err.read_text()):
        assert re.search(r'sitecustomize.py", line \d+, in crash', text), text
    assert "Traceback" not in shell.run("status", "--url", server.url).stdout


def test_a_crash_in_this_process_keeps_its_traceback(shell, expected):
    (shell.folder / "hook").mkdir()
    (shell.folder / "hook" / "sitecustomize.py").write_text(
        "from cluster.tasks.context import Context\nContext.progress = lambda *_: {}['\\x1b[2J']\n"
    )
    env = {"PYTHONPATH": f"{shell.folder / 'hook'}:{cluster.__path__[0]}/.."}
    quiet, verbose = (shell.run("submit", "d", "--local", *more, status=1, env=env).stderr for more in ([], ["-v"]))
    assert "-v shows the traceback" in quiet
    assert "Traceback" not in quiet
    assert 'sitecustomize.py", line 2' in verbose


def test_no_message_shows_a_password(shell):
    server = RedisServer(shell, password="right")
    without_auth = RedisServer(shell, "--rename-command", "AUTH", "")
    place = f"127.0.0.1:{server.port}"
    for arguments in [
        ["status", "--url", f"redis://hunter2@{place}"],
        ["status", "--url", f"redis://:hunter2@127.0.0.1:{without_auth.port}"],
        ["submit", "--local", f"redis://:hunter2@{place}"],
        ["status", f"redis://:hunter2@{place}", "--url", server.url],
        ["worker", f"redis://:hunter2@{place}"],
    ]:
        ended = shell.run(*arguments, status=None)
        assert ended.returncode
        assert ("redis:// is no known kind" if "submit" in arguments else "***@127.0.0.1") in ended.stderr
        assert "hunter2" not in ended.stderr
