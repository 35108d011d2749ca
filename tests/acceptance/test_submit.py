"""The main job, through the CLI and Python, in each place that it can run."""

import os
import pty
import random
import shutil
import signal
import stat
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
import rq

import cluster
from cluster.options import Rule
from cluster.runtime.private_server import PrivateServer
from tests.support.harness import BIN, ROOT, RedisServer, descendants, free_port, is_running, until
from tests.support.scenes import Hold, answer, latest_job, write_corpus


@pytest.fixture
def expected(shell):
    return write_corpus(shell.folder / "d")


@pytest.mark.fresh
def test_stock_workers_make_exactly_the_attempts_asked_for_and_leave_nothing(shell, server, expected):
    server.redis.set("theirs", "untouched")
    job = shell.cluster("submit", "d", "-m", "8", "-r", "4", env={"RQ_REDIS_URL": server.url})
    until(lambda: f"rq worker --url {server.url}".encode() in job.err.read_bytes())
    server.worker(stock=True)
    server.worker(stock=True)
    done = shell.finish(job)
    assert done.stdout == expected
    assert "4 text files, " in done.stderr
    assert "12,000 words" in done.stderr
    seen = shell.status("--url", server.url)
    assert len(seen["workers"]) == 2
    assert [(s["name"], s["tasks"], s["done"], s["running"], s["attempts"]) for s in seen["jobs"][0]["stages"]] == [
        ("map", 8, 8, 0, 8),
        ("reduce", 4, 4, 0, 4),
    ]
    assert server.leftovers() == []
    assert server.redis.get("theirs") == b"untouched"


@pytest.mark.quick
@pytest.mark.fresh
def test_every_place_gives_the_same_bytes(shell, server, expected):
    assert shell.run("submit", "d", "-m", "7", "-r", "3").stdout == expected
    assert shell.run("submit", "d", "--local", "--split-size", "1K").stdout == expected
    assert shell.run("submit", "d", "--url", server.url, "-w", "2", "--queue", "own").stdout == expected
    assert shell.status("--url", server.url)["workers"] == []


def test_a_mistyped_command_gets_a_suggestion_in_one_line(shell):
    assert shell.run("statsu", status=2).stderr.endswith("'status'? See `cluster --help`\n")


def test_without_a_server_program_it_counts_in_process_and_says_how_to_get_one(shell, expected):
    bare = {"PATH": str(shell.folder)}
    done = shell.run("submit", "d", env=bare)
    assert done.stdout == expected
    assert "apt install redis-server" in done.stderr
    for command in (["up"], ["submit", "d", "--detach"]):
        assert "apt install redis-server" in shell.run(*command, env=bare, status=1).stderr


@pytest.mark.parametrize(("sign", "status"), [(None, 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.fresh
def test_no_process_is_left_behind(shell, home, expected, sign, status):
    hold = Hold(shell, "map")
    job = shell.cluster("submit", "d", "-", "-w", "2", env=hold.env)
    hold.reached()
    started = descendants(job.pid)
    assert len(started) == 4  # the supervisor, Redis and two workers
    assert stat.S_IMODE(PrivateServer().folder.stat().st_mode) == 0o700
    job.send_signal(sign) if sign else hold.release()
    assert "resume" not in shell.finish(job, status).stderr
    assert not any(map(is_running, started))
    assert list((home / "spool").iterdir()) == []


SIGNALLED_IN_A_FINALIZER = """
import signal, sys, threading
from cluster import __main__, cli

class Finalized:
    def __del__(self):
        signal.raise_signal(int(sys.argv[1]))

def run(arguments):
    Finalized()
    threading.Event().wait(30)

cli.run = run
__main__.main()
"""


@pytest.mark.parametrize(("sign", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_that_comes_during_a_finalizer_still_ends_the_command(shell, sign, status):
    command = shell.start(sys.executable, "-c", SIGNALLED_IN_A_FINALIZER, int(sign))
    assert shell.finish(command, status).stderr == ""


def test_commands_that_overlap_share_the_private_server(shell, expected):
    hold = Hold(shell, "last file")
    (shell.folder / "last.txt").write_text("end\n")
    first = shell.cluster("submit", "last.txt", "-w", "2", env=hold.env)
    hold.reached()
    started = descendants(first.pid)
    assert shell.run("submit", "d").stdout == expected
    assert [job["state"] for job in shell.status()["jobs"]] == ["done", "running"]
    hold.release()
    assert shell.finish(first).stdout == "end\t1\n"
    assert not any(map(is_running, started))


def test_up_keeps_the_server_until_down_even_under_a_long_path(shell, expected):
    deep = {"CLUSTER_HOME": str(shell.folder / ("long name " * 12))}
    private = PrivateServer(shell.folder / ("long name " * 12) / "server")
    try:
        shell.run("up", "-w", "1", env=deep)
        state = private.state()
        started = [state.pid, *descendants(state.pid)]
        assert shell.run("submit", "d", env=deep).stdout == expected
        assert all(map(is_running, started))
        shell.run("down", env=deep)
        assert not any(map(is_running, started))
        assert not os.path.lexists(os.path.dirname(state.socket))
    finally:
        private.stop()
    assert shell.status() == {"server": None, "workers": [], "jobs": [], "pool": None}


def test_a_private_server_whose_supervisor_is_killed_goes_and_comes_back(shell, expected):
    shell.run("up", "-w", "1")
    supervisor = PrivateServer().state().pid
    started = descendants(supervisor)
    os.kill(supervisor, signal.SIGKILL)
    until(lambda: not any(map(is_running, started)))
    assert shell.run("submit", "d").stdout == expected


def test_detach_keeps_piped_input_and_leaves_rows_and_storing_to_wait(shell, home):
    job = shell.run("submit", "-", "--top", "1", "--detach", input="b a b\n").stdout.strip()
    shell.run("wait", job, "-o", "no/such/folder.tsv", status=2)
    assert shell.run("wait", job, "--name", "piped").stdout == "b\t2\n"
    assert shell.run("show", "piped").stdout == "b\t2\na\t1\n"
    assert list((home / "spool").iterdir()) == []


def test_detach_says_when_nothing_would_notice_a_death(shell, server, expected):
    server.worker(stock=True, env=Hold(shell, "map").env)
    assert "cluster master" in shell.run("submit", "d", "--detach", "--url", server.url).stderr


def test_a_refused_file_is_left_out_whole_named_once_and_not_retried(shell, server, expected):
    (shell.folder / "bad.txt").write_bytes(b"spoiled words " * 20_000 + b"\xff")
    done = shell.run("submit", "d", "bad.txt", "gone.txt", "-m", "9", "--url", server.url, "-w", "2", status=3)
    assert done.stdout == expected
    assert done.stderr.count("refused bad.txt") == done.stderr.count("gone.txt") == 1
    assert latest_job(shell, "--url", server.url)["retries"] == []
    assert shell.run("submit", "bad.txt", "--local", status=1).stdout == ""


def test_no_input_succeeds_but_never_wipes_out_rows(shell, expected):
    (shell.folder / "empty").mkdir()
    assert "no input" in shell.run("submit", "empty").stderr
    for _ in range(2):
        shell.run("submit", "empty", "--local", "-o", "none.csv")
    shell.run("submit", "d", "--local", "-o", "out.tsv")
    assert "left as it is" in shell.run("submit", "empty", "--local", "-o", "out.tsv", status=None).stderr
    assert (shell.folder / "out.tsv").read_text() == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-m 0", "-m must be"),
        ("-r many", "many"),
        ("-o no/such/folder.tsv", "no/such"),
        ("--ngram 17", "16 at most"),
        ("--ngram 5-1", "such as 1-5"),
        ("--ngram 2 --bag 2", "give one"),
        ("--memory lots", "size such as"),
        ("--classes", "--count chars"),
        ("--classes --count chars --ngram 2", "leave out --ngram"),
        ("--stopwords nowhere", "nowhere"),
        ("--url localhost", "not a Redis URL"),
        ("--url redis://", "not a Redis URL"),
        ("--detach -o out.tsv", "cluster wait"),
        ("--no-such-option", "--no-such-option"),
    ],
)
def test_wrong_usage_gets_one_line_and_starts_nothing(shell, home, expected, options, cause):
    said = shell.run("submit", "d", *options.split(), status=2).stderr
    assert cause in said
    assert said.count("\n") == 1
    assert not (home / "server").exists()


def test_a_wrong_address_or_password_is_named_and_the_password_is_never_shown(shell, expected):
    server = RedisServer(shell, password="right-secret")
    wrong = shell.run("submit", "d", "--url", server.url.replace("right", "wrong"), status=1).stderr
    nobody = shell.run("submit", "d", "--url", f"redis://:secret@127.0.0.1:{free_port()}", status=1).stderr
    assert "password" in wrong
    assert "can't reach" in nobody
    hold = Hold(shell, "map")
    job = shell.cluster("submit", "d", "-w", "1", env={"RQ_REDIS_URL": server.url, **hold.env})
    hold.reached()
    arguments = subprocess.check_output(
        ["ps", "-ww", "-o", "args=", "-p", ",".join(map(str, descendants(job.pid)))], text=True
    )
    listed = shell.run("status", "--url", server.url).stdout
    assert "secret" not in wrong + nobody + arguments + listed


def test_another_applications_queue_is_refused_and_its_jobs_are_never_run(shell, server, expected):
    worker = server.worker()
    theirs = rq.Queue(connection=server.redis).enqueue("os.mkdir", str(shell.folder / "ran"))
    assert "--queue" in shell.finish(worker, status=2).stderr
    assert "--queue" in shell.run("submit", "d", "--url", server.url, status=2).stderr
    assert rq.Queue(connection=server.redis).job_ids == [theirs.id]
    assert not (shell.folder / "ran").exists()


@pytest.mark.parametrize("pool", [[], ["-w", "2"]])
def test_an_idle_worker_exits_when_asked_to(shell, server, pool):
    shell.run("worker", "--url", server.url, "--idle-exit", "1", *pool)
    assert shell.status("--url", server.url)["workers"] == []


def test_head_ends_quietly_and_frees_the_job(shell, server):
    (shell.folder / "many.txt").write_text(" ".join(f"w{n}" for n in range(200_000)))
    job = shell.cluster("submit", "many.txt", "--url", server.url, "-w", "1", stdout=subprocess.PIPE)
    assert job.stdout.readline() == b"w0\t1\n"
    job.stdout.close()
    assert shell.finish(job).stderr == ""
    assert server.leftovers() == []


@pytest.mark.slow
@pytest.mark.long
def test_long_windows_are_exact_on_a_server_capped_at_a_fifth_of_the_shuffle(shell, server):
    draw = random.Random(5)
    words = [draw.randbytes(12).hex() for _ in range(200_000)]
    (shell.folder / "d").mkdir()
    (shell.folder / "d" / "a.txt").write_text(" ".join(draw.choices(words, k=600_000)))
    (shell.folder / "bad.txt").write_bytes(b"spoiled \xff")
    options = ["submit", "d", "bad.txt", "--ngram", "5", "-m", "8", "-r", "2", "--url", server.url]
    hold = Hold(shell, "reduce starting")
    server.worker(env=hold.env)
    roomy = shell.cluster(*options)
    hold.reached()
    shuffle = sum(server.redis.memory_usage(key, samples=0) for key in server.redis.keys("cluster:1:job:*:out:*"))
    hold.release()
    expected = answer(shell.folder / "d", Rule(window=5))
    assert shell.finish(roomy, status=3).stdout == expected
    server.redis.config_set("maxmemory", shuffle // 5)
    capped = shell.run(*options, status=3)
    assert "passes" in capped.stderr
    assert "599,996 phrases" in capped.stderr
    assert capped.stderr.count("refused bad.txt") == 1
    assert capped.stdout == expected
    assert server.leftovers() == []


def test_a_terminal_gets_progress_then_the_top_words(shell, expected):
    hold, (ours, theirs) = Hold(shell, "reduce"), pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    terminal = {"TERM": "xterm", "COLUMNS": "100", **hold.env}
    job = shell.cluster("submit", "d", "-m", "4", stdout=theirs, stderr=theirs, env=terminal)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # the end of a terminal's output
        while chunk := os.read(ours, 65536):
            shown += chunk
            if b"reduce" in shown:
                hold.release()
    os.close(ours)
    assert job.wait() == 0
    assert expected.split("\t")[0].encode() in shown
    assert b"%" in shown
    assert shown.decode().rstrip().splitlines()[-1].startswith("4 text files")


def test_python_counts_like_the_command(shell, expected):
    folder = shell.folder / "d"
    table = cluster.count([folder], maps=3)
    assert "".join(f"{row['key']}\t{row['count']}\n" for row in table.to_pylist()) == expected
    assert PrivateServer().state() is None
    with pytest.raises(cluster.InputRefused) as refused:
        cluster.count([folder, folder / "gone.txt"], local=True, top=2, stopwords=["The"])
    assert [name for name, _ in refused.value.refusals] == [str(folder / "gone.txt")]
    assert refused.value.table["key"].to_pylist() == [key for key in table["key"].to_pylist() if key != "the"][:2]
    with pytest.raises(cluster.UsageError, match="`maps`"):
        cluster.count(folder, maps=0)


@pytest.mark.fresh
def test_the_wheel_holds_every_file_of_the_package_and_counts_the_sample_without_compiling(shell):
    subprocess.run(
        [BIN / "hatchling", "build", "-t", "wheel", "-d", shell.folder], cwd=ROOT, check=True, capture_output=True
    )
    [wheel] = shell.folder.glob("*.whl")
    shutil.unpack_archive(wheel, shell.folder / "site", "zip")

    def files(root):
        return {p.relative_to(root) for p in root.rglob("*") if p.is_file() and "__pycache__" not in p.parts}

    packed = files(shell.folder / "site" / "cluster")
    assert {path.name for path in packed} >= {"look.lua", "beat.lua", "report.lua", "free.lua", "lease.lua"}
    assert {path for path in packed if path.suffix != ".o"} == files(ROOT / "cluster")
    installed = {"PYTHONPATH": str(shell.folder / "site"), "XDG_CACHE_HOME": str(shell.folder / "cache")}
    done = shell.run("submit", ROOT / "data", "-m", "8", "-r", "4", env=installed)
    assert done.stdout == answer(ROOT / "data")
    assert not (shell.folder / "cache").exists()


def test_a_count_goes_on_when_nobody_reads_its_messages(shell, expected):
    job = shell.cluster("submit", "d", "--local", "-v", "-m", "8", "-o", "out.tsv", stderr=subprocess.PIPE)
    job.stderr.close()
    assert job.wait() == 0
    assert (shell.folder / "out.tsv").read_text() == expected


def test_wait_guards_an_output_that_the_job_did_not_know_of(shell):
    for folder in ("texts", "empty"):
        (shell.folder / folder).mkdir()
    files = {"texts/a.txt": "a b a", "texts/out.txt": "kept\t7\n", "stop.txt": "the", "out.tsv": "kept\t7\n"}
    for name, text in files.items():
        (shell.folder / name).write_text(text)
    job = shell.run("submit", "texts", "empty", "--stopwords", "stop.txt", "--detach", "-w", "1").stdout.strip()
    for output, status in {"texts/a.txt": 2, "stop.txt": 2, "out.tsv": 1, "new.tsv": 0}.items():
        shell.run("wait", job, "-o", output, status=status)
    assert {name: (shell.folder / name).read_text() for name in files} == files
