"""Defines the interface through which readers hand over text. Readers know files; a sink knows what a word is."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cluster.errors import ClusterError
from cluster.messages import marked

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from cluster.model import Piece

# Stands for each undecodable byte that --lenient skips. It ends a word, and is no part of any word, line or character.
HOLE = 0xFF

# How many bytes on either side of a place can decide whether it is a safe cut.
CUT_CONTEXT = 256


class RunawayPattern(ClusterError):
    """--pattern takes too long on the line at byte `offset` of the call's text number `text`. It fails the job."""

    def __init__(self, text: int, offset: int, line: str, seconds: float) -> None:
        beginning = f"{line[:60]!r}…" if len(line) > 60 else repr(line)
        super().__init__(
            f"\0--pattern\0 ran for over {seconds:.0f} s on {beginning}, trying ever more ways to match; "
            "write it so that no two alternatives match the same text, "
            "with possessive repeats (++ or *+), or with \\b or ^ at its start"
        )
        self.text, self.offset = text, offset

    def at(self, name: str, place: str | None) -> ClusterError:
        """Returns the same error, with the file and the place in it."""
        return ClusterError(": ".join(filter(None, [name, place, marked(self)])))


class TextSink(Protocol):
    """Takes UTF-8 that is valid but for HOLE bytes, and has no byte order mark. No call keeps its buffer."""

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        """Returns the first safe cut in `start <= place < stop`: one whose two sides, apart, give the same tokens.

        The answer for a place depends only on the CUT_CONTEXT bytes on each side of it, so neighbouring pieces agree.
        The caller supplies them, except at the ends of the text. `data` may be invalid, or begin or end mid-character.
        """

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        """Adds whole texts, such as records or files: text i is `data[offsets[i]:offsets[i + 1]]`. Offsets are int64.

        `groups` holds one string per text, with no nulls, when the job has groups.
        """

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        """Adds the next stretch of one long text, from one safe cut to another."""

    def look_ahead(self, data: bytes | memoryview) -> bool:
        """Takes text after the piece's end, from cut to cut, only to complete the windows that began before it.

        Returns True once no more is needed. Call it with empty data first, to ask whether any is.
        """

    def end_text(self) -> None:
        """Ends the long text, or this task's piece of it."""


def common_cut(cutters: Sequence[Any], data: bytes | memoryview, start: int, stop: int) -> int | None:
    """Returns the first place that is a safe cut for all of some sinks or tokenizers."""
    while None not in (cuts := {each.next_cut(data, start, stop) for each in cutters}):
        if len(cuts) == 1:
            return cuts.pop()
        start = max(cuts)
    return None


class Sinks:
    """A DocumentSink that passes all its text to several others."""

    def __init__(self, sinks: Sequence[DocumentSink]) -> None:
        self._sinks, self.next_cut = sinks, partial(common_cut, sinks)

    def name_documents(self, documents: Documents) -> None:
        for sink in self._sinks:
            sink.name_documents(documents)

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        for sink in self._sinks:
            sink.add_texts(data, offsets, groups)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        for sink in self._sinks:
            sink.add_part(data, group)

    def look_ahead(self, data: bytes | memoryview) -> bool:
        answers = [sink.look_ahead(data) for sink in self._sinks]
        return all(answers)

    def end_text(self) -> None:
        for sink in self._sinks:
            sink.end_text()


class Documents(NamedTuple):
    """Says which document each of some texts belongs to. The documents are all records, or all files."""

    pieces: Sequence[Piece]  # the one that holds the records; or else one for each text
    numbers: np.ndarray  # for each text, its record's place in the piece, or its file's in `pieces`; they never fall
    records: int | None  # how many the piece has had so far, with those that gave no text; None for files

    def numbered_from(self, first: int) -> np.ndarray:
        """Numbers the texts' documents in a row, with no gaps, and returns each text's."""
        numbers = self.numbers * 0
        numbers[1:] = (self.numbers[1:] != self.numbers[:-1]).cumsum()
        return numbers + first


class DocumentSink(TextSink, Protocol):
    """A TextSink that is told where documents begin and end."""

    def name_documents(self, documents: Documents) -> None:
        """Describes the texts of the next `add_texts`, or the long text that begins next. With no texts, neither comes.

        Each document ends with those texts, but for a file whose piece is not whole: other tasks have the rest of it.
        """
