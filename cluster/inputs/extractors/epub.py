"""E-books: the chapters in reading order, each read as a web page."""

from __future__ import annotations

from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs.extractors import html, packages

_PAGES = ("application/xhtml+xml", "text/html", "image/svg+xml")


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        listing = packages.tree_of(package, "META-INF/container.xml").find(".//rootfile")
        if listing is None:
            raise Unreadable(packages.DAMAGED)
        path = listing.attrib["full-path"]
        book = packages.tree_of(package, path)
        items = {item.attrib["id"]: item.attrib for item in book.iterfind("manifest/item")}
        spine = [items[entry.attrib["idref"]] for entry in book.iterfind("spine/itemref")]
        chapters = [packages.linked(path, item["href"]) for item in spine if item["media-type"] in _PAGES]
        encrypted = packages.found_in(package, "META-INF/encryption.xml", "CipherReference")  # often only fonts are
        if any(packages.linked("", to.attrib["URI"]) in chapters for to in encrypted):
            raise Unreadable("it is locked by DRM; get a copy without, or leave it out with --exclude")
        for chapter in dict.fromkeys(chapters):
            yield html.visible_text(package.read(chapter), None, xml=True)
