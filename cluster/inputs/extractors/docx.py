"""Word files: the body, notes, headers and footers, as they read with all tracked changes accepted."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from cluster.errors import Unreadable
from cluster.inputs.extractors import html, packages
from cluster.inputs.extractors.packages import paragraphs

# The parts with text that the body links to. diagramData is SmartArt.
_PARTS = ("footnotes", "endnotes", "diagramData")
# Field codes and deleted text are not in <t> to begin with. pPr holds tab stops, and rt how a word sounds.
_UNSEEN = {"del", "moveFrom", "pPr", "rt"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "sym": " "}
_CHARACTERS |= {"footnoteReference": " ", "endnoteReference": " "}
_EQUATION_PARTS = {"oMath", "num", "den", "e", "sub", "sup", "deg", "lim", "fName"}


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        body = next(iter(_links(package, "", "officeDocument").values()), "word/document.xml")
        document = packages.tree_of(package, body)
        if document.tag != "document":
            raise Unreadable(packages.DAMAGED)
        _join_drop_caps(document)
        yield from paragraphs(document, _shown, {"p"})
        notes = [part for kind in _PARTS for part in _links(package, body, kind).values()]
        for part in dict.fromkeys([*notes, *_headers_and_footers(package, body, document)]):
            yield from paragraphs(packages.tree_of(package, part), _shown, {"p"})
        # Programs that make Word files from web pages embed them, and leave the conversion to Word.
        for part in _links(package, body, "aFChunk").values():
            if not part.lower().endswith((".htm", ".html", ".xhtml")):
                raise Unreadable("it embeds another document; open it in a word processor and save it again")
            yield html.visible_text(package.read(part), None, xml=False)


def _links(package: ZipFile, part: str, kind: str) -> dict[str, str]:
    """The parts of a kind that a part links to, by the links' ids."""
    folder, name = posixpath.split(part)
    links = packages.found_in(package, posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
    return {
        link.get("Id", ""): packages.linked(part, link.attrib["Target"])
        for link in links
        if link.attrib["Type"].endswith(f"/{kind}")
    }


def _headers_and_footers(package: ZipFile, body: str, document: Element) -> Iterator[str]:
    """The parts that some section shows. Word keeps those for first and even pages even while they are turned off."""
    parts = _links(package, body, "header") | _links(package, body, "footer")
    settings = [packages.tree_of(package, part) for part in _links(package, body, "settings").values()]
    has_even = any(_is_on(each, "evenAndOddHeaders") for each in settings)
    current: dict[tuple[str, str], str] = {}  # a section inherits those that it does not name
    for section in document.iter("sectPr"):
        current |= {(link.tag, link.get("type", "")): link.attrib["id"] for link in section if link.get("id") in parts}
        shown = {"first": _is_on(section, "titlePg"), "even": has_even}
        yield from (parts[link] for (_, pages), link in current.items() if shown.get(pages, True))


def _join_drop_caps(document: Element) -> None:
    """Moves each large first letter, which is a paragraph of its own, to the start of its word."""
    if document.find(".//framePr") is None:
        return
    for parent in document.findall(".//framePr/../../.."):
        for first, second in pairwise(parent.findall("p")):
            if first.find("pPr/framePr[@dropCap!='none']") is not None:
                second[:0] = [part for part in first if part.tag != "pPr"]
                first.clear()


def _shown(element: Element) -> Iterable[str | Element]:
    tag = element.tag
    if tag == "t" and not len(element):
        return [element.text or ""]
    if tag in _CHARACTERS:
        return _CHARACTERS[tag]
    if tag == "AlternateContent":  # the same thing several times, for different versions of Word
        return element[-1:] if element.find("Choice//t") is None else element[:1]
    if tag in _EQUATION_PARTS:
        return [" ", *element, " "]
    return () if tag in _UNSEEN or (tag == "r" and _is_on(element.find("rPr"), "vanish")) else element


def _is_on(properties: Element | None, name: str) -> bool:
    switch = None if properties is None else properties.find(name)
    return switch is not None and switch.get("val") not in ("0", "false", "off")
