"""What SubRip and WebVTT share: cues that each open with a line of times."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from cluster.errors import Unreadable
from cluster.inputs.extractors.decoding import decoded, encoded

_TIME = r"(\d+(?:: ?\d+){1,2}(?:[.,:] ?\d+)?)"
TIMES = rf"^[ \t]*{_TIME}[ \t]*-+ ?>[ \t]*{_TIME}(?:[ \t].*)?(?:\n|(?<=[.,]\d\d\d)\Z)"
_BAD_TIMES = re.compile(
    r"""^[\d:.,\t -]*\d[ \t]*-->           # times that can't be read
      | \n\n \d+\ *\n \d+:\d[\d:.,\ >-]*$  # or lack their arrow, below a cue's number
      | \n\n \d+:[\d:.,\ -]* \s*\Z         # or break off at the end
    """,
    re.MULTILINE | re.VERBOSE,
)
_BREAK = re.compile(r"\\N|<br\s*/?>")
_STYLING = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")
_LONGEST_PAUSE = 1  # seconds between two cues of which the second goes on with the first
_MOST_ROWS = 4  # that scrolling captions keep on the screen


class _Cue(NamedTuple):
    lines: list[str]
    repeated: int  # of its first lines, which are the last of the cue before


def source_of(data: bytes, encoding: str | None) -> str:
    source = decoded(data, encoding).replace("\ufeff", "")  # joining files leaves their marks
    return re.sub("\r*\n|\r", "\n", source).lstrip()


def texts(source: str, opening: re.Pattern[str], ending: str | None = None) -> Iterator[bytes]:
    """Yields what each cue adds. `opening` holds TIMES; a cue ends at `ending`, or else where the next opens."""
    head, *parts = opening.split(source)
    if bad := next(filter(None, map(_BAD_TIMES.search, [head, *parts[2::3]])), None):
        times = bad[0].strip().rpartition("\n")[2][:50]
        raise Unreadable(f"a cue is damaged or cut off, at {times!r}; mend its times, or download the file again")
    cues, shown, until = [], [""], 0
    for start, end, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        text = f"\n{text}".partition(ending)[0][1:] if ending else text
        lines = [line.strip() for line in html.unescape(_STYLING.sub("", _BREAK.sub("\n", text))).rstrip().split("\n")]
        follows = _seconds(start) - until <= _LONGEST_PAUSE
        overlaps = [size for size in range(1, _MOST_ROWS + 1) if follows and lines[:size] == shown[-size:]]
        cues.append(_Cue(lines, max(overlaps, default=0)))
        shown, until = lines, _seconds(end)
    # Automatic captions scroll: most cues of several lines open with those that are already on the screen.
    tall = [cue for cue in cues if len(cue.lines) > 1 and cue.lines[0]]
    scrolls = 2 * sum(0 < cue.repeated < len(cue.lines) for cue in tall) > len(tall)
    for lines, repeated in cues:
        yield encoded("\n".join(filter(None, lines[repeated:] if scrolls else lines)))


def _seconds(time: str) -> int:
    parts = re.split("[.,]", time)[0].split(":")[:3]
    return sum(int(part) * 60**power for power, part in enumerate(reversed(parts)))
