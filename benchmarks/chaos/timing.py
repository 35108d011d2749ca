"""What a death costs in time, and what a task costs the parts that schedule it. Each returns a line or a few."""

import os
import sys
import time
from pathlib import Path

from benchmarks.chaos.hosts import Broken, isolated
from benchmarks.chaos.rig import CLUSTER, OURS, PATIENCE, Rig
from benchmarks.chaos.trial import RATE

KILLS = 3
CREW, CREW_TASKS, CREW_RATE = 6, 60, 100_000  # links so slow that they, not the processor, set the pace
SAMPLE_EVERY = 0.5


def recovery(folder: Path) -> str:
    kills = [isolated(time_recovery, str(folder), 2 * number) for number in range(KILLS)]
    noticed, running = (f"{min(seconds):.1f} to {max(seconds):.1f} s" for seconds in zip(*kills, strict=True))
    return f"Over {KILLS} kills, the death was noticed after {noticed}, and its task ran elsewhere after {running}."


def time_recovery(folder: str, after: int) -> tuple[float, float]:
    """The other workers are busy all along, with tasks of about a second."""
    rig = _crew(folder, "recovery", 3, RATE // 2)
    rig.submit(["-m", "36"])
    rig.until(lambda: rig.tasks_done() >= after, "some tasks to be done")
    victim = rig.workers[0]
    while True:
        rig.until(lambda: victim.host.name in rig.tasks_by_host(), "the victim to take a task")
        victim.host.pause()
        killed = time.monotonic()
        if task := rig.tasks_by_host().get(victim.host.name):  # it may have finished just before
            break
        victim.host.wake()
    victim.kill()
    rig.until(lambda: rig.status().retries, "the death to be noticed")
    noticed = time.monotonic() - killed

    def runs_elsewhere() -> bool:
        if not rig.is_waiting():
            raise Broken(f"{task} was never seen to run again")
        return any(host != victim.host.name and held == task for host, held in rig.tasks_by_host().items())

    rig.until(runs_elsewhere, "the task to run again")
    return noticed, time.monotonic() - killed


def slowdown(folder: Path) -> str:
    (calm, expected), (struck, output) = (isolated(time_job, str(folder), kills) for kills in (0, CREW // 3))
    if output != expected:
        raise Broken("the output changed when workers were killed")
    return (
        f"With {CREW // 3} of {CREW} workers killed for good halfway through: {struck:.1f} s against {calm:.1f} s, "
        f"or {struck / calm:.2f} times as long. Their share of the work alone makes it 1.25."
    )


def time_job(folder: str, kills: int) -> tuple[float, str]:
    rig = _crew(folder, "slowdown", CREW, CREW_RATE)
    began = time.monotonic()
    rig.submit(["--include", "large.txt", "-m", str(CREW_TASKS)])
    rig.until(lambda: rig.tasks_done() >= CREW_TASKS // 2, "half of the job")
    for worker in rig.workers[:kills]:
        worker.kill()
    output = rig.result().decode()
    return time.monotonic() - began, output


def _crew(folder: str, name: str, size: int, rate: int) -> Rig:
    rig = Rig(Path(folder), name)
    for _ in range(size):
        rig.add_worker(OURS, "nothing", rate)
    rig.await_workers(size)
    return rig


def cost(folder: Path, tasks: int, workers: int) -> str:
    return isolated(measure_cost, str(folder), tasks, workers)


def measure_cost(folder: str, tasks: int, workers: int) -> str:
    """Real tasks of a few hundred bytes, read in place: nearly all that they cost is being scheduled and carried."""
    rig = Rig(Path(folder), "cost", patience=PATIENCE + tasks / 5)
    empty = rig.server.redis.info()
    crowd = rig.start("crowd", [sys.executable, "-m", "benchmarks.chaos.crowd", str(workers)])
    master = rig.start("master", [CLUSTER, "master"])
    rig.await_workers(workers)
    pids = {"Redis": rig.redis.pid, "cluster master": master.process.pid, "all workers": crowd.process.pid}
    before, idle = {part: _cpu_seconds(pid) for part, pid in pids.items()}, rig.server.redis.info()
    began = time.monotonic()
    rig.submit(["--include", "large.txt", "-m", str(tasks), "-r", "1"])
    pids["waiting client"] = rig.submitter.process.pid
    cpu, memory, connections = dict.fromkeys(pids, 0.0), dict.fromkeys(pids, 0), 0

    def sample() -> bool:
        nonlocal connections
        for part, pid in pids.items():  # a process that has ended can be read until it is waited for
            cpu[part] = _cpu_seconds(pid) - before.get(part, 0)
            memory[part] = max(memory[part], _own_memory(pid))
        connections = max(connections, rig.server.redis.info("clients")["connected_clients"])
        return not rig.is_waiting()

    rig.until(sample, "the job to end", SAMPLE_EVERY)
    rig.result()
    seconds, last, stages = time.monotonic() - began, rig.server.redis.info(), rig.status().stages
    crowd.process.terminate()
    crowd.process.wait()
    tasks, attempts = sum(stage.tasks for stage in stages), sum(stage.attempts for stage in stages)
    commands = (last["total_commands_processed"] - idle["total_commands_processed"]) / tasks
    per_worker = (idle["used_memory"] - empty["used_memory"]) / workers
    per_task = (last["used_memory_peak"] - idle["used_memory"]) / tasks
    lines = [
        f"{tasks:,} tasks, {attempts:,} attempts, {workers} workers, {connections} connections: {seconds:.0f} s.",
        f"  {'':16}{'CPU per task':>14}{'peak memory':>14}",
        *(f"  {part:16}{1000 * cpu[part] / tasks:11.2f} ms{memory[part] / 1e6:11.0f} MB" for part in pids),
        f"The workers spent {1000 * float(crowd.output.read_text()) / tasks:.2f} ms per task as masters.",
        f"Redis ran {commands:.0f} commands per task, and held {per_worker / 1e3:.0f} kB per idle worker "
        f"and {per_task / 1e3:.1f} kB per task.",
    ]
    return "\n".join(lines)


def _cpu_seconds(pid: int) -> float:
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def _own_memory(pid: int) -> int:
    """Without mapped files, which are the page cache's."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")
    return 1024 * int(rest.split()[0]) if rest else 0
