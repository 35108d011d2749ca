"""Hands a finished analysis to the user: its rows, then its notes and summary."""

import time
from contextlib import AbstractContextManager
from pkgutil import resolve_name
from typing import Any

import typer

from cluster.analysis.jobs import Analysed
from cluster.cli.messages import say
from cluster.errors import InputRefused
from cluster.inputs import report
from cluster.output.figures import seconds_text, size_text


def deliver(running: AbstractContextManager[Analysed[Any]], output: str | None) -> None:
    """Delivers it by `emit(analysed, output)` in the command's module, which returns figures for the summary."""
    analysed, figures = None, []
    try:
        with running as analysed:
            figures = resolve_name(f"cluster.cli.{analysed.analysis.kind}:emit")(analysed, output)
    except BrokenPipeError:
        # `| head` ends quietly, but rows that leave a file out must never pass for the whole.
        if analysed is None or not analysed.refusals:
            raise
    for note in analysed.notes:
        say(note)
    read = [report.files_read(analysed.tallies), size_text(analysed.tallies.get(report.BYTES, 0))]
    say(", ".join([*read, *figures, f"in {seconds_text(time.monotonic() - analysed.began)}"]))
    if analysed.refusals:
        raise typer.Exit(InputRefused.exit_status)
