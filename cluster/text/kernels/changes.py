"""Normalises tokens before they are counted. A plain count leaves that until it exports each distinct key.

A document that has `The` and `the` holds one key, and a bag's words are sorted as users see them.
"""

import numpy as np

from cluster.hashtable.kernels import ENTRY_WORDS, SHORT_KEY, TableState
from cluster.hashtable.kernels.entries import difference, short_words
from cluster.native import language as op
from cluster.native.language import I64, U8, U32, as_u8, as_u16, constant, inline, routine
from cluster.native.vectors import BLOCK, any_high, between, bits, equal, load_block, repeat
from cluster.text import kernels as k
from cluster.text.kernels import FrontCache, ScanState, WindowState
from cluster.text.kernels import unicode as u
from cluster.text.kernels.edges import CAPITAL_A, CAPITAL_Z, leads_in
from cluster.text.kernels.front import slot_of
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.windows import count_windows, is_on_new_line

_INDIC_LEAD = 0xE0  # the first byte of the scripts from India to Tibet, whose other two say which character it is
_VIRAMA = 9  # a combining class. Marks that are out of order have two classes, so one can be passed over.

_COMPOSES = (u.TRAITS & (u.UNSTABLE | u.REPLACED) > 0) | ~np.isin(u.TRAITS & u.COMBINING_CLASS, (0, _VIRAMA))
_forms_by_bytes = constant(U8, u.forms_by_bytes(u.TRAITS, _COMPOSES, bytes([_INDIC_LEAD])))


@inline
def _next_change(data: U8, start: int, end: int, form: int) -> int:
    """Returns the place of a byte of the first character that `form` may change, or one at or after `end`."""
    for base in range(start, end, BLOCK):
        block = load_block(data + base)
        # The scanner has lowered all of ASCII but for the letters before a character beyond it.
        doubtful = leads_in(block) | between(block, CAPITAL_A, CAPITAL_Z) & repeat(0xFF if form & k.LOWER else 0)
        if not any_high(doubtful):
            continue
        second = load_block(data + (base + 1))
        small_cyrillic = equal(block, 0xD0) & between(second, 0xB0, 0xBF)  # from U+0430 to U+045F
        small_cyrillic = small_cyrillic | equal(block, 0xD1) & between(second, 0x80, 0x9F)
        places = bits(doubtful & ~small_cyrillic)
        while places:
            place, places = base + op.trailing_zeros(places), op.without_lowest(places)
            place += data[place] == _INDIC_LEAD
            if _forms_by_bytes()[as_u16(data + place)[0]] & form:
                return place
    return end


@inline
def _normalised(scanner: ScanState, remembered: I64, token: U8, size: int) -> tuple[U8, int]:
    """Returns a token's key and its size. The keys of short tokens are remembered, the latest for each slot."""
    a, b, c = short_words(token, size, SHORT_KEY)
    slot = remembered + k.REMEMBERED_WORDS * slot_of(a, b, c, 64 - k.REMEMBERED_BITS)
    known = as_u8(slot + ENTRY_WORDS)
    if not difference(slot, a, b, c):
        return known, slot[0]
    length = normalise(token, size, scanner.word, scanner.form, scanner.scratch)
    if length <= size <= SHORT_KEY:
        slot[0], slot[1], slot[2], slot[3] = length, a, b, c
        op.copy_four_words(known, scanner.word)
    return scanner.word, length


@routine
def count_normalised(
    scanner: ScanState, windows: WindowState, front: FrontCache, table: TableState, edges: U32, size: int
) -> None:
    """Counts some of a chunk's tokens. It normalises them in place, or counts one by itself if it grows."""
    data, form, new_lines = scanner.folded, scanner.form, scanner.new_lines
    end, counted, token = edges[2 * size - 1], 0, 0
    while form and token < size:
        place = _next_change(data, edges[2 * token], end, form)
        if place >= end:
            break
        while edges[2 * token + 1] <= place:
            token += 1
        start, stop = edges[2 * token], edges[2 * token + 1]
        if start <= place:
            word, length = _normalised(scanner, windows.remembered, data + start, stop - start)
            if length <= stop - start:
                op.copy_bytes(data + start, word, length)
                edges[2 * token + 1] = start + length
            else:
                count_windows(windows, front, table, data, edges + 2 * counted, token - counted, new_lines)
                lone = windows.lone
                lone[1], lone[2] = length, int(is_on_new_line(new_lines, start))
                count_windows(windows, front, table, word, lone, 1, as_u8(lone + 2))
                counted = token + 1
            token += 1
    count_windows(windows, front, table, data, edges + 2 * counted, size - counted, new_lines)
