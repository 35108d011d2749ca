"""Whatever a task is doing, its worker can be had back; and a healthy worker is left alone."""

import os
import signal
import sys
from functools import partial
from types import SimpleNamespace

import pytest

from cluster.broker.connection import Server
from cluster.broker.jobs import Jobs, JobStore
from cluster.broker.queue import Workers
from cluster.runtime import watchdog
from cluster.tasks.activity import Activity
from tests.support.harness import is_running, until

# Calls through PyDLL keep the GIL.
GRAPH = """
import ctypes, os, re, subprocess
from cluster.graph import Graph

def act(record):
    child = subprocess.Popen(["sleep", "60"]) if record["text"] == "wait" else None
    with open({folder!r} + "/began", "a") as file:
        file.write(f"{{os.getpid()}} {{child.pid if child else ''}}\\n")
    while record["text"] == "loop":
        pass
    if child:
        child.wait()
    if record["text"] == "backtrack":
        re.match("(a+)+b", "a" * 99)
    if record["text"] == "block":
        libc = ctypes.PyDLL(None)
        libc.read(libc.open({folder!r}.encode() + b"/gate", os.O_RDWR), ctypes.create_string_buffer(1), 1)
    return [record]

graph = Graph.input("rows").map(act)
"""


class Job:
    """A graph whose one task does as `action` says. One that blocks goes on at `release`."""

    def __init__(self, shell, action, *where, start=None):
        self.folder = shell.folder / f"{action}-{len(list(shell.folder.iterdir()))}"
        self.folder.mkdir()
        os.mkfifo(self.folder / "gate")
        (self.folder / "graph.py").write_text(GRAPH.format(folder=str(self.folder)))
        (self.folder / "rows.jsonl").write_text(f'{{"text": "{action}"}}\n')
        (self.folder / "began").touch()
        graph, rows = self.folder / "graph.py", self.folder / "rows.jsonl"
        self.command = (start or shell.cluster)("run", graph, "--input", f"rows={rows}", *where)

    def pids(self):
        return list(map(int, until((self.folder / "began").read_text).split()))

    def release(self):
        (self.folder / "gate").write_text("x")


def hasty(shell, *command, **seconds):
    """Starts `cluster` or `rq`, with the waits for a stuck process shortened."""
    seconds = {"LATE": 0.7, "UNWANTED_FOR": 0.2} | seconds
    program = (
        "from cluster.runtime import watchdog; from cluster.system import interrupts; "
        f"vars(watchdog).update({seconds}); interrupts.KILL_AFTER = 0.2; "
        f"from {'rq.cli' if command[0] == 'rq' else 'cluster.__main__'} import main; main()"
    )
    return shell.start(sys.executable, "-c", program, *command[1:])


def living(server):
    return [worker.pid for worker in Workers(Server.at(server.url)).list() if worker.alive]


def test_cancel_and_ctrl_c_free_every_kind_of_worker(shell, server):
    hasty(shell, "cluster", "worker", "--url", server.url, "--queue", "loop")
    hasty(shell, "cluster", "worker", "--url", server.url, "--queue", "backtrack", "-w", "1")
    hasty(shell, "rq", "worker", "--url", server.url, "wait", "-w", "cluster.worker.Worker")
    jobs = [Job(shell, action, "--url", server.url, "--queue", action) for action in ("loop", "backtrack", "wait")]
    stuck = [pid for job in jobs for pid in job.pids()]
    jobs[0].command.send_signal(signal.SIGINT)
    for job in Jobs(Server.at(server.url)).list():
        if JobStore(Server.at(server.url), job.id).origin.queue != "loop":
            shell.cluster("cancel", job.id, "--url", server.url)
    until(lambda: not any(map(is_running, stuck)))
    until(lambda: len(set(living(server)) - set(stuck)), 3)
    assert len(Workers(Server.at(server.url)).list()) == 3
    assert [shell.finish(job.command, None).returncode for job in jobs] == [130, 1, 1]


def test_a_task_that_holds_the_gil_keeps_its_heartbeat_and_may_finish_even_once_replaced(shell, server):
    hasty(shell, "cluster", "worker", "--url", server.url, BLOCKED_FOR=3)
    job = Job(shell, "block", "--url", server.url)
    [pid] = job.pids()
    [beat] = until(lambda: server.redis.keys("cluster:*:beat:*"))
    server.redis.pexpire(beat, 60_000)
    until(lambda: 0 < server.redis.pttl(beat) < 10_000, seconds=30, what="a heartbeat")
    until(lambda: set(living(server)) - {pid})
    job.release()
    assert "block" in shell.finish(job.command).stdout
    until(lambda: not is_running(pid))


def test_a_stopped_worker_is_replaced(shell, server):
    hasty(shell, "cluster", "worker", "--url", server.url, STOPPED_FOR=0.8)
    [stopped] = until(lambda: living(server))
    os.kill(stopped, signal.SIGSTOP)
    until(lambda: set(living(server)) - {stopped})
    assert not is_running(stopped)


def test_a_worker_that_is_cut_off_or_paused_with_its_pool_is_left_alone(shell, monkeypatch):
    now, activity = 0, Activity(task=b"job attempt")
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: now))
    nowhere = Server.at(f"unix://{shell.folder}/none")
    nowhere.retry_for = 0
    dog = watchdog.Watchdog(shell.start("sleep", "60").pid, activity, nowhere)
    for _ in range(100):
        now, activity.pulses = now + 1, activity.pulses + 1
        assert dog.look() is watchdog.Health.HEALTHY
    now += 3600
    assert dog.look() is watchdog.Health.HEALTHY


@pytest.mark.parametrize(("action", "status"), [("loop", 130), ("block", -signal.SIGKILL)])
def test_a_local_run_obeys_ctrl_c(shell, action, status):
    job = Job(shell, action, "--local", start=partial(hasty, shell, "cluster") if action == "block" else None)
    job.pids()
    job.command.send_signal(signal.SIGINT)
    shell.finish(job.command, status)
