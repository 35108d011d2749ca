"""`cluster submit`, and how a count is shown on a terminal."""

import sys
from dataclasses import replace as replaced
from typing import Annotated, Unpack

from cluster import api, native
from cluster.cli import options as o
from cluster.cli.delivery import deliver
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.counts.job import CountJob
from cluster.errors import UsageError
from cluster.jobs.destination import Destination
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.options import CountOptions, Placement, Reading, Rows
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
    if not paths and options["files_from"] is None:
        raise UsageError("name a file or folder to count, or - for standard input: cluster submit data/")
    if detach and (options["name"] or options["replace"]):
        raise UsageError("--detach leaves storing to `cluster wait JOB --name NAME`; leave out --name")
    if options["stopwords"] is not None:  # they go through the kernel before the job starts
        native.compile_once(say)
    count, search = CountJob.of(options), Search.of(paths or [], options)
    placement, destination = Placement.of(options), Destination.of(options)
    if count.shown != Rows() and (detach or (destination.output is None and sys.stdout.isatty())):
        count = replaced(count, group_totals=True)  # for the table's shares
    with Progress(verbose) as progress:
        if dry_run:
            _preview(search, count.reading)
        elif detach:
            print(api.detach(count, search, placement, destination.output, progress))
        else:
            deliver(api.submit(count, search, placement, destination, progress))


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
