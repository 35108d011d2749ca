"""WebVTT subtitles: what the cues say, without their names, times, styling and notes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs.extractors import cues

_OPENING = re.compile(cues.TIMES, re.MULTILINE)


def extract(data: bytes, encoding: str | None = None) -> Iterator[bytes]:
    source = cues.source_of(data, encoding)
    if source.strip() and not source.startswith("WEBVTT"):
        raise Unreadable("it does not start with WEBVTT; give it the ending of its real format, such as .srt")
    return cues.texts(source, _OPENING, ending="\n\n")
