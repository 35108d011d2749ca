"""Hands a ranking to the user: as a file, as a table on a terminal, or as TSV down a pipe."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from cluster.cli.figures import show_figures
from cluster.cli.messages import say
from cluster.errors import ClusterError
from cluster.options import Rows
from cluster.output import printable, write_tsv
from cluster.output.parts import write_output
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
SHARE_WIDTH = len("100.00%")
GAP = "  "
EIGHTHS = " ▏▎▍▌▋▊▉█"
LONGEST_LABEL = 1000  # characters; no terminal has room for more


def emit(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, output: str | None, rows: Rows, tallies: Mapping[str, int]
) -> None:
    """Prints or writes a ranking. `tallies` has the tokens and distinct keys of the whole result, before any filter."""
    if output is not None:
        for note in write_output(batches, schema, output):
            say(note)
    elif sys.stdout is None:
        raise ClusterError("standard output is closed; name a file with -o")
    elif sys.stdout.isatty() and (rows.columns or "log_likelihood" in schema.names):
        show_figures(batches, rows.top)
    elif sys.stdout.isatty():
        show_ranking(batches, rows, tallies)
    else:
        sys.stdout.flush()
        write_tsv(batches, sys.stdout.buffer)


def show_ranking(
    batches: Iterable[pa.RecordBatch], rows: Rows, tallies: Mapping[str, int], console: Console | None = None
) -> None:
    """Prints the first rows, with shares and bars. It reads no further than it must.

    Keys come last on their lines. No wide or right-to-left text can then push the figures about or reorder them.
    """
    from rich.console import Console

    console = console or Console(highlight=False)
    sections, tokens = _sections(batches, rows), tallies.get("tokens", 0)

    def tokens_for(section: _Section) -> int:
        return tallies.get(f"{TOKENS_OF_SIZE}{section.window}", tokens)

    first = list(islice(sections, SHOWN_GROUPS))
    if not first:
        return
    grouped = first[0].group is not None
    # A group's own total is known only if none of its rows were filtered out.
    whole_groups = grouped and rows.top is None and rows.min_count <= 1 and not rows.stopwords
    heading = "group" if rows.totals else "class" if rows.classes else "key"
    printer = _TablePrinter(console, tokens if grouped else max(count for _, count in first[0].rows))
    if rows.totals and first[0].rows[0][0] is None:
        console.print(f"{first[0].total:,}")
        return
    share = "of group" if whole_groups else "of size" if first[0].window else "of all" if grouped else "share"
    printer.heading(share, heading)
    limit = rows.top or max(SHOWN_ROWS // len(first), LEAST_ROWS_IN_GROUP)
    for section in first:
        printer.section(section, limit, section.total if whole_groups else tokens_for(section))
    if rows.top:
        for section in sections:
            printer.section(section, limit, tokens_for(section))
    elif any(section.size > limit for section in first) or next(sections, None):
        unfiltered = f"the top {limit} of {tallies.get('distinct', 0):,}"
        shown = "the first rows" if grouped else unfiltered if rows == Rows() else f"the first {limit}"
        console.print(f"These are {shown}. --top N shows more; -o FILE or a pipe gets all.", style="dim", markup=False)


@dataclass
class _Section:
    """The start of one group's rows, or of all rows. Totals make one section, in which the groups are the labels."""

    group: str | None  # with the size, if there is a range of them
    rows: list[tuple[str | None, int]] = field(default_factory=list)
    size: int = 0  # with the total, of the rows that were read
    total: int = 0
    window: int | None = None  # its size in a range


def _sections(batches: Iterable[pa.RecordBatch], rows: Rows) -> Iterator[_Section]:
    from cluster.ranking.counts import Counts

    limit, section = rows.top or SHOWN_ROWS, None
    for batch in filter(len, batches):
        if batch.num_columns == 1:
            yield _Section(None, [(None, batch[0][0].as_py())], 1, batch[0][0].as_py())
            return
        windows = batch["size"] if "size" in batch.schema.names else None
        counts = Counts.from_arrow(batch if windows is None else _labelled_by_size(batch))
        starts = counts.group_starts() or [0]
        for start, stop in zip(starts, [*starts[1:], len(counts)], strict=True):
            group = counts.groups.at(start).decode() if counts.groups else None
            if section and section.group != group:
                yield section
                section = None
            section = section or _Section(group, window=windows[start].as_py() if windows and counts.groups else None)
            for row in range(start, min(stop, start + limit - len(section.rows))):
                section.rows.append((counts.keys.at(row).decode()[:LONGEST_LABEL], int(counts.counts[row])))
            section.size += stop - start
            section.total += int(counts.counts[start:stop].sum())
        if section and section.group is None and section.size > limit:
            break
    if section:
        yield section


def _labelled_by_size(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Makes one column of the group and the size, such as "a.txt, size 2"."""
    import pyarrow as pa
    import pyarrow.compute as pc

    names = batch.schema.names
    words = [batch["group"], ", size "] if "group" in names else ["size "]
    parts = [pc.cast(part, pa.large_string()) for part in (*words, batch["size"], "")]
    return batch.select(names[names.index("size") + 1 :]).add_column(0, "group", pc.binary_join_element_wise(*parts))


class _TablePrinter:
    def __init__(self, console: Console, largest: int) -> None:
        self._console = console
        self._unicode = not console.options.ascii_only
        self._print = partial(console.print, no_wrap=True, overflow="ellipsis" if self._unicode else "crop")
        self._count_width = max(len(f"{largest:,}"), len("count"))
        room = console.width - self._count_width - SHARE_WIDTH - 2 * len(GAP) - 1
        self._shares = room >= LEAST_ROOM_FOR_KEYS
        bar = min(LONGEST_BAR, (room - ROOM_FOR_KEYS) // 2)
        self._bar_width = bar if bar >= SHORTEST_BAR else 0

    def heading(self, share: str, label: str) -> None:
        self._print(self._line("count", share, "", label), style="bold")

    def section(self, section: _Section, limit: int, whole: int) -> None:
        from rich.text import Text

        lines = [] if section.group is None else [Text(), self._label(section.group[:LONGEST_LABEL], "bold")]
        largest = max(1, *(count for _, count in section.rows))
        for key, count in section.rows[:limit]:
            lines.append(self._line(f"{count:,}", _share(count, whole), self._bar(count / largest), self._label(key)))
        self._print(Text("\n").join(lines))

    def _line(self, count: str, share: str, bar: str, label: Text | str) -> Text:
        from rich.text import Text

        line = Text(count.rjust(self._count_width))
        if self._shares:
            line.append(share.rjust(len(GAP) + SHARE_WIDTH))
        if self._bar_width:
            line.append(GAP + bar.ljust(self._bar_width), "cyan")
        return line.append(GAP).append(label)

    def _bar(self, part: float) -> str:
        if not self._unicode:
            return "#" * round(part * self._bar_width)
        full, rest = divmod(max(round(8 * part * self._bar_width), 1), 8)
        return (EIGHTHS[8] * full + EIGHTHS[rest]).rstrip()

    def _label(self, text: str | None, style: str = "") -> Text:
        from rich.text import Text

        if not text:
            return Text("(none)", "italic")
        shown, encoding = printable(text), self._console.encoding
        if len(shown) == 1 and unicodedata.category(shown)[0] in "CMZ":
            return Text(f"U+{ord(shown):04X} {unicodedata.name(shown, '').lower()}".rstrip(), "italic")
        if shown != shown.strip():
            shown = f'"{shown}"'
        return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)


def _share(count: int, whole: int) -> str:
    return "<0.01%" if 0 < count * 10_000 < whole else f"{count / max(whole, count, 1):.2%}"
