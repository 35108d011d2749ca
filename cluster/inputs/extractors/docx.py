"""Word files: the body, notes, headers and footers, as they read with all tracked changes accepted."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, pairwise
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from cluster.errors import Unreadable
from cluster.inputs.extractors import html, packages

# Field codes and deleted text are not in <t> to begin with. pPr holds tab stops, and rt how a word sounds.
_UNSEEN = {"del", "moveFrom", "pPr", "rt"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "sym": " "}
_CHARACTERS |= {"footnoteReference": " ", "endnoteReference": " "}
# For each type of style, the element that has one, and where it names that.
_STYLED = {"table": ("tbl", "tblPr/tblStyle"), "paragraph": ("p", "pPr/pStyle"), "character": ("r", "rPr/rStyle")}
_EQUATION_PARTS = {"oMath", "num", "den", "e", "sub", "sup", "deg", "lim", "fName"}


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        body = next(iter(_links(package, "", "officeDocument").values()), "word/document.xml")
        links, tree_of = partial(_links, package, body), partial(packages.tree_of, package)
        if (document := tree_of(body)).tag != "document":
            raise Unreadable(packages.DAMAGED)
        settings = Element("settings")
        for part in links("styles", "settings").values():
            settings.extend(tree_of(part))
        notes = links("footnotes", "endnotes", "diagramData").values()  # the last is SmartArt
        margins = _headers_and_footers(document, links("header", "footer"), settings)
        for tree in chain([document], map(tree_of, dict.fromkeys([*notes, *margins]))):
            if tree.find(".//vanish") is not None or settings.find(".//vanish") is not None:
                _remove_hidden(tree, settings)
            if tree.find(".//framePr") is not None:
                _join_drop_caps(tree)
            yield from packages.paragraphs(tree, _shown)
        # Programs that make Word files from web pages embed them, and leave the conversion to Word.
        for part in links("aFChunk").values():
            if not part.lower().endswith((".htm", ".html", ".xhtml")):
                raise Unreadable("it embeds another document; open it in a word processor and save it again")
            yield html.visible_text(package.read(part), None, xml=False)


def _links(package: ZipFile, part: str, *kinds: str) -> dict[str | None, str]:
    """Returns the parts of some kinds that a part links to, by the links' ids."""
    folder, name = posixpath.split(part)
    links = packages.found_in(package, posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
    return {
        link.get("Id", ""): packages.linked(part, link.attrib["Target"])
        for kind in kinds
        for link in links
        if link.attrib["Type"].endswith(f"/{kind}")
    }


def _headers_and_footers(document: Element, parts: dict[str | None, str], settings: Element) -> Iterator[str]:
    """Yields the parts that some section shows. Word keeps those for first and even pages even while they are off."""
    current: dict[tuple[str, str | None], str] = {}  # a section inherits those that it does not name
    for section in document.iter("sectPr"):
        current |= {(link.tag, link.get("type")): parts[link.get("id")] for link in section if link.get("id") in parts}
        shown: dict[str | None, bool] = {
            "first": _is_on(section, "titlePg"),
            "even": _is_on(settings, "evenAndOddHeaders"),
        }
        yield from (part for (_, pages), part in current.items() if shown.get(pages, True))


def _remove_hidden(root: Element, settings: Element) -> None:
    """Empties the runs that say that they are hidden, and those that say nothing and are hidden by their styles."""
    styles: dict[str | None, Element] = {style.get("styleId", ""): style for style in settings.iter("style")}
    defaults = {
        style.get("type"): name for name, style in styles.items() if style.get("default") in ("1", "true", "on")
    }

    @cache
    def hides(name: str | None, *heirs: str) -> bool:
        if name not in styles or name in heirs:
            return False
        return _is_on(styles[name], "rPr/vanish", default=hides(_value(styles[name], "basedOn"), name, *heirs))

    hidden: set[Element] = set()
    for kind, (tag, place) in _STYLED.items():
        verdicts: dict[Element, bool] = {}  # by run; an inner table's or paragraph's replaces the outer one's
        for element in root.iter(tag):
            name = _value(element, place)
            verdicts |= dict.fromkeys(element.iter("r"), hides(name if name in styles else defaults.get(kind)))
        hidden ^= set(filter(verdicts.get, verdicts))  # each type of style toggles the property, so two cancel out
    hides_all = _is_on(settings, "docDefaults/rPrDefault/rPr/vanish")
    for run in root.findall(".//r"):
        if _is_on(run, "rPr/vanish", default=hides_all or run in hidden):
            run.clear()


def _join_drop_caps(document: Element) -> None:
    """Moves each large first letter, which is a paragraph of its own, to the start of its word."""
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
    return () if tag in _UNSEEN else element


def _is_on(element: Element, path: str, *, default: bool = False) -> bool:
    value = _value(element, path)
    return default if value is None else value not in ("0", "false", "off")


def _value(element: Element, path: str) -> str | None:
    found = element.find(path)
    return None if found is None else found.get("val", "on")
