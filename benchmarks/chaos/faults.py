"""What a seed stands for. It fixes the job and the faults; how they fall between messages is left to the machine."""

import random
from dataclasses import dataclass

from benchmarks.chaos.hosts import CUTS
from benchmarks.chaos.store import FAILURES
from cluster import config

MAPS, REDUCERS = 12, 3
JOBS = {
    "words": [],
    "pairs": ["--ngram", "2"],
    "by-file": ["--by", "file"],
    "pruned": ["--ngram", "2", "--top", "200"],
    "remote": ["--ngram", "2"],  # with its input, its scratch and its parts in a store
    "clean": ["--min-words", "13", "--duplicates", "near", "--repeated-lines", "3"],  # and a copy of the rest
}

# A task whose workers die MOST_ATTEMPTS times fails its job, by design.
MOST_KILLS = config.MOST_ATTEMPTS - 1
BRIEF = (0.2, config.HEARTBEAT_TTL / 2)
LONG = (config.HEARTBEAT_TTL + 1, config.HEARTBEAT_TTL + 4)


@dataclass(frozen=True)
class Fault:
    after: int  # committed tasks, of MAPS + REDUCERS; in proportion for a job with more
    target: str  # "busy worker", "worker", "submitter", "server" or "store"
    kind: str  # "kill", "pause", "failover" or one of CUTS or FAILURES
    seconds: float  # until it is undone; the killed are started again. A failover loses the writes of this long.
    pick: int  # which of the workers that it could strike

    def __str__(self) -> str:
        return f"{self.kind} {self.seconds:.1f} s"


def job_of(seed: int) -> str:
    return list(JOBS)[seed % len(JOBS)]


def faults_of(seed: int, job: str) -> list[Fault]:
    """The first one always silences a worker, for longer than the heartbeat, in the middle of a task.

    Odd seeds also have a failover. A remote job's store fails among the maps, and among the reducers.
    """
    chance, faults = random.Random(seed), list[Fault]()
    moments = [
        chance.randrange(MAPS // 3),
        *(chance.randrange(MAPS + REDUCERS - 1) for _ in range(chance.randint(3, 6))),
    ]
    for after in sorted(moments):
        target = chance.choices(["busy worker", "worker", "submitter", "server"], [12, 4, 3, 1])[0]
        kind = chance.choice(["kill", "pause", chance.choice(CUTS)])
        lasts = chance.choice([BRIEF, LONG])
        if not faults:
            target, lasts = "busy worker", LONG
        if target == "server" or (kind == "kill" and sum(fault.kind == "kill" for fault in faults) == MOST_KILLS):
            kind = "pause"
        faults.append(Fault(after, target, kind, chance.uniform(*lasts), chance.randrange(1000)))
    if seed % 2:
        # Attempts whose end is lost look like deaths.
        may_lose = sum(fault.kind == "kill" for fault in faults) < MOST_KILLS
        lost = chance.choice([0, chance.uniform(*BRIEF), chance.uniform(*BRIEF)]) if may_lose else 0
        faults.append(Fault(chance.randrange(MAPS), "server", "failover", lost, 0))
    if job == "remote":
        for after in (chance.randrange(MAPS - 2), MAPS + chance.randrange(REDUCERS)):
            lasts = chance.uniform(*chance.choice([BRIEF, LONG]))
            faults.append(Fault(after, "store", chance.choice(FAILURES), lasts, 0))
    return faults
