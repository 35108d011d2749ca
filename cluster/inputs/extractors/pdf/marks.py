"""Finds a page's text objects, and the marked content that each is in."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from cluster.inputs.encodings import decoded

DEEPEST = 100  # of forms within forms; more than PDFium reads


def address(handle: Any) -> int:
    """What identifies one of PDFium's objects, which gets a new handle from each call."""
    return ctypes.addressof(handle.contents)


def text_objects(page: pypdfium2.PdfPage) -> Iterator[tuple[pypdfium2.PdfObject, list[Any]]]:
    """Yields them in the order in which they are drawn, each with its marks, the outermost first."""
    for item in page.get_objects([raw.FPDF_PAGEOBJ_TEXT], DEEPEST):
        yield item, [raw.FPDFPageObj_GetMark(item, n) for n in range(raw.FPDFPageObj_CountMarks(item))]


def is_layer(mark: Any) -> bool:
    name = (ctypes.c_ushort * 3)()  # a longer one is not copied
    raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), ctypes.c_ulong())
    return bytes(name).decode("utf-16-le") == "OC\0"


def actual_text(mark: Any) -> str:
    """The text that a mark gives for the glyphs in it, if any."""
    size = ctypes.c_ulong()
    if not raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", None, 0, size):
        return ""
    buffer = (ctypes.c_ubyte * size.value)()
    raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", buffer, size, size)
    return decoded(bytes(buffer), "latin-1", "replace")
