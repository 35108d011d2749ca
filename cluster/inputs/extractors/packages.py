"""Opens zip archives of XML parts, as office files and e-books are, and puts their text in reading order."""

from __future__ import annotations

import io
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cluster.errors import Unreadable
from cluster.inputs.extractors.limits import limits_for, unpacks_too_far

ZIP, OLD_OFFICE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_MANIFEST = "META-INF/manifest.xml"  # OpenDocument's
LOCKED = "it is locked; save a copy without the password"
DAMAGED = "it is damaged or cut off, or is not what its name says; download or save it again"
# What an element shows, in order: text, and elements that are to be asked in turn.
Shown = Callable[[Element], Iterable[str | Element]]


@contextmanager
def opened(data: bytes) -> Iterator[zipfile.ZipFile]:
    """The archive. Damage that shows while it is open becomes a refusal."""
    if data.startswith(OLD_OFFICE):  # which is also what Office wraps an encrypted file in
        raise Unreadable("it is locked, or in the old Office format; save a copy in today's, without a password")
    try:
        with _archive(data) as package:
            parts, limits = package.infolist(), limits_for(len(data))
            # zipfile never unpacks more than a part claims to hold.
            if sum(part.file_size for part in parts) > limits.unpacked:
                raise unpacks_too_far(limits)
            if any(part.flag_bits & 1 for part in parts) or found_in(package, _MANIFEST, "encryption-data"):
                raise Unreadable(LOCKED)
            yield package
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ElementTree.ParseError):
        raise Unreadable(DAMAGED) from None


def _archive(data: bytes) -> zipfile.ZipFile:
    try:  # many writers leave out the flag which says that the names are UTF-8
        return zipfile.ZipFile(io.BytesIO(data), metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(io.BytesIO(data))


def tree_of(package: zipfile.ZipFile, part: str) -> Element:
    """A part's elements, with no namespace in their names or their attributes': those differ between versions."""
    with package.open(part) as file:
        root = ElementTree.parse(file).getroot()
    local = cache(lambda name: name.rpartition("}")[2])
    for element in root.iter():
        element.tag = local(element.tag)
        if attributes := element.items():
            element.attrib = {local(name): value for name, value in attributes}
    return root


def found_in(package: zipfile.ZipFile, part: str, tag: str) -> list[Element]:
    """Lists the elements with a tag, in a part that may be absent."""
    return list(tree_of(package, part).iter(tag)) if part in package.namelist() else []


def linked(part: str, link: str) -> str:
    """The name of the part that a link in another leads to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(part), unquote(link))).lstrip("/")


def paragraphs(root: Element, shown: Shown) -> Iterator[bytes]:
    """Yields the text of each paragraph or heading. One within another, as in a note or a text box, comes after it."""
    texts, inner = [], []

    def collect(element: Element) -> None:
        for item in shown(element):
            if isinstance(item, str):
                texts.append(item)
            elif item.tag in ("p", "h"):
                inner.append(item)
            else:
                collect(item)

    collect(root)
    yield "".join(texts).strip().encode()
    for paragraph in inner:
        yield from paragraphs(paragraph, shown)
