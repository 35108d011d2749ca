"""The command `cluster watch`, which keeps stored results current."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, Unpack

import typer

from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.errors import InputRefused, UsageError
from cluster.options import Placement, Reading, Rule, Sizing, WatchOptions
from cluster.output import harmless
from cluster.output.figures import counted, first_names
from cluster.results.folders import checked_name
from cluster.watch import CounterState, Watcher, WatchState, pipeline_state
from cluster.watch.pipeline import load
from cluster.watch.state import Unsettled

Disk = Annotated[
    str | None,
    o.Option(
        "--disk",
        metavar="NAME",
        help="Inputs that name the same disk read one file at a time.",
    ),
]

REDRAW_EVERY = 0.25


def watch(
    folders: Annotated[list[str] | None, o.Argument(metavar="[DIR]...", help="Folders to keep counted.")] = None,
    name: Annotated[
        str | None,
        o.Option("--name", metavar="NAME", help="The result to keep current.", autocompletion=o.stored_names),
    ] = None,
    interval: Annotated[
        float | None,
        o.Option("--interval", metavar="SECONDS", help="Time between scans (default: 2)."),
    ] = None,
    once: Annotated[bool, o.Option("--once", help="Bring the results up to date, and end.")] = False,
    replace: o.Replace = False,
    by: Annotated[str, o.Option("--by", hidden=True)] = "file",
    disk: Disk = None,
    verbose: o.Verbose = False,
    **options: Unpack[WatchOptions],
) -> None:
    """Keep a stored result current as files come, change and go. Ctrl-C ends it; the result stays.

    \b
    cluster watch data/ --name books
    cluster watch --name books    # again, as it was set up
    cluster watch                 # all of `cluster pipeline`
    """
    (rule, sizes), reading = Rule.with_sizes(options), Reading.of(options)
    files: dict[str, Any] = {"include": options["include"], "exclude": options["exclude"], "disk": disk}
    if by != "file":
        raise UsageError(f"a watched result is always by file; for --by {by}, use `cluster submit`")
    if folders and name is None:
        raise UsageError("a watch keeps a stored result; name it with --name")
    if not folders and (rule != Rule() or sizes or reading != Reading() or any(files.values()) or replace):
        raise UsageError("those options say how to count folders; give the folders too: cluster watch DIR --name NAME")

    watcher = Watcher(Placement.of(options), sizing=Sizing.of(options), interval=interval, observer=Progress(verbose))
    if folders and name is not None:
        watcher.watch(folders, name, rule=rule, sizes=sizes, reading=reading, replace=replace, **files)
    elif name is not None:
        watcher.resume_watch(name)
    elif not (state := pipeline_state()).counters and not state.error:
        say("the pipeline is empty; `cluster pipeline --help` says how to add to it")

    with _status_line():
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


def _status_line() -> AbstractContextManager[object]:
    """On a terminal, keeps a last line that says what is being counted."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    return Live(
        console=Console(stderr=True),
        get_renderable=lambda: Text(harmless(_doing()), style="dim", no_wrap=True, overflow="ellipsis"),
        refresh_per_second=1 / REDRAW_EVERY,
        transient=True,
    )


def _doing() -> str:
    busy = (counter for counter in pipeline_state().counters if counter.state is WatchState.COUNTING)
    return "\n".join(f"{counter.name}: {counter_doing(counter)}" for counter in busy)


def counter_doing(state: CounterState) -> str:
    """Says in a line what a counter is doing."""
    doing = f"counting {first_names(state.counting, state.counting_files)}" if state.counting else state.state
    doing += f" ({state.size_done / state.size:.0%})" if state.size else ""
    doing += f": {state.error}" if state.state is WatchState.FAILED else ""
    return doing + (f"; {counted(state.refused_files, 'file')} refused" if state.refused_files else "")
