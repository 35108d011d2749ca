"""`cluster find`, and how its rows are printed."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Unpack

from cluster.cli import options as o
from cluster.errors import UsageError
from cluster.options import FindCommandOptions, Placement
from cluster.output import printable
from cluster.output.terminal import encodable

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.jobs.run import Run

SHOWN_ROWS = 50  # of counts or overlaps
LABEL = 16  # columns for a document's number or id
LEAST_SIDE = 12  # columns for the context on each side


def find(
    paths: o.Paths = None,
    tokenizer: Annotated[str | None, o.Option("--tokenizer", hidden=True)] = None,
    verbose: o.Verbose = False,
    **options: Unpack[FindCommandOptions],
) -> None:
    """Look phrases up: their counts, their contexts, their collocates, or how much of each occurs.

    \b
    cluster find data/ -e "green tea" -e coffee
    cluster find data/ -e "green tea" --context 5 --top 20
    cluster find data/ -e "tea*" --collocates 5 --stopwords en --top 20
    cluster find data/ --phrases test.jsonl --phrases-field question --overlap 13
    """
    from cluster.analysis.finding.job import lookup_for, search_for
    from cluster.cli.delivery import deliver, require_input
    from cluster.cli.progress import Progress
    from cluster.jobs.destination import Destination
    from cluster.jobs.driver import submit
    from cluster.runtime import runners

    paths = require_input(paths, options)
    if tokenizer is not None:
        raise UsageError(
            "find takes no --tokenizer, since a model spells a phrase's first word differently within a text; "
            "leave it out"
        )
    if options["phrases"] == "-" and "-" in [*paths, options["files_from"]]:
        raise UsageError("standard input can't hold both the phrases and the input; put one of them in a file")
    search, placement = search_for(paths, options["phrases"], options), Placement.of(options)
    with Progress(verbose) as progress, runners.connect(placement, progress) as runner:
        lookup = lookup_for(options["phrases"], options, progress)  # while the workers start
        deliver(submit(lookup, search, runner, Destination.of(options), progress))


def show(run: Run) -> bool | None:
    from cluster.analysis.finding.ordering import ContextSearch
    from cluster.cli.table import show_plain_table

    if not sys.stdout.isatty():
        return None
    if not isinstance(lookup := run.kind, ContextSearch):
        rows = map(_touched_first, run.rows) if "windows" in lookup.schema().names else run.rows
        return show_plain_table(rows, None, SHOWN_ROWS, "-o FILE or a pipe gets all.")
    _show_concordance(lookup.with_spaces(run), lookup.context)
    return True


def _touched_first(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Orders the rows of --overlap by the share of their windows that was found."""
    from cluster import arrow

    found, windows = (arrow.numbers_of(batch[name]) for name in ("found", "windows"))
    return batch.take(arrow.from_integers((-found / windows.clip(1)).argsort(kind="stable")))


def _show_concordance(batches: Iterable[pa.RecordBatch], context: int) -> None:
    """Prints a line for each row, with the matches one below another. Each file is named above its rows."""
    from rich.cells import set_cell_size
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    write = partial(console.print, no_wrap=True, overflow="crop" if console.options.ascii_only else "ellipsis")

    def shown(text: object) -> str:
        return encodable(printable(re.sub(r"\s+", " ", str(text))), console.encoding)

    def last_columns(text: object, width: int) -> str:
        return set_cell_size(shown(text)[::-1], width)[::-1]

    parts = (batch[start : start + 1000] for batch in batches for start in range(0, len(batch), 1000))
    for phrase, of_phrase in groupby((row for part in parts for row in part.to_pylist()), itemgetter("phrase")):
        write(Text(shown(phrase), "bold"))
        side = min(max((console.width - LABEL - len(phrase)) // 2 - 2, LEAST_SIDE), 12 * context)
        for file, rows in groupby(of_phrase, itemgetter("file")):
            write(Text(shown(file), "cyan"))
            for _, _, document, left, match, right in map(dict.values, rows):
                label, before = last_columns(document, LABEL), last_columns(left, side)
                write(Text.assemble((label, "dim"), "  ", before, (shown(match), "bold red"), shown(right)))
