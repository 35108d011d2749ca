"""Reads JSON in any layout, as blocks of lines that hold whole records.

An array, or records that are indented over many lines, becomes JSON lines by changing only commas, outer brackets and
white space. Every offset stays true, so messages can name the real line.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from cluster import native
from cluster.inputs import kernels as k
from cluster.inputs.blocks import TextBlock, line_blocks, some_lines, too_long
from cluster.inputs.content import Content
from cluster.inputs.formats import JSON_LINES
from cluster.inputs.open_piece import BLOCK, HEAD, OpenPiece
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records.fields import WantedKeys
from cluster.inputs.records.json_values import JsonValues
from cluster.model import Blob

_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)([\r\n]\s*)?")
_FAULTS = {k.OPEN_STRING: "a string is not closed on its line", k.STRAY_BRACKET: "a bracket closes that never opened"}


class JsonBlock:
    """Some lines of UTF-8, which may have holes. They are checked as JSON when they are parsed."""

    def __init__(self, content: Content, data: Blob, offset: int) -> None:
        self._content, self._data, self._offset = content, content.checked(data, offset), offset
        self.data = data  # without holes

    def parse(self, wanted: WantedKeys) -> JsonValues:
        return JsonValues(self._data, wanted)

    def refuse(self, row: int, problem: str) -> None:
        """Refuses the file, with the line of one of these records. It is not for --lenient."""
        parsed = self.parse(WantedKeys.of([]))
        self._content.skip_record(self._offset + int(parsed.starts[parsed.key_numbers == 0][row]), problem)


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[JsonBlock]:
    # Once glibc has freed an array this large, it keeps twice as much freed memory (see mallopt(3)). Without that it
    # hands each block's buffers back to the system, and the next block pays a page fault for every 4 KiB.
    np.empty(16 * BLOCK, np.uint8)
    content = Content(piece)
    if (is_lines := has_lines(content)) or piece.first:
        # Parsing a block and selecting from it have a fixed cost, so blocks are larger than a text's if memory allows.
        size = min(4 * BLOCK, piece.longest_item // 16)
        for data, offset in line_blocks(content, content.extent(), size) if is_lines else _relaid(content):
            yield JsonBlock(content, some_lines(data, stride) if (stride := piece.reading.stride) else data, offset)


def opens_with_record(head: bytes) -> bool:
    """Whether the first line that is not blank, which opens with a brace, is whole JSON."""
    line = _FIRST_LINE.match(head)
    assert line
    # If it is too long to tell, and then turns out to be no JSON, it is refused, which is the safe side.
    if not line[2] and len(head) > HEAD // 8:
        return line[1][1:].lstrip().startswith(b'"')
    parsed = JsonValues(line[1], WantedKeys.of([]), holds_records=False)
    return bool(parsed.members[0] != k.MALFORMED)


def has_lines(content: Content) -> bool:
    """Whether the records lie on lines of their own, rather than in an array or indented."""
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
    """Yields the records of an array, or indented ones, with a line for each."""
    offset, depth, found = 0, 0, np.zeros(3, np.int64)
    level = content.head.lstrip().startswith(b"[")  # the depth at which the records lie
    while content.window(offset, offset + 1):
        for data, ended in content.growing(offset, BLOCK):
            text = bytearray(data + b"\n" if ended else data)
            verdict = native.load(k.__name__).put_on_lines(text, len(text), depth, level, BLOCK, found)
            place, cut, depth = found.tolist()
            if verdict == k.STRAY_BRACKET or (verdict == k.OPEN_STRING and data[place:].strip()):
                raise content.refusal(offset + place, f"not valid JSON ({_FAULTS[verdict]}); mend it")
            if cut:
                break
            if ended:
                start = offset + len(data) - len(data.lstrip(b", \t\r\n"))
                content.skip_record(start, "a record begins and never ends")
                return
        else:
            raise too_long(content, offset)
        yield TextBlock(memoryview(text)[:cut], offset)
        offset += min(cut, len(data))
    if depth:
        content.skip_record(offset, "the array is never closed, so the file may be cut off")
