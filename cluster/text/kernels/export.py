"""Writes keys out as columns of strings."""

from cluster.hashtable.kernels import NameSet
from cluster.hashtable.kernels.entries import copy_key, entry_at, fetch_entry, group_name, key_of, words_in
from cluster.native.language import (
    I64,
    U8,
    U32,
    inline,
    kernel,
)
from cluster.text import kernels as k
from cluster.text.kernels import ScanState, StringColumn
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.unicode import SPACE, decode, kind_of
from cluster.text.kernels.windows import is_on_new_line

_AHEAD = 24  # entries to prefetch


@inline
def _filled(column: StringColumn) -> int:
    return column.offsets[column.rows]


@inline
def _fits(column: StringColumn, rows: int, size: int) -> bool:
    column.wanted_bytes = size
    return column.rows + rows <= column.most_rows and _filled(column) + size <= column.most_bytes


@inline
def _end_of(column: StringColumn) -> U8:
    return column.data + _filled(column)


@inline
def _close_row(column: StringColumn, size: int) -> None:
    column.offsets[column.rows + 1] = _filled(column) + size
    column.rows += 1


@kernel
def export_keys(form: int, scratch: U32, items: I64, size: int, keys: StringColumn, counts: I64) -> None:
    """Writes the listed entries' keys and counts, until the column is full."""
    for row in range(size):
        fetch_entry(items, min(row + _AHEAD, size - 1))
        entry = entry_at(items, row)
        start, length = key_of(entry)
        if not _fits(keys, 1, k.GROWTH * length):
            return
        counts[row] = entry[0]
        _close_row(keys, normalise(start, length, _end_of(keys), form, scratch))


@kernel
def export_groups(names: NameSet, items: I64, size: int, column: StringColumn) -> None:
    """Writes the listed entries' groups, until the column is full."""
    for row in range(size):
        fetch_entry(items, min(row + _AHEAD, size - 1))
        name, length = group_name(names, entry_at(items, row))
        if not _fits(column, 1, length):
            return
        copy_key(_end_of(column), name, length)
        _close_row(column, length)


@kernel
def list_tokens(scanner: ScanState, tokens: StringColumn, list_offsets: I64) -> int:
    """Writes every token of the scanner's texts, in order.

    With LINE_BREAKS, an empty string stands wherever a window must stop.
    """
    has_breaks = scanner.breaks == k.LINE_BREAKS
    while scanner.text < scanner.texts:
        status = scan(scanner)
        if status != k.DONE:
            return status
        if not _fits(tokens, scanner.tokens + has_breaks * (scanner.tokens + 1), k.GROWTH * scanner.size):
            return k.WANTS_ROOM
        edges, text = scanner.edges, scanner.text
        for i in range(scanner.tokens):
            start, size = scanner.folded + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
            if start[0] == k.TEXT_END:
                text += 1
                list_offsets[text] = tokens.rows
            else:
                if has_breaks and is_on_new_line(scanner.new_lines, edges[2 * i]):
                    _close_row(tokens, 0)
                _close_row(tokens, normalise(start, size, _end_of(tokens), scanner.form, scanner.scratch))
        if has_breaks and is_on_new_line(scanner.new_lines, scanner.size):
            _close_row(tokens, 0)
        advance(scanner)
    return k.DONE


@inline
def _trimmed(data: U8, place: int, stop: int) -> tuple[int, int]:
    """Returns where a text starts and ends without the white space around it."""
    start = end = place
    while place < stop:
        code, width = decode(data + place)
        place += width
        if not kind_of(code) & SPACE:
            end = place
        elif start == end:
            start = end = place
    return start, end


@kernel
def normalise_texts(data: U8, offsets: I64, form: int, scratch: U32, texts: StringColumn) -> None:
    """Writes each text in a form, to a column that has room for them all. TIDY also trims it."""
    for row in range(texts.most_rows):
        start, end = offsets[row], offsets[row + 1]
        if form == k.TIDY:
            start, end = _trimmed(data, start, end)
        _close_row(texts, normalise(data + start, end - start, _end_of(texts), form, scratch))


@kernel
def list_documents(items: I64, size: int, seen: I64) -> None:
    """Writes each listed entry's first and last document, as the halves of a word."""
    for row in range(size):
        fetch_entry(items, min(row + _AHEAD, size - 1))
        seen[row] = entry_at(items, row)[words_in(entry_at(items, row))]
