"""Changes the tokens of the default rule as --language asks."""

from cluster.native.language import I64, inline, routine, trailing_zeros, without_lowest
from cluster.native.vectors import BLOCK, bits, equal, load_block, repeat, store_block
from cluster.text import kernels as k
from cluster.text.kernels import ScanState
from cluster.text.kernels.edges import APOSTROPHE
from cluster.text.kernels.unicode import LETTER, NUMBER, decode, encode, kind_of

_CAPITAL_I, _LEFT, _RIGHT, _LETTER_APOSTROPHE, _GERESH = map(ord, "I‘’\u02bc\u05f3")
_STARTS, _INSIDE = range(2)  # the two masks of a block
_LONGEST = 7  # bytes in an elided word


@routine
def hide_capital_i(scanner: ScanState) -> None:
    """Puts HIDDEN_I for each I in `folded`. Words of plain ASCII are taken for normal, and these are not."""
    raw, folded = scanner.raw, scanner.folded
    for base in range(0, scanner.size, BLOCK):
        found = equal(load_block(raw + base), _CAPITAL_I)
        store_block(folded + base, load_block(folded + base) & ~found | repeat(k.HIDDEN_I) & found)


@inline
def _has(masks: I64, which: int, place: int) -> bool:
    return masks[2 * (place >> 6) + which] >> (place & 63) & 1 != 0


@inline
def _is_elided(scanner: ScanState, end: int) -> bool:
    """Whether the token that has reached a place is, so far, one of the language's elided words."""
    masks, listed, spelled = scanner.masks, scanner.elided, 0
    for place in range(end - 1, max(end - 1 - _LONGEST, -1), -1):
        if not _has(masks, _INSIDE, place):
            break
        spelled = spelled << 8 | scanner.raw[place] | 0x20
        if _has(masks, _STARTS, place):
            while listed[0] and listed[0] != spelled:
                listed += 1
            return listed[0] != 0
    return False


@routine
def end_elided_words(scanner: ScanState) -> None:
    """Changes `masks` so that each elided word has its apostrophe, and ends there."""
    raw, masks = scanner.raw, scanner.masks
    for base in range(0, scanner.size, BLOCK):
        block = load_block(raw + base)
        found = bits(equal(block, APOSTROPHE) | equal(block, 0xE2) | equal(block, 0xCA))  # the others' first bytes
        while found:
            place, found = base + trailing_zeros(found), without_lowest(found)
            code, width = decode(raw + place)
            if code not in (APOSTROPHE, _LEFT, _RIGHT, _LETTER_APOSTROPHE) or not _is_elided(scanner, place):
                continue
            after = place + width
            if _has(masks, _INSIDE, after) and not _has(masks, _STARTS, after):
                if not kind_of(decode(raw + after)[0]) & (LETTER | NUMBER):
                    continue  # no word can begin with a mark
                masks[2 * (after >> 6) + _STARTS] |= 1 << (after & 63)
            for each in range(place, after):
                masks[2 * (each >> 6) + _INSIDE] |= 1 << (each & 63)
            if code == _LETTER_APOSTROPHE:  # it would stay a letter at a word's end; this is as wide, and becomes '
                encode(_GERESH, scanner.folded + place)
