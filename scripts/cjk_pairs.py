"""Writes cluster/text/cjk_pairs.bin from ICU's dictionary of Chinese and Japanese. Run it when ICU_VERSION changes.

The file has a bit for each hash of two characters, which is set if they stand side by side in some word.
"""

import ctypes
from collections.abc import Iterator

import numpy as np

from cluster.text import kernels as k
from cluster.text import segmenter


def dictionary() -> list[int]:
    """Returns the 16-bit units of the dictionary's trie."""
    open_data, get_memory = segmenter._functions("udata_open", "udata_getMemory")
    open_data.restype = get_memory.restype = ctypes.c_void_p
    start = get_memory(ctypes.c_void_p(open_data(b"ICUDATA-brkitr", b"dict", b"cjdict", ctypes.byref(ctypes.c_int()))))
    offset, _, _, size = (ctypes.c_int32 * 4).from_address(start)
    return list((ctypes.c_uint16 * ((size - offset) // 2)).from_address(start + offset))


def pairs_in(trie: list[int]) -> Iterator[tuple[int, int]]:
    """Yields the adjacent units of all the words in a UCharsTrie of ICU. A word's first unit follows 0."""

    def number(first: int, place: int, two_units: int, three_units: int) -> tuple[int, int]:
        """Reads the rest of a number whose first unit says how many it has. Returns it, and the place after it."""
        if first == three_units:
            return trie[place] << 16 | trie[place + 1], place + 2
        return ((first - two_units) << 16 | trie[place], place + 1) if first >= two_units else (first, place)

    def node(place: int, last: int) -> Iterator[tuple[int, int]]:
        lead, place = trie[place], place + 1
        if lead & 0x8000:  # a word ends, and no other goes on
            return
        kind, place = lead & 0x3F, place + (lead >= 0x4040) + (lead >= 0x7FC0)  # past the cost of one that ends here
        if kind >= 0x30:  # some units follow, with no choice
            units = trie[place : place + kind - 0x2F]
            yield from zip([last, *units], units, strict=False)
            yield from node(place + len(units), units[-1])
        else:
            yield from branch(place, kind + 1, last) if kind else branch(place + 1, trie[place] + 1, last)

    def branch(place: int, choices: int, last: int) -> Iterator[tuple[int, int]]:
        while choices > 5:  # a step of a binary search
            jump, place = number(trie[place + 1], place + 2, 0xFC00, 0xFFFF)
            yield from branch(place + jump, choices // 2, last)
            choices -= choices // 2
        for _ in range(choices - 1):
            unit, value = trie[place : place + 2]
            jump, place = number(value & 0x7FFF, place + 2, 0x4000, 0x7FFF)
            yield last, unit
            if not value & 0x8000:
                yield from node(place + jump, unit)
        yield last, trie[place]
        yield from node(place + 1, trie[place])

    return node(0, 0)


def table() -> bytes:
    held = np.zeros(1 << k.PAIR_BITS, bool)
    for first, second in pairs_in(dictionary()):
        held[(first * k.PAIR_FACTOR + second) % len(held)] |= first != 0
    return np.packbits(held, bitorder="little").tobytes()


if __name__ == "__main__":
    segmenter.PAIRS.write_bytes(table())
