"""Extracts RTF with striprtf, which alone would drop notes, headers and text boxes, and keep hidden text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from striprtf.striprtf import rtf_to_text

from cluster.errors import Unreadable
from cluster.inputs.extractors.decoding import MARK_BAD, encoded

# Groups that are moved to the end of the body, and groups that are dropped with all that is in them.
_MOVED = r"footnote|shptxt|header[lrf]?|footer[lrf]?"
_DROPPED = r"fldinst|pict|objdata|listtext|pgdsctbl|shprslt|annotation"
_STRUCTURE = re.compile(
    rf"\{{\s*(?:\\\*\s*)?\\(?:(?P<moved>{_MOVED})|(?P<dropped>{_DROPPED}))(?![a-z]) ?"
    r"|\\bin(?P<binary>\d+) ?|\\[\\{}]|[{}]"
)
# Each of these passes over an escaped backslash, which could otherwise look like the start of a control word.
_HIDDEN = re.compile(r"(\\\\)|\\(?:v|deleted)1?(?![a-z\d])(?:[^\\{}]|\\(?!v0|deleted0|plain).)*+", re.DOTALL)
_PARAGRAPH_END = re.compile(r"(\\\\)|\\(?:par|cell|nestcell|column)(?![a-z]) ?")
_RAW_BYTE = re.compile("[\x80-\xff]")


def extract(data: bytes) -> Iterator[bytes]:
    source = data.decode("latin-1")
    if "{\\rtf" not in source[:100]:
        raise Unreadable("it is not RTF; give it the ending of its real format, such as .txt")
    source = _HIDDEN.sub(lambda match: match[1] or "{}", _rearranged(source[source.index("{\\rtf") :]))
    source = _PARAGRAPH_END.sub(lambda match: match[1] or r"\par\par ", source)
    source = _RAW_BYTE.sub(lambda match: rf"\'{ord(match[0]):x}", source)  # so that they are decoded by the code page
    text = rtf_to_text(source, errors=MARK_BAD)
    # RTF spells a character beyond U+FFFF as two halves.
    yield encoded(text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").strip())


def _rearranged(source: str) -> str:
    body: list[str] = []
    moved: list[list[str]] = []
    targets: list[list[str] | None] = []  # for each open group, where its source goes
    place = 0
    while match := _STRUCTURE.search(source, place):
        target = targets[-1] if targets else body
        if target is not None:
            target.append(source[place : match.start() if match.lastgroup else match.end()])
        place = match.end() + int(match["binary"] or 0)
        if match["moved"] and target is not None:
            moved.append([r"\par{"])
            targets.append(moved[-1])
        elif match[0].startswith("{"):
            targets.append(None if match["dropped"] else target)
        elif match[0] == "}":
            targets.pop()
            if not targets:
                return "".join(body)[:-1] + "".join(map("".join, moved)) + "}"
    raise Unreadable("it is cut off; download or save it again")
