"""Counts data that Python holds: `python -m benchmarks.peers.in_python TOOL FORM FOLDER ROWS`.

It loads so many records (0 for all) off the clock, and prints the ranking after the seconds that counting them took.
A few records are counted many times, for the median.
"""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import polars as pl
import regex

import cluster
from benchmarks.peers import WORD, with_polars

SHORT_REPEATS = 21


def with_cluster(data: Any) -> Any:
    if isinstance(data, pl.DataFrame):
        return cluster.count(data, tokens="alnum")
    return cluster.count(texts=data, tokens="alnum")


def polars(data: Any) -> pl.DataFrame:
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame({"text": data})
    return with_polars.words(frame.lazy()).collect(engine="streaming")


def counter(data: Any) -> list[tuple[str, int]]:
    spelled, counts, find = Counter[str](), Counter[str](), regex.compile(WORD).findall
    for text in data["text"] if isinstance(data, pl.DataFrame) else data:
        spelled.update(find(text))
    for word, count in spelled.items():
        counts[word.lower()] += count
    return sorted(counts.items(), key=lambda row: (-row[1], row[0]))


TOOLS: dict[str, Callable[[Any], Any]] = {"cluster": with_cluster, "Polars": polars, "Counter": counter}

if __name__ == "__main__":
    tool, form, folder, rows = sys.argv[1:]
    frame = pl.read_parquet(f"{folder}/*", columns=["text"], n_rows=int(rows) or None)
    data, times = frame if form == "frame" else frame["text"].to_list(), []
    TOOLS[tool](data[:1])  # for the imports
    for _ in range(SHORT_REPEATS if int(rows) else 1):
        began = time.perf_counter()
        answer = TOOLS[tool](data)
        times.append(time.perf_counter() - began)
    print(statistics.median(times), flush=True)
    ranking = pl.DataFrame(answer, orient="row") if isinstance(answer, list) else pl.DataFrame(answer)
    ranking.write_csv(sys.stdout.buffer, separator="\t", include_header=False, quote_style="never")
