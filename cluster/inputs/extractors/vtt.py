"""WebVTT subtitles: what the cues say, without their names, times, styling and notes."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

import webvtt

from cluster.errors import Unreadable
from cluster.inputs.extractors.decoding import decoded, encoded

_TIMED_WORD = re.compile(r"<[\d:.]+><c[.>]")
_TIMES = re.compile(r"^[\d:.,\s]*-->|^\d+:\d[\d:. -]*\Z", re.MULTILINE)  # the second is a line that breaks off


def extract(data: bytes, encoding: str | None = None) -> Iterator[bytes]:
    if not (source := decoded(data, encoding).lstrip()):
        return
    if not source.startswith("WEBVTT"):
        raise Unreadable("it does not start with WEBVTT; give it the ending of its real format, such as .srt")
    cues = webvtt.from_string(source).captions
    if len(cues) < len(_TIMES.findall(source.replace("\r", "\n"))):  # the library passes over such cues
        raise Unreadable("a cue is damaged or cut off; mend its times, or download the file again")
    # Automatic captions scroll: each cue opens with the line that is already on the screen.
    scrolls, last = bool(_TIMED_WORD.search(source)), None
    for cue in cues:
        lines = [line for line in map(str.strip, html.unescape(cue.text).split("\n")) if line]
        if scrolls and lines[:1] == [last] and not _TIMED_WORD.search(cue.lines[0]):
            del lines[0]
        if lines:
            last = lines[-1]
            yield encoded("\n".join(lines))
