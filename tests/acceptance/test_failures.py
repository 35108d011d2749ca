"""Whatever happens to workers, the submitter or the server, the same bytes come out or the job says why not."""

import os
import shlex
import signal
import subprocess

import pytest
import rq

from cluster.broker.connection import Server
from cluster.broker.jobs import Jobs
from tests.support.harness import RedisServer, descendants, free_port, is_running, signal_tree, until
from tests.support.scenes import Hold, answer, attempts, latest_job, write_corpus


@pytest.fixture
def expected(shell):
    return write_corpus(shell.folder / "d")


def submit(shell, server, *options):
    return shell.cluster("submit", "d", "-m", "4", "-r", "2", "--url", server.url, *options)


def watch(server):
    """The latest job's status, without the cost of a command."""
    jobs = Jobs(Server.at(server.url))
    return lambda: until(jobs.list)[0]


@pytest.mark.slow
def test_workers_killed_at_every_point_change_nothing(shell, server, expected):
    # One job each, side by side on queues of their own, so that the heartbeats expire together.
    points = ["taken", "map", "map written", "reported", "reduce", "reduce written"]
    jobs = []
    for number, point in enumerate(points):
        hold, stock, queue = Hold(shell, point), number % 2 == 1, f"q{number}"
        worker = server.worker(*([queue] if stock else ["--queue", queue]), stock=stock, env=hold.env)
        jobs.append(submit(shell, server, "--queue", queue))
        hold.reached()
        signal_tree(worker, signal.SIGKILL)
    server.worker(*(f"q{number}" for number in range(len(points))), "-w", "cluster.worker.Worker", stock=True)
    assert [shell.finish(job).stdout for job in jobs] == [expected] * len(points)
    records = shell.status("--url", server.url)["jobs"][::-1]
    assert [attempts(record) for record in records] == [[5, 2], [5, 2], [5, 2], [4, 2], [4, 3], [4, 3]]
    assert "never started" in records[0]["retries"][0]["cause"]
    assert "heartbeat expired" in records[1]["retries"][0]["cause"]
    assert server.leftovers() == []


def test_a_stock_worker_killed_in_mid_task_is_replaced_by_another(shell, server, expected):
    hold = Hold(shell, "map")
    doomed = server.worker(stock=True, env=hold.env)
    job = submit(shell, server)
    hold.reached()
    [busy] = until(lambda: [w for w in shell.status("--url", server.url)["workers"] if w["task"]])
    assert (busy["pid"], busy["task"][:7]) == (doomed.pid, "map 1/4")
    signal_tree(doomed, signal.SIGKILL)
    until(lambda: b"waits for a worker" in job.err.read_bytes())
    server.worker(stock=True)
    assert shell.finish(job).stdout == expected
    assert "retried map 1 on " in shell.run("status", "--url", server.url).stdout


@pytest.mark.parametrize("stock", [False, True])
def test_a_paused_worker_that_wakes_commits_nothing_twice(shell, server, expected, stock):
    hold, last = Hold(shell, "map written"), Hold(shell, "reduce starting")
    sleeper = server.worker(stock=stock, env=hold.env)
    job, status = submit(shell, server), watch(server)
    hold.reached()
    signal_tree(sleeper, signal.SIGSTOP)
    server.worker(env=last.env)
    last.reached()
    hold.release()
    signal_tree(sleeper, signal.SIGCONT)
    until(lambda: status().stages[1].done == 1, what="the woken worker to do the other reduce")
    last.release()
    assert shell.finish(job).stdout == expected
    assert server.leftovers() == []
    assert b"Traceback" not in sleeper.err.read_bytes()


@pytest.mark.slow
def test_a_straggler_gets_a_backup_and_is_never_timed_out(shell, server, expected):
    hold = Hold(shell, "map")
    slow = server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    server.worker()
    assert shell.finish(job).stdout == expected
    assert [retry["cause"] for retry in latest_job(shell, "--url", server.url)["retries"]] == [
        "it was slow, so a backup was started"
    ]
    assert slow.poll() is None


def test_a_worker_told_to_stop_hands_its_task_back(shell, server, expected):
    hold = Hold(shell, "map")
    worker = server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    worker.terminate()
    shell.finish(worker)
    assert shell.status("--url", server.url)["workers"] == []
    server.worker()
    assert shell.finish(job).stdout == expected
    assert [r["cause"] for r in latest_job(shell, "--url", server.url)["retries"]] == ["its worker handed it back"]


def test_the_pool_replaces_its_dead_and_can_be_resized_during_a_job(shell, expected):
    hold = Hold(shell, "map")
    shell.run("up", "-w", "1", env=hold.env)
    job = shell.cluster("submit", "d", "-m", "4")
    os.kill(first := hold.reached(), signal.SIGKILL)
    until(lambda: hold.reached() != first)
    shell.run("scale", "3")
    assert sum(worker["alive"] for worker in shell.status()["workers"]) == 3
    shell.run("scale", "1")
    # Those that were told to leave are not shown as dead.
    assert [worker["alive"] for worker in shell.status()["workers"] if worker["pid"] != first] == [True]
    hold.release()
    assert shell.finish(job).stdout == expected


@pytest.mark.slow
def test_a_task_that_kills_its_workers_fails_the_job_after_four_attempts(shell, server):
    write_corpus(shell.folder / "d", ["a", "poison"])
    server.worker("-w", "1", env=Hold(shell, "die on poison").env)
    said = shell.run("submit", "d/poison.txt", "--url", server.url, status=1).stderr
    assert "d/poison.txt" in said
    assert "4 times" in said
    assert "worker died" in said
    record = latest_job(shell, "--url", server.url)
    assert (record["state"], attempts(record)) == ("failed", [4, 0])
    assert [key for key in server.redis.keys("cluster:*") if server.redis.ttl(key) == -1] == []  # all expire


def test_a_job_that_failed_names_the_error_and_can_be_resumed(shell, server):
    expected = write_corpus(shell.folder / "d", ["a", "poison"])
    worker = server.worker(env=Hold(shell, "crash on poison").env)
    said = shell.run("submit", "d", "--split-size", "4K", "--url", server.url, status=1).stderr
    assert "MemoryError: no room for this one" in said
    worker.terminate()
    job = latest_job(shell, "--url", server.url)["id"]
    assert shell.run("resume", job, "--url", server.url, "-w", "1").stdout == expected


def test_a_job_outlives_its_submitter_with_two_masters_and_stock_workers(shell, server, expected):
    hold = Hold(shell, "map")
    doomed = server.worker(stock=True, env=hold.env)
    submitter, status = submit(shell, server), watch(server)
    hold.reached()
    submitter.kill()
    signal_tree(doomed, signal.SIGKILL)
    masters = [shell.cluster("master", "--url", server.url) for _ in range(2)]
    server.worker(stock=True)
    until(lambda: status().state == "done")
    assert shell.run("wait", status().id, "--url", server.url).stdout == expected
    assert [stage.attempts for stage in status().stages] == [5, 2]
    assert "already been collected" in shell.run("wait", status().id, "--url", server.url, status=1).stderr
    for master in masters:
        master.terminate()
        shell.finish(master)


def test_a_killed_submitters_private_server_waits_for_the_result_to_be_collected(shell, expected):
    hold = Hold(shell, "map")
    submitter = shell.cluster("submit", "d", "-m", "4", env=hold.env)
    hold.reached()
    started = descendants(submitter.pid)
    submitter.kill()
    hold.release()
    until(lambda: latest_job(shell)["state"] == "done")
    assert shell.run("wait", latest_job(shell)["id"]).stdout == expected
    assert not any(map(is_running, started))


def test_resume_redoes_only_what_was_unfinished_or_has_changed(shell, server):
    folder = shell.folder / "d"
    folder.mkdir()
    for name in ["a", "b", "c", "gone", "last"]:
        (folder / f"{name}.txt").write_text(f"{name:4} word\n")
    hold = Hold(shell, "last file")
    server.worker(env=hold.env)
    job = shell.cluster("submit", "d", "-m", "5", "-r", "1", "--url", server.url)
    hold.reached()
    job.send_signal(signal.SIGINT)
    said = shell.finish(job, status=130).stderr
    record = latest_job(shell, "--url", server.url)
    assert f"cluster resume {record['id']}" in said
    assert (record["state"], record["stages"][0]["done"]) == ("stopped", 4)
    assert "was stopped" in shell.run("wait", record["id"], "--url", server.url, status=1).stderr

    (folder / "b.txt").write_text("rewritten at more length\n")
    (folder / "new.txt").write_text("new word\n")
    (folder / "gone.txt").unlink()
    hold.release()
    resumed = shell.run("resume", record["id"], "--url", server.url, "-v", status=3)
    assert resumed.stdout == answer(folder)
    assert "refused d/gone.txt: it has gone" in resumed.stderr
    assert resumed.stderr.count("started: d/a.txt") == resumed.stderr.count("started: d/c.txt") == 1
    assert server.leftovers() == []


def test_cancel_frees_a_running_job_and_tells_its_waiter(shell, server, expected):
    hold = Hold(shell, "reduce")
    worker = server.worker(stock=True, env=hold.env)
    job = submit(shell, server)
    held = hold.reached()
    shell.run("cancel", latest_job(shell, "--url", server.url)["id"], "--url", server.url)
    assert "was cancelled" in shell.finish(job, status=1).stderr
    until(lambda: not is_running(held), what="the task to stop")
    until(lambda: server.leftovers() == [])
    assert latest_job(shell, "--url", server.url)["state"] == "cancelled"
    assert b"Traceback" not in worker.err.read_bytes() + worker.out.read_bytes()


def test_a_small_job_is_not_stuck_behind_a_large_one(shell, server, expected):
    large = shell.run("submit", "d", "-m", "2000", "--detach", "--url", server.url).stdout.strip()
    server.worker()
    assert shell.finish(submit(shell, server)).stdout == expected
    assert latest_job(shell, large, "--url", server.url)["stages"][0]["done"] < 2000


def test_a_restart_from_an_earlier_snapshot_redoes_what_is_missing(shell, server):
    expected = write_corpus(shell.folder / "d", ["a", "b", "c", "last"])
    hold = Hold(shell, "reduce written")
    job, status = submit(shell, server), watch(server)
    until(lambda: status().stages[0].attempts)
    server.redis.save()
    server.worker(env=hold.env)
    hold.reached()
    server.kill()
    until(lambda: b"does not answer" in job.err.read_bytes())
    hold.release()
    server.start()
    assert shell.finish(job).stdout == expected
    assert server.leftovers() == []


def test_missing_blobs_are_made_again_and_never_read_as_zero(shell, server, expected):
    hold = Hold(shell, "reduce starting")
    server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    assert server.redis.delete(*server.redis.keys("cluster:1:job:*:out:0:[12]")) == 2
    hold.release()
    assert shell.finish(job).stdout == expected
    assert attempts(latest_job(shell, "--url", server.url))[0] == 6


def test_a_result_lost_before_it_is_collected_is_made_again(shell, server, expected):
    server.worker()
    job = shell.run("submit", "d", "-m", "4", "-r", "2", "--detach", "--url", server.url).stdout.strip()
    until(lambda: watch(server)().state == "done")
    assert server.redis.delete(f"cluster:1:job:{job}:out:1:0") == 1
    assert shell.run("wait", job, "--url", server.url).stdout == expected


def test_a_server_that_restarts_empty_fails_the_job_plainly_and_keeps_its_workers(shell, server, expected):
    hold = Hold(shell, "map")
    server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    server.kill()
    server.start()
    assert "no longer holds job" in shell.finish(job, status=1).stderr
    hold.release()
    assert shell.finish(submit(shell, server)).stdout == expected
    until(lambda: server.leftovers() == [])


@pytest.mark.parametrize("filled", [0.8, 1.2])
def test_a_server_filled_by_others_fails_the_job_and_frees_what_it_held(shell, server, expected, filled):
    hold = Hold(shell, "map")
    server.worker(env=hold.env)
    job = submit(shell, server)
    hold.reached()
    # Sent whole, the value would leave a request buffer as large, which counts as used until the server drops it.
    server.redis.setrange("theirs", (8 << 20) - 1, b"\0")
    server.redis.config_set("maxmemory", int(server.redis.info()["used_memory"] / filled / 1.01) - (1 << 20))
    hold.release()
    assert "maxmemory" in shell.finish(job, status=1).stderr
    assert latest_job(shell, "--url", server.url)["state"] == "failed"
    until(lambda: [key for key in server.leftovers() if key.startswith("cluster")] == [])
    assert server.redis.strlen("theirs") == 8 << 20


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"], "noeviction"),
        (["--cluster-enabled", "yes"], "Redis Cluster"),
    ],
)
def test_an_unfit_server_is_refused_at_once(shell, expected, settings, cause):
    # A cluster's second port is picked by the system too.
    server = RedisServer(shell, *settings, *(["--cluster-port", free_port()] if "Cluster" in cause else []))
    assert cause in shell.run("submit", "d", "--url", server.url, status=1).stderr
    assert server.redis.dbsize() == 0


def test_a_worker_of_another_version_takes_no_part(shell, server, expected):
    server.worker(stock=True, env=Hold(shell, "old version").env)
    job = submit(shell, server)
    until(lambda: b"takes no part: it has cluster 0.0.1" in job.err.read_bytes())
    server.worker()
    assert shell.finish(job).stdout == expected
    assert attempts(latest_job(shell, "--url", server.url)) == [4, 2]


def test_a_worker_with_other_libraries_declines_only_the_jobs_that_use_them(shell, server, expected):
    server.worker(stock=True, env=Hold(shell, "old libraries").env)
    assert shell.finish(submit(shell, server)).stdout == expected
    (shell.folder / "owl.txt").write_text("owl elk")
    job = shell.cluster("submit", "owl.txt", "--pattern", "o..", "--url", server.url)
    until(lambda: b"takes no part: it has regex 0.1, and the job needs 20" in job.err.read_bytes())
    server.worker()
    assert shell.finish(job).stdout == "owl\t1\n"


@pytest.mark.fresh
def test_a_worker_without_the_package_takes_no_part(shell, server, expected):
    (shell.folder / "elsewhere" / "cluster").mkdir(parents=True)
    (shell.folder / "elsewhere" / "cluster" / "__init__.py").touch()
    server.worker(stock=True, env={"PYTHONPATH": str(shell.folder / "elsewhere")})
    job = submit(shell, server)
    until(lambda: b"can't load this package" in job.err.read_bytes())
    server.worker()
    assert shell.finish(job).stdout == expected
    until(lambda: server.leftovers() == [])


def interrupted(shell, job):
    until(lambda: b"waits for a worker" in job.err.read_bytes())
    job.send_signal(signal.SIGINT)
    return shlex.split(shell.finish(job, status=130).stderr.split("`")[-2])[1:]


def test_the_resume_hint_finishes_the_job_as_it_was_asked_for(shell, server, expected):
    job = shell.cluster(
        "submit", "--files-from", "-", "-o", "my out.tsv", "--name", "kept", "--url", server.url, "--queue", "own",
        stdin=subprocess.PIPE,
    )  # fmt: skip
    job.stdin.write(b"d\nnowhere.txt\n")
    job.stdin.close()
    resumed = shell.cluster(*interrupted(shell, job))
    until(lambda: b"--queue own" in resumed.err.read_bytes())
    server.worker("--queue", "own")
    assert "nowhere.txt" in shell.finish(resumed, status=3).stderr
    assert (shell.folder / "my out.tsv").read_text() == shell.run("show", "kept").stdout == expected


def test_down_removes_the_piped_input_of_the_jobs_that_it_drops(shell, home):
    shell.run("submit", "-", "--detach", "-w", "0", input="some text")
    assert list((home / "spool").iterdir())
    assert "1 uncollected job" in shell.run("down").stderr
    assert not list((home / "spool").iterdir())


def test_a_file_refused_when_lost_work_is_redone_is_left_out_of_every_partition(shell, server, expected):
    server.worker()
    (shell.folder / "d" / "x.txt").write_text(" ".join(f"w{number}" for number in range(100)))
    job = shell.run("submit", "d", "-r", "3", "--detach", "--url", server.url).stdout.strip()
    until(lambda: watch(server)().state == "done")
    server.redis.delete(f"cluster:1:job:{job}:out:1:0")
    (shell.folder / "d" / "x.txt").unlink()
    assert shell.run("wait", job, "--url", server.url, status=3).stdout == expected


def test_dropped_connections_change_nothing(shell, server, expected):
    server.worker()
    job = shell.cluster("submit", "d", "-m", "150", "--url", f"{server.url}?decode_responses=True")
    status = watch(server)
    until(lambda: status().stages[0].done)
    for _ in range(300):
        for client in server.redis.client_list():
            if client["cmd"] == "watch":
                server.redis.client_kill_filter(_id=client["id"])
    assert shell.finish(job).stdout == expected


def test_a_foreign_job_that_drives_the_workers_off_is_reported(shell, server, expected):
    hold = Hold(shell, "map")
    job = shell.cluster("submit", "d", "-m", "9", "--url", server.url, "-w", "1", env=hold.env)
    hold.reached()
    rq.Queue(connection=server.redis).enqueue("os.getpid")
    hold.release()
    assert "--queue" in shell.finish(job, status=2).stderr
