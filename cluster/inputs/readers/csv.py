"""Reads CSV and TSV. The first rows give the separator and header; the quoting is settled when it first matters."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from operator import itemgetter

import pyarrow as pa

from cluster import arrow, config
from cluster.errors import Unreadable
from cluster.inputs import kernels as k
from cluster.inputs import report
from cluster.inputs.blocks import too_long
from cluster.inputs.content import Content, TextError, content_of
from cluster.inputs.open_piece import BLOCK, HEAD, OpenPiece
from cluster.inputs.readers.csv_layout import SAMPLED_ROWS, TAB, CsvHints, CsvLayout, layouts_of
from cluster.inputs.readers.csv_quoting import Trial, best_of, is_telling, name_of
from cluster.inputs.readers.csv_rows import RowBlock, rows_in
from cluster.inputs.records import arrays, fields, flat
from cluster.inputs.records.columns import Records, TextBatch
from cluster.inputs.records.criteria import Criteria
from cluster.options.values import separator_byte

_LONE_CR = re.compile(rb"\r[^\r\n]")
_MIXED_ENDS = "it holds a carriage return, CR, but the first row ends with a line feed: give all rows the same line end"
_MEANINGS = {
    "double": 'it writes a quote as ""',
    "backslash": r"it writes a quote as \"",
    "none": "quotes are just text",
}


def texts(piece: OpenPiece) -> Iterator[TextBatch]:
    with content_of(piece) as content:
        if layout := _layout(content, piece.reading.fields):
            table = CsvTable(content, layout)
            header = dict.fromkeys(table.names, "")
            has_field = any(fields.has(header, field) for field in piece.reading.fields)
            if layout.header and not (has_field or Criteria(piece.source.name, piece.reading).folder_texts):
                way_out = f"if its first row is data, {piece.advice_without_header()}"
                raise Unreadable(f"{fields.no_such_field(piece, table.names)}; {way_out}")
            yield from flat.texts(piece, [table])


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    with content_of(piece) as content:
        if layout := _layout(content, wanted or piece.reading.fields):
            yield from flat.records(piece, [CsvTable(content, layout)], wanted)


def _layout(content: Content, wanted: Sequence[str]) -> CsvLayout | None:
    """Finds the separator and the header, or returns None if the file has no rows."""
    piece, reading = content.piece, content.piece.reading
    separator = piece.option(reading.separator)
    hints = CsvHints(
        usual=TAB if piece.format.name == "tsv" else ord(","),
        separator=ord(separator_byte(separator)) if separator else None,
        quotes=piece.option(reading.quotes),
        no_header=piece.no_header,
        wanted=wanted,
    )
    for size in _growing(HEAD):
        sample = content.window(0, size)
        ended = len(sample) < size
        is_enough = ended or size >= BLOCK or sample.count(b"\n") > 4 * SAMPLED_ROWS
        if is_enough and (layouts := layouts_of(sample, ended, hints)):
            break
        if ended and not sample.strip(b' \t\r\n,;|"'):
            return None
        if ended:
            raise Unreadable(f"it has no header, or a quote in it never closes{_if_plain(piece)}; mend it")
    else:
        raise too_long(0)
    if len(layouts) > 1:
        names = ["tab" if each.dialect.separator == TAB else chr(each.dialect.separator) for each in layouts]
        ways_out = " or ".join(piece.advice("--separator", name) for name in names)
        raise Unreadable(f"more than one separator fits its rows; give {ways_out}")
    if layouts[0].width > config.MOST_COLUMNS:
        way_out = f"if it is no table, read it with {piece.advice('--as', 'text')}"
        raise Unreadable(f"it has more than {config.MOST_COLUMNS:,} columns; keep those that you need, or {way_out}")
    if layouts[0].header_is_data:
        piece.doubt_header()
    content.checked(sample[: layouts[0].start], 0, tally=piece.first)
    return layouts[0]


class CsvTable(flat.FlatTable):
    """The rows below the header."""

    def __init__(self, content: Content, layout: CsvLayout) -> None:
        header = [cell.decode(errors="replace").strip() for cell in layout.header]
        super().__init__(header or [str(number) for number in range(1, layout.width + 1)])
        self._content, self._piece, self._layout = content, content.piece, layout

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yields the blocks that start in the piece.

        Only the rows above can tell where a row starts and how it is quoted. So every piece splits the same blocks from
        the top of the table, and makes the same decisions, but builds cells and tallies only for its own.
        """
        places, content, dialect = self.places(names), self._content, self._layout.dialect
        offset, quoting, is_settled = self._layout.start, dialect.quoting, len(self._layout.quotings) == 1
        is_certain, extent = is_settled, content.extent()
        while offset < extent.stop and (block := self._block(content, offset, quoting, places)).data:
            if not is_settled and is_telling(block.data, dialect):
                quoting, is_settled = self._quoting(places), True
                continue
            if is_settled and not is_certain and self._fits_another_better(block, quoting):
                self._confirm(quoting, places)
                is_certain = True
            if not block.size:
                offset += self._skip_endless(block.data, offset, quoting, is_own=offset >= extent.start)
                continue
            if offset >= extent.start:
                rows = memoryview(block.data)[: block.size]
                if (mended := content.checked(rows, offset)) is not rows:
                    data = bytes(mended) + block.data[block.size :]
                    block = self._split(data, block.ended, quoting, places)
                self._check(block, offset, quoting)
                if repeated := block.figures[k.HEADER_ROWS]:
                    self._piece.tallies[report.HEADER_ROWS] += repeated
                if block.figures[k.ROWS]:
                    yield pa.RecordBatch.from_arrays(block.columns(), [self.names[place] for place in places])
            elif not self._piece.reading.lenient:
                self._check(block, offset, quoting)  # so that every piece names the first malformed row
            offset += block.size

    def _block(self, content: Content, offset: int, quoting: int, places: Sequence[int]) -> RowBlock:
        """The rows from an offset. Its size is 0 at the end of the table, and at a row that is too long."""
        for size in _growing(BLOCK):
            data = content.window(offset, offset + size)
            block = self._split(data, len(data) < size, quoting, places)
            if block.size or block.ended:
                break
        return block

    def _split(self, data: bytes, ended: bool, quoting: int, places: Sequence[int]) -> RowBlock:
        layout = self._layout
        return RowBlock(data, ended, layout.dialect._replace(quoting=quoting), layout.width, layout.header_line, places)

    def _skip_endless(self, data: bytes, offset: int, quoting: int, *, is_own: bool) -> int:
        """For a row that has not ended within the limit: the size of its first line, if --lenient may skip that."""
        row = next(rows_in(data, 0, True, self._layout.dialect._replace(quoting=quoting)))
        if row.end == len(data) or not row.signs & k.UNCLOSED:
            raise too_long(offset)
        problem = f"a quote opens a cell and does not close it within {config.LONGEST_ITEM // config.MIB} MiB"
        if is_own or not self._piece.reading.lenient:
            self._content.skip_record(offset, problem + _if_plain(self._piece))
        return row.end

    def _check(self, block: RowBlock, offset: int, quoting: int) -> None:
        """Refuses the table for a row of this block, or with --lenient tallies the malformed ones."""
        figures = block.figures
        if figures[k.JOINED_AT] >= 0:
            problem = "quotes would join lines that are whole rows by themselves"
            raise TextError(offset + figures[k.JOINED_AT], f"{problem}; {self._choice([quoting, k.NO_QUOTES])}")
        if figures[k.BAD_ROWS]:
            if figures[k.SIGNS] & k.UNCLOSED:
                problem = f"a quote opens a cell and never closes it{_if_plain(self._piece)}"
            else:
                other = "the header" if self._layout.header else "most others"
                problem = f"a row has {figures[k.CELLS]:,} cells and {other} {self._layout.width:,}"
                row = next(rows_in(block.data, figures[k.BAD_AT], True, self._layout.dialect._replace(quoting=quoting)))
                is_mixed = _LONE_CR.search(block.data, row.start, row.end) and not self._layout.dialect.cr_ends_rows
                problem += f" ({_MIXED_ENDS if is_mixed else 'is a separator not quoted?'})"
            self._content.skip_record(offset + figures[k.BAD_AT], problem)
            self._piece.tallies[report.BAD_RECORDS] += figures[k.BAD_ROWS] - 1

    def _fits_another_better(self, block: RowBlock, quoting: int) -> bool:
        """Whether these rows speak against the quoting that an early lead has settled."""
        dialect, misfits = self._layout.dialect, itemgetter(k.RAGGED_LINES, k.STRAY_ROWS)
        if not any(misfits(block.figures)) or not is_telling(block.data, dialect):
            return False
        others = (other for other in self._layout.quotings if name_of(other) != name_of(quoting))
        blocks = (self._split(block.data, block.ended, other, ()) for other in others)
        return any(misfits(other.figures) < misfits(block.figures) for other in blocks)

    def _confirm(self, quoting: int, places: Sequence[int]) -> None:
        """Refuses the table if, taken whole, it has another quoting than its first rows were read with."""
        if name_of(best := self._quoting(places, whole=True)) != name_of(quoting):
            self._require_same([quoting, best], places)

    def _require_same(self, quotings: Sequence[int], places: Sequence[int]) -> None:
        if len(quotings) > 1 and len({self._digest(quoting, places) for quoting in quotings}) > 1:
            raise Unreadable(f"its quotes can be read in more than one way; {self._choice(quotings)}")

    def _quoting(self, places: Sequence[int], *, whole: bool = False) -> int:
        """Tries each possible quoting side by side: to the table's end, or unless `whole` until one leads clearly."""
        content, dialect = Content(self._piece), self._layout.dialect
        content.window(0, self._layout.start)
        trials = [Trial(quoting, self._layout.start) for quoting in self._layout.quotings]
        while len(trials) > 1:
            offset = min(trial.offset for trial in trials)
            block = None
            for trial in [trial for trial in trials if trial.offset == offset]:
                if block is None or is_telling(block.data, dialect):  # or else all read it alike
                    block = self._block(content, offset, trial.quoting, ())
                trial.add(block.size, block.figures)
                if block.data and not block.size and len(trials) > 1:  # by this quoting, a row never ends
                    trials.remove(trial)
            if block is None or not block.data:
                break
            trials = [trial for trial in trials if whole or not any(other.outdoes(trial) for other in trials)]
        best = best_of(trials)
        self._require_same(best, places)
        return best[-1]  # which is the one without quotes, if that fits, as it joins no lines

    def _digest(self, quoting: int, places: Sequence[int]) -> tuple[bytes, ...]:
        """Hashes the cells at these places, to compare two quotings."""
        content, offset = Content(self._piece), self._layout.start
        content.window(0, offset)
        hashes = [(hashlib.sha256(), hashlib.sha256()) for _ in places]
        while (block := self._block(content, offset, quoting, places)).size:
            offset += block.size
            for (of_text, of_lengths), cells in zip(hashes, block.columns(), strict=True):
                data, offsets = arrow.buffers_of(cells)
                of_text.update(data[offsets[0] : offsets[-1]])
                of_lengths.update(arrays.lengths_of(cells).data)
        return tuple(each.digest() for pair in hashes for each in pair)

    def _choice(self, quotings: Sequence[int]) -> str:
        names = map(name_of, quotings)
        return "give " + ", or ".join(f"{self._piece.advice('--quotes', name)} if {_MEANINGS[name]}" for name in names)


def _if_plain(piece: OpenPiece) -> str:
    return f" (if quotes are just text in this file, give {piece.advice('--quotes', 'none')})"


def _growing(size: int) -> Iterator[int]:
    """Sizes to try in turn, the last of which holds the longest row that is allowed."""
    while size < config.LONGEST_ITEM:
        yield size
        size *= 4
    yield config.LONGEST_ITEM + config.KIB
