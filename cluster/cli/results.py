"""The commands for stored results: `cluster results`, `show`, `tree`, `sum` and `rm`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

import cluster
from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.progress import Progress
from cluster.errors import ClusterError, UsageError
from cluster.messages import Message
from cluster.options import ImportOptions, OutputOptions, Sizing
from cluster.options.values import groupings_of
from cluster.output import write_tsv
from cluster.output.figures import counted, first_names, size_text
from cluster.output.terminal import print_columns
from cluster.results.committing import remove_result
from cluster.results.listing import Summary, file_tables, list_results

if TYPE_CHECKING:
    from cluster.results.index import Entry
    from cluster.results.selecting import ProgressCallback, Selection

Parts = Annotated[
    list[str],
    o.Argument(
        metavar="NAME[:PATH]...",
        help="Results, or folders and files of one, such as books:data/a.",
        autocompletion=o.stored_names,
    ),
]
Memory = Annotated[
    str | None,
    o.Option("--memory", metavar="SIZE", help="The budget for summing (default: 1G).", rich_help_panel="Work"),
]


def results(
    names: Annotated[
        list[str] | None, o.Argument(metavar="[NAME]...", help="Only these results.", autocompletion=o.stored_names)
    ] = None,
    files: Annotated[bool, o.Option("--files", help="List each file's table, as PATH-arityK.")] = False,
    refused: Annotated[bool, o.Option("--refused", help="List the files that were refused, and why.")] = False,
    as_json: o.Json = False,
) -> None:
    """List the stored results. A * marks what is still being counted.

    \b
    cluster results
    cluster results books --refused
    """
    if files and refused:
        raise UsageError("--files and --refused are two different lists; ask for one")
    summaries = list_results(names or None)
    records: list[dict[str, Any]] = []
    rows: list[list[str]] = []
    if files:
        heading, right = ["TABLE", "RESULT", "TOTAL"], range(2, 3)
        for name, unit in ((each.name, each.catalogue.rule.unit) for each in summaries if each.catalogue):
            for table in file_tables(name):
                records.append({"result": name, **table._asdict()})
                rows.append([table.label, name, "" if table.tokens is None else counted(table.tokens, unit)])
    elif refused:
        heading, right = ["RESULT", "FILE", "REASON"], range(0)
        lacking = (cluster.result(each.name) for each in summaries if each.refused_files)
        rows = [[each.name, path, Message(why)] for each in lacking for path, why in each.refusals]
        records = [{"result": name, "path": path, "reason": reason} for name, path, reason in rows]
    else:
        heading, right = ["NAME", "SETTINGS", "FILES", "TOTAL", "DISTINCT", "SIZE", "STATE"], range(2, 6)
        rows, records = list(map(_summary_row, summaries)), list(map(Summary.as_dict, summaries))
    if as_json:
        print(json.dumps(records, indent=2))
    elif rows:
        print_columns([heading, *rows], right)
    elif not summaries:
        say("there are no stored results; `cluster submit PATH --name NAME` stores one")
    for summary in summaries:
        if summary.error:
            say(summary.error)


def _summary_row(summary: Summary) -> list[str]:
    figures = [""] * 4
    if summary.is_stored and (catalogue := summary.catalogue):
        figures = [f"{catalogue.files:,}", counted(catalogue.tokens, catalogue.rule.unit), f"{catalogue.distinct:,}"]
        figures.append(size_text(summary.stored_bytes))
    lacks = f", {counted(summary.refused_files, 'file')} refused" if summary.refused_files else ""
    return [summary.label, summary.settings, *figures, summary.state + lacks]


def show(parts: Parts, memory: Memory = None, **options: Unpack[OutputOptions]) -> None:
    """Print a stored ranking, or the sum of some of its folders and files.

    \b
    cluster show books --top 100
    cluster show books:data/a books:data/c.txt
    """
    from cluster.cli.table import emit
    from cluster.jobs.destination import checked_output
    from cluster.ranking.filtering import schema
    from cluster.ranking.groups import split_groups, split_schema
    from cluster.results.selecting import selection

    budget, by, chosen = _budget(memory), groupings_of(options["by"]), selection(parts)
    output, rows = checked_output(options, [chosen]), chosen.rows_of(options)
    layout = split_schema(schema(rows, bool(by)), by)
    with _progress() as progress:
        ranked = chosen.ranked(rows, by, memory=budget, progress=progress)
    with noting_refusals(chosen):
        batches = (split_groups(batch, by) for batch in ranked.chunks)
        totals = chosen.group_totals() if by and output is None and sys.stdout.isatty() else None
        emit(batches, layout, output, rows, {"tokens": ranked.tokens, "distinct": ranked.distinct}, totals)
    if not (rows.totals or rows.classes):
        chosen.note_lost_documents(by, say)
    say(_figures(chosen))


def tree(
    part: Annotated[
        str,
        o.Argument(
            metavar="NAME[:PATH]",
            help="A result that was counted --by file, or its folder.",
            autocompletion=o.stored_names,
        ),
    ],
    depth: Annotated[
        int | None, o.Option("--depth", metavar="N", help="Go N levels down; 1 lists the children.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List the folders and files of a stored result, with their totals.

    \b
    cluster tree books --depth 1
    cluster tree books:data/1900
    """
    from cluster.results.reading import result
    from cluster.results.selecting import parse_part

    name, path = parse_part(part)
    stored = result(name)
    entries = list(stored.walk(path, depth))
    with noting_refusals(stored.select(path)):
        _print_tree(entries, stored.catalogue.rule.unit, as_json)


def _print_tree(entries: list[tuple[int, "Entry"]], unit: str, as_json: bool) -> None:
    import pyarrow as pa

    if as_json:
        print(json.dumps([entry._asdict() for _, entry in entries], indent=2))
    elif sys.stdout.isatty():
        rows = [
            [f"{one.tokens:,}", f"{one.files:,}" if one.is_folder else "", "  " * (level - 1) + one.marked(one.name)]
            for level, one in entries
        ]
        print_columns([[f"{unit}s".upper(), "FILES", "NAME"], *rows], [0, 1])
    else:
        paths = pa.array((entry.marked(entry.path) for _, entry in entries), pa.large_string())
        tokens = pa.array((entry.tokens for _, entry in entries), pa.int64())
        write_tsv([pa.record_batch({"group": paths, "count": tokens})], sys.stdout.buffer)


def sum_(
    name: Annotated[str, o.Argument(metavar="NEW", help="An unused name for the sum.")],
    parts: Parts,
    replace: o.Replace = False,
    memory: Memory = None,
) -> None:
    """Store the sum of results, or of their folders and files, under a new name.

    \b
    cluster sum all books letters:data/1900
    """
    budget = _budget(memory)
    from cluster.results.summing import sum_results

    with _progress() as progress:
        summed = sum_results(name, parts, replace=replace, memory=budget, progress=progress, note=say)
    _say_stored(summed)


def import_(
    path: Annotated[str, o.Argument(metavar="FILE", help="Keys with their counts, or - for standard input.")],
    name: Annotated[str, o.declared("name")],
    replace: o.Replace = False,
    **options: Unpack[ImportOptions],
) -> None:
    """Store a frequency list, so that it can be summed and compared.

    \b
    cluster import frequencies.csv --name reference
    sort words.txt | uniq -c | cluster import - --name old
    cluster import pairs.tsv.gz --name pairs --ngram 2
    """
    from cluster.analysis.importing.storing import import_list

    with Progress() as progress:
        stored = import_list(path, name, replace=replace, observer=progress, **options)
    _say_stored(stored)


def rm(
    names: Annotated[list[str], o.Argument(metavar="NAME...", help="Stored results.", autocompletion=o.stored_names)],
) -> None:
    """Delete stored results.

    \b
    cluster rm books letters
    """
    from cluster.watch.pipeline import load

    status, removed = 0, []
    for name in dict.fromkeys(names):
        try:
            remove_result(name)
            removed.append(name)
        except ClusterError as error:
            say(str(error), error=True)
            status = error.exit_status
    with suppress(UsageError):  # a mistake in the pipeline is for its own commands to report
        for name in sorted(load().counters.keys() & removed):
            say(f"the pipeline would count {name} again; `cluster pipeline remove-counter {name}` prevents that")
    raise typer.Exit(status)


def _say_stored(stored: "cluster.Result") -> None:
    with noting_refusals(whole := stored.select()):
        say(f"stored {stored.name}: {_figures(whole)}, {stored.catalogue.distinct:,} distinct")


def _budget(memory: str | None) -> int:
    return Sizing.of({"memory": memory}).memory


def _figures(chosen: "Selection") -> str:
    files = [counted(chosen.files, "file"), size_text(chosen.input_bytes)] if chosen.files else []
    return ", ".join([*files, counted(chosen.tokens, chosen.rule.unit)])


@contextmanager
def noting_refusals(chosen: "Selection") -> Iterator[None]:
    """Ends with a line on the files that the counts lack, even if `| head` has cut the output short."""
    refusals = chosen.refusals
    try:
        yield
    finally:
        if refusals:
            names = first_names([name for name, _ in refusals], most=1)
            say(f"refused and not counted: {names}; `cluster results --refused` says why")


@contextmanager
def _progress() -> Iterator["ProgressCallback"]:
    """Yields a callback that draws a sum's bar on a terminal, and says anywhere why the sum is waiting."""
    from cluster.results.selecting import SumPhase

    said = set[SumPhase]()

    def report(phase: SumPhase, done: int, total: int) -> None:
        if phase is not SumPhase.WAITING:
            progress.draw(phase, done, total, " rows")
        elif phase not in said:
            said.add(phase)
            say(f"waiting for {counted(total - done, 'result')} that `cluster results` marks with *")

    with Progress() as progress:
        yield report
