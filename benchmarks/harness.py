"""What cases are written with. A case is a function from a `Bench` to an `Outcome`, usually one `bench.compare`."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from benchmarks import corpora, measure
from benchmarks.outcome import OTHER_WORK, Outcome, Timing, compare_answers, judge

PROGRAMS = Path(sys.executable).parent
CLUSTER = str(PROGRAMS / "cluster")
ENOUGH = 5  # seconds of runs, after which a repeat would add more waiting than precision


@contextmanager
def from_nothing(bench: "Bench") -> Iterator[dict[str, str]]:
    yield {}


@dataclass(frozen=True)
class Entrant:
    """A command that prints its answer."""

    name: str
    command: Sequence[str | Path]
    # Entered before the clock starts; gives environment variables. See `places.py`.
    place: Callable[["Bench"], AbstractContextManager[dict[str, str]]] = from_nothing
    other_work: bool = False  # its answer is known to be another, and is not compared


@dataclass(frozen=True)
class Case:
    name: str  # SUITE/CASE
    title: str
    run: Callable[["Bench"], Outcome]


def python(module: str, *arguments: str | Path) -> tuple[str | Path, ...]:
    return (sys.executable, "-m", module, *arguments)


@dataclass(eq=False)
class Bench:
    corpora: corpora.Corpora
    scratch: Path
    repeats: int = 3
    limit: float = 120  # seconds for one run of anything
    _done: dict[tuple, tuple[Timing, Path]] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=count)

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "RQ_REDIS_URL"}
        return inherited | {"CLUSTER_HOME": str(self.scratch / "home"), "PYTHONPATH": str(Path(__file__).parents[1])}

    def afresh(self) -> "Bench":
        """One that times every command again: the machine drifts more over a run than two of our own differ."""
        return replace(self, _done={})

    def new_path(self) -> Path:
        return self.scratch / str(next(self._numbers))

    def cluster(self, *arguments: str | Path) -> bytes:
        """Runs `cluster` off the clock, and gives what it printed."""
        command = [CLUSTER, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.scratch, env=self.environment, capture_output=True, timeout=self.limit)
        if done.returncode:
            raise RuntimeError(f"cluster {arguments[0]}: {done.stderr.decode().strip()[-300:]}")
        return done.stdout

    def time(self, entrant: Entrant, limit: float | None = None) -> tuple[Timing, Path]:
        """The entrant's timing and the file with its answer. One that was timed before in this run is not run again."""
        command, limit = tuple(map(str, entrant.command)), limit or self.limit
        known = self._done.get((command, entrant.place))
        if not known or (known[0].stopped and known[0].seconds < limit):
            output, runs = self.new_path(), list[measure.Run]()
            with entrant.place(self) as variables:
                for _ in range(self.repeats):
                    runs.append(last := measure.run(command, self.scratch, self.environment | variables, output, limit))
                    if last.error or last.stopped or sum(run.seconds for run in runs) > ENOUGH:
                        break
            if last.stopped:
                self.cluster("down")  # a killed submitter's job would go on, and slow what follows
            seconds = last.seconds if last.stopped else statistics.median(run.seconds for run in runs)
            memory = {role: max(run.memory.get(role, 0) for run in runs) for role in last.memory}
            timing = Timing(entrant.name, seconds, memory, stopped=last.stopped, error=last.error)
            known = self._done[command, entrant.place] = timing, output
        return replace(known[0], name=entrant.name), known[1]

    def compare(
        self,
        corpus: Path,
        ours: Entrant,
        rivals: Sequence[Entrant] = (),
        *,
        beside: Sequence[Entrant] = (),
        faster: float | None = None,
        within: float | None = None,
        race: bool = False,
        agree: Callable[[bytes, bytes], str] = compare_answers,
    ) -> Outcome:
        """Times all the entrants on a warm corpus, and checks each answer against ours.

        The target is set against the fastest of `rivals`; those `beside` them are only shown and checked.
        In a `race`, a rival is stopped once another has finished in less time: list the likely winner first.
        """
        input_bytes = warm(corpus)
        our_timing, our_answer = self.time(ours)
        timings = [our_timing]
        if not (our_timing.error or our_timing.stopped):
            for entrant in (*rivals, *beside):
                rival = entrant in rivals
                finished = [each.seconds for each in timings if each.rival and not each.error]
                timing, answer = self.time(entrant, min(finished) if race and rival and finished else None)
                if entrant.other_work:
                    timing = replace(timing, answer=OTHER_WORK)
                elif not (timing.error or timing.stopped):
                    timing = replace(timing, answer=agree(our_answer.read_bytes(), answer.read_bytes()))
                timings.append(replace(timing, rival=rival))
        return judge(timings, input_bytes, faster, within)


def warm(corpus: Path) -> int:
    """Brings the files into the page cache, and gives their size."""
    buffer, total = bytearray(1 << 20), 0
    for path in corpora.files(corpus):
        with path.open("rb", buffering=0) as file:
            while length := file.readinto(buffer):
                total += length
    return total
