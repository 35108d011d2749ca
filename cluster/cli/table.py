"""Hands rows to the user: as a file, as TSV down a pipe, or as a table on a terminal.

In a table, text comes last on its line. No wide or right-to-left text can then push the figures about.
"""

from __future__ import annotations

import shutil
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster.cli.messages import say
from cluster.jobs.destination import write_output
from cluster.model import GroupTotals
from cluster.options import Rows
from cluster.output import printable, write_tsv
from cluster.output.figures import share_text
from cluster.output.terminal import columns, encodable
from cluster.tasks.settings import TOKENS_OF_SIZE

if TYPE_CHECKING:
    import pyarrow as pa

# What is shown without --top. Groups share the rows, but each gets a few.
SHOWN_ROWS = 20
SHOWN_GROUPS = 10
LEAST_ROWS_IN_GROUP = 5
GROUPS_AT_ONCE = 1000  # with --top, so many are aligned under one heading
MORE = "--top N shows more; -o FILE or a pipe gets all."

EIGHTHS = " ▏▎▍▌▋▊▉█"
LONGEST_BAR = 24
ROOM_BESIDE_BAR = 42  # columns; on a narrow terminal, the bars give way to the figures and the keys
LEAST_ROOM_FOR_TEXT = 16
LONGEST_LABEL = 1000  # characters; no terminal has room for more


def emit(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    output: str | None,
    rows: Rows,
    tallies: Mapping[str, int],
    totals: GroupTotals | None = None,
) -> None:
    """Prints or writes a ranking. `tallies` has the tokens and distinct keys of the whole result, before any filter.

    A terminal's table of groups needs their `totals`, unless no rows are filtered out.
    """
    if output is not None:
        for note in write_output(batches, schema, output):
            say(note)
    elif sys.stdout.isatty():
        show_ranking(batches, rows, tallies, totals)
    else:
        sys.stdout.flush()
        write_tsv(batches, sys.stdout.buffer)


def print_table(rows: Sequence[Sequence[str]], right: Collection[int], titles: Mapping[int, str] = {}) -> None:
    """Prints aligned rows, of which the first is the heading. `titles` go above the rows with those numbers.

    The last column is cut to the terminal's width, but the figures before it never are.
    """
    from rich.console import Console
    from rich.text import Text

    aligned = columns([[encodable(cell, sys.stdout.encoding) for cell in row] for row in rows], right)
    width, height = shutil.get_terminal_size()
    console, text = Console(width=max(width, len(aligned[0]) + LEAST_ROOM_FOR_TEXT), height=height), Text()
    for number, line in enumerate(aligned):
        if number in titles:
            text.append(f"\n{encodable(titles[number], console.encoding)}\n", "bold")
        text.append(f"{line}\n", "" if number else "bold")
    text.highlight_regex(f"[{EIGHTHS[1:]}]+", "cyan")
    console.print(text, end="", no_wrap=True, overflow="ellipsis" if _has_unicode() else "crop")


def show_plain_table(
    batches: Iterable[pa.RecordBatch], top: int | None, most: int = SHOWN_ROWS, more: str = MORE
) -> bool:
    """Prints all the rows of a --top, or else the first `most` and how to get `more`. Returns whether that is all."""
    limit = top or most
    rows = list(islice((row for batch in batches for row in batch[: limit + 1].to_pylist()), limit + 1))
    if rows:
        figures = _figure_names(rows[0])
        names = [*figures, *(name for name in rows[0] if name not in figures)]
        print_table([names, *([_cell(row[name]) for name in names] for row in rows[:limit])], range(len(figures)))
    if len(rows) > limit:
        print(f"These are the first {limit} rows. {more}")
    return len(rows) <= limit


def bar(part: float) -> str:
    """Draws a bar that fills a `part`, from 0 to 1, of the room that the terminal has for one."""
    length = part * min(LONGEST_BAR, max(shutil.get_terminal_size().columns - ROOM_BESIDE_BAR, 0) // 2)
    if not (length and _has_unicode()):
        return "#" * round(length)
    full, rest = divmod(max(round(8 * length), 1), 8)
    return (EIGHTHS[8] * full + EIGHTHS[rest]).rstrip()


class _Section(NamedTuple):
    """The first rows of one group and size, or of a ranking that has neither."""

    title: str | None
    records: list[dict[str, Any]]
    whole: int  # what their shares are of


def show_ranking(
    batches: Iterable[pa.RecordBatch], rows: Rows, tallies: Mapping[str, int], totals: GroupTotals | None = None
) -> bool:
    """Prints the first rows, with shares and bars, and returns whether they are all. It reads no more than it must."""
    sections = _sections(batches, rows, tallies, totals)
    while shown := list(islice(sections, GROUPS_AT_ONCE if rows.top else SHOWN_GROUPS)):
        limit = rows.top or max(SHOWN_ROWS // len(shown), LEAST_ROWS_IN_GROUP)
        _print_sections(shown, limit, "group" if rows.totals else "class" if rows.classes else "key")
        if not rows.top and (any(len(section.records) > limit for section in shown) or next(sections, None)):
            is_plain = rows == Rows() and shown[0].title is None
            which = f"top {limit} of {tallies.get('distinct', 0):,}" if is_plain else "first rows"
            print(f"These are the {which}. {MORE}")
            return False
    return True


def _print_sections(sections: Sequence[_Section], limit: int, label: str) -> None:
    first = sections[0].records[0]
    names = list(first)
    if names == ["count"]:  # the one total of all
        print(f"{first['count']:,}")
        return
    added = names[names.index("count") :]
    figures = [name for name in _figure_names(first) if name in added]
    texts = [name for name in added if name not in figures]
    share = "share" if sections[0].title is None else "of size" if names[0] == "size" else "of group"
    cells, titles = [[*figures, share, "", *texts, label]], {}
    for title, records, whole in sections:
        if title is not None:
            titles[len(cells)] = _cell(title)
        largest = max(1, *(record["count"] for record in records))
        for record in records[:limit]:
            drawn = [share_text(record["count"], whole), bar(record["count"] / largest)]
            labels = [*(record[name] for name in texts), record["key"] if "key" in record else _title(record)]
            cells.append([*(_cell(record[name]) for name in figures), *drawn, *map(_cell, labels)])
    print_table(cells, range(len(figures) + 1), titles)


def _sections(
    batches: Iterable[pa.RecordBatch], rows: Rows, tallies: Mapping[str, int], totals: GroupTotals | None
) -> Iterator[_Section]:
    """Yields a section for each group and size. Totals make one section, in which the groups are the labels."""
    from cluster import arrow
    from cluster.ranking.groups import join_values

    kept = (rows.top or SHOWN_ROWS) + 1
    for place, runs in groupby(_runs(batches), lambda run: run[0]):
        records: list[dict[str, Any]] = []
        whole = 0
        for _, run in runs:
            records += run[: kept - len(records)].to_pylist()
            whole += int(arrow.numbers_of(run["count"]).sum())
            if not place and len(records) == kept:
                break
        size = place.get("size")
        if not (groups := [value for name, value in place.items() if name != "size"]):
            whole = tallies.get(f"{TOKENS_OF_SIZE}{size}", tallies.get("tokens", 0))
        elif totals:
            whole = totals[join_values(groups), size]
        yield _Section(_title(place) if place else None, records, whole)
        if not place:
            return


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[dict[str, Any], pa.RecordBatch]]:
    """Cuts batches where a column before the key changes. Yields the values of those columns with each part."""
    for batch in filter(len, batches):
        names = batch.schema.names
        places = batch.select(names[: names.index("key")] if "key" in names else [])
        ends = {0, len(batch)}
        for column in places.columns:
            import pyarrow.compute as pc  # slow to import, and a ranking without groups does not need it

            ends.update(pc.run_end_encode(column).run_ends.to_pylist())
        for start, stop in pairwise(sorted(ends)):
            yield {name: places[name][start].as_py() for name in places.schema.names}, batch[start:stop]


def _title(record: Mapping[str, Any]) -> str:
    """Spells the values of --by and a size, such as "en, 2021, size 2"."""
    return ", ".join(
        f"size {value}" if name == "size" else value or "(none)" for name, value in record.items() if name != "count"
    )


def _figure_names(record: Mapping[str, Any]) -> list[str]:
    return [name for name, value in record.items() if not isinstance(value, str)]


def _cell(value: str | float) -> str:
    """Spells a value so that it can be seen: an invisible character by its name, and spaces within quotes."""
    if not isinstance(value, str):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.4f}" if abs(value) < 1 else f"{value:,.2f}"
    text = printable(value[:LONGEST_LABEL])
    if len(text) == 1 and unicodedata.category(text)[0] in "CMZ":
        return f"U+{ord(text):04X} {unicodedata.name(text, '').lower()}".rstrip()
    return text if text and text == text.strip() else f'"{text}"'


def _has_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")
