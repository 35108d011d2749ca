"""Finds where sentences end: at a terminal that is outside every token, and at an empty line."""

from cluster.native.language import U8, as_i64, inline, routine, shift_right, trailing_zeros, without_lowest
from cluster.native.vectors import BLOCK, between, bits, equal, has, load_block
from cluster.text import kernels as k
from cluster.text.kernels import ScanState
from cluster.text.kernels.cuts import CR, FULL_STOP, LF
from cluster.text.kernels.edges import BLANK, TAB, kinds_in, leads_in, spread
from cluster.text.kernels.unicode import SPACE, decode, is_terminal

EXCLAMATION_MARK, QUESTION_MARK = b"!?"


@inline
def _terminals(start: U8, outside: int) -> int:
    """Finds the terminals among a block's bytes that are `outside` tokens."""
    block = load_block(start)
    found = bits(equal(block, FULL_STOP) | equal(block, EXCLAMATION_MARK) | equal(block, QUESTION_MARK)) & outside
    leads = bits(leads_in(block)) & outside
    while leads:
        place = trailing_zeros(leads)
        found |= is_terminal(decode(start + place)[0]) << place
        leads = without_lowest(leads)
    return found


@routine
def mark_new_sentences(scanner: ScanState) -> None:
    """Sets `new_lines` as if a line ended wherever a sentence does, and nowhere else unless `within_lines`."""
    raw, kinds, masks = scanner.raw, scanner.kinds, scanner.masks
    after_cr, only_blanks, carry = scanner.line_state & 1, scanner.line_state >> 1, 0
    for base in range(0, scanner.size + 1, BLOCK):
        block, outside = load_block(raw + base), ~masks[(base >> 5) + 1]
        # The filler after a chunk passes both carries on to the next.
        returns, filler = bits(equal(block, CR)), bits(equal(block, k.FILLER))
        open_returns = spread(returns, returns | filler, after_cr)
        ends = returns | bits(equal(block, LF)) & ~(open_returns << 1 | after_cr)
        spaces = between(block, TAB, CR) | equal(block, BLANK) | has(kinds_in(block, kinds + base), SPACE)
        blank_so_far = spread(ends, bits(spaces | equal(block, k.HOLE)) | filler, only_blanks)
        if not scanner.within_lines:
            ends &= blank_so_far << 1 | only_blanks
        after_ends = spread(ends | _terminals(raw + base, outside), outside, carry)
        as_i64(scanner.new_lines)[base >> 6], carry = after_ends << 1 | carry, shift_right(after_ends, 63)
        after_cr, only_blanks = shift_right(open_returns, 63), shift_right(blank_so_far, 63)
    scanner.next_line_state = only_blanks << 1 | after_cr
