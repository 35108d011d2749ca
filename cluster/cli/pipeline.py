"""`cluster pipeline` and its subcommands."""

import json
from dataclasses import asdict
from typing import Annotated, Unpack

import typer

from cluster import watch
from cluster.cli import options as o
from cluster.cli.watch import Disk, counter_doing
from cluster.errors import UsageError
from cluster.options import CounterOptions, InputOptions, Reading, Rule
from cluster.output import printable
from cluster.output.figures import first_names
from cluster.output.terminal import columns

pipeline = typer.Typer(rich_markup_mode=None)

Input = Annotated[str, o.Argument(metavar="INPUT")]
Counter = Annotated[str, o.Argument(metavar="COUNTER")]
Folder = Annotated[str, o.Argument(metavar="DIR")]


@pipeline.callback(invoke_without_command=True)
def _show_by_default(context: typer.Context) -> None:
    """See and change what `cluster watch` keeps current, also while it runs.

    An input is a set of folders. A counter is a rule, and keeps the result of its name equal to a count of the inputs
    that are linked to it.

    \b
    cluster pipeline add-input library data/
    cluster pipeline add-counter words --link library
    cluster pipeline show
    """
    if context.invoked_subcommand is None:
        show()


@pipeline.command()
def show(as_json: o.Json = False) -> None:
    """Show the parts, their links, and what each is doing.

    \b
    cluster pipeline show --json
    """
    state = watch.pipeline_state()
    if state.error:
        raise UsageError(state.error)
    if as_json:
        print(json.dumps(asdict(state), indent=2))
        return
    inputs = [
        [one.name, ", ".join(one.folders), one.disk or "", ", ".join(one.counters), _input_doing(one)]
        for one in state.inputs
    ]
    counters = [[one.name, one.settings, ", ".join(one.inputs), counter_doing(one)] for one in state.counters]
    problems = [f"{one.name}: {place}: {why}" for one in state.counters for place, why in one.problems.items()]
    sections = [
        [printable(f"{state.file}: {'running' if state.running else 'not running; `cluster watch` runs it'}")],
        columns([["INPUT", "FOLDERS", "DISK", "COUNTERS", "NOW"], *inputs]) if inputs else ["No inputs."],
        columns([["COUNTER", "SETTINGS", "INPUTS", "NOW"], *counters]) if counters else ["No counters."],
        list(map(printable, problems)),
    ]
    print("\n\n".join("\n".join(lines) for lines in sections if lines))


def _input_doing(state: watch.InputState) -> str:
    doing = f"reading {first_names(state.reading, state.reading_files)}" if state.reading else state.state
    return doing + (f"; waiting for {first_names(state.settling)} to settle" if state.settling else "")


@pipeline.command()
def add_input(
    name: Input,
    folders: Annotated[list[str] | None, o.Argument(metavar="[DIR]...")] = None,
    link: Annotated[list[str] | None, o.Option("--link", metavar="COUNTER", help="Link it to this counter.")] = None,
    disk: Disk = None,
    **options: Unpack[InputOptions],
) -> None:
    """Add a set of folders on one disk.

    \b
    cluster pipeline add-input library data/ --include '*.txt'
    """
    filters = {"include": options["include"] or (), "exclude": options["exclude"] or ()}
    watch.add_input(name, folders or (), disk=disk, reading=Reading.of(options), counters=link or (), **filters)


@pipeline.command()
def remove_input(name: Input) -> None:
    """Remove an input; its files leave the results that have another.

    \b
    cluster pipeline remove-input library
    """
    watch.remove_input(name)


@pipeline.command()
def add_folder(name: Input, folder: Folder) -> None:
    """Add a folder to an input.

    \b
    cluster pipeline add-folder library data/
    """
    watch.add_folder(name, folder)


@pipeline.command()
def remove_folder(name: Input, folder: Folder) -> None:
    """Remove a folder; its files leave the results that have another.

    \b
    cluster pipeline remove-folder library data/
    """
    watch.remove_folder(name, folder)


@pipeline.command()
def add_counter(
    name: Counter,
    link: Annotated[list[str] | None, o.Option("--link", metavar="INPUT", help="Link this input to it.")] = None,
    **options: Unpack[CounterOptions],
) -> None:
    """Add a rule, which keeps the result of its name.

    \b
    cluster pipeline add-counter pairs --ngram 2 --link library
    """
    rule, sizes = Rule.with_sizes(options)
    watch.add_counter(name, rule, sizes=sizes, inputs=link or ())


@pipeline.command()
def remove_counter(counter: Counter) -> None:
    """Unlink and remove a counter; its result stays.

    \b
    cluster pipeline remove-counter words
    """
    watch.remove_counter(counter)


@pipeline.command()
def link(name: Input, counter: Counter) -> None:
    """Have a counter count an input.

    \b
    cluster pipeline link library words
    """
    watch.link(name, counter)


@pipeline.command()
def unlink(name: Input, counter: Counter) -> None:
    """Take an input's files out of a counter's result.

    \b
    cluster pipeline unlink library words
    """
    watch.unlink(name, counter)


@pipeline.command()
def pause(name: Input) -> None:
    """Stop scanning an input; its counts stay.

    \b
    cluster pipeline pause library
    """
    watch.pause(name)


@pipeline.command()
def resume(name: Input) -> None:
    """Scan a paused input again, at once.

    \b
    cluster pipeline resume library
    """
    watch.resume(name)
