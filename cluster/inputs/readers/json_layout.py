"""JSON in any layout, as blocks with a record on each line.

An array, or records that are indented over many lines, becomes JSON lines by changing only commas, outer brackets and
white space. Every offset stays true, so messages can name the real line.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import numpy as np

from cluster import config
from cluster.inputs.blocks import Block, line_blocks, too_long
from cluster.inputs.content import Content, Flaw
from cluster.inputs.formats import JSON_LINES
from cluster.inputs.visit import BLOCK, HEAD

_QUOTE, _LINE_END, _SPACE = b'"\n '
_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)([\r\n]\s*)?")


def record_blocks(content: Content, share: range | None = None) -> Iterator[Block]:
    """Checked lines that end with LF: those of the piece, or of another share."""
    if _is_lines(content):
        found = line_blocks(content, content.share() if share is None else share)
    elif share or content.visit.first:
        found = _relaid(content)
    else:
        return
    for data, offset in found:
        yield Block(bytes(content.checked(data, offset)).replace(b"\r", b"\n"), offset)


def opens_with_record(content: Content) -> bool:
    """Whether the first line that is not blank is a whole JSON object."""
    data, size = content.head, len(content.head)
    while (line := _FIRST_LINE.match(data)) and not line[2] and len(data) == size <= config.LONGEST_ITEM:
        size = min(8 * max(size, HEAD), config.LONGEST_ITEM + config.KIB)
        data = content.window(0, size)
    assert line
    if len(line[1]) > config.LONGEST_ITEM:  # too long to tell; as JSON it is refused, which is the safe side
        return line[1][1:].lstrip().startswith(b'"')
    try:
        return isinstance(json.loads(line[1].decode(errors="replace"), strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _is_lines(content: Content) -> bool:
    match = _FIRST_LINE.match(content.head)
    assert match
    line, more = match[1].rstrip(), bool(match[2]) and match.end() < len(content.head)
    if line.startswith(b"["):
        return more and line.endswith(b"]")
    if not line.startswith(b"{") or not more:
        return bool(line)
    # A broken first record in a .jsonl file must not be taken for the start of an indented one.
    return line.endswith((b"}", b"},")) or (content.visit.format is JSON_LINES and line != b"{")


def _relaid(content: Content) -> Iterator[Block]:
    offset, size, depth = 0, BLOCK, 0
    in_array = None
    while data := content.window(offset, offset + size):
        if in_array is None and (opening := data.lstrip()[:1]):
            in_array = opening == b"["
        lines, depth_after = _whole_records(data, offset, depth, int(bool(in_array)), ended=len(data) < size)
        if lines:
            yield Block(lines, offset)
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
    """As many records as `data` holds whole, each on a line, and the depth after them. They lie at depth `level`."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    marks = np.flatnonzero(np.frombuffer(unescaped.translate(_IS_MARK), bool))
    text = np.frombuffer(data, np.uint8).copy()
    kinds = text[marks]
    quotes, breaks = kinds == _QUOTE, (kinds == _LINE_END) | (kinds == ord("\r"))
    in_string = np.bitwise_xor.accumulate(quotes)
    if len(broken := marks[in_string & breaks]) and data[broken[0] :].strip():
        raise Flaw(offset + int(broken[0]), "not valid JSON (a string is not closed on its line); mend it")
    outside = ~(in_string | quotes)
    marks, kinds, breaks = marks[outside], kinds[outside], breaks[outside]
    steps = _STEP[kinds]
    depths = depth + np.cumsum(steps)
    if len(stray := marks[depths < np.where(kinds == ord("}"), level, 0)]):
        raise Flaw(offset + int(stray[0]), "not valid JSON (a bracket closes that never opened); mend it")

    between = np.maximum(depths, depths - steps) <= level  # commas, line ends and the array's own brackets
    text[marks[breaks]] = _SPACE
    text[marks[between]] = _LINE_END

    final = int(depths[-1]) if len(depths) else depth
    if ended and final <= level:
        return text.tobytes(), final
    if not len(cuts := np.flatnonzero(depths <= level)):
        return b"", depth
    return text[: marks[cuts[-1]] + 1].tobytes(), int(depths[cuts[-1]])


_IS_MARK = bytes(byte in b'"{}[],\r\n' for byte in range(256))
_STEP = np.array([(byte in b"{[") - (byte in b"}]") for byte in range(256)], np.int8)
