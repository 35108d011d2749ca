"""Leaves out the text in layers that are switched off. PDFium heeds them only when it draws, so each is drawn."""

from __future__ import annotations

import re
from collections import defaultdict

import pypdfium2
from pypdfium2 import raw

from cluster.inputs.extractors.pdf.marks import DEEPEST, address, is_layer, text_objects

switches_off = re.compile(rb"/OFF\b(?!\s*\[\s*\])|/AllOff|/AnyOff").search

_LONGEST_SIDE = 1000  # pixels


def remove_hidden(page: pypdfium2.PdfPage) -> None:
    # A layer is named by a mark around its objects, or by the form that holds them.
    groups = defaultdict(list)
    for item, marks in text_objects(page):
        layers = [address(mark) for mark in marks if is_layer(mark)]
        if layers or item.container:
            groups[item.container, *layers].append(item)
    for item in page.get_objects(max_depth=DEEPEST):
        raw.FPDFPageObj_SetIsActive(item, item.type == raw.FPDF_PAGEOBJ_FORM)
    hidden = {address(item.raw) for group in groups.values() if _is_hidden(page, group) for item in group}
    for item, _ in text_objects(page):
        raw.FPDFPageObj_SetIsActive(item, address(item.raw) not in hidden)


def _is_hidden(page: pypdfium2.PdfPage, group: list[pypdfium2.PdfObject]) -> bool:
    for item in group:
        raw.FPDFPageObj_SetIsActive(item, True)
        raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_FILL)  # OCR programs write without ink
    drawn = page.render(_LONGEST_SIDE / max(page.get_size()), fill_color=(0, 0, 0, 0), draw_annots=False)
    # Drawn apart from the page, an object is in no layer. If it is blank even so, its font is what is missing.
    apart = (raw.FPDFTextObj_GetRenderedBitmap(page.pdf, page, item, 1) for item in group)
    is_hidden = not _has_ink(drawn) and any(_has_ink(pypdfium2.PdfBitmap.from_raw(each)) for each in apart if each)
    for item in group:
        raw.FPDFPageObj_SetIsActive(item, False)
    return is_hidden


def _has_ink(bitmap: pypdfium2.PdfBitmap) -> bool:
    return bool(bytes(bitmap.buffer).strip(b"\0"))
