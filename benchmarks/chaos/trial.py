"""One job under one seed's faults."""

import hashlib
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.chaos import store
from benchmarks.chaos.faults import JOBS, MAPS, REDUCERS, Fault, faults_of
from benchmarks.chaos.hosts import Broken
from benchmarks.chaos.rig import CLUSTER, OURS, STOCK, STOCK_WITH_OUR_CLASS, Node, Rig
from cluster.scheduler import scheduling

# Bytes a second. Slow links make tasks last long enough to be struck, at no cost in CPU.
RATE = 400_000
LATE_ATTEMPTS = 3.0  # seconds for an attempt that wakes after the job's end to do what it would to the output
WORKERS = [(OURS, "nothing"), (OURS, "impostor"), (STOCK_WITH_OUR_CLASS, "nothing"), (STOCK, "impostor")]


def count(folder: str, job: str, seed: int | None) -> dict[str, Any]:
    """With no seed, the run is calm. Returns the digest of the output, and what happened on the way."""
    faults = [] if seed is None else faults_of(seed, job)
    replicated = any(fault.kind == "failover" for fault in faults)
    rig = Rig(Path(folder), f"calm-{job}" if seed is None else f"seed-{seed}", replicated=replicated)
    remote = store.FailingStore(Path(folder, "input")) if job == "remote" else None
    for command, sees in WORKERS:
        rig.add_worker(command, sees, RATE)
    rig.await_workers(len(WORKERS))
    began = time.monotonic()
    options = [*JOBS[job], "-m", str(MAPS), "-r", str(REDUCERS), "--verbose"]
    if remote:
        rig.shrink_servers()
        rig.submit([*options, "--scratch", store.SCRATCH, "-o", store.OUTPUT], store.INPUT)
    elif job == "clean":
        rig.submit([*options, "--to", str(rig.logs / "copy")], program=[CLUSTER, "clean"])
    elif job == "pruned":
        rig.submit(options, program=[sys.executable, "-m", "benchmarks.chaos.pruned", "submit"])
    else:
        rig.submit(options)
    storm = Storm(rig, faults, remote)
    rig.until(storm.advance, "the job to end")
    output, figures = rig.result(), Counter(storm.kinds)
    if (remote or job == "clean") and storm.release_workers():
        time.sleep(LATE_ATTEMPTS)
    if job == "clean":
        output += content_of(rig.logs / "copy")
    if remote:
        output = remote.ranking()
        figures += remote.figures
    digest = hashlib.sha256(output).hexdigest()
    log, stages = rig.submitter.log.read_text(), rig.status().stages
    if job == "pruned" and " distinct, in " in log:
        raise Broken("the count was not pruned")
    figures += Counter(
        {
            "attempts beyond one per task": sum(stage.attempts - stage.tasks for stage in stages),
            "attempts lost with their heartbeat": log.count(scheduling.DIED),
            "attempts lost between queue and start": log.count(scheduling.NEVER_STARTED),
            "lost attempts that came back": log.count("is alive after all"),
        }
    )
    return {"digest": digest, "seconds": time.monotonic() - began, "struck": storm.struck, "figures": figures}


def content_of(folder: Path) -> bytes:
    """Returns the name and the bytes of every file in a folder, hidden ones too."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return repr([(str(path.relative_to(folder)), path.read_bytes()) for path in files]).encode()


class Storm:
    """Strikes each fault when its time has come, and undoes it later. A host suffers one fault at a time."""

    def __init__(self, rig: Rig, faults: Sequence[Fault], remote: store.FailingStore | None) -> None:
        self._rig, self._due, self._store = rig, list(faults), remote
        self._tasks = sum(stage.tasks for stage in rig.status().stages)
        self._undoing: dict[Node, tuple[float, Callable[[], None]]] = {}
        self._joining: set[Node] = set()  # workers that were killed, and have not yet come back to the server
        self.struck: list[str] = []
        self.kinds: list[str] = []

    def advance(self) -> bool:
        """Returns whether the job is over."""
        rig = self._rig
        for node, (when, undo) in list(self._undoing.items()):
            if time.monotonic() >= when:
                undo()
                del self._undoing[node]
        self._restart_the_excused()
        if self._due and rig.status().state == "running":
            done = rig.tasks_done() * (MAPS + REDUCERS) / self._tasks
            self._due = [fault for fault in self._due if fault.after > done or not self._strike(fault)]
        return rig.submitter not in self._undoing and rig.submitter.process.returncode is not None

    def release_workers(self) -> bool:
        """Undoes the faults that have outlasted the job, and returns whether there were any."""
        for _, undo in self._undoing.values():
            undo()
        return bool(self._undoing)

    def _restart_the_excused(self) -> None:
        """Any command exits if it can't reach the server as it starts, and a bare stock worker whenever it loses it."""
        rig = self._rig
        if self._joining:
            joined = rig.hosts_of_workers().values()
            self._joining = {node for node in self._joining if node in self._undoing or node.host.name not in joined}
        for node in [*rig.workers, rig.submitter]:
            if node in self._undoing or node.process.poll() is None:
                continue
            if node is rig.submitter:
                if re.search("error: (can't reach|.* is a replica)", node.last_words()):
                    node.start()
            elif node.command == STOCK or node in self._joining:
                node.start()
            else:
                raise Broken(node.last_words())

    def _strike(self, fault: Fault) -> bool:
        rig = self._rig
        if fault.kind == "failover":
            return self._fail_over(fault)
        if fault.target == "store" and self._store:
            return self._store.fail(fault.kind, fault.seconds) and self._record(fault, "store")
        if fault.target == "server":
            rig.redis.send_signal(signal.SIGSTOP)
            time.sleep(fault.seconds)
            rig.redis.send_signal(signal.SIGCONT)
            return self._record(fault, "server")
        victims = [rig.submitter] if fault.target == "submitter" else rig.workers
        if fault.target == "busy worker":
            busy = rig.tasks_by_host()
            victims = [worker for worker in victims if worker.host.name in busy]
        victims = [node for node in victims if node not in self._undoing]
        if not victims:
            return False
        victim = victims[fault.pick % len(victims)]
        if (undo := self._afflict(victim, fault.kind)) is None:
            return False
        self._undoing[victim] = time.monotonic() + fault.seconds, undo
        return self._record(fault, victim.host.name)

    def _fail_over(self, fault: Fault) -> bool:
        rig = self._rig
        if fault.seconds:
            rig.pair.stop_replicating()
            time.sleep(fault.seconds)
        # A failover that loses the job's end, while the result is being read, fails the command by design.
        if rig.tasks_done() >= self._tasks - 1:
            return True
        rig.fail_over()
        return self._record(fault, "server")

    def _afflict(self, node: Node, kind: str) -> Callable[[], None] | None:
        """Returns how to undo it."""
        if kind not in ("kill", "pause"):
            node.host.cut(kind)
            return partial(node.host.reconnect, kind)
        node.host.pause()
        if kind == "pause":
            return node.host.wake
        if node is self._rig.submitter:
            if self._rig.status().state != "running":  # it may have collected the result already
                node.host.wake()
                return None
            node.command = [CLUSTER, "wait", self._rig.job.id, "--verbose"]
            node.log.write_text("")  # `wait` logs the job from its start
        else:
            self._joining.add(node)
        node.kill()
        return node.start

    def _record(self, fault: Fault, victim: str) -> bool:
        self.struck.append(f"{victim} {fault}")
        kinds = {"kill": "kills", "pause": "pauses", "failover": "failovers"}
        self.kinds.append("failures of the store" if victim == "store" else kinds.get(fault.kind, "partitions"))
        return True
