"""Decodes UTF-8, and builds what unicode.txt says of each character into the code as tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cluster.native.language import I64, U8, U16, U32, Pointer, constant, inline, kernel
from cluster.text.kernels import CHAR_CLASSES, CODES, COMPOSE, HIDDEN_I, LOWER, TIDY

# A character's kind, for the scanner. Only letters, numbers and marks are UNSPACED, and only letters HEBREW.
LETTER, NUMBER, MARK, UNSPACED, HEBREW, JOINER, DROPPED, SPACE = (1 << bit for bit in range(8))
ALPHANUMERIC = LETTER | NUMBER | MARK

# Its traits, for keys. The low byte is its combining class; UNSTABLE means that NFC may change it, or the
# character that the default rule puts in its place, if it is REPLACED.
COMBINING_CLASS = 0xFF
UNSTABLE, CAPITAL, CASED, CASE_IGNORABLE, REPLACED = (1 << bit for bit in range(8, 13))
_CLASS_SHIFT = 13

REPLACEMENT = 0xFFFD

# The default rule's own lists.
_JOINERS = "22 27 2C 2E 5F B7 5F3 5F4 200C 200D 2018 2019"  # some only between certain characters: see cuts.py
_DROPPED = "AD 55B 55C 55E 61C 640 180B-180F 200E 200F 202A-202E 2060 2066-2069 20E3 FE00-FE0F FEFF E0100-E01EF"
_QUOTES = {0x2BB: "'", 0x2BC: "'", 0x5F3: "'", 0x5F4: '"', 0x2018: "'", 0x2019: "'"}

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


def _values(name: str, width: int = 32) -> np.ndarray:
    """A mapping's code points, in fields of `width` bits, the first being the lowest."""
    values = np.zeros(CODES, np.int64)
    for code, parts in _mapping(name).items():
        values[code] = sum(part << width * place for place, part in enumerate(parts))
    return values


def _replacements() -> np.ndarray:
    values = _values("plain_form", 16)
    values[list(_QUOTES)] = list(map(ord, _QUOTES.values()))
    return values


def _kinds() -> np.ndarray:
    kinds = LETTER * _set("letter") | NUMBER * _set("number") | MARK * _set("mark") | SPACE * _set("white_space")
    kinds |= UNSPACED * (kinds & ALPHANUMERIC > 0) * _set("unspaced") | HEBREW * (_set("letter") & _set("hebrew"))
    return kinds | JOINER * _members(_JOINERS) | DROPPED * _members(_DROPPED)


def _traits() -> np.ndarray:
    traits = _values("combining_class") | UNSTABLE * (_set("never_in_nfc") | _set("maybe_in_nfc"))
    traits |= CAPITAL * (_values("lower_case") > 0) | CASED * _set("cased") | CASE_IGNORABLE * _set("case_ignorable")
    for number, name in enumerate(CHAR_CLASSES[1:], 1):
        traits |= number * _set("white_space" if name == "space" else name) << _CLASS_SHIFT
    return traits | REPLACED * (_replacements() > 0) | UNSTABLE * (_values("plain_form", 16) > 0)


def _compositions() -> list[int]:
    """Each pair that NFC joins and its result, as three fields of 21 bits, in order."""
    excluded = _set("never_in_nfc")
    pairs = {code: parts for code, parts in _mapping("decomposition").items() if not excluded[code]}
    return sorted(first << 42 | second << 21 | code for code, (first, second) in pairs.items())


def forms_by_bytes(traits: np.ndarray, composes: np.ndarray, skipped: bytes = b"") -> np.ndarray:
    """For any two bytes, the first being the lower: the forms that may change a character that starts with them.

    `composes` says which characters COMPOSE may change. A first byte that is `skipped` is not one of the two.
    """
    forms, table = LOWER * (traits & CAPITAL > 0) | (COMPOSE | TIDY) * composes, np.zeros((256, 256), np.uint8)
    for code in np.flatnonzero(forms).tolist():
        first, *rest = chr(code).encode().removeprefix(skipped)
        table[rest[0] if rest else slice(None), first] |= int(forms[code])
    table[:, HIDDEN_I] = LOWER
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


TRAITS = _traits()
forms_by_first_bytes = constant(U8, forms_by_bytes(TRAITS, TRAITS & (UNSTABLE | COMBINING_CLASS | REPLACED) > 0))
kind_of = _table(U8, _kinds())
traits_of = _table(U16, TRAITS)
is_terminal = _table(U8, _set("sentence_terminal"))
lower_case_of = _table(U32, _values("lower_case"))
decomposition_of = _table(I64, _values("decomposition"))
replacement_of = _table(I64, _replacements())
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
