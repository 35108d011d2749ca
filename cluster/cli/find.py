"""`cluster find`, and how its rows are printed."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Unpack

from cluster.cli import options as o
from cluster.errors import UsageError
from cluster.options import FindCommandOptions, Placement
from cluster.output import printable
from cluster.output.terminal import encodable

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.analysis.finding.job import Lookup
    from cluster.jobs.run import Run

SHOWN_ROWS = 50  # of counts or overlaps
LEAST_SIDE = 12  # columns for the context on each side


def find(
    paths: o.Paths = None,
    tokenizer: Annotated[str | None, o.Option("--tokenizer", hidden=True)] = None,
    verbose: o.Verbose = False,
    **options: Unpack[FindCommandOptions],
) -> None:
    """Look phrases up: their counts, their contexts, or how much of each occurs.

    \b
    cluster find data/ -e "green tea" -e coffee
    cluster find data/ -e "green tea" --context 5 --top 20
    cluster find data/ --phrases test.jsonl --phrases-field question --overlap 13
    """
    from cluster.analysis.finding.job import Lookup, search_for
    from cluster.cli.delivery import deliver
    from cluster.cli.progress import Progress
    from cluster.jobs.destination import Destination
    from cluster.jobs.driver import submit
    from cluster.runtime import runners

    if not paths and options["files_from"] is None:
        raise UsageError("name a file or folder to search, or - for standard input: cluster find data/ -e PHRASE")
    if tokenizer is not None:
        raise UsageError(
            "find takes no --tokenizer, since a model spells a phrase's first word differently within a text; "
            "leave it out"
        )
    if options["phrases"] == "-" and "-" in [*(paths or ()), options["files_from"]]:
        raise UsageError("standard input can't hold both the phrases and the input; put one of them in a file")
    search, placement = search_for(paths or [], options["phrases"], options), Placement.of(options)
    with Progress(verbose) as progress, runners.connect(placement, progress) as runner:
        lookup = Lookup.of(options["phrases"], options, progress)  # while the workers start
        deliver(submit(lookup, search, runner, Destination.of(options), progress))


def show(run: Run) -> bool | None:
    lookup: Lookup = run.kind
    if not sys.stdout.isatty():
        return None
    if lookup.phrases.window:
        return _show_first(map(_touched_first, run.rows))
    if lookup.context is None:
        return _show_first(run.rows)
    _show_concordance(lookup.rows(run, run.value.with_spaces()), lookup.context)
    return True


def _touched_first(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Orders the rows of --overlap by the share of their windows that was found."""
    from cluster import arrow

    found, windows = (arrow.numbers_of(batch[name]) for name in ("found", "windows"))
    return batch.take(arrow.from_integers((-found / windows.clip(1)).argsort(kind="stable")))


def _show_first(batches: Iterator[pa.RecordBatch]) -> bool:
    from cluster.cli.plain_table import show_plain_table

    first, room = [], SHOWN_ROWS
    for batch in batches:
        first.append(batch[: max(room, 0)])
        if (room := room - len(batch)) < 0:
            break
    show_plain_table(first, SHOWN_ROWS)
    if room < 0:
        print(f"These are the first {SHOWN_ROWS} rows. -o FILE or a pipe gets all.")
    return room >= 0


def _show_concordance(batches: Iterable[pa.RecordBatch], context: int) -> None:
    """Prints a line for each row, with the matches one below another. Each file is named above its rows."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    console, last = Console(highlight=False), (None, None)
    dots = "..." if console.options.ascii_only else "…"

    def shown(text: object) -> str:
        return encodable(printable(re.sub(r"\s+", " ", str(text))), console.encoding)

    def fitted(text: str, width: int) -> str:
        return text if cell_len(text) <= width else set_cell_size(text, max(width - len(dots), 0)) + dots

    for batch in batches:
        for start in range(0, len(batch), 1000):
            rows, lines = batch[start : start + 1000].to_pylist(), []
            for phrase, file, document, left, match, right in map(dict.values, rows):
                if last != (phrase, file):
                    if last[0] != phrase:
                        lines += [Text()] * (last[0] is not None) + [Text(shown(phrase), "bold")]
                        label = min(max(8, *(cell_len(shown(row["document"])) for row in rows)), 24)
                        room = console.width - label - min(cell_len(shown(phrase)), console.width // 2) - 4
                        side = min(max(room // 2, LEAST_SIDE), 12 * context)
                    lines.append(Text(shown(file), "cyan"))
                    last = phrase, file
                name, left = fitted(shown(document), label), fitted(shown(left)[::-1], side)[::-1]
                line = Text.assemble((" " * (label - cell_len(name)) + name, "dim"), " " * (2 + side - cell_len(left)))
                lines.append(line.append(left).append(shown(match), "bold red").append(shown(right)))
            console.print(Text("\n").join(lines), no_wrap=True, overflow="crop" if len(dots) > 1 else "ellipsis")
