"""Hosts that share CLUSTER_HOME leave each other alone, and piped text lasts just as long as its job."""

import fcntl
import os
import signal
import subprocess
import time

import pytest

from cluster import config
from cluster.runtime import spools
from cluster.runtime.private_server import PrivateServer
from tests.support.harness import BIN, RedisServer, descendants, is_running, until

# Another host with the same name: the same files and locks, and other process ids.
ELSEWHERE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts"]
needs_namespaces = pytest.mark.skipif(
    subprocess.run(" ".join([*ELSEWHERE, "true"]), shell=True, capture_output=True).returncode != 0,
    reason="needs the right to make namespaces",
)


def piped(home):
    return sorted(path.read_text() for path in home.glob("spool/*/*/[0-9]*"))


def detach(shell, text, *where):
    return shell.run("submit", "-", "--detach", *where, input=text).stdout.strip()


def backdate(folder, days):
    then = time.time() - days * 24 * 3600
    for path in [folder, *folder.rglob(".*")]:
        os.utime(path, (then, then))


@needs_namespaces
def test_another_host_has_its_own_private_server_and_leaves_ours_alone(shell, home):
    (shell.folder / "a.txt").write_text("there\n")
    job = detach(shell, "here", "-w", "0")
    script = "cluster submit a.txt -w 1 && cluster down && echo abandoned | cluster submit - --detach -w 0 >&2"
    other = shell.finish(shell.start(*ELSEWHERE, "sh", "-c", script, env={"PATH": f"{BIN}:{os.environ['PATH']}"}))
    assert other.stdout == "there\t1\n"
    assert "is not running" in other.stderr
    assert shell.run("wait", job, "-w", "1").stdout == "here\t1\n"
    assert piped(home) == []  # the other host has gone, and its server with it


def test_down_signals_no_process_but_the_servers(shell):
    private, bystander = PrivateServer(), shell.start("sleep", "100", start_new_session=True)
    state = private.keep(0)
    private.wait_until_ready(state)
    private._write(state._replace(pid=bystander.pid))  # at once, since the supervisor keeps reading it
    try:
        assert "can't be seen from here" in shell.run("down", status=1).stderr
        assert bystander.poll() is None
    finally:
        private._write(state)
    # A Redis that has outlived its supervisor is still known for ours.
    [redis] = descendants(state.pid)
    os.kill(state.pid, signal.SIGKILL)
    os.waitpid(state.pid, 0)
    shell.run("down")
    assert not is_running(redis)


def test_the_users_own_files_in_the_home_are_never_removed(shell, home, tmp_path):
    (tmp_path / "linked").mkdir()
    (home / "scratch").symlink_to(tmp_path / "linked")
    places = ("scratch", "spool", "server", "results")
    names = [f"{place}/{folder}/a.txt" for place in places for folder in ("old", "locked")]
    names += [f"{place}/locked/.lock" for place in places]
    names += ["watchers/mine.json", *(f"results/run/{name}" for name in ("lock", "part-0123456789ab.parquet"))]
    for name in names:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("[1]" if name.endswith("json") else "mine")
    for place in places:
        backdate(home / place / "old", 30)
    mode = (home / "server").stat().st_mode

    shell.run("status")
    assert shell.run("submit", home / "scratch/locked/a.txt", "--name", "r").stdout == "mine\t1\n"
    PrivateServer().remove_old_folders()
    shell.run("watch", home / "spool/old", "--name", "w", "--once", "--local")
    assert "no stored result" in shell.run("submit", home / "spool/old", "--name", "run", status=2).stderr
    shell.run("rm", "run", status=None)
    shell.run("down")
    assert [name for name in names if not (home / name).exists()] == []
    assert (home / "server").stat().st_mode == mode


def test_only_folders_long_unused_are_removed(home):
    ours, gone, recent, paused = (PrivateServer(host=host) for host in (None, "gone", "recent", "paused"))
    for private in (ours, gone, recent, paused):
        private.has_users()
    with paused._lock("alive", fcntl.LOCK_EX):
        backdate(gone.folder, 8)
        backdate(paused.folder, 8)
        ours.remove_old_folders()
    assert set((home / "server").iterdir()) == {ours.folder, recent.folder, paused.folder}


def test_piped_text_goes_with_its_job_and_no_sooner(shell, home, server):
    guarded = RedisServer(shell, password="secret")
    expiring = detach(shell, "expiring", "--url", server.url)
    detach(shell, "lasting", "--url", server.url)
    detach(shell, "guarded", "--url", guarded.url)
    assert not any("secret" in path.read_text() for path in home.glob("spool/*/.*"))

    server.redis.delete(*server.redis.keys(f"*{expiring}*"))
    shell.run("status", "--url", server.url.replace("127.0.0.1", "localhost"))
    assert piped(home) == ["guarded", "lasting"]

    # What is in doubt is kept for a week.
    backdate(home / "spool", 6)
    spools.sweep()
    assert piped(home) == ["guarded", "lasting"]

    backdate(home / "spool", 30)
    shell.run("status", "--url", guarded.url)
    spools.sweep()
    assert piped(home) == ["guarded"]
    backdate(home / "spool", 8)
    spools.sweep()
    assert piped(home) == []


def test_piped_text_is_kept_for_a_running_command_and_not_for_a_killed_one(shell, home):
    reading = shell.cluster("submit", "-", "--local", stdin=subprocess.PIPE)
    reading.stdin.write(b"a " * config.MIB)
    reading.stdin.flush()
    until(lambda: piped(home))
    backdate(home / "spool", 30)
    spools.sweep()
    assert piped(home)
    reading.kill()
    reading.wait()
    reading.stdin.close()
    shell.run("status")
    assert not list((home / "spool").iterdir())


def test_a_private_server_that_ends_takes_its_piped_text_with_it(shell, home):
    detach(shell, "text", "-w", "0")
    assert piped(home) == ["text"]
    os.kill(PrivateServer().state().pid, signal.SIGTERM)
    until(lambda: not list((home / "spool").iterdir()))
