"""Cuts text into blocks of bounded size, at places where a cut changes nothing.

A range of offsets, or *extent*, owns what lies between the first cut at or after its start and the first at or after
its end. Neighbours find the same cuts, so each byte has exactly one owner.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cluster import config
from cluster.errors import Unreadable
from cluster.inputs.content import Content, Extent
from cluster.inputs.open_piece import BLOCK
from cluster.model import Blob
from cluster.text.sink import CUT_CONTEXT

NextCut = Callable[[bytes, int, int], int | None]

# How far past the wanted place the first read goes. Cuts are seldom further apart.
REACH = 4 * config.KIB

_STRETCH = 8 * config.KIB
_LINE_END = re.compile(rb"\r\n?|\n")


class TextBlock(NamedTuple):
    data: Blob
    offset: int


def next_line(data: Blob, start: int, stop: int) -> int | None:
    """The first place in `start <= place < stop` where a line begins."""
    match = _LINE_END.search(data, max(0, start - 1), stop)
    return match.end() if match and match.end() < stop else None


def blocks(content: Content, next_cut: NextCut, extent: range | Extent, size: int | None = None) -> Iterator[TextBlock]:
    """Yields the text that an extent owns, not yet checked for UTF-8."""
    place = extent.start
    if 0 < place < extent.stop:
        place += len(_up_to_cut(content, next_cut, place, place, extent))
    while place < extent.stop:
        wanted = min(place + (size or BLOCK), extent.stop)
        if not (data := _up_to_cut(content, next_cut, place, wanted)):
            return
        if wanted <= extent.stop:  # or else reading has just shown where the extent stops
            yield TextBlock(data, place)
            place += len(data)


def line_blocks(content: Content, extent: range | Extent, size: int | None = None) -> Iterator[TextBlock]:
    """Yields blocks of whole lines, checked only for their length."""
    limit = content.piece.longest_item
    for data, offset in blocks(content, next_line, extent, size):
        if len(data) > limit and max(map(len, bytes(data).splitlines())) > limit:
            raise too_long(content, offset + len(data) - limit)
        yield TextBlock(data, offset)


def some_lines(data: Blob, stride: int) -> bytes:
    """Returns the lines that begin in one of every `stride` stretches of a block."""

    def line_at(place: int) -> int:
        return place and (next_line(data, place, len(data)) or len(data))

    starts = range(0, len(data), stride * _STRETCH)
    return b"".join(data[line_at(start) : line_at(start + _STRETCH)] for start in starts)


def too_long(content: Content, offset: int, hint: str = "") -> Unreadable:
    limit, way_out = content.piece.longest_item, "split it, or leave the file out"
    if limit < config.LONGEST_ITEM:
        needed = config.MEMORY_PER_ITEM_BYTE * config.LONGEST_ITEM // config.MIB
        way_out = f"give \0--memory {needed}M\0, besides what any \0--tokenizer\0 takes"
    return content.refusal(offset, f"a token, line or record is longer than {limit // config.MIB} MiB; {way_out}{hint}")


def _up_to_cut(
    content: Content, next_cut: NextCut, start: int, wanted: int, within: range | Extent | None = None
) -> memoryview:
    """The text from `start` to the first cut at or after `wanted`, to its end, or to somewhere past `within`."""
    base = max(0, start - CUT_CONTEXT)
    searched, reach, limit = wanted, REACH, content.piece.longest_item
    while True:
        stop = wanted + reach
        data = content.window(base, stop + CUT_CONTEXT)
        if ended := base + len(data) < stop + CUT_CONTEXT:
            stop = base + len(data)
        cut = next_cut(data, searched - base, stop - base) if searched < stop else None
        if cut is not None or ended or (within is not None and stop >= within.stop):
            return memoryview(data)[start - base : cut]
        if reach > limit:
            raise too_long(content, wanted)
        searched, reach = stop, min(8 * reach, limit + REACH)
