"""`cluster submit`, and how a count is shown on a terminal."""

import sys
from dataclasses import replace as replaced
from typing import Annotated, Unpack

from cluster import native
from cluster.cli import options as o
from cluster.cli.delivery import require_input, run_job
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.counts.job import CountJob
from cluster.errors import UsageError
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.options import CountOptions, Reading, Rows
from cluster.runtime.spools import Spool


def submit(
    paths: o.Paths = None,
    dry_run: Annotated[
        bool, o.Option("--dry-run", help="List what would be read, and as what; count nothing.")
    ] = False,
    detach: o.Detach = False,
    verbose: o.Verbose = False,
    **options: Unpack[CountOptions],
) -> None:
    """Count the words in files, and print the ranking.

    \b
    cluster count data/    # the same as submit
    cluster submit data/ --ngram 2 --min-count 5 -o pairs.parquet
    cluster submit posts.jsonl.gz --field body --by author --top 10
    """
    if detach and (options["name"] or options["replace"]):
        raise UsageError("--detach leaves storing to `cluster wait JOB --name NAME`; leave out --name")
    if options["stopwords"] is not None:  # they go through the kernel before the job starts
        native.compile_once(say)
    count, search = CountJob.of(options), Search.of(require_input(paths, options), options)
    if count.shown != Rows() and (detach or (options["output"] is None and sys.stdout.isatty())):
        count = replaced(count, group_totals=True)  # for the table's shares
    with Progress(verbose) as progress:
        if dry_run:
            _preview(search, count.reading)
        else:
            run_job(count, search, options, progress, detach)


def show(run: Run) -> bool | None:
    if not sys.stdout.isatty():
        return None
    from cluster.cli.table import show_ranking

    return show_ranking(run.rows, run.kind.shown, run.tallies, run.value.group_totals)


def _preview(search: Search, reading: Reading) -> None:
    from cluster.inputs.discovery.preview import describe

    with Spool() as spool:
        for line in describe(search.run(spool, reading), reading):
            print(line)
