"""The cases for stored results and watching, on the tree of 78,000 files."""

import statistics
import time
from dataclasses import replace
from functools import cache

from benchmarks.counting import submit
from benchmarks.harness import CLUSTER, Bench, Case, Entrant
from benchmarks.measure import Family
from benchmarks.outcome import Outcome
from benchmarks.places import background, wait_until

INTERVAL = 2  # seconds between scans, as by default
IDLE = 30  # long enough to hold one of the watcher's full scans


def show_top(bench: Bench) -> Outcome:
    tree = bench.corpora["tree"]
    bench.cluster("submit", tree, "--as", "text", "--by", "file", "--top", "1", "--name", "stored")
    show = Entrant("cluster", (CLUSTER, "show", "stored", "--top", "100"))
    return replace(bench.compare(tree, show, beside=[submit(tree, "--top", "100", name="counting again")]), at_most=1)


@cache
def watch(bench: Bench) -> dict[str, Outcome]:
    """One watch gives all three figures. The file that changes lies beside the tree, which stays as it is."""
    tree, notes, family = bench.corpora["tree"], bench.new_path(), Family(bench.scratch)
    tokens = int(bench.cluster("submit", tree, "--as", "text", "--totals"))
    notes.mkdir()
    (notes / "note.txt").write_text("word\n")

    def holds(words: int) -> bool:
        if watcher.poll() is not None:
            raise RuntimeError(f"cluster watch ended with status {watcher.returncode}")
        try:
            return int(bench.cluster("show", "watched", "--totals") or 0) == tokens + words
        except RuntimeError:  # not stored yet
            return False

    command = [CLUSTER, "watch", tree, notes, "--as", "text", "--name", "watched", "--interval", str(INTERVAL)]
    with background(bench, command) as watcher:
        wait_until(lambda: holds(1), "the first count", 3 * bench.limit, pause=INTERVAL)
        time.sleep(2 * INTERVAL)
        first_count = family.cpu_seconds()
        time.sleep(IDLE)
        busy = family.cpu_seconds()
        idle_share = (busy - first_count) / IDLE
        # Each change comes just after the scan that found the last one, which is the worst moment.
        delays = []
        for words in range(2, 2 + bench.repeats):
            start = time.perf_counter()
            (notes / "note.txt").write_text("word\n" * words)
            wait_until(lambda words=words: holds(words), "the change to show", bench.limit, pause=0.1)  # type: ignore[misc]
            delays.append(time.perf_counter() - start)
        per_change = max(0, family.cpu_seconds() - busy - idle_share * sum(delays)) / len(delays)
    return {
        "change": Outcome(statistics.median(delays), "s", at_most=INTERVAL + 2),
        "cost": Outcome(100 * per_change / first_count, "% of the first count's CPU", at_most=10),
        "idle": Outcome(100 * idle_share, "% of a core"),
    }


CASES = [
    Case("stored/show", "show --top 100 of the tree, stored by file", show_top),
    Case("stored/change", "A changed file shows in a watched tree", lambda bench: watch(bench)["change"]),
    Case("stored/cost", "The work for that change", lambda bench: watch(bench)["cost"]),
    Case("stored/idle", "An idle watch", lambda bench: watch(bench)["idle"]),
]
