"""The command `cluster watch`, which keeps stored results current."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Unpack

import typer

from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.errors import InputRefused, UsageError
from cluster.model import Observer
from cluster.options import JobOptions, Placement, Reading, Rule, Sizing
from cluster.output import harmless
from cluster.output.figures import counted, size_text
from cluster.results.folders import checked_name
from cluster.watch import Watcher, pipeline_state
from cluster.watch.pipeline import load
from cluster.watch.state import Unsettled

Disk = Annotated[
    str | None, o.Option("--disk", metavar="NAME", help="Inputs that name the same disk read one file at a time.")
]

REDRAW_EVERY = 0.25


def watch(
    folders: Annotated[list[str] | None, o.Argument(metavar="[DIR]...", help="Folders to keep counted.")] = None,
    name: Annotated[str | None, o.Option("--name", metavar="NAME", help="The result to keep current.")] = None,
    interval: Annotated[
        float | None, o.Option("--interval", metavar="SECONDS", help="Time between scans (default: 2).")
    ] = None,
    once: Annotated[bool, o.Option("--once", help="Bring the results up to date, and end.")] = False,
    replace: o.Replace = False,
    by: Annotated[str, o.Option("--by", hidden=True)] = "file",
    disk: Disk = None,
    verbose: o.Verbose = False,
    **options: Unpack[JobOptions],
) -> None:
    """Keep a stored result current as files come, change and go. Ctrl-C ends it; the result stays.

    \b
    cluster watch data/ --name books
    cluster watch --name books    (again, as it was set up)
    cluster watch                 (all of `cluster pipeline`)
    """
    (rule, sizes), reading = Rule.with_sizes(options), Reading.of(options)
    include, exclude = options["include"] or (), options["exclude"] or ()
    if by != "file":
        raise UsageError(f"a watched result is always by file; for --by {by}, use `cluster submit`")
    if folders and name is None:
        raise UsageError("a watch keeps a stored result; name it with --name")
    if not folders and (rule != Rule() or sizes or reading != Reading() or include or exclude or disk or replace):
        raise UsageError("those options say how to count folders; give the folders too: cluster watch DIR --name NAME")

    notes = _Notes(verbose)
    watcher = Watcher(Placement.of(options), sizing=Sizing.of(options), interval=interval, observer=notes)
    if folders and name is not None:
        watcher.watch(
            folders,
            name,
            rule=rule,
            sizes=sizes,
            reading=reading,
            include=include,
            exclude=exclude,
            disk=disk,
            replace=replace,
        )
    elif name is not None:
        watcher.resume_watch(name)
    elif not (state := pipeline_state()).counters and not state.error:
        say("the pipeline is empty; `cluster pipeline --help` says how to add to it")

    with notes.status_line():
        if not once:
            shown = load().named(checked_name(name))[0] if name else "NAME"
            say(f"watching; `cluster show {shown}` prints the counts, and Ctrl-C ends the watch")
            watcher.run()
            return
        left_out = watcher.catch_up()
    for file in left_out:
        if isinstance(file, Unsettled):
            say(f"left out {file.name}: {file.reason}")
    raise typer.Exit(InputRefused.exit_status if left_out else 0)


class _Notes(Observer):
    """Prints notes on standard error, from any thread. On a terminal, a last line says what is being counted."""

    def __init__(self, verbose: bool) -> None:
        self._verbose, self._lock = verbose, threading.Lock()

    def note(self, message: str) -> None:
        with self._lock:
            say(message)

    def log(self, message: str) -> None:
        if self._verbose:
            self.note(message)

    @contextmanager
    def status_line(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with Live(
            console=Console(stderr=True),
            get_renderable=lambda: Text(harmless(_doing()), style="dim", no_wrap=True, overflow="ellipsis"),
            refresh_per_second=1 / REDRAW_EVERY,
            transient=True,
        ):
            yield


def _doing() -> str:
    lines = []
    for counter in pipeline_state().counters:
        if counter.counting_files:
            done = f"{size_text(counter.size_done)} of {size_text(counter.size)}"
            lines.append(f"{counter.name}: counting {counted(counter.counting_files, 'file')}, {done}")
        elif counter.state == "counting":
            lines.append(f"{counter.name}: scanning")
    return "\n".join(lines)
