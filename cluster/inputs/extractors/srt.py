"""SubRip subtitles: what the cues say, without their numbers, times and styling."""

from __future__ import annotations

import html
import io
import re
from collections.abc import Iterator

import pysubs2

from cluster.errors import Unreadable
from cluster.inputs.extractors.decoding import decoded, encoded

_BREAK = re.compile(r"\\N|<br\s*/?>")
_STYLING = re.compile(r"</?[A-Za-z][^<>]*>|\{\\[^{}]*\}")
# pysubs2 takes a cue whose times it can't read for more text of the one before.
_BAD_TIMES = re.compile(r"^\d+ *\n\d+:\d[\d:,. ]*(?:-[->\d:,. ]*)?$", re.MULTILINE)


def extract(data: bytes, encoding: str | None = None) -> Iterator[bytes]:
    source = decoded(data, encoding).replace("\ufeff", "")  # joining files leaves their marks
    cues = pysubs2.SSAFile.from_file(io.StringIO(source, newline=None), "srt", keep_html_tags=True)
    if source.strip() and not cues:
        raise Unreadable("it has no cues; give it the ending of its real format, such as .txt")
    for cue in cues:
        text = _STYLING.sub("", _BREAK.sub("\n", cue.text))
        if _BAD_TIMES.search(text):
            time = pysubs2.time.ms_to_str(cue.start)
            raise Unreadable(f"the cue after {time} is damaged or cut off; mend its times, or download the file again")
        yield encoded(html.unescape(text))
