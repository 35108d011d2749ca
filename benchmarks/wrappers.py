"""Puts a text into a WET record, a web page or a PDF."""

import ctypes
import gzip
import html
import io
import textwrap
from itertools import cycle

import pypdfium2
import pypdfium2.raw as pdfium

LINES_ON_A_PAGE = 55
_HEAD = '<!doctype html><meta charset="utf-8"><style>%s</style><script>%s</script>\n' % (  # noqa: UP031
    ".note > a { color: #036; margin: 0 }\n" * 100,
    "window.queue.push(function () { return 1 });\n" * 200,
)
_MARKUP = ("<p>{}</p>", '<div class="note"><a href="/a/b.html">{}</a></div>', "<ul><li><em>{}</em></li></ul>")


def as_wet(number: int, text: bytes) -> bytes:
    """A gzip member of its own, as Common Crawl writes them."""
    head = (
        f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: https://example.org/{number}\r\n"
        f"WARC-Date: 2024-01-02T03:04:05Z\r\nWARC-Record-ID: <urn:page:{number}>\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {len(text)}\r\n\r\n"
    )
    return gzip.compress(head.encode() + text + b"\r\n\r\n", compresslevel=4)


def as_html(text: bytes) -> bytes:
    """A block for every four lines, below a head with a style sheet and a script."""
    lines = html.escape(text.decode()).split("\n")
    blocks = ("\n".join(lines[at : at + 4]) for at in range(0, len(lines), 4))
    return (_HEAD + "\n".join(map(str.format, cycle(_MARKUP), blocks))).encode()


def as_pdf(text: bytes) -> bytes:
    """The text must be ASCII, which a built-in font can set. No line ends in a hyphen, for readers differ on those."""
    lines = [line.rstrip("- ") or "." for line in textwrap.wrap(" ".join(text.decode().split()), 90)]
    document, target = pypdfium2.PdfDocument.new(), io.BytesIO()
    for start in range(0, len(lines), LINES_ON_A_PAGE):
        page = document.new_page(1000, 842)  # room for the widest letters, since text beyond the edge is not counted
        for number, line in enumerate(lines[start : start + LINES_ON_A_PAGE]):
            piece = pdfium.FPDFPageObj_NewTextObj(document, b"Helvetica", 10)
            pdfium.FPDFText_SetText(piece, ctypes.cast(f"{line}\0".encode("utf-16-le"), pdfium.FPDF_WIDESTRING))
            pdfium.FPDFPageObj_Transform(piece, 1, 0, 0, 1, 50, 790 - 13 * number)
            pdfium.FPDFPage_InsertObject(page, piece)
        page.gen_content()
    document.save(target)
    document.close()
    return target.getvalue()
