"""PDF: the text that each page shows, read with PDFium."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import closing

import pypdfium2
from pypdfium2 import raw

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.extractors.pdf import layers, page, streams, words

_END_WITHIN = 4096  # bytes; servers and mail programs append a little


def extract(data: bytes) -> Iterator[bytes | str]:
    """Yields the name of a tally for each page or word that may be wrong, and then all the text."""
    # PDFium would mend such a file, and give the pages that are left.
    if b"%%EOF" not in data.rstrip(b"\0")[-_END_WITHIN:]:
        raise Unreadable("it is cut off, or is no PDF; download or save it again")
    texts = []
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            has_hidden_layers = any(list(map(layers.switches_off, streams.checked(_decrypted(document, data)))))
            for each in document:
                with closing(each):
                    if has_hidden_layers:
                        layers.remove_hidden(each)
                    text, is_sure = page.read(each)
                if not text.strip():
                    yield report.TEXTLESS_PAGES
                    continue
                texts.append(text.strip())
                if not is_sure:
                    yield report.UNMAPPED_PAGES
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("it is locked; save a copy without the password") from None
        raise Unreadable(streams.DAMAGED) from None
    if not texts:
        raise Unreadable("it has no text; if it is a scan, add the text with an OCR program, such as ocrmypdf")
    text, guesses = words.mended("\n\n".join(texts).replace("\r\n", "\n"))
    yield from [report.BROKEN_WORDS] * guesses
    yield text.encode()


def _decrypted(document: pypdfium2.PdfDocument, data: bytes) -> bytes:
    """The file with its streams in the clear. One that only forbids printing or editing is encrypted too."""
    if raw.FPDF_GetSecurityHandlerRevision(document) < 0:
        return data
    document.save(copy := io.BytesIO(), flags=raw.FPDF_REMOVE_SECURITY)
    return copy.getvalue()
