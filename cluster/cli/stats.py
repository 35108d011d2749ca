"""`cluster stats`, and how a corpus's profile is printed."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from cluster.analysis.stats.job import Stats
from cluster.cli import options as o
from cluster.cli.delivery import require_input, run_job
from cluster.cli.progress import Progress
from cluster.errors import UsageError
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.options import StatsOptions
from cluster.output.figures import share_text, size_text
from cluster.output.terminal import print_columns

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN_GROUPS = 20
LONGEST_LABEL = 60

Tokenizers = Annotated[list[str] | None, o.declared("tokenizer")]


def stats(
    paths: o.Paths = None,
    tokenizer: Tokenizers = None,
    as_json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Unpack[StatsOptions],
) -> None:
    """Profile a corpus: its documents, its size, and their lengths in words.

    \b
    cluster stats data/
    cluster stats posts.jsonl --by lang --tokenizer gpt2 --tokenizer mine.json --json
    cluster stats books/ --by file -o lengths.csv
    """
    if as_json and options["output"] is not None:
        raise UsageError("--json prints, and -o writes the format of its name, such as .jsonl; give one of them")
    kind, search = (
        Stats.of({**options, "tokenizer": tokenizer}, as_json),
        Search.of(require_input(paths, options), options),
    )
    with Progress(verbose) as progress:
        run_job(kind, search, options, progress)


def show(run: Run) -> bool | None:
    asked: Stats = run.kind
    names = asked.schema().names
    if asked.as_json:
        _print_json(row for batch in run.rows for row in batch.select(names).to_pylist())
        return True
    return _show(run.rows, names, asked) if sys.stdout.isatty() else None


def _print_json(rows: Iterable[dict[str, Any]]) -> None:
    """Prints a list, an object at a time."""
    print("[", end="")
    for place, row in enumerate(rows):
        print(",\n " if place else "", json.dumps(row), sep="", end="")
    print("]")


def _show(batches: Iterable[pa.RecordBatch], names: list[str], asked: Stats) -> bool:
    """Prints the first groups' figures, and a histogram of all the documents. Returns whether no group is left out."""
    from cluster.analysis.stats.profiles import PERCENTILES, binned, labelled
    from cluster.cli.table import bar, print_table

    rows, groups, bins = list[dict[str, Any]](), 0, binned(None)
    for batch in batches:
        rows += batch.select(names)[: SHOWN_GROUPS - len(rows)].to_pylist()
        groups, bins = groups + len(batch), bins + binned(batch["histogram"])
    if not (lengths := labelled(bins)):
        return True
    group_columns = len(asked.reading.by) + (asked.profiles > 1)
    figures = names[group_columns:]
    if group_columns:
        cells = [[*figures, ", ".join(names[:group_columns])]]
        for row in rows:
            label = ", ".join(row[name][:LONGEST_LABEL] or "(none)" for name in names[:group_columns])
            cells.append([*(size_text(row[n]) if n == "bytes" else f"{round(row[n], 2):,}" for n in figures), label])
        print_table(cells, range(len(figures)))
        if groups > len(rows):
            print(f"These are the first {len(rows)} of {groups:,} groups. -o FILE or a pipe gets all.")
    else:
        units = dict.fromkeys(PERCENTILES, asked.lengths)
        print_columns([[n, f"{round(rows[0][n], 2):,}", units.get(n, "")] for n in figures], [1])
    if asked.profiles > 1:  # the histogram would have each document several times
        return groups == len(rows)
    print()
    cells = [
        [label, f"{amount:,}", share_text(amount, bins.sum()), bar(amount / bins.max())] for label, amount in lengths
    ]
    print_table([[asked.lengths, "documents", "share", ""], *cells], range(3))
    return groups == len(rows)
