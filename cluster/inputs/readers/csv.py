"""Reads CSV and TSV. The first rows give the separator and header; the quoting is settled when it first matters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import itemgetter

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
from cluster.inputs.records import flat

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
    yield from CsvTable(content, sample, layout, request.fields).read(request)


class CsvTable(flat.FlatTable):
    """The rows below the header."""

    def __init__(self, content: Content, sample: bytes, layout: CsvLayout, wanted: Sequence[str]) -> None:
        self._content, self._piece, self._dialect, self._width = content, content.piece, layout.dialect, layout.width
        self._quotings = quotings_of(layout.dialect, self._piece.option(self._piece.reading.quotes))
        self._start, self._header_line = layout.rows[0].start, b""
        names = [str(number + 1) for number in range(layout.width)]
        if layout.header is not None:
            rows, header = [row.cells for row in layout.rows], layout.rows[layout.header]
            rows[layout.header] = cells = [b""] * (layout.width - header.size) + header.cells
            self._start = layout.rows[accept_header(self._piece, rows, layout.header, wanted) - 1].end
            names = [cell.decode(errors="replace").strip() for cell in cells]
            if is_unlike_data(cells):
                self._header_line = sample[header.start : header.end].rstrip(b"\r\n")
        content.checked(sample[: self._start], 0, tally=self._piece.first)
        super().__init__(names)

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yields the blocks that start in the piece.

        Only the rows above can tell where a row starts and how it is quoted. So every piece splits the same blocks from
        the top of the table, and makes the same decisions, but builds cells and tallies only for its own.
        """
        places, content, offset, quoting = self.places(names), self._content, self._start, self._quotings[0]
        is_settled, extent = len(self._quotings) == 1, content.extent()
        while offset < extent.stop and (block := self._block(content, offset, quoting, places)).data:
            if not is_settled and is_telling(block.data, self._dialect):
                quoting, is_settled = self._quoting(), True
                continue
            self._check_quoting(block, quoting)
            if not block.size:
                raise too_long(content, offset, _if_plain(self._piece))
            if offset >= extent.start:
                rows = memoryview(block.data)[: block.size]
                if (mended := content.checked(rows, offset)) is not rows:
                    data = bytes(mended) + block.data[block.size :]
                    block = self._split(data, block.ended, quoting, places)
                self._check(block, offset, quoting)
                self._piece.tallies[report.HEADER_ROWS] += block.figures[k.HEADER_ROWS]
                if block.figures[k.ROWS]:
                    yield pa.RecordBatch.from_arrays(block.columns(), [self.names[place] for place in places])
            offset += block.size

    def _block(self, content: Content, offset: int, quoting: int, places: Sequence[int]) -> RowBlock:
        """The rows from an offset. Its size is 0 at the end of the table, and at a row that is too long."""
        for data, ended in content.growing(offset, BLOCK):
            block = self._split(data, ended, quoting, places)
            if block.size:
                break
        return block

    def _split(self, data: bytes, ended: bool, quoting: int, places: Sequence[int]) -> RowBlock:
        return RowBlock(data, ended, self._dialect._replace(quoting=quoting), self._width, self._header_line, places)

    def _check(self, block: RowBlock, offset: int, quoting: int) -> None:
        """Refuses the table for a row of this block, or with --lenient tallies the malformed ones."""
        figures = block.figures
        if figures[k.JOINED_AT] >= 0:
            problem = "quotes would join lines that are whole rows by themselves"
            raise self._content.refusal(
                offset + figures[k.JOINED_AT], f"{problem}; {self._choice([quoting, k.NO_QUOTES])}"
            )
        if figures[k.BAD_ROWS]:
            if figures[k.SIGNS] & k.UNCLOSED:
                problem = f"a quote opens a cell and never closes it{_if_plain(self._piece)}"
            else:
                problem = f"a row has {figures[k.CELLS]:,} cells and the table {self._width:,} {_RAGGED_CAUSES}"
            self._content.skip_record(offset + figures[k.BAD_AT], problem)
            self._piece.tallies[report.BAD_RECORDS] += figures[k.BAD_ROWS] - 1

    def _check_quoting(self, block: RowBlock, quoting: int) -> None:
        """Refuses the table if these rows fit another quoting better than the one that earlier rows have settled."""
        misfits = itemgetter(k.RAGGED_LINES, k.STRAY_ROWS)
        if any(misfits(block.figures)) and is_telling(block.data, self._dialect):
            for other in (each for each in self._quotings if name_of(each) != name_of(quoting)):
                if misfits(self._split(block.data, block.ended, other, ()).figures) < misfits(block.figures):
                    raise self._two_readings([quoting, other])

    def _quoting(self) -> int:
        """Tries each possible quoting side by side, until one leads clearly or the table ends."""
        content, trials = Content(self._piece), [Trial(quoting, self._start) for quoting in self._quotings]
        content.window(0, self._start)
        while len(trials) > 1:
            offset = min(trial.offset for trial in trials)
            block = None
            for trial in [trial for trial in trials if trial.offset == offset]:
                if block is None or is_telling(block.data, self._dialect):  # or else all read it alike
                    block = self._block(content, offset, trial.quoting, ())
                trial.add(block.size, block.figures)
                if block.data and not block.size and len(trials) > 1:  # by this quoting, a row never ends
                    trials.remove(trial)
            if block is None or not block.data:
                break
            trials = [trial for trial in trials if not any(other.outdoes(trial) for other in trials)]
        best = best_of(trials)
        if len(best) > 1:
            raise self._two_readings(best)
        return best[0]

    def _two_readings(self, quotings: Sequence[int]) -> Unreadable:
        return Unreadable(f"its quotes can be read in more than one way; {self._choice(quotings)}")

    def _choice(self, quotings: Sequence[int]) -> str:
        names = map(name_of, quotings)
        return "give " + ", or ".join(f"{self._piece.advice('--quotes', name)} if {_MEANINGS[name]}" for name in names)


def _if_plain(piece: OpenPiece) -> str:
    return f" (if quotes are just text in this file, give {piece.advice('--quotes', 'none')})"
