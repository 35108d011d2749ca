"""Prints rows of figures on a terminal, in aligned columns, without the shares and bars of a ranking's table."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

from cluster.output.terminal import columns, encodable

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN_ROWS = 20  # without --top
LEAST_ROOM_FOR_TEXT = 16


def show_plain_table(batches: Iterable[pa.RecordBatch], top: int | None) -> bool:
    """Prints all the rows of a --top, or else the first few, and returns whether they are all.

    Text comes last, where it can't push the figures about.
    """
    from rich.cells import cell_len, set_cell_size

    limit = None if top else SHOWN_ROWS + 1
    rows = list(islice((row for batch in batches for row in batch.slice(0, limit).to_pylist()), limit))
    if not rows:
        return True
    figures = [name for name, value in rows[0].items() if not isinstance(value, str)]
    names = [*figures, *(name for name in rows[0] if name not in figures)]
    cells = [[_cell(row[name]) for name in names] for row in rows[: None if top else SHOWN_ROWS]]
    lines = columns([names, *cells], right=range(len(figures)))
    width = max(shutil.get_terminal_size().columns, len(lines[0]) + LEAST_ROOM_FOR_TEXT)
    for line in lines:
        line = line if cell_len(line) <= width else set_cell_size(line, width - 3) + "..."
        print(encodable(line, sys.stdout.encoding))
    if len(rows) > len(cells):
        print(f"These are the first {SHOWN_ROWS} rows. --top N shows more; -o FILE or a pipe gets all.")
    return len(rows) == len(cells)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if isinstance(value, str):
        return value if value == value.strip() != "" else f'"{value}"'
    return f"{value:,}"
