"""Hands a finished job of any kind to the user: its rows, then its notes and summary."""

import sys
import time
from contextlib import AbstractContextManager
from pkgutil import resolve_name

import typer

from cluster.cli.messages import say
from cluster.errors import InputRefused
from cluster.jobs.run import Run
from cluster.model import JobKind
from cluster.output import write_tsv
from cluster.output.figures import seconds_text

# The kinds that print in a way of their own. Each function returns whether it printed every row, or None to leave it.
PRINTERS = {
    JobKind.COUNT: "submit:show",
    JobKind.STATS: "stats:show",
    JobKind.FIND: "find:show",
    JobKind.CLEAN: "clean:show",
    JobKind.TRAINING: "training:show",
    JobKind.GRAPH: "graph:show",
}


def deliver(running: AbstractContextManager[Run]) -> None:
    run = None
    try:
        with running as run:
            run.delivered = run.write() or _print(run)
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


def _print(run: Run) -> bool:
    """Prints the rows, and returns whether that was all of them."""
    if (printer := PRINTERS.get(run.kind.name)) and (whole := resolve_name(f"cluster.cli.{printer}")(run)) is not None:
        return whole
    if sys.stdout.isatty():
        from cluster.cli.table import show_plain_table

        return show_plain_table(run.rows, None)
    sys.stdout.flush()
    names = run.kind.schema().names
    write_tsv((batch.select(names) for batch in run.rows), sys.stdout.buffer, names if run.kind.has_header else None)
    return True
