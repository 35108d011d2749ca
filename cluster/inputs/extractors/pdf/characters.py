"""Asks PDFium about the characters of a page, each by its index."""

from __future__ import annotations

import ctypes
from functools import partial

import pypdfium2
from pypdfium2 import raw

from cluster.inputs.extractors.pdf.layout import Glyph

_FAR = 1e9


class Characters:
    """A page's characters, with those that PDFium adds for the spaces and line ends that it sees."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self.all = page.get_textpage()
        self.raw = self.all.raw
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._box, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._edges = left, bottom, right, top = page.get_bbox()
        count = partial(raw.FPDFText_GetBoundedText, self.raw)
        within = count(left, top, right, bottom, None, 0)
        # The first comparison only saves time: even in all of a page, PDFium may find fewer than there are.
        self.is_cropped = within != self.all.count_chars() and within != count(-_FAR, _FAR, _FAR, -_FAR, None, 0)

    def is_cut_away(self, index: int) -> bool:
        """Whether a character lies outside the page's crop box."""
        (left, bottom, right, top), box = self._edges, self.all.get_charbox(index)
        return box[2] < left or box[3] < bottom or box[0] > right or box[1] > top

    def origin(self, index: int) -> complex:
        raw.FPDFText_GetCharOrigin(self.raw, index, self._x, self._y)
        return complex(self._x.value, self._y.value)

    def glyph(self, index: int) -> Glyph:
        """Where a character is drawn. The glyph's text is left empty."""
        box, matrix = self._box, self._matrix
        raw.FPDFText_GetLooseCharBox(self.raw, index, box)
        raw.FPDFText_GetMatrix(self.raw, index, matrix)
        along = complex(matrix.a, matrix.b) or 1
        turn = abs(along) / along
        start, end = sorted(((complex(box.left, box.bottom) * turn).real, (complex(box.right, box.top) * turn).real))
        size = abs(complex(matrix.c, matrix.d) * raw.FPDFText_GetFontSize(self.raw, index))
        return Glyph(self.origin(index) * turn, start, end, size, (start + end) / 2)
