"""Searches UTF-8 that is not being counted, for bad bytes and for scripts without spaces."""

from cluster.native.language import U8, inline, kernel, trailing_zeros
from cluster.native.vectors import BLOCK, Block, any_high, between, bits, equal, larger, load_block, repeat
from cluster.text.kernels import STRETCH
from cluster.text.kernels.unicode import UNSPACED, decode, traits_of


@inline
def largest_in_stretch(start: U8) -> Block:
    """Tells whether there are characters beyond ASCII, and how wide they may be."""
    largest = load_block(start)
    for base in range(BLOCK, STRETCH, BLOCK):
        largest = larger(largest, load_block(start + base))
    return largest


@inline
def _has_bad_byte(stretch: U8, widest: int) -> bool:
    """Tests for a byte that does not suit the three before it. `widest` is a constant, so needless tests go."""
    bad = repeat(0)
    for base in range(0, STRETCH, BLOCK):
        block, first = load_block(stretch + base), load_block(stretch + (base - 1))
        owed = between(first, 0xC0, 0xFF)
        # After E0 or F0 a low byte makes too long a form. After ED or F4 a high one makes a surrogate, or no code.
        if widest > 2:
            owed = owed | between(load_block(stretch + (base - 2)), 0xE0, 0xFF)
            bad = bad | equal(first ^ between(block, 0xA0, 0xFF) & repeat(0xE0 ^ 0xED), 0xE0)
        if widest > 3:
            owed = owed | between(load_block(stretch + (base - 3)), 0xF0, 0xFF)
            bad = bad | equal(first ^ between(block, 0x90, 0xFF) & repeat(0xF0 ^ 0xF4), 0xF0)
            bad = bad | between(block, 0xF5, 0xFF)
        bad = bad | owed ^ between(block, 0x80, 0xBF) | between(block, 0xC0, 0xC1)
    return any_high(bad)


@kernel
def skip_valid(data: U8, start: int, size: int) -> int:
    """Passes whole stretches that have no bad byte, and returns where it stopped; `start` >= 3."""
    while start + STRETCH <= size:
        stretch = data + start
        largest = larger(load_block(stretch + -3), largest_in_stretch(stretch))
        if not any_high(largest):
            bad = False
        elif not any_high(between(largest, 0xE0, 0xFF)):
            bad = _has_bad_byte(stretch, 2)
        elif not any_high(between(largest, 0xF0, 0xFF)):
            bad = _has_bad_byte(stretch, 3)
        else:
            bad = _has_bad_byte(stretch, 4)
        if bad:
            break
        start += STRETCH
    return start


@kernel
def has_unspaced(data: U8, size: int) -> int:
    """Whether valid text has a character of a script that puts no spaces between words."""
    place = 0
    while place < size:
        if place + BLOCK <= size:
            # All those scripts lie at U+0E00 or above, and not among the Han characters.
            block = load_block(data + place)
            leads = bits(between(block, 0xE0, 0xE1) | between(block, 0xEA, 0xF4))
        else:
            leads = 0
            for i in range(size - place):
                leads |= (data[place + i] >= 0xE0) << i
        while leads:
            bit = trailing_zeros(leads)
            if traits_of(decode(data + (place + bit))[0]) & UNSPACED:
                return 1
            leads ^= 1 << bit
        place += BLOCK
    return 0
