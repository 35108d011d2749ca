"""Finds the matches of `--pattern` with the `regex` module, in bounded time. See `dfa/` for the quick way.

A pattern that backtracks can take for ever on one line, and only the module's timeout can end a search. That adds a
third to a simple pattern's time, so it is left out where the pattern can't run away. It also runs on the wall clock, so
it proves nothing: the line is searched again, and is given up only when this thread has spent the line's allowance of
processor time on it.
"""

from __future__ import annotations

import itertools
import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import regex

from cluster.text.backtracking import longest_safe_line
from cluster.text.sink import HOLE, RunawayPattern

_HOLE = bytes([HOLE]).decode(errors="surrogateescape")
_CR_TO_HOLE = bytes.maketrans(b"\r", bytes([HOLE]))
# Giving up the GIL for each match nearly doubles the time. Only a long line could hold other threads up.
_LONG_LINE = 4096
# Seconds for the first search of a line, which is not measured. A long line gets more.
FIRST_TIMEOUT = 0.25

# A line's allowance, in seconds of processor time. Each character adds ten times what a usual pattern takes, or what
# this one takes on samples of the line if that is more. Each match adds enough for a fight over the GIL.
ALLOWANCE = 3.0
_PER_CHARACTER, _MARGIN, _PER_MATCH = 1e-6, 10, 1e-4
_SAMPLES, _SAMPLE_SIZE, _SAMPLE_ALLOWANCE = 9, 128, 0.05

# Threads that all ran away would share the GIL, and take that many times as long to find out.
_measuring = threading.Lock()


class _OutOfTime(Exception):
    """Its arguments are the line, and the seconds that it was allowed."""


class Matcher:
    def __init__(self, pattern: str) -> None:
        self._compiled = regex.compile(pattern)
        self._reversed = bool(self._compiled.flags & regex.REVERSE)
        # `findall` would give the groups, and a reversed search the last match first.
        self._find = self._whole_matches if self._compiled.groups or self._reversed else self._compiled.findall
        self._longest_safe = min(longest_safe_line(pattern), _LONG_LINE)

    def keep_matches(self, data: bytes | memoryview, offsets: np.ndarray) -> tuple[bytes, np.ndarray]:
        """Returns the same texts and lines with only their matches, and holes between those. Raises RunawayPattern."""
        view, join, texts = memoryview(data), self._join, list[bytes]()
        for start, end in itertools.pairwise(offsets.tolist()):
            text = str(view[start:end], errors="surrogateescape")
            lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
            try:
                found = ["\r".join(join(line.split(_HOLE))) for line in lines] if _HOLE in text else join(lines)
            except _OutOfTime as error:
                line, seconds = error.args
                place = f"\n{text}\n".replace(_HOLE, "\n").replace("\r", "\n").index(f"\n{line}\n")
                offset = len(text[:place].encode(errors="surrogateescape"))
                raise RunawayPattern(len(texts), offset, line, seconds) from None
            texts.append(self._text_of(lines, found).encode().translate(_CR_TO_HOLE))
        return b"".join(texts), np.cumsum([0, *map(len, texts)], dtype=np.int64)

    def _text_of(self, lines: list[str], found: list[str]) -> str:
        """Joins what was found in each line."""
        return "\n".join(found)

    def _listed(self, line: str, matches: Iterable[regex.Match[str]]) -> list[str]:
        """Lists the texts of a line's matches, from left to right."""
        found = [match[0] for match in matches]
        return found[::-1] if self._reversed else found

    def _join(self, lines: list[str]) -> list[str]:
        """Each line's matches, with a CR between them: no match holds one, and it is quicker to encode than a hole."""
        find, safe, found = self._find, self._longest_safe, []
        for line in lines:
            size = len(line)
            timeout = None if size <= safe else FIRST_TIMEOUT + size * _PER_CHARACTER / 2
            try:
                # The fifth argument is `concurrent`. Keywords would slow each call.
                found.append("\r".join(find(line, None, None, False, size > _LONG_LINE, timeout)))
            except TimeoutError:
                with _measuring:
                    found.append("\r".join(self._find_within(line, self._allowance(line))[0]))
        return found

    def _whole_matches(
        self, line: str, start: None, stop: None, overlapped: bool, concurrent: bool, timeout: float | None = None
    ) -> list[str]:
        """Lists whole matches, for a pattern with groups or a reversed one. It takes the arguments of `findall`."""
        return self._listed(line, self._compiled.finditer(line, start, stop, overlapped, concurrent, False, timeout))

    def _find_within(self, line: str, allowance: float) -> tuple[list[str], float]:
        """The matches, and the processor time that they took. Raises _OutOfTime."""
        timeout = min(allowance, FIRST_TIMEOUT)
        while True:
            found: list[regex.Match[str]] = []
            began = time.thread_time()
            with suppress(TimeoutError):
                for match in self._compiled.finditer(line, concurrent=True, timeout=timeout):
                    found.append(match)
                return self._listed(line, found), time.thread_time() - began
            spent, allowed = time.thread_time() - began, allowance + len(found) * _PER_MATCH
            if spent >= allowed:
                raise _OutOfTime(line, allowed)
            # Aim to use up the allowance at the same share of a core. That may change, so grow in steps.
            timeout *= min(max(1.5, 1.4 * allowed / max(spent, 1e-6)), 4.5)

    def _allowance(self, line: str) -> float:
        seconds = [0.0] * _SAMPLES
        for index in range(_SAMPLES if len(line) > _LONG_LINE else 0):
            start = len(line) * index // _SAMPLES
            with suppress(_OutOfTime):  # a sample that runs away earns the line no time
                seconds[index] = self._find_within(line[start : start + _SAMPLE_SIZE], _SAMPLE_ALLOWANCE)[1]
        pace = sorted(seconds)[_SAMPLES // 2] / _SAMPLE_SIZE
        return ALLOWANCE + len(line) * max(_PER_CHARACTER, _MARGIN * pace)


class SentenceMatcher(Matcher):
    """Gives each sentence's matches as a line, since the kernel never sees what lies between matches."""

    def __init__(self, pattern: str, within_lines: bool) -> None:
        super().__init__(pattern)
        self._find, self._line_end = self._whole_matches, "\n" if within_lines else "\r"
        self._terminal = re.compile(f"[{_characters('sentence_terminal')}]").search
        self._is_blank = re.compile(f"[{_characters('white_space')}{_HOLE}]*").fullmatch

    def _text_of(self, lines: list[str], found: list[str]) -> str:
        ends = ["\n" if self._is_blank(line) else self._line_end for line in lines[:-1]]
        return "".join(map(str.__add__, found, [*ends, ""]))

    def _listed(self, line: str, matches: Iterable[regex.Match[str]]) -> list[str]:
        found, place = [], 0
        for start, end in sorted(match.span() for match in matches if match[0]):
            found.append("\n" + line[start:end] if self._terminal(line, place, start) else line[start:end])
            place = end
        return [*found, "\n"] if self._terminal(line, place) else found


def _characters(name: str) -> str:
    """Returns a set of our Unicode table, as the inside of a character class."""
    return "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in unicode_set(name))


def unicode_set(name: str) -> list[tuple[int, int]]:
    """Returns the first and the last code point of each range in a set of our Unicode table."""
    table = (Path(__file__).parent / "kernels" / "unicode.txt").read_text()
    ranges = (item.split("-") for item in table.partition(f"[{name}]")[2].partition("[")[0].split())
    return [(int(ends[0], 16), int(ends[-1], 16)) for ends in ranges]
