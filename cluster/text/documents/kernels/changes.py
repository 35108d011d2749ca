"""Finds the tokens that normalising may change, and changes them. Unlike a plain count, this meets every token."""

import numpy as np

from cluster.hashtable.kernels import ENTRY_WORDS, SHORT_KEY
from cluster.hashtable.kernels.entries import difference, short_words
from cluster.native import language as op
from cluster.native.language import I64, U8, address_of, as_i64, as_u8, as_u16, as_u32, constant, inline
from cluster.native.vectors import BLOCK, any_high, between, bits, equal, load_block, repeat
from cluster.text import kernels as t
from cluster.text.documents import kernels as k
from cluster.text.kernels import unicode as u
from cluster.text.kernels.edges import CAPITAL_A, CAPITAL_Z, leads_in
from cluster.text.kernels.front import slot_of
from cluster.text.kernels.normalise import normalise

_INDIC_LEAD = 0xE0  # the first byte of the scripts from India to Tibet, whose other two say which character it is
_VIRAMA = 9  # a combining class. Marks that are out of order have two classes, so one can be passed over.

_COMPOSES = (u.TRAITS & (u.UNSTABLE | u.REPLACED) > 0) | ~np.isin(u.TRAITS & u.COMBINING_CLASS, (0, _VIRAMA))
_forms_by_bytes = constant(U8, u.forms_by_bytes(u.TRAITS, _COMPOSES, bytes([_INDIC_LEAD])))


@inline
def next_change(data: U8, start: int, end: int, form: int) -> int:
    """Returns the place of a byte of the first character that `form` may change, or one at or after `end`."""
    for base in range(start, end, BLOCK):
        block = load_block(data + base)
        # The scanner has lowered all of ASCII but for the letters before a character beyond it.
        doubtful = leads_in(block) | between(block, CAPITAL_A, CAPITAL_Z) & repeat(0xFF if form & t.LOWER else 0)
        if not any_high(doubtful):
            continue
        second = load_block(data + (base + 1))
        small_cyrillic = equal(block, 0xD0) & between(second, 0xB0, 0xBF)  # from U+0430 to U+045F
        small_cyrillic = small_cyrillic | equal(block, 0xD1) & between(second, 0x80, 0x9F)
        places = bits(doubtful & ~small_cyrillic)
        while places:
            place, places = base + op.trailing_zeros(places), op.without_lowest(places)
            place += data[place] == _INDIC_LEAD
            if _forms_by_bytes()[as_u16(address_of(data + place))[0]] & form:
                return place
    return end


@inline
def normalised(state: I64, token: U8, size: int, form: int) -> tuple[U8, int]:
    """Returns a token's key and its size. The keys of short tokens are remembered, the latest for each slot."""
    a, b, c = short_words(token, size, SHORT_KEY)
    slot = as_i64(state[k.REMEMBERED]) + k.REMEMBERED_WORDS * slot_of(a, b, c, 64 - k.REMEMBERED_BITS)
    known = as_u8(address_of(slot + ENTRY_WORDS))
    if not difference(slot, a, b, c):
        return known, slot[0]
    word = as_u8(state[k.WORD])
    length = normalise(token, size, word, form, as_u32(state[k.WORD_SCRATCH]))
    if length <= size <= SHORT_KEY:
        slot[0], slot[1], slot[2], slot[3] = length, a, b, c
        op.copy_four_words(known, word)
    return word, length
