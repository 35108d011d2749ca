"""`cluster submit`, and how a finished count is handed over."""

import sys
import time
from contextlib import AbstractContextManager
from dataclasses import replace as replaced
from typing import Annotated, Unpack

import typer

from cluster import api, native
from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.errors import InputRefused, UsageError
from cluster.inputs import report
from cluster.options import CountOptions, Rows
from cluster.output.figures import counted, seconds_text, size_text
from cluster.runtime.spools import Spool


def submit(
    paths: o.Paths = None,
    dry_run: Annotated[
        bool, o.Option("--dry-run", help="List what would be read, and as what; count nothing.")
    ] = False,
    detach: Annotated[
        bool, o.Option("--detach", help="Print the job's id and return; `cluster wait` collects it.")
    ] = False,
    verbose: o.Verbose = False,
    **options: Unpack[CountOptions],
) -> None:
    """Count the words in files, and print the ranking.

    \b
    cluster count data/    # the same as submit
    cluster submit data/ --ngram 2 --min-count 5 -o pairs.parquet
    cluster submit posts.jsonl.gz --field body --by author --top 10
    """
    name, replace = options["name"], options["replace"]
    if not paths and options["files_from"] is None:
        raise UsageError("name a file or folder to count, or - for standard input: cluster submit data/")
    if detach and (name or replace):
        raise UsageError("--detach leaves storing to `cluster wait JOB --name NAME`; leave out --name")
    if options["stopwords"] is not None:  # they go through the kernel before the job starts
        native.compile_once(say)
    spec = api.CountSpec.of(paths or [], options)
    if spec.rows != Rows() and (detach or (spec.search.output is None and sys.stdout.isatty())):
        spec = replaced(spec, group_totals=True)  # for the table's shares
    with Progress(verbose) as progress:
        if dry_run:
            _preview(spec)
        elif detach:
            print(api.detach(spec, progress))
        else:
            deliver(api.submit(spec, progress, name, replace), spec.search.output)


def deliver(counting: AbstractContextManager[api.Ranking], output: str | None) -> None:
    """Prints or writes a count's ranking, and then its notes and summary."""
    ranking = None
    try:
        with counting as ranking:
            from cluster.cli.table import emit

            if not ranking.written:
                emit(ranking.batches, ranking.schema, output, ranking.rows, ranking.tallies, ranking.group_totals)
    except BrokenPipeError:
        # `| head` ends quietly, but rows that leave a file out must never pass for the whole.
        if ranking is None or not ranking.refusals:
            raise
    for note in ranking.notes:
        say(note)
    if len(ranking.stored) > 1:
        say(f"stored {ranking.stored[0]} to {ranking.stored[-1]}")
    files, size = report.files_read(ranking.tallies), ranking.tallies.get(report.BYTES, 0)
    figures = f"{files}, {size_text(size)}, {counted(ranking.tallies.get('tokens', 0), ranking.unit)}"
    figures += f", {ranking.tallies['distinct']:,} distinct" if "distinct" in ranking.tallies else ""
    say(f"{figures}, in {seconds_text(time.monotonic() - ranking.began)}")
    if ranking.refusals:
        raise typer.Exit(InputRefused.exit_status)


def _preview(spec: api.CountSpec) -> None:
    from cluster.inputs.discovery.preview import describe

    with Spool() as spool:
        for line in describe(spec.search.run(spool, spec.reading), spec.reading):
            print(line)
