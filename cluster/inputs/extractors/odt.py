"""OpenDocument text: the body, notes, headers and footers, as they read with all tracked changes accepted."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import partial
from xml.etree.ElementTree import Element

from cluster.inputs.extractors import packages
from cluster.inputs.extractors.limits import limits_for, unpacks_too_far
from cluster.inputs.extractors.packages import paragraphs

# Deleted text, comments, automatic numbers, descriptions of pictures, and cells under a merged one.
_UNSEEN = {
    "tracked-changes", "annotation", "note-citation", "number", "page-number", "desc", "covered-table-cell",
    "ruby-text", "script", "binary-data", "hidden-paragraph", "index-title-template", "index-entry-span", "forms",
}  # fmt: skip
_CHARACTERS = {"tab": "\t", "line-break": "\n", "note": " "}
_EQUATION_PARTS = {"math", "mi", "mn", "mo", "ms", "mtext"}
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        roots = [packages.tree_of(package, "content.xml"), *packages.found_in(package, "styles.xml", "document-styles")]
        for embedded in [each for root in roots for each in root.iter("object")]:  # an equation is a part of its own
            embedded.extend(
                packages.found_in(package, packages.linked("", f"{embedded.get('href')}/content.xml"), "math")
            )
    limits = limits_for(len(data))
    if sum(int(spaces.get("c", 1)) for root in roots for spaces in root.iter("s")) > limits.unpacked:
        raise unpacks_too_far(limits)
    for root in roots:
        # Each part has styles of its own, and shares the named ones.
        styles = [*root.iterfind("automatic-styles/style"), *roots[-1].iterfind("styles/style")]
        hiding = {style.attrib["name"] for style in styles if style.find("*[@display='none']") is not None}
        for text in *root.iterfind("body"), *root.iterfind("master-styles"):
            yield from paragraphs(text, partial(_shown, hiding))


def _shown(hiding: Collection[str], element: Element) -> Iterator[str | Element]:
    if element.tag in _UNSEEN or element.get("style-name") in hiding or element.get("display") in ("none", "false"):
        return
    yield " " * int(element.get("c", 1)) if element.tag == "s" else _CHARACTERS.get(element.tag, "")
    if element.get("anchor-type") or element.get("width"):  # a frame or a shape, whose title is not shown
        yield from (child for child in element if child.tag != "title")
    elif element.tag in _EQUATION_PARTS:
        yield from (" ", element.text or "", *element, " ")
    else:
        yield _WHITE_SPACE.sub(" ", element.text or "")
        for child in element:
            yield from (child, _WHITE_SPACE.sub(" ", child.tail or ""))
