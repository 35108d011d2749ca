"""The commands for processing graphs: `cluster run` and `cluster draw`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.errors import ClusterError, InputRefused, UsageError
from cluster.inputs import report
from cluster.options import FileOptions, Placement, PlacementOptions, Sizing
from cluster.options.values import require_choice
from cluster.output import check_target, harmless
from cluster.output.overwriting import InputMissing, OutputGuard, spare_name
from cluster.runtime.spools import Spool
from cluster.system.interrupts import killed_if_unresponsive

if TYPE_CHECKING:
    from cluster.graph import Graph, GraphResult
    from cluster.runtime.remote import RemoteJob

EACH = "{name}"

File = Annotated[str, o.Argument(metavar="FILE.py[:VARIABLE]", help="A Python file that defines `graph`.")]
Inputs = Annotated[
    list[str] | None,
    o.Option(
        "--input",
        "-i",
        metavar="NAME=PATH",
        help="A file, folder, glob or - for an input. Repeat it for more.",
        rich_help_panel="Inputs and outputs",
    ),
]
Outputs = Annotated[
    list[str] | None,
    o.Option(
        "--output",
        "-o",
        metavar="[NAME=]FILE",
        help=f"A .tsv, .csv, .jsonl or .parquet file; {EACH} is each output.",
        rich_help_panel="Inputs and outputs",
    ),
]
NameColumn = Annotated[
    str | None,
    o.Option("--name-column", metavar="NAME", help="Add each record's file name.", rich_help_panel="Reading"),
]
Tasks = Annotated[
    int | None,
    o.Option("--reducers", "-r", metavar="N", help="Tasks for each reduce, sort and join.", rich_help_panel="Work"),
]


class RunOptions(FileOptions, PlacementOptions, total=False):
    """The groups of options that `cluster run` takes whole."""


def run(
    file: File,
    inputs: Inputs = None,
    outputs: Outputs = None,
    name_column: NameColumn = None,
    whole_files: Annotated[
        bool, o.Option("--whole-files", help="A text file is one record, not one a line.", rich_help_panel="Reading")
    ] = False,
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
    from cluster.graph import Files
    from cluster.graph.execution.running import Run
    from cluster.graph.loading import split
    from cluster.graph.nodes import input_names

    placement, sizing = Placement.of(options), Sizing.of({"maps": maps, "reducers": reducers, "memory": memory})
    graphs = _load(file)
    files = _targets(outputs or [], graphs)
    reading: dict[str, Any] = {name: value for name, value in options.items() if name in FileOptions.__annotations__}
    given = {
        name: Files(*paths, name_column=name_column, whole_files=whole_files, **reading)
        for name, paths in _paths(inputs or [], input_names(graphs)).items()
    }
    progress = Progress(verbose)
    flags = shlex.join(["-o", *outputs]) if outputs and len(outputs) == 1 else ""
    with Spool() as spool:
        prepared = Run(graphs, given, sizing, [path for path in files.values() if path != "-"], spool, split(file)[0])
        with killed_if_unresponsive():  # the graph's functions may run in this process
            if prepared.endless and placement.url is None and placement.workers is None:
                _deliver(nullcontext(prepared.lazily()), files, progress)
            else:
                _deliver(prepared.on(placement, progress, os.path.basename(file), flags), files, progress)


def collect(job: RemoteJob, output: str | None, progress: Progress) -> None:
    """Waits for a graph's job and delivers its outputs, for `cluster wait` and `cluster resume`."""
    from cluster.graph.execution.running import GraphRequest, finished

    request = job.plan.request_as(GraphRequest)
    files = _targets([output] if output else [], request.outputs)
    for path in files.values():
        request.guard.check_before(path, list(job.plan.sources().values()))
    _deliver(finished(job.runner, job, progress), files, progress)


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
    require_choice("--as", format or "mermaid", formats.FORMATS)
    if output is None:
        print(formats.render(_load(file), format or "mermaid"), end="")
    else:
        guard = OutputGuard()
        guard.protect([split(file)[0]])
        guard.check(output)
        formats.render(_load(file), os.path.join(os.curdir, output) if output in formats.FORMATS else output)


def _targets(given: Sequence[str], outputs: Collection[str]) -> dict[str, str]:
    """Returns the file for each output, checked before any work is done. With none, the only output is printed."""
    files = {}
    for each in given:
        name, named, path = each.partition("=")
        if named and name in outputs:
            files[name] = path
        elif EACH in each or len(outputs) == 1:
            files |= {name: each.replace(EACH, name) for name in outputs if name not in files}
    distinct = {os.path.realpath(path) for path in files.values()}
    if len(given) > len(files) or (len(distinct) < len(outputs) and len(outputs) > 1):
        raise UsageError(f"give one file to each output ({', '.join(outputs)}): -o NAME=FILE, or -o 'out/{EACH}.csv'")
    for path in files.values():
        check_target(path)
    return files


def _deliver(
    work: AbstractContextManager[Mapping[str, GraphResult]], files: Mapping[str, str], progress: Progress
) -> None:
    with ExitStack() as stack:
        with progress, redirect_stdout(sys.stderr):
            results = stack.enter_context(work)
            for result in results.values() if files else ():
                result.complete()
        account, failure = next(iter(results.values())).summary, None
        try:
            for name, path in files.items():
                results[name].check_output(path)
        except InputMissing as missing:
            failure = str(missing)
        try:
            for name, result in results.items():
                if not files:
                    _print(result)
                elif failure:
                    if any(map(len, result.batches())):
                        result.save(spare := spare_name(files[name]))
                        failure += f"\nwhat the rest of the input gave is in {spare}"
                elif account.tallies[report.FILES] or not account.refusals:
                    for note in result.save(files[name]):
                        say(note)
        except BrokenPipeError:  # `| head` ends quietly, unless the records that it got leave a file out
            if not account.refusals:
                raise
    for line in report.summarize(account.passed_over, list(account.refusals), account.tallies):
        say(line.partition("; --dry-run")[0])
    for line in report.unabridged(account.passed_over, list(account.refusals), account.tallies):
        progress.log(line)
    if failure:
        raise InputMissing(failure)
    if not account.tallies[report.FILES]:
        if account.refusals:
            raise ClusterError("no input could be read")
        say("the inputs hold no files")
    if account.refusals:
        raise typer.Exit(InputRefused.exit_status)


def _print(result: GraphResult) -> None:
    from cluster.graph.execution.results import catching_unwritable
    from cluster.output.lines import Lines

    stream, lines = sys.stdout.buffer, Lines("jsonl")
    with redirect_stdout(sys.stderr):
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
