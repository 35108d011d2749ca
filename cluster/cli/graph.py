"""The commands for processing graphs: `cluster run` and `cluster draw`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TextIO, Unpack

from cluster.cli import options as o
from cluster.cli.delivery import deliver
from cluster.cli.messages import silence
from cluster.cli.progress import Progress
from cluster.errors import UsageError
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.jobs.run import Run
from cluster.options import FileOptions, Placement, PlacementOptions, Sizing
from cluster.options.values import require_choice
from cluster.output import harmless
from cluster.runtime.spools import Spool
from cluster.system.interrupts import killed_if_unresponsive

if TYPE_CHECKING:
    from cluster.graph import Graph, GraphResult

File = Annotated[str, o.Argument(metavar="FILE.py[:VARIABLE]", help="A Python file that defines `graph`.")]
InputPaths = Annotated[
    list[str] | None,
    o.Option(
        "--input",
        "-i",
        metavar="NAME=PATH",
        help="A file, folder, glob or - for an input. Repeat it for more.",
    ),
]
Outputs = Annotated[
    list[str] | None,
    o.Option(
        "--output",
        "-o",
        metavar="[NAME=]FILE",
        help="A .tsv, .csv, .jsonl or .parquet file; {name} is each output.",
    ),
]
NameColumn = Annotated[
    str | None,
    o.Option("--name-column", metavar="NAME", help="Add each record's file name."),
]
Tasks = Annotated[
    int | None,
    o.Option("--reducers", "-r", metavar="N", help="Tasks for each reduce, sort and join.", rich_help_panel="Work"),
]


class RunOptions(FileOptions, PlacementOptions, total=False):
    """The groups of options that `cluster run` takes whole."""


def run(
    file: File,
    inputs: InputPaths = None,
    outputs: Outputs = None,
    name_column: NameColumn = None,
    whole_files: Annotated[bool, o.Option("--whole-files", help="A text file is one record, not one a line.")] = False,
    maps: Annotated[int | None, o.declared("maps")] = None,
    reducers: Tasks = None,
    memory: Annotated[str | None, o.declared("memory")] = None,
    verbose: o.Verbose = False,
    **options: Unpack[RunOptions],
) -> None:
    """Run a processing graph, and print its records as JSON lines.

    \b
    cluster run examples/word_count.py --input docs=data/ -o words.tsv
    """
    from cluster.graph import Files, GraphResult
    from cluster.graph.execution.job import files_of
    from cluster.graph.execution.running import GraphRun
    from cluster.graph.loading import split
    from cluster.graph.nodes import input_names

    placement, sizing = Placement.of(options), Sizing.of({"maps": maps, "reducers": reducers, "memory": memory})
    graphs = _load(file)
    output = outputs[0] if outputs and len(outputs) == 1 else None  # which `cluster wait` can take
    destination = Destination(output, files=files_of(outputs or [], graphs))
    reading: dict[str, Any] = {name: value for name, value in options.items() if name in FileOptions.__annotations__}
    given = {
        name: Files(*paths, name_column=name_column, whole_files=whole_files, **reading)
        for name, paths in _paths(inputs or [], input_names(graphs)).items()
    }
    with Progress(verbose) as progress, Spool() as spool:
        prepared = GraphRun(graphs, given, sizing, destination, spool, split(file)[0])
        with killed_if_unresponsive():  # the graph's functions may run in this process
            if prepared.endless and placement.url is None and placement.workers is None:
                running = prepared.here(GraphResult.complete if outputs else partial(_follow, sys.stdout), progress)
            else:
                running = prepared.on(placement, progress, os.path.basename(file))
            deliver(_without_prints(running))


@contextmanager
def _without_prints(running: AbstractContextManager[Run]) -> Iterator[Run]:
    """Sends what the user's functions print while they run to standard error."""
    with ExitStack() as stack:
        with redirect_stdout(sys.stderr):
            run = stack.enter_context(running)
        yield run


def show(run: Run) -> bool:
    for result in run.value.values():
        _print(sys.stdout, result)
    return True


def draw(
    file: File,
    output: Annotated[
        str | None, o.Option("--output", "-o", metavar="FILE", help="Write a .svg, .html, .dot or .mmd file.")
    ] = None,
    format: Annotated[
        str,
        o.Option(
            "--as",
            metavar="FORMAT",
            help="Print mermaid (the default), dot, svg or html.",
            autocompletion=lambda: ["mermaid", "dot", "svg", "html"],
        ),
    ] = "",
) -> None:
    """Draw a processing graph.

    \b
    cluster draw examples/tf_idf.py -o tf_idf.svg
    """
    from cluster.graph.drawing import formats
    from cluster.graph.loading import split

    if output is not None and format:
        raise UsageError("the ending of -o gives the format; leave out --as")
    require_choice("--as", format or "mermaid", tuple(formats.FORMATS))
    if output is None:
        print(formats.render(_load(file), format or "mermaid"), end="")
    else:
        Destination(output).guard(Inputs(named=[split(file)[0]]))
        formats.render(_load(file), os.path.join(os.curdir, output) if output in formats.FORMATS else output)


def _follow(stdout: TextIO, result: GraphResult) -> None:
    try:
        _print(stdout, result)
    except BrokenPipeError:  # `| head` ends quietly, unless the records that it got leave a file out
        if not result.summary.refusals:
            raise
        silence(stdout)


def _print(stdout: TextIO, result: GraphResult) -> None:
    from cluster.graph.execution.results import catching_unwritable
    from cluster.output.lines import Lines

    stream, lines = stdout.buffer, Lines("jsonl")
    for batch in result.batches():
        with catching_unwritable():
            text = b"".join(lines.of(batch))
        stream.write(harmless(text.decode()).encode() if stream.isatty() else text)
        stream.flush()


def _load(file: str) -> dict[str, Graph]:
    from cluster.graph.loading import load

    with redirect_stdout(sys.stderr):  # what the user's code prints is no part of the result
        return load(file)


def _paths(given: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for each in given:
        name, named, path = each.partition("=")
        if len(names) == 1 and name not in names and (not named or os.path.exists(each)):
            name, path = names[0], each
        if name not in names or not path:
            raise UsageError(f"--input {each} is not NAME=PATH for one of the graph's inputs: {', '.join(names)}")
        paths.setdefault(name, []).append(os.path.expanduser(path))
    for name in names:
        if name not in paths:
            raise UsageError(f"the graph reads an input named {name!r}; add --input {name}=PATH")
    return paths
