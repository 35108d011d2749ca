"""Sizes a very large count, by running the real planner, scheduler and server over tasks that only take simulated time.

A step of the scheduler takes as long in the simulation as it really took in CPU time, its own and the server's.
"""

import heapq
import itertools
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from benchmarks.chaos.hosts import Broken, isolated
from benchmarks.chaos.rig import CLUSTER, Rig
from cluster import config, master
from cluster.broker import identity, jobs
from cluster.broker.blobs import RedisBlobStore
from cluster.broker.connection import Server
from cluster.broker.queue import Workers, rq_id
from cluster.broker.scratch import Scratch
from cluster.broker.transaction import JobTransaction
from cluster.counts.job import CountJob
from cluster.counts.plan import plan_count
from cluster.inputs.filesystems import read_ahead
from cluster.model import JobState, Plan, Source, Stage, Task, TaskId
from cluster.runtime.worker import Worker
from cluster.scheduler.ledger import Finished, Started
from cluster.tasks.context import label
from cluster.tasks.repartition import blobs_for_reducer, repartition_task

OBJECT_SIZE = 10**9
MAP_RATE = 100e6  # bytes a second that a worker fetches and counts
REDUCE_RATE = 400e6  # bytes of input whose partial counts a later stage's worker gets through in a second
REAL_WORKERS, REAL_TASKS, BEATS = 10, 200, 500
TALLIES = {"files": 1, "bytes": 1 << 29, "format:text": 1}


def size(folder: Path, terabytes: float, workers: int, ngram: int) -> str:
    return isolated(measure, str(folder), terabytes, workers, ngram)


def measure(folder: str, terabytes: float, workers: int, ngram: int) -> str:
    rig = Rig(Path(folder), "sizing")
    # Simulated workers neither beat nor age by the server's clock.
    jobs.HEARTBEAT_MS, config.BACKUP_AFTER = 3600 * 1000, math.inf
    names = (f"/corpus/shard-{number:07}.txt" for number in range(math.ceil(terabytes * 1e12 / OBJECT_SIZE)))
    sources = [Source(name, name, OBJECT_SIZE, (1, number, 10**18, 10**18)) for number, name in enumerate(names)]
    meter, job = Meter(rig.server), jobs.JobStore(rig.server, "sizing")
    scratch = Scratch.at(str(rig.logs), job.id, identity.view(), default=False)
    with meter.of("Planning and uploading"):
        plan = Plan(plan_count(CountJob.of({"ngram": ngram}), sources, workers), "")
        job.create(plan, "simulated", 0, scratch)
    simulation = Simulation(job, plan, workers, meter)
    simulation.run()
    peak = rig.server.redis.info("memory")["used_memory_peak"]
    with meter.of("Collecting and freeing"):
        job.outcome()
        for index in range(len(plan.stages[-1].tasks)):  # as for an output folder, a blob from each reducer
            next(RedisBlobStore(job).read(len(plan.stages) - 1, [index], index))
        job.free()
    tasks = {stage.name: len(stage.tasks) for stage in plan.stages}
    stages = ", ".join(f"{count:,} {name}" for name, count in tasks.items())
    reads = math.ceil(plan.stages[0].size / read_ahead.LONGEST_RANGE)
    _meter_heartbeats(rig.server, meter, workers, simulation.now)
    _meter_real_tasks(rig, meter, sum(tasks.values()))
    return "\n".join(
        [
            f"{terabytes:g} TB, --ngram {ngram}, {workers:,} workers: {stages} tasks.",
            f"The job takes {simulation.now:.0f} s. Its tasks alone would take {simulation.work / workers:.0f} s, and "
            f"workers wait for the scheduler's {simulation.steps:,} steps {simulation.starved / workers:.1f} s each.",
            f"Redis holds {peak / 1e6:.0f} MB at the peak, with all partial counts in the scratch.",
            f"The store gets {reads:,} reads of input, and {sum(simulation.ranges.values()):,} or more of scratch.",
            *meter.table(),
            f"The scheduler is busy for {meter.costs['Scheduling']['own'] / simulation.now:.0%} of the job's time, "
            f"and Redis for {sum(cost['server'] for cost in meter.costs.values()) / simulation.now:.0%}.",
        ]
    )


def _meter_heartbeats(server: Server, meter: "Meter", workers: int, seconds: float) -> None:
    """Scales up the calls that a busy worker makes all the time: its task's heartbeat, its own, and a master's tick."""
    job, worker = jobs.JobStore(server, "beating"), Worker(["beating"], connection=server.redis)
    job.create(Plan([Stage("wait", "", [Task()])], ""), "beating", 0)
    [attempt], pause = master.advance(job)[0].attempts, master.pause_among(workers)
    worker.register_birth()
    with meter.of("Heartbeats", workers * seconds / (BEATS * pause), own=False):
        for _ in range(BEATS):
            Workers(server).beat(worker)
            master.tick(server)
            for _ in range(round(pause / config.HEARTBEAT_EVERY)):
                job.beat(attempt, 0)
    Workers(server).remove(worker.name)
    job.free()


def _meter_real_tasks(rig: Rig, meter: "Meter", tasks: int) -> None:
    """Scales up what tiny tasks on a few real workers cost the server. That includes their scheduling once more."""
    rig.start("crowd", [sys.executable, "-m", "benchmarks.chaos.crowd", str(REAL_WORKERS)])
    rig.await_workers(REAL_WORKERS)
    command = [CLUSTER, "submit", str(rig.logs.parent / "input" / "large.txt"), "-m", str(REAL_TASKS), "-r", "1"]
    with meter.of("Running tasks, at most", tasks / REAL_TASKS, own=False):
        if rig.start("client", command).process.wait():
            raise Broken("the count on real workers failed")


class Meter:
    """Adds up what each part of a job costs this process and the server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.costs: dict[str, Counter[str]] = {}
        self.last = 0.0  # seconds of both, for the latest block

    @contextmanager
    def of(self, part: str, times: float = 1, own: bool = True) -> Iterator[None]:
        before = self._reading()
        yield
        spent = {name: value - before[name] for name, value in self._reading().items()}
        spent["own"] *= own
        self.costs.setdefault(part, Counter()).update({name: times * value for name, value in spent.items()})
        self.last = spent["own"] + spent["server"]

    def table(self) -> list[str]:
        row = "  {:28}{own:11.1f} s{server:11.1f} s{commands:18,.0f}"
        heading = f"  {'':28}{'its own CPU':>13}{'Redis CPU':>13}{'Redis commands':>18}"
        return [heading, *(row.format(part, **cost) for part, cost in self.costs.items())]

    def _reading(self) -> dict[str, Any]:
        info = self._server.redis.info("cpu") | self._server.redis.info("stats")
        server = info["used_cpu_sys"] + info["used_cpu_user"]
        return {"own": time.process_time(), "server": server, "commands": info["total_commands_processed"]}


class Simulation:
    """Workers take attempts from the real queue, and report as real ones do. One step is taken at a time."""

    def __init__(self, job: jobs.JobStore, plan: Plan, workers: int, meter: Meter) -> None:
        self._job, self._plan, self._idle, self._meter = job, plan, workers, meter
        self._input, self._chance = plan.stages[0].size, random.Random(0)
        self._running: list[tuple[float, str]] = []  # a heap of attempts, by when they end
        self._tasks: dict[str, TaskId] = {}
        self._queued = 0  # as far as the steps that have ended go
        self.now = self.work = self.starved = 0.0
        self.steps = 0
        self.ranges: dict[str, int] = {}  # requests to the scratch, by the stage that makes them
        # A task's output is a copy of its stage's, which points to a file with a blob for each reducer.
        self._outputs = [RedisBlobStore(job).writer() for _ in plan.stages]
        with mock.patch.object(config, "FILL_WITH_SCRATCH", 0):
            for output in self._outputs:
                for partition in range(len(plan.stages[-1].tasks)):
                    output.add(partition, bytes(100))
                output.seal()
        job.server.redis.sadd(job.queue.workers_key, *range(workers))

    def run(self) -> None:
        # The waiting client and one of the masters each advance the job at every tick.
        ticks = itertools.count(0, config.TICK / 2)
        tick = next(ticks)
        while True:
            if self.now < tick:
                finished = self._work_until(min(tick, self._running[0][0] + 0.02) if self._running else tick)
                if not (finished and JobTransaction(self._job).is_due()):
                    continue
            while tick <= self.now:
                tick = next(ticks)
            with self._meter.of("Scheduling"):
                ledger, _ = master.advance(self._job)
            self.steps += 1
            if ledger.state is not JobState.RUNNING:
                break
            self._tasks = {name: attempt.task for name, attempt in ledger.attempts.items()}
            idle, seconds = self._idle, self._meter.last
            self._work_until(self.now + seconds)
            self._queued = self._job.queue.rq.count
            self.starved += min(self._queued, (idle + self._idle) / 2) * seconds
            self._work_until(self.now)
        if ledger.state is not JobState.DONE or any(stage.attempts != stage.tasks for stage in ledger.stages):
            raise Broken(f"the simulated job did not run each task once: {ledger.error or ledger.retries}")

    def _work_until(self, moment: float) -> int:
        """Moves time on, and returns how many tasks ended."""
        finished = 0
        while True:
            while self._idle and self._queued:
                self._start()
            if not self._running or self._running[0][0] > moment:
                self.now = moment
                return finished
            self.now, attempt = heapq.heappop(self._running)
            self._finish(attempt)
            finished += 1

    def _start(self) -> None:
        queue = self._job.queue.rq
        attempt = str(queue.pop_job_id()).removeprefix(rq_id(self._job.id, ""))
        number, index = self._tasks[attempt]
        tasks = self._plan.stages[number].tasks
        task = tasks[index]
        if number and self._plan.stages[number].name not in self.ranges:
            self._fetch_inputs(self._plan.stages[number])
        seconds = task.size / MAP_RATE or self._input / len(tasks) / REDUCE_RATE
        seconds *= self._chance.uniform(0.8, 1.2)
        self._job.report(Started(attempt, "worker-0123-45678-9abc", label(task, index), task.size))
        heapq.heappush(self._running, (self.now + seconds, attempt))
        self._idle, self._queued, self.work = self._idle - 1, self._queued - 1, self.work + seconds

    def _fetch_inputs(self, stage: Stage) -> None:
        """Fetches the blobs that a stage's first task would, and charges for all its tasks."""
        blobs, scratch = RedisBlobStore(self._job), type(self._job.scratch)

        def read(name: str, partition: int, tasks: slice) -> Iterator[bytes]:
            number, count = self._plan.shapes()[name]
            if len(list(blobs.read(number, range(count)[tasks], partition))) != len(range(count)[tasks]):
                raise Broken(f"a task did not get a blob from each of {name}")
            yield from ()

        context = SimpleNamespace(index=0, settings=stage.settings[None], read=read)
        with (
            mock.patch.object(scratch, "read", autospec=True, side_effect=scratch.read) as reads,
            self._meter.of("Finding partial counts", len(stage.tasks), own=False),
        ):
            list(blobs_for_reducer(context)) if stage.name == "reduce" else repartition_task(context)
        self.ranges[stage.name] = len(stage.tasks) * sum(len(call.args[1]) for call in reads.call_args_list)

    def _finish(self, attempt: str) -> None:
        pipeline = self._job.server.redis.pipeline(transaction=False)
        pipeline.copy(self._job.keys.run(self._outputs[self._tasks[attempt][0]].name), self._job.keys.run(attempt))
        pipeline.delete(self._job.queue.rq.job_class.key_for(rq_id(self._job.id, attempt))).execute()
        self._job.report(Finished(attempt, attempt, 1.0, TALLIES))
        self._idle += 1
