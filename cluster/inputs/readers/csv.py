"""Reads CSV and TSV. The first rows give the separator and header; the quoting is settled when it first matters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import config
from cluster.errors import Unreadable
from cluster.inputs import kernels as k
from cluster.inputs import report
from cluster.inputs.blocks import too_long
from cluster.inputs.content import Content
from cluster.inputs.open_piece import BLOCK, HEAD, OpenPiece
from cluster.inputs.readers.csv_header import SAMPLED_ROWS, accept_header, is_unlike_data
from cluster.inputs.readers.csv_layout import CsvLayout, layout_of
from cluster.inputs.readers.csv_quoting import Trial, best_of, is_telling, name_of, quotings_of
from cluster.inputs.readers.csv_rows import RowBlock
from cluster.inputs.readers.request import ReadRequest

_RAGGED_CAUSES = "(is a separator not quoted, or does only this row end with a carriage return?)"
_MEANINGS = {
    "double": 'it writes a quote as ""',
    "backslash": r"it writes a quote as \"",
    "none": "quotes are just text",
}


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    content = Content(piece)
    for sample, ended in content.growing(0, HEAD):
        is_enough = ended or len(sample) >= BLOCK or sample.count(b"\n") > 4 * SAMPLED_ROWS
        if is_enough and (layout := layout_of(piece, sample, ended, request.fields)):
            break
        if ended and not sample.strip(b' \t\r\n,;|"'):
            return
        if ended:
            raise Unreadable(f"it has no header, or a quote in it never closes{_if_plain(piece)}; mend it")
    else:
        raise too_long(content, 0, _if_plain(piece))
    if layout.width > config.MOST_COLUMNS:
        way_out = f"if it is no table, read it with {piece.advice('--as', 'text')}"
        raise Unreadable(f"it has more than {config.MOST_COLUMNS:,} columns; keep those that you need, or {way_out}")
    names, start, header_line = [str(number + 1) for number in range(layout.width)], layout.rows[0].start, b""
    if layout.header is not None:
        rows, header = [row.cells for row in layout.rows], layout.rows[layout.header]
        rows[layout.header] = cells = [b""] * (layout.width - header.size) + header.cells
        start = layout.rows[accept_header(piece, rows, layout.header, request.fields) - 1].end
        names = [cell.decode(errors="replace").strip() for cell in cells]
        header_line = header.line if is_unlike_data(cells) else b""
    content.checked(sample[:start], 0, tally=piece.first)
    if columns := request.columns(names):
        yield from _Table(content, layout, start, header_line, columns).batches()


class _Table:
    """The rows below the header, which ends at `start`. `columns` has the names of the wanted ones, by their places."""

    def __init__(
        self, content: Content, layout: CsvLayout, start: int, header_line: bytes, columns: dict[int, str]
    ) -> None:
        self._content, self._piece, self._dialect = content, content.piece, layout.dialect
        self._start, self._header_line, self._columns = start, header_line, columns
        self._wanted = bytes(place in columns for place in range(layout.width))
        self._quotings = quotings_of(layout.dialect, self._piece.option(self._piece.reading.quotes))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the blocks that start in the piece.

        Only the rows above can tell where a row starts and how it is quoted. So every piece splits the same blocks from
        the top of the table, and makes the same decisions, but checks and tallies only its own.
        """
        content, offset, quoting = self._content, self._start, self._quotings[0]
        is_settled, extent = len(self._quotings) == 1, content.extent()
        while offset < extent.stop and (block := self._block(content, offset, quoting)).data:
            if (not is_settled or any(block.misfits)) and is_telling(block.data, self._dialect):
                if not is_settled:
                    quoting, is_settled = self._quoting(), True
                    continue
                for other in (each for each in self._quotings if name_of(each) != name_of(quoting)):
                    if self._split(block.data, block.ended, other).misfits < block.misfits:
                        raise self._two_readings([quoting, other])
            if not block.size:
                raise too_long(content, offset, _if_plain(self._piece))
            if offset >= extent.start:
                rows = memoryview(block.data)[: block.size]
                if (mended := content.checked(rows, offset)) is not rows:
                    block = self._split(bytes(mended) + block.data[block.size :], block.ended, quoting)
                self._check(block, offset, quoting)
                yield from block.batches(self._columns)
            offset += block.size

    def _block(self, content: Content, offset: int, quoting: int) -> RowBlock:
        """Returns the rows from an offset. Their size is 0 at the end of the table, and at a row that is too long."""
        for data, ended in content.growing(offset, BLOCK):
            if (block := self._split(data, ended, quoting)).size:
                break
        return block

    def _split(self, data: bytes, ended: bool, quoting: int) -> RowBlock:
        return RowBlock(data, ended, self._dialect._replace(quoting=quoting), self._wanted, self._header_line)

    def _check(self, block: RowBlock, offset: int, quoting: int) -> None:
        """Refuses the table for a row of this block, or else tallies the rows that are left out."""
        if len(joined := np.flatnonzero(block.signs & k.JOINED)):
            way_out = self._choice([quoting, k.NO_QUOTES])
            problem = f"quotes would join lines that are whole rows by themselves; {way_out}"
            raise self._content.refusal(offset + block.starts[joined[0]], problem)
        if len(bad := np.flatnonzero(block.signs & k.BAD_ROW)):
            row = bad[0]
            if block.signs[row] & k.UNCLOSED:
                problem = f"a quote opens a cell and never closes it{_if_plain(self._piece)}"
            else:
                problem = f"a row has {block.widths[row]:,} cells and the table {len(self._wanted):,} {_RAGGED_CAUSES}"
            self._content.skip_record(offset + block.starts[row], problem)
            self._piece.tallies[report.BAD_RECORDS] += len(bad) - 1
        self._piece.tallies[report.HEADER_ROWS] += block.count(k.REPEATED_HEADER)

    def _quoting(self) -> int:
        """Tries each possible quoting side by side, until one leads clearly or the table ends."""
        content, trials = Content(self._piece), [Trial(quoting, self._start) for quoting in self._quotings]
        content.window(0, self._start)
        while len(trials) > 1 and content.window(offset := min(trial.offset for trial in trials), offset + 1):
            block = None
            for trial in [trial for trial in trials if trial.offset == offset]:
                if block is None or is_telling(block.data, self._dialect):  # or else all read it alike
                    block = self._block(content, offset, trial.quoting)
                trial.add(block)
                if not block.size and len(trials) > 1:  # by this quoting, a row never ends
                    trials.remove(trial)
            trials = [trial for trial in trials if not any(other.outdoes(trial) for other in trials)]
        if len(best := best_of(trials)) > 1:
            raise self._two_readings(best)
        return best[0]

    def _two_readings(self, quotings: Sequence[int]) -> Unreadable:
        return Unreadable(f"its quotes can be read in more than one way; {self._choice(quotings)}")

    def _choice(self, quotings: Sequence[int]) -> str:
        names = map(name_of, quotings)
        return "give " + ", or ".join(f"{self._piece.advice('--quotes', name)} if {_MEANINGS[name]}" for name in names)


def _if_plain(piece: OpenPiece) -> str:
    return f" (if quotes are just text in this file, give {piece.advice('--quotes', 'none')})"
