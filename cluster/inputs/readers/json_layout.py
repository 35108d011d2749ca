"""Turns JSON in any layout into blocks with a record on each line.

An array, or records that are indented over many lines, becomes JSON lines by changing only commas, outer brackets and
white space. Every offset stays true, so messages can name the real line.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import numpy as np

from cluster import config, native
from cluster.inputs import kernels as k
from cluster.inputs.blocks import TextBlock, line_blocks, too_long
from cluster.inputs.content import Content, TextError
from cluster.inputs.formats import JSON_LINES
from cluster.inputs.open_piece import BLOCK, HEAD

_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)([\r\n]\s*)?")


def record_blocks(content: Content, extent: range | None = None) -> Iterator[TextBlock]:
    """Yields checked lines that end with LF: those of the piece, or of another extent."""
    if _is_lines(content):
        found = line_blocks(content, content.extent() if extent is None else extent)
    elif extent or content.piece.first:
        found = _relaid(content)
    else:
        return
    for data, offset in found:
        yield TextBlock(bytes(content.checked(data, offset)).replace(b"\r", b"\n"), offset)


def opens_with_record(content: Content) -> bool:
    """Whether the first line that is not blank is a whole JSON object."""
    data, size = content.head, len(content.head)
    while (line := _FIRST_LINE.match(data)) and not line[2] and len(data) == size <= config.LONGEST_ITEM:
        size = min(8 * max(size, HEAD), config.LONGEST_ITEM + config.KIB)
        data = content.window(0, size)
    assert line
    # Too large to tell. As JSON it is refused, which is the safe side.
    if len(line[1]) > config.LONGEST_ITEM or excess_in(line[1]):
        return line[1][1:].lstrip().startswith(b'"')
    try:
        return isinstance(json.loads(line[1].decode(errors="replace"), strict=False), dict)
    except ValueError:
        return False


def excess_in(lines: bytes) -> str | None:
    """The limit that one of the lines passes, if any, as a problem with its record."""
    if len(lines) <= config.DEEPEST_JSON:
        return None
    kernels = native.load(k.__name__)
    verdict = kernels.check_limits(lines, len(lines), config.MOST_JSON_ITEMS, config.DEEPEST_JSON)
    if verdict == k.TOO_MANY:
        return f"a record has over {config.MOST_JSON_ITEMS:,} keys and values (put each of its parts on a line)"
    return f"a record is nested too deeply (over {config.DEEPEST_JSON} levels)" if verdict == k.TOO_DEEP else None


def _is_lines(content: Content) -> bool:
    match = _FIRST_LINE.match(content.head)
    assert match
    line, more = match[1].rstrip(), bool(match[2]) and match.end() < len(content.head)
    if line.startswith(b"["):
        return more and line.endswith(b"]")
    if not line.startswith(b"{") or not more:
        return line not in (b"", b"{")
    # A broken first record in a .jsonl file must not be taken for the start of an indented one.
    return line.endswith((b"}", b"},")) or (content.piece.format is JSON_LINES and line != b"{")


def _relaid(content: Content) -> Iterator[TextBlock]:
    offset, size, depth = 0, BLOCK, 0
    in_array = None
    while data := content.window(offset, offset + size):
        if in_array is None and (opening := data.lstrip()[:1]):
            in_array = opening == b"["
        lines, depth_after = _whole_records(data, offset, depth, int(bool(in_array)), ended=len(data) < size)
        if lines:
            yield TextBlock(lines, offset)
            offset, size, depth = offset + len(lines), BLOCK, depth_after
        elif len(data) < size:
            content.skip_record(offset + len(data) - len(data.lstrip(b", \t\r\n")), "a record begins and never ends")
            return
        elif size > config.LONGEST_ITEM:
            raise too_long(offset)
        else:
            size = min(4 * size, config.LONGEST_ITEM + config.KIB)
    if depth:
        content.skip_record(offset, "the array is never closed, so the file may be cut off")


def _whole_records(data: bytes, offset: int, depth: int, level: int, *, ended: bool) -> tuple[bytes, int]:
    """About a block of the records that `data` holds whole, each on a line, and the depth after them.

    They lie at depth `level`.
    """
    text, found = np.frombuffer(data, np.uint8).copy(), np.zeros(k.LAYOUT_FIELDS, np.int64)
    verdict = native.load(k.__name__).put_on_lines(text, len(text), depth, level, BLOCK, found)
    place, final, cut, depth_at_cut = found.tolist()
    if verdict == k.OPEN_STRING and data[place:].strip():
        raise TextError(offset + place, "not valid JSON (a string is not closed on its line); mend it")
    if verdict == k.STRAY_BRACKET:
        raise TextError(offset + place, "not valid JSON (a bracket closes that never opened); mend it")
    if ended and final <= level and (place >= len(data) or verdict == k.OPEN_STRING):
        return text.tobytes(), final
    return text[:cut].tobytes(), depth_at_cut
