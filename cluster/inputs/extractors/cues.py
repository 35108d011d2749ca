"""What SubRip and WebVTT share: cues that each open with a line of times."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from functools import reduce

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
        plain = html.unescape(_STYLING.sub("", _BREAK.sub("\n", text)))
        lines = [line.strip() for line in plain.rstrip().split("\n")]
        most = _MOST_ROWS if _seconds(start) - until <= _LONGEST_PAUSE else 0
        repeated = next((size for size in range(most, 0, -1) if lines[:size] == shown[-size:]), 0)
        cues.append((lines, repeated))  # with how many of its first lines are the last of the cue before
        shown, until = lines, _seconds(end)
    # Automatic captions scroll: most cues of several lines open with those that are already on the screen.
    votes = [0 < repeated < len(lines) for lines, repeated in cues if lines[1:] and lines[0]]
    scrolls = 2 * sum(votes) > len(votes)
    for lines, repeated in cues:
        yield encoded("\n".join(filter(None, lines[repeated:] if scrolls else lines)))


def _seconds(time: str) -> int:
    parts = re.split("[.,]", time)[0].split(":")[:3]
    return reduce(lambda total, part: 60 * total + int(part), parts, 0)
