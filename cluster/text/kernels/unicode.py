"""Decodes UTF-8, and builds what unicode.txt says of each character into the code as tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cluster.native.language import I64, U8, U16, U32, Pointer, constant, inline, kernel
from cluster.text.kernels import CHAR_CLASSES, CODES, COMPOSE, LOWER

# A character's kind, for the scanner. HAN takes in Hiragana; it and KATAKANA are set only on letters and numbers.
LETTER, NUMBER, MARK, HAN, KATAKANA, JOINER, DROPPED, SPACE = (1 << bit for bit in range(8))
ALPHANUMERIC = LETTER | NUMBER | MARK

# Its traits, for keys. The low byte is its combining class; UNSTABLE means that NFC may change it.
COMBINING_CLASS = 0xFF
UNSTABLE, CAPITAL, CASED, CASE_IGNORABLE, UNSPACED = (1 << bit for bit in range(8, 13))
_CLASS_SHIFT = 13

REPLACEMENT, CURLY_APOSTROPHE = 0xFFFD, 0x2019

# The default rule's own lists.
_JOINERS = "27 5F 200C 200D 2019"
_KATAKANA_SIGNS = "30FC FF70 FF9E FF9F"
_DROPPED = "AD 61C 200E 200F 202A-202E 2060 2066-2069 FE00-FE0F FEFF E0100-E01EF"

_, *_parts = Path(__file__).with_name("unicode.txt").read_text().split("\n[")
_SECTIONS = {name: items for name, _, items in (part.partition("]") for part in _parts)}


def _members(ranges: str) -> np.ndarray:
    members = np.zeros(CODES, np.int32)
    for item in ranges.split():
        first, _, last = item.partition("-")
        members[int(first, 16) : int(last or first, 16) + 1] = 1
    return members


def _set(name: str) -> np.ndarray:
    return _members(_SECTIONS[name])


def _mapping(name: str) -> dict[int, list[int]]:
    pairs = (item.split(":") for item in _SECTIONS[name].split())
    return {int(code, 16): [int(part, 16) for part in parts.split(",")] for code, parts in pairs}


def _values(name: str) -> np.ndarray:
    """A mapping's first code point, with its second, if any, in the upper half."""
    values = np.zeros(CODES, np.int64)
    for code, parts in _mapping(name).items():
        values[code] = sum(part << 32 * place for place, part in enumerate(parts))
    return values


def _kinds() -> np.ndarray:
    base = _set("letter") | _set("number")
    kinds = LETTER * _set("letter") | NUMBER * _set("number") | MARK * _set("mark") | SPACE * _set("white_space")
    kinds |= HAN * (base & _set("han_or_hiragana")) | KATAKANA * (base & _set("katakana") | _members(_KATAKANA_SIGNS))
    return kinds | JOINER * _members(_JOINERS) | DROPPED * _members(_DROPPED)


def _traits() -> np.ndarray:
    traits = _values("combining_class") | UNSTABLE * (_set("never_in_nfc") | _set("maybe_in_nfc"))
    traits |= CAPITAL * (_values("lower_case") > 0) | CASED * _set("cased") | CASE_IGNORABLE * _set("case_ignorable")
    for number, name in enumerate(CHAR_CLASSES[1:], 1):
        traits |= number * _set("white_space" if name == "space" else name) << _CLASS_SHIFT
    return traits | UNSPACED * _set("unspaced")


def _compositions() -> list[int]:
    """Each pair that NFC joins and its result, as three fields of 21 bits, in order."""
    excluded = _set("never_in_nfc")
    pairs = {code: parts for code, parts in _mapping("decomposition").items() if not excluded[code]}
    return sorted(first << 42 | second << 21 | code for code, (first, second) in pairs.items())


def _forms_by_first_bytes(traits: np.ndarray) -> np.ndarray:
    """For any two bytes, the first being the lower: the forms that may change a character that starts with them."""
    forms = LOWER * (traits & CAPITAL > 0) | COMPOSE * (traits & (UNSTABLE | COMBINING_CLASS) > 0)
    forms[CURLY_APOSTROPHE] |= COMPOSE
    table = np.zeros((256, 256), np.uint8)
    for code in np.flatnonzero(forms).tolist():
        first, *rest = chr(code).encode()
        table[rest[0] if rest else slice(None), first] |= int(forms[code])
    return table


def _table(pointer: type[Pointer], values: np.ndarray) -> Callable[[int], int]:
    """A function from a code point to its value. Pages of 64 values that are alike are stored once."""
    numbers: dict[bytes, int] = {}
    page_numbers = constant(U16, [numbers.setdefault(page.tobytes(), len(numbers)) for page in values.reshape(-1, 64)])
    pages = constant(pointer, np.frombuffer(b"".join(numbers), values.dtype))

    @inline
    def look_up(code: int) -> int:
        return pages()[page_numbers()[code >> 6] << 6 | code & 63]

    return look_up


_TRAITS = _traits()
forms_by_first_bytes = constant(U8, _forms_by_first_bytes(_TRAITS))
kind_of = _table(U8, _kinds())
traits_of = _table(U16, _TRAITS)
is_terminal = _table(U8, _set("sentence_terminal"))
lower_case_of = _table(U32, _values("lower_case"))
decomposition_of = _table(I64, _values("decomposition"))
compositions, COMPOSITIONS = constant(I64, _compositions()), len(_compositions())


@inline
def decode(start: U8) -> tuple[int, int]:
    """Returns a character's code point and its size. Invalid bytes give some code point that the tables hold."""
    lead = start[0]
    if lead < 0x80:
        return lead, 1
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | start[1] & 0x3F, 2
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | (start[1] & 0x3F) << 6 | start[2] & 0x3F, 3
    if lead < 0xF5:
        code = (lead & 0x07) << 18 | (start[1] & 0x3F) << 12 | (start[2] & 0x3F) << 6 | start[3] & 0x3F
        return min(code, CODES - 1), 4
    return REPLACEMENT, 1


@inline
def encode(code: int, target: U8) -> int:
    """Returns the number of bytes written."""
    if code < 0x80:
        target[0] = code
        return 1
    if code < 0x800:
        target[0], target[1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
        return 2
    if code < 0x10000:
        target[0], target[1], target[2] = 0xE0 | code >> 12, 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
        return 3
    target[0], target[1] = 0xF0 | code >> 18, 0x80 | code >> 12 & 0x3F
    target[2], target[3] = 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
    return 4


@kernel
def char_class(code: int) -> int:
    """Returns an index into CHAR_CLASSES."""
    return traits_of(code) >> _CLASS_SHIFT
