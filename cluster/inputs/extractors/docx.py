"""Word files: the body, notes, headers and footers, as they read with all tracked changes accepted."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from cluster.errors import Unreadable
from cluster.inputs.extractors import html, packages
from cluster.inputs.extractors.packages import paragraphs

# The parts with text that the body links to. diagramData is SmartArt.
_PARTS = ("footnotes", "endnotes", "header", "footer", "diagramData")
# Field codes and deleted text are not in <t> to begin with. pPr holds tab stops, and rt how a word sounds.
_UNSEEN = {"del", "moveFrom", "pPr", "rt"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "sym": " "}
_CHARACTERS |= {"footnoteReference": " ", "endnoteReference": " "}


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        body = next(_links(package, "", "officeDocument"), "word/document.xml")
        others = [part for kind in _PARTS for part in _links(package, body, kind)]
        for part in dict.fromkeys([body, *others]):
            root = packages.tree_of(package, part)
            if part == body and root.tag != "document":
                raise Unreadable(packages.DAMAGED)
            yield from paragraphs(root, _shown, {"p"})
        # Programs that make Word files from web pages embed them, and leave the conversion to Word.
        for part in _links(package, body, "aFChunk"):
            if not part.lower().endswith((".htm", ".html", ".xhtml")):
                raise Unreadable("it embeds another document; open it in a word processor and save it again")
            yield html.visible_text(package.read(part), None, xml=False)


def _links(package: ZipFile, part: str, kind: str) -> Iterator[str]:
    folder, name = posixpath.split(part)
    for link in packages.found_in(package, posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship"):
        if link.attrib["Type"].endswith(f"/{kind}"):
            yield packages.linked(part, link.attrib["Target"])


def _shown(element: Element) -> Iterable[str | Element]:
    tag = element.tag
    if tag == "t" and not len(element):
        return [element.text or ""]
    if tag in _CHARACTERS:
        return _CHARACTERS[tag]
    if tag == "AlternateContent":  # the same thing several times, for different versions of Word
        return element[-1:] if element.find("Choice//t") is None else element[:1]
    return () if tag in _UNSEEN or (tag == "r" and _is_hidden(element)) else element


def _is_hidden(run: Element) -> bool:
    properties = run.find("rPr")
    vanish = None if properties is None else properties.find("vanish")
    return vanish is not None and vanish.get("val") not in ("0", "false", "off")
