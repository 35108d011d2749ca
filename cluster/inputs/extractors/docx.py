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
# The elements that have a style: its type, and where they name it.
_STYLED = {"tbl": ("table", "tblPr/tblStyle"), "p": ("paragraph", "pPr/pStyle"), "r": ("character", "rPr/rStyle")}
_EQUATION_PARTS = {"oMath", "num", "den", "e", "sub", "sup", "deg", "lim", "fName"}


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        body = next(iter(_links(package, "", "officeDocument").values()), "word/document.xml")
        document = packages.tree_of(package, body)
        if document.tag != "document":
            raise Unreadable(packages.DAMAGED)
        styles = [packages.tree_of(package, part) for part in _links(package, body, "styles").values()]
        _hide_by_styles(document, styles)
        _join_drop_caps(document)
        yield from paragraphs(document, _shown, {"p"})
        notes = [part for kind in _PARTS for part in _links(package, body, kind).values()]
        for part in dict.fromkeys([*notes, *_headers_and_footers(package, body, document)]):
            _hide_by_styles(tree := packages.tree_of(package, part), styles)
            yield from paragraphs(tree, _shown, {"p"})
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


def _hide_by_styles(root: Element, sheets: list[Element]) -> None:
    """Empties the runs that their styles hide, unless they say for themselves whether they are hidden."""
    if all(sheet.find(".//vanish") is None for sheet in sheets):
        return
    styles = {style.get("styleId"): style for sheet in sheets for style in sheet.iter("style")}
    defaults = {style.get("type"): style for style in styles.values() if style.get("default") in ("1", "true", "on")}
    hides_all = any(_is_on(sheet.find("docDefaults/rPrDefault/rPr"), "vanish") for sheet in sheets)
    waiting: list[tuple[Element, dict[str, bool]]] = [(root, {})]
    while waiting:
        element, hidden_by = waiting.pop()
        if element.tag in _STYLED:
            kind, place = _STYLED[element.tag]
            named = element.find(place)
            style = styles.get("" if named is None else named.get("val"), defaults.get(kind))
            hidden_by = hidden_by | {kind: _hides(style, styles)}
        # Each type of style toggles the property, so two cancel out.
        if element.tag == "r" and element.find("rPr/vanish") is None and (hides_all or sum(hidden_by.values()) % 2):
            element.clear()
        waiting += ((child, hidden_by) for child in element)


def _hides(style: Element | None, styles: dict[str | None, Element]) -> bool:
    """Whether a style hides its text, as the nearest of itself and those that it is based on says."""
    seen = set()
    while style is not None and style not in seen:
        if style.find("rPr/vanish") is not None:
            return _is_on(style.find("rPr"), "vanish")
        seen.add(style)
        base = style.find("basedOn")
        style = None if base is None else styles.get(base.get("val"))
    return False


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
