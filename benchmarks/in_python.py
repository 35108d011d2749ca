"""Data that Python already holds. Only the call is timed, since loading the data is the same for every tool."""

from dataclasses import replace
from functools import partial

from benchmarks.harness import Bench, Case, Entrant, python
from benchmarks.outcome import Outcome, compare_answers, judge

SMALL_ROWS = 500  # about 1 MB


def beside(form: str, rows: int, share: float, tools: list[str], bench: Bench) -> Outcome:
    corpus = bench.corpora.scaled(share)["parquet"]
    timings, answers = [], []
    for tool in ["cluster", *tools]:
        timing, output = bench.time(Entrant(tool, python("benchmarks.peers.in_python", tool, form, corpus, str(rows))))
        seconds, _, answer = output.read_bytes().partition(b"\n")
        answers.append(answer)
        if not (timing.error or timing.stopped):
            timing = replace(timing, seconds=float(seconds), answer=compare_answers(answers[0], answer))
        timings.append(replace(timing, rival=tool != "cluster"))
    return judge(timings, 0, faster=2, within=None)


CASES = [
    Case(f"python/{name}", f"All words of {title}", partial(beside, *arguments))
    for name, title, *arguments in [
        ("tiny", "a list of ten strings, 20 kB", "list", 10, 0.1, ["Polars", "Counter"]),
        ("small", "a Polars frame of 1 MB", "frame", SMALL_ROWS, 0.1, ["Polars", "Counter"]),
        ("list", "a list of strings, a tenth of the prose", "list", 0, 0.1, ["Polars", "Counter"]),
        ("frame", "a Polars frame of all the prose", "frame", 0, 1, ["Polars"]),
    ]
]
