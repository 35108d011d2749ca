"""Hands a finished job of any kind to the user: its rows, then its notes and summary."""

import os
import select
import stat
import sys
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pkgutil import resolve_name
from typing import Any

import typer

from cluster.cli.messages import say
from cluster.errors import InputRefused, UsageError
from cluster.jobs import driver
from cluster.jobs.destination import Destination
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.model import JobKind, Observer
from cluster.options import Placement
from cluster.output import write_tsv
from cluster.output.figures import seconds_text

LEAVING_TAKES = 200  # milliseconds, for a reader that has all it wants

# The modules whose `show` prints a kind in its own way. It returns whether it printed every row, or None to leave it.
PRINTERS = {
    JobKind.COUNT: "submit",
    JobKind.STATS: "stats",
    JobKind.FIND: "find",
    JobKind.CLEAN: "clean",
    JobKind.TRAINING: "training",
    JobKind.GRAPH: "graph",
}


def require_input(paths: list[str] | None, options: Mapping[str, Any]) -> list[str]:
    if not paths and options["files_from"] is None:
        raise UsageError("name a file or folder to read, such as data/, or - for standard input")
    return paths or []


def run_job(kind: Kind, search: Search, options: Mapping[str, Any], progress: Observer, detach: bool = False) -> None:
    """Runs a job and delivers it, or with `detach` starts it and prints its id."""
    placement, destination = Placement.of(options), Destination.of(options)
    if detach:
        print(driver.detach(kind, search, placement, destination.output, progress))
    else:
        deliver(driver.submit(kind, search, placement, destination, progress))


def deliver(running: AbstractContextManager[Run]) -> None:
    run = None
    try:
        with running as run:
            run.delivered = run.write() or (_print(run) and not (run.is_taken_up and _reader_left()))
            run.sum_up()
    except BrokenPipeError:
        # `| head` ends quietly, but rows that leave a file out must never pass for the whole.
        if run is None or not run.refusals:
            raise
    for note in run.notes:
        say(note)
    if len(stored := list(run.destination.results)) > 1:
        say(f"stored {stored[0]} to {stored[-1]}")
    say(", ".join([*run.figures, f"in {seconds_text(time.monotonic() - run.began)}"]))
    if run.refusals:
        raise typer.Exit(InputRefused.exit_status)


def _reader_left() -> bool:
    """Says whether standard output is a pipe that its reader closes before the end, as `head` does.

    Rows that fit the pipe's buffer are written without an error, so this gives the reader a moment to leave.
    """
    sys.stdout.flush()
    with suppress(OSError):
        if stat.S_ISFIFO(os.fstat(pipe := sys.stdout.fileno()).st_mode):
            (closing := select.poll()).register(pipe, select.POLLERR)
            return bool(closing.poll(LEAVING_TAKES))
    return False


def _print(run: Run) -> bool:
    """Prints the rows, and returns whether that was all of them."""
    module = PRINTERS.get(run.kind.name)
    if module and (whole := resolve_name(f"cluster.cli.{module}:show")(run)) is not None:
        return whole
    if sys.stdout.isatty():
        from cluster.cli.table import show_plain_table

        return show_plain_table(run.rows, None)
    sys.stdout.flush()
    names = run.kind.schema().names
    write_tsv((batch.select(names) for batch in run.rows), sys.stdout.buffer, names if run.kind.has_header else None)
    return True
