"""`cluster stats`, and how a corpus's profile is printed."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Unpack, cast

from cluster.analysis import jobs
from cluster.analysis.stats.job import Stats
from cluster.cli import options as o
from cluster.cli.analyses import deliver
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.counts.request import Search
from cluster.errors import UsageError
from cluster.options import Placement, StatsOptions
from cluster.output import write_tsv
from cluster.output.figures import bar_text, counted, share_text, size_text
from cluster.output.parts import write_output
from cluster.output.terminal import columns, encodable

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN_GROUPS = 20
LONGEST_LABEL = 60


def stats(
    paths: o.Paths = None,
    as_json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Unpack[StatsOptions],
) -> None:
    """Profile a corpus: its documents, its size, and their lengths in words.

    \b
    cluster stats data/
    cluster stats posts.jsonl --by lang --tokenizer gpt2 --json
    cluster stats books/ --by file -o lengths.csv
    """
    if not paths and options["files_from"] is None:
        raise UsageError("name a file or folder to profile, or - for standard input: cluster stats data/")
    if as_json and options["output"] is not None:
        raise UsageError("--json prints, and -o writes the format of its name, such as .jsonl; give one of them")
    analysis, search = Stats.of(options, as_json), Search.of(paths or [], options)
    with Progress(verbose) as progress:
        deliver(jobs.run(analysis, search, Placement.of(options), progress), search.output)


def emit(analysed: jobs.Analysed[Iterator[pa.RecordBatch]], output: str | None) -> list[str]:
    """Prints or writes the profile, and returns its totals for the summary."""
    from cluster import arrow

    asked, totals = cast(Stats, analysed.analysis), Counter[str]()
    schema = asked.schema()

    def summed() -> Iterator[pa.RecordBatch]:
        for batch in analysed.value:
            totals.update({name: int(arrow.numbers_of(batch[name]).sum()) for name in ("documents", "words")})
            yield batch

    batches = (batch.select(schema.names) for batch in summed())
    if output is not None:
        for note in write_output(batches, schema, output, header=True, whole=not analysed.refusals):
            say(note)
    elif asked.as_json:
        _print_json(row for batch in batches for row in batch.to_pylist())
    elif sys.stdout.isatty():
        _show(summed(), schema.names, len(asked.reading.by))
    else:
        write_tsv(batches, sys.stdout.buffer, schema.names)
    return [counted(totals["documents"], "document"), counted(totals["words"], "word")]


def _print_json(rows: Iterable[dict[str, Any]]) -> None:
    """Prints a list, an object at a time."""
    print("[", end="")
    for place, row in enumerate(rows):
        print(",\n " * bool(place) + json.dumps(row), end="")
    print("]")


def _show(batches: Iterable[pa.RecordBatch], names: list[str], group_columns: int) -> None:
    """Prints the first groups' figures, and a histogram of all the documents. Groups come last on their lines."""
    from rich.console import Console

    from cluster.analysis.stats.profiles import binned, labelled
    from cluster.cli.table import LONGEST_BAR, SHORTEST_BAR

    rows, groups, bins = list[dict[str, Any]](), 0, binned(None)
    for batch in batches:
        rows += batch.select(names)[: SHOWN_GROUPS - len(rows)].to_pylist()
        groups, bins = groups + len(batch), bins + binned(batch["histogram"])
    if not (lengths := labelled(bins)):
        return
    console, figures = Console(highlight=False, markup=False, emoji=False), names[group_columns:]

    def write(line: str, style: str = "") -> None:
        console.print(encodable(line, console.encoding), style=style, soft_wrap=True)

    def table(cells: list[list[str]], right: Iterable[int], headed: bool = True) -> None:
        for place, line in enumerate(columns(cells, set(right))):
            write(line, "bold" if headed and not place else "")

    if group_columns:
        cells = [[*figures, ", ".join(names[:group_columns])]]
        for row in rows:
            label = ", ".join(row[name][:LONGEST_LABEL] or "(none)" for name in names[:group_columns])
            cells.append([*(size_text(row[n]) if n == "bytes" else f"{row[n]:,}" for n in figures), label])
        table(cells, range(len(figures)))
        if groups > len(rows):
            write(f"These are the first {len(rows)} of {groups:,} groups. -o FILE or a pipe gets all.", "dim")
    else:
        first_length = figures.index("shortest")
        units = ["" if place < first_length else "words" for place in range(len(figures))]
        table([[name, f"{rows[0][name]:,}", unit] for name, unit in zip(figures, units, strict=True)], [1], False)
    width, most = min(LONGEST_BAR, max(SHORTEST_BAR, console.width - 48)), int(bins.max())
    cells = [["words", "documents", "share", ""]]
    for label, amount in lengths:
        bar = bar_text(amount / most, width, not console.options.ascii_only) if amount else ""
        cells.append([label, f"{amount:,}", share_text(amount, int(bins.sum())), bar])
    write("")
    table(cells, range(3))
