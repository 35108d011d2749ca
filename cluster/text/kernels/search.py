"""Searches UTF-8 that is not being counted for bad bytes."""

from cluster.native.language import U8, inline, kernel
from cluster.native.vectors import BLOCK, Block, any_high, between, equal, larger, load_block, repeat
from cluster.text.kernels import STRETCH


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
