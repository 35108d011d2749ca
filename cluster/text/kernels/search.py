"""Quick looks through UTF-8 that is not being counted."""

from cluster.native.language import U8, kernel, trailing_zeros
from cluster.native.vectors import BLOCK, any_high, between, bits, equal, load_block
from cluster.text.kernels.unicode import UNSPACED, decode, traits_of


@kernel
def skip_valid(data: U8, start: int, size: int) -> int:
    """Passes whole blocks in which every byte suits the three before it, and returns where it stopped; `start` >= 3."""
    while start + BLOCK <= size:
        block, third = load_block(data + start), load_block(data + (start - 3))
        if any_high(block | third):
            first, second = load_block(data + (start - 1)), load_block(data + (start - 2))
            owed = between(first, 0xC0, 0xFF) | between(second, 0xE0, 0xFF) | between(third, 0xF0, 0xFF)
            bad = owed ^ between(block, 0x80, 0xBF) | between(block, 0xC0, 0xC1) | between(block, 0xF5, 0xFF)
            # Longer than need be, a surrogate, or past the last code point.
            from_a0, from_90 = between(block, 0xA0, 0xFF), between(block, 0x90, 0xFF)
            bad = bad | equal(first, 0xE0) & ~from_a0 | equal(first, 0xED) & from_a0
            if any_high(bad | equal(first, 0xF0) & ~from_90 | equal(first, 0xF4) & from_90):
                break
        start += BLOCK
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
