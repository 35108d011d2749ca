"""The case for the dashboard: a result's page over HTTP, until its rows are there."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import SplitResult, urlsplit

from benchmarks.harness import CLUSTER, Bench, Case
from benchmarks.outcome import Outcome, Timing, compare_answers
from benchmarks.places import background, wait_until

STORED = {"prose": (), "tree": ("--as", "text", "--by", "file"), "sample": ()}
ROWS = 12  # on a page
SOUGHT = "ent"
RANK_AND_COUNT = re.compile(
    r'<td class="number muted">([\d,]+)</td>\s*<td class="key">.*\s*<td class="number">([\d,]+)'
)


@contextmanager
def dashboard(bench: Bench) -> Iterator[SplitResult]:
    """Gives its link. Reading a result needs no worker."""
    printed = bench.new_path()
    printed.touch()
    command = ("sh", "-c", 'exec "$@" >"$0"', printed, CLUSTER, "dashboard", "--port", "0", "-w", "0")
    with background(bench, command) as process:
        wait_until(lambda: "\n" in printed.read_text() or process.poll() is not None, "the link", bench.limit)
        if process.poll() is not None:
            raise RuntimeError(f"cluster dashboard ended with status {process.returncode}")
        yield urlsplit(printed.read_text().strip())


def fetch(bench: Bench, link: SplitResult, path: str, query: str = "") -> str:
    """Asks again, as the page does, while it shows a progress bar."""
    deadline = time.monotonic() + bench.limit
    with closing(HTTPConnection(link.netloc, timeout=bench.limit)) as connection:
        while time.monotonic() < deadline:
            connection.request("GET", f"{path}?{link.query}&{query}")
            response = connection.getresponse()
            page = response.read().decode()
            if response.status != 200:
                raise RuntimeError(f"{path} was answered with status {response.status}")
            if "data-busy" not in page:
                return page
            time.sleep(0.3)
    raise RuntimeError(f"waited {bench.limit:g} s for {path}")


def visits(ranking: bytes) -> dict[str, tuple[str, bytes]]:
    """Each visit's query, and the ranks and counts that it must show, from what `cluster show` printed."""
    lines = ranking.splitlines()
    deep = len(lines) * 9 // 10 // ROWS
    found = [place for place, line in enumerate(lines) if SOUGHT.encode() in line]

    def rows(places: range | list[int]) -> bytes:
        return b"".join(b"%d %s\n" % (place + 1, lines[place].rpartition(b"\t")[2]) for place in places[:ROWS])

    return {
        "first open": ("", rows(range(len(lines)))),
        "deep page": (f"page={deep + 1}", rows(range(deep * ROWS, len(lines)))),
        "search": (f"search={SOUGHT}", rows(found)),
    }


def result_page(bench: Bench) -> Outcome:
    plans = {}
    for corpus, options in STORED.items():
        bench.cluster("submit", bench.corpora[corpus], *options, "--top", "1", "--name", f"page-{corpus}")
        plans[corpus] = visits(bench.cluster("show", f"page-{corpus}"))
    seconds, answers = defaultdict(list), {}
    for _ in range(bench.repeats):
        with dashboard(bench) as link:  # a new one, since it remembers the pages that it has drawn
            fetch(bench, link, "/results")
            for corpus, plan in plans.items():
                for visit, (query, expected) in plan.items():
                    name, start = f"{corpus}, {visit}", time.perf_counter()
                    page = fetch(bench, link, f"/results/page-{corpus}", query)
                    seconds[name].append(time.perf_counter() - start)
                    shown = "".join(f"{rank} {count}\n" for rank, count in RANK_AND_COUNT.findall(page))
                    answers[name] = compare_answers(shown.replace(",", "").encode(), expected)
    timings = [Timing(name, statistics.median(runs), answer=answers[name]) for name, runs in seconds.items()]
    return Outcome(max(timing.seconds for timing in timings), "s at the slowest", timings=timings)


CASES = [Case("stored/dashboard", "The dashboard opens stored prose, beside its other pages", result_page)]
