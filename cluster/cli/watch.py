"""`cluster watch`."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.counts.request import order
from cluster.errors import InputRefused, UsageError
from cluster.model import Observer
from cluster.options import Reading, Rule
from cluster.output import harmless
from cluster.output.figures import counted, size_text
from cluster.watch import Watcher, pipeline_state
from cluster.watch.state import UNSETTLED

Disk = Annotated[
    str | None, o.Option("--disk", metavar="NAME", help="Inputs that name the same disk read one file at a time.")
]

REDRAW_EVERY = 0.25
NOT_OF_SUBMIT = ("folders", "name", "interval", "once", "replace", "by", "disk", "verbose")


def watch(
    folders: Annotated[list[str] | None, o.Argument(metavar="[DIR]...", help="Folders to keep counted.")] = None,
    name: Annotated[str | None, o.Option("--name", metavar="NAME", help="The result to keep current.")] = None,
    interval: Annotated[
        float | None, o.Option("--interval", metavar="SECONDS", help="Time between scans (default: 2).")
    ] = None,
    once: Annotated[bool, o.Option("--once", help="Bring the results up to date, and end.")] = False,
    replace: o.Replace = False,
    count: o.Count = "words",
    tokens: o.Tokens = "words",
    pattern: o.Pattern = None,
    keep_case: o.KeepCase = False,
    ngram: o.Ngram = None,
    bag: o.Bag = None,
    within_lines: o.WithinLines = False,
    by: Annotated[str, o.Option("--by", hidden=True)] = "file",
    include: o.Include = None,
    exclude: o.Exclude = None,
    field: o.Field = None,
    format: o.Format = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    quotes: o.Quotes = None,
    no_header: o.NoHeader = False,
    lenient: o.Lenient = False,
    disk: Disk = None,
    maps: o.Maps = None,
    reducers: o.Reducers = None,
    split_size: o.SplitSize = None,
    memory: o.Memory = None,
    url: o.Url = None,
    queue: o.Queue = "default",
    workers: o.Workers = None,
    local: o.Local = False,
    verbose: o.Verbose = False,
) -> None:
    """Keep a stored result current as files come, change and go. Ctrl-C ends it; the result stays.

    \b
    cluster watch data/ --name books
    cluster watch --name books    (again, as it was set up)
    cluster watch                 (all of `cluster pipeline`)
    """
    asked = order(**{key: value for key, value in locals().items() if key not in NOT_OF_SUBMIT and value is not None})
    if by != "file":
        raise UsageError(f"a watched result is always by file; for --by {by}, use `cluster submit`")
    if folders and name is None:
        raise UsageError("a watch keeps a stored result; name it with --name")
    if not folders and (asked.rule != Rule() or asked.reading != Reading() or include or exclude or disk or replace):
        raise UsageError("those options say how to count folders; give the folders too: cluster watch DIR --name NAME")

    notes = _Notes(verbose)
    watcher = Watcher(asked.placement, sizing=asked.sizing, interval=interval, observer=notes)
    if folders and name is not None:
        watcher.watch(
            folders,
            name,
            rule=asked.rule,
            reading=asked.reading,
            include=include or (),
            exclude=exclude or (),
            disk=disk,
            replace=replace,
        )
    elif name is not None:
        watcher.resume_watch(name)
    elif not (state := pipeline_state()).counters and not state.error:
        say("the pipeline is empty; `cluster pipeline --help` says how to add to it")

    with notes.status_line():
        if not once:
            say(f"watching; `cluster show {name or 'NAME'}` prints the counts, and Ctrl-C ends the watch")
            watcher.run()
            return
        left_out = watcher.catch_up()
    for path, reason in left_out:
        if reason == UNSETTLED:
            say(f"left out {path}: {reason}")
    raise typer.Exit(InputRefused.exit_status if left_out else 0)


class _Notes(Observer):
    """Lines on standard error, from any thread. On a terminal, a last line says what is being counted."""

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
