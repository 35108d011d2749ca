"""E-books: the chapters in reading order, each read as a web page."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs.extractors import html, packages

_PAGE = re.compile("html|xml|oeb1-document")  # in a media type; SVG and DAISY's books are XML


def extract(data: bytes) -> Iterator[bytes]:
    with packages.opened(data) as package:
        listing = packages.tree_of(package, "META-INF/container.xml").find(".//rootfile")
        if listing is None:
            raise Unreadable(packages.DAMAGED)
        path = listing.attrib["full-path"]
        book = packages.tree_of(package, path)
        items = {item.attrib["id"]: item.attrib for item in book.iterfind("manifest/item")}
        pages = (_page(items, entry.attrib["idref"]) for entry in book.iterfind("spine/itemref"))
        chapters = [packages.linked(path, page) for page in pages if page]
        encrypted = packages.found_in(package, "META-INF/encryption.xml", "CipherReference")  # often only fonts are
        if any(packages.linked("", to.attrib["URI"]) in chapters for to in encrypted):
            raise Unreadable("it is locked by DRM; get a copy without, or leave it out with \0--exclude\0")
        for chapter in dict.fromkeys(chapters):
            yield html.visible_text(package.read(chapter), None, xml=True)


def _page(items: dict[str, dict[str, str]], name: str) -> str | None:
    """The link to an item of the spine, or to the page that stands in for it. A picture has none."""
    item = items[name]
    if _PAGE.search(kind := item["media-type"]):
        return item["href"]
    if "fallback" in item:
        return _page(items, item["fallback"])
    if not kind.startswith("image/"):
        raise Unreadable(
            f"its part {item['href']!r} is no web page, but {kind!r}; unpack the book, and count its parts"
        )
    return None
