"""Hands a ranking to the user: as a file, as a table on a terminal, or as TSV down a pipe."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

from cluster.cli.messages import say
from cluster.jobs.destination import write_output
from cluster.model import GroupTotals
from cluster.options import Rows
from cluster.output import printable, write_tsv
from cluster.output.figures import bar_text, share_text
from cluster.output.terminal import encodable
from cluster.tasks.settings import TOKENS_OF_SIZE

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import Console
    from rich.text import Text

# What is shown without --top. Groups share the rows, but each gets a few.
SHOWN_ROWS = 20
SHOWN_GROUPS = 10
LEAST_ROWS_IN_GROUP = 5

# Where a terminal is narrow, the bars give way to the keys, and then the shares do.
LONGEST_BAR, SHORTEST_BAR = 24, 4
ROOM_FOR_KEYS = 24
LEAST_ROOM_FOR_KEYS = 8
SHARE_WIDTH = len("of group")  # its longest heading
GAP = "  "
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
        show_ranking(batches, rows, tallies, totals=totals)
    else:
        sys.stdout.flush()
        write_tsv(batches, sys.stdout.buffer)


def show_ranking(
    batches: Iterable[pa.RecordBatch],
    rows: Rows,
    tallies: Mapping[str, int],
    console: Console | None = None,
    totals: GroupTotals | None = None,
) -> bool:
    """Prints the first rows, with shares and bars, and returns whether they are all. It reads no further than it must.

    Keys come last on their lines. No wide or right-to-left text can then push the figures about or reorder them.
    """
    from rich.console import Console

    from cluster.ranking.groups import join_values

    console = console or Console(highlight=False)
    sections = _sections(batches, rows)

    def whole(section: _Section) -> int:
        if section.groups:
            return totals[join_values(section.groups), section.window] if totals else section.total
        return tallies.get(f"{TOKENS_OF_SIZE}{section.window}", tallies.get("tokens", 0))

    first = list(islice(sections, SHOWN_GROUPS))
    if not first:
        return True
    if first[0].rows[0].label is None:
        console.print(f"{first[0].total:,}")
        return True
    grouped = first[0].title is not None
    largest = tallies.get("tokens", 0) if grouped else max(row.figures["count"] for row in first[0].rows)
    printer = _TablePrinter(console, [row for section in first for row in section.rows], int(largest))
    share = "of group" if first[0].groups else "of size" if first[0].window else "share"
    printer.heading(share, "group" if rows.totals else "class" if rows.classes else "key")
    limit = rows.top or max(SHOWN_ROWS // len(first), LEAST_ROWS_IN_GROUP)
    for section in chain(first, sections if rows.top else ()):
        printer.section(section, limit, whole(section))
    if not rows.top and (any(section.size > limit for section in first) or next(sections, None)):
        unfiltered = f"the top {limit} of {tallies.get('distinct', 0):,}"
        shown = "the first rows" if grouped else unfiltered if rows == Rows() else f"the first {limit}"
        console.print(f"These are {shown}. --top N shows more; -o FILE or a pipe gets all.", style="dim", markup=False)
        return False
    return True


class _Row(NamedTuple):
    label: str | None  # None for the one total of all
    figures: dict[str, float]  # the count and the columns after it, by name


@dataclass
class _Section:
    """The start of one group's rows, or of all rows. Totals make one section, in which the groups are the labels."""

    groups: list[str]  # a value for each --by
    window: int | None  # its size in a range
    rows: list[_Row] = field(default_factory=list)
    size: int = 0  # with the total, of the rows that were read
    total: int = 0

    @property
    def title(self) -> str | None:
        return _spelled(self.groups, self.window)


def _spelled(groups: Sequence[str], window: int | None) -> str | None:
    """Spells the values of --by and a size, such as "en, 2021, size 2"."""
    parts = [*groups, *([f"size {window}"] if window else [])]
    return ", ".join(part or "(none)" for part in parts) if len(parts) > 1 else parts[0] if parts else None


def _sections(batches: Iterable[pa.RecordBatch], rows: Rows) -> Iterator[_Section]:
    from cluster import arrow

    limit, section = rows.top or SHOWN_ROWS, None
    for batch in filter(len, batches):
        names, counts = batch.schema.names, arrow.numbers_of(batch["count"])
        figures = names[names.index("count") :]
        groups = [name for name in names[: names.index("count")] if name not in ("size", "key")]
        starts = [0] if rows.totals else _starts(batch.columns[: names.index("key")], len(batch))
        for start, stop in pairwise([*starts, len(batch)]):
            records = batch.slice(start, min(stop - start, limit)).to_pylist()
            place = ([], None) if rows.totals else ([records[0][name] for name in groups], records[0].get("size"))
            if section and (section.groups, section.window) != place:
                yield section
                section = None
            section = section or _Section(*place)
            for each in records[: limit - len(section.rows)]:
                label = _spelled([each[name] for name in groups], each.get("size")) if rows.totals else each["key"]
                section.rows.append(_Row(label and label[:LONGEST_LABEL], {name: each[name] for name in figures}))
            section.size += stop - start
            section.total += int(counts[start:stop].sum())
        if section and section.title is None and section.size > limit:
            break
    if section:
        yield section


def _starts(columns: Sequence[pa.Array], length: int) -> list[int]:
    """Returns the rows at which the value of any column changes, the first included."""
    import numpy as np
    import pyarrow as pa

    from cluster import arrow
    from cluster.ranking.counts import Counts, Strings

    starts = {0}
    for column in columns:
        if column.type == pa.int64():
            starts.update((np.flatnonzero(np.diff(arrow.numbers_of(column))) + 1).tolist())
        else:
            values = Strings.from_arrow(column)
            starts.update(Counts(values, values, np.empty(length, np.int64)).group_starts())
    return sorted(starts)


class _TablePrinter:
    def __init__(self, console: Console, rows: Sequence[_Row], largest: int) -> None:
        self._console = console
        self._unicode = not console.options.ascii_only
        self._print = partial(console.print, no_wrap=True, overflow="ellipsis" if self._unicode else "crop")
        self._widths = {
            name: max(len(name), *(len(_figure(row.figures[name])) for row in rows)) for name in rows[0].figures
        }
        self._widths["count"] = max(len(f"{largest:,}"), len("count"))
        room = console.width - sum(width + len(GAP) for width in self._widths.values()) - SHARE_WIDTH - len(GAP) - 1
        self._shares = room >= LEAST_ROOM_FOR_KEYS
        bar = min(LONGEST_BAR, (room - ROOM_FOR_KEYS) // 2)
        self._bar_width = bar if bar >= SHORTEST_BAR else 0

    def heading(self, share: str, label: str) -> None:
        self._print(self._line(self._widths, share, "", label), style="bold")

    def section(self, section: _Section, limit: int, whole: int) -> None:
        from rich.text import Text

        lines = [] if (title := section.title) is None else [Text(), self._label(title[:LONGEST_LABEL], "bold")]
        largest = max(1, *(row.figures["count"] for row in section.rows))
        for label, figures in section.rows[:limit]:
            share = share_text(figures["count"], whole)
            bar = bar_text(figures["count"] / largest, self._bar_width, self._unicode)
            lines.append(self._line(map(_figure, figures.values()), share, bar, self._label(label)))
        self._print(Text("\n").join(lines))

    def _line(self, figures: Iterable[str], share: str, bar: str, label: Text | str) -> Text:
        from rich.text import Text

        line = Text(GAP.join(map(str.rjust, figures, self._widths.values())))
        if self._shares:
            line.append(share.rjust(len(GAP) + SHARE_WIDTH))
        if self._bar_width:
            line.append(GAP + bar.ljust(self._bar_width), "cyan")
        return line.append(GAP).append(label)

    def _label(self, text: str | None, style: str = "") -> Text:
        from rich.text import Text

        if not text:
            return Text("(none)", "italic")
        shown = printable(text)
        if len(shown) == 1 and unicodedata.category(shown)[0] in "CMZ":
            return Text(f"U+{ord(shown):04X} {unicodedata.name(shown, '').lower()}".rstrip(), "italic")
        if shown != shown.strip():
            shown = f'"{shown}"'
        return Text(encodable(shown, self._console.encoding), style)


def _figure(number: float) -> str:
    return f"{number:,}" if isinstance(number, int) else f"{number:,.4f}" if number < 10 else f"{number:,.2f}"
