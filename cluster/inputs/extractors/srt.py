"""SubRip subtitles: what the cues say, without their numbers, times and styling."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs.extractors import cues

# A cue's number is right above its times, or else has an empty line before it.
_OPENING = re.compile(rf"(?:^ *\d+ *\n|(?<=\n\n) *\d+\s*\n)?{cues.TIMES}", re.MULTILINE)


def extract(data: bytes, encoding: str | None = None) -> Iterator[bytes]:
    source = cues.source_of(data, encoding)
    if source.strip() and not _OPENING.search(source):
        raise Unreadable("it has no cues; give it the ending of its real format, such as .txt")
    return cues.texts(re.sub(r"\n\n\d+\s*\Z", "\n", source), _OPENING)
