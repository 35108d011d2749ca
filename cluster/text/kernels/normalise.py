"""Turns a token into a key: NFC and lower case, as Unicode defines them and Python does them."""

from cluster.native.language import (
    U8,
    U32,
    as_u16,
    copy_four_words,
    inline,
    routine,
    select,
    shift_right,
    trailing_zeros,
    without_lowest,
)
from cluster.native.vectors import BLOCK, bits, load_block, store_block
from cluster.text.kernels import COMPOSE, DOTLESS, HIDDEN_I, LOWER, TIDY
from cluster.text.kernels.edges import BLANK, fold, leads_in
from cluster.text.kernels.unicode import (
    CAPITAL,
    CASE_IGNORABLE,
    CASED,
    COMBINING_CLASS,
    COMPOSITIONS,
    REPLACED,
    UNSTABLE,
    compositions,
    decode,
    decomposition_of,
    encode,
    forms_by_first_bytes,
    lower_case_of,
    replacement_of,
    traits_of,
)

_CAPITAL_I, _DOTLESS_I, _DOTTED_I, _DOT_ABOVE, _SIGMA, _FINAL_SIGMA = map(ord, "Iıİ\u0307Σς")
_TURNED_COMMA, _LETTER_APOSTROPHE = 0x2BB, 0x2BC

_QUICK = 24  # bytes of a key that are tested with no branch

# Hangul syllables are composed by arithmetic, of a leading consonant, a vowel and perhaps a trailing consonant.
_SYLLABLE, _LEADING, _VOWEL, _NO_TRAILING = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADINGS, _VOWELS, _TRAILINGS = 19, 21, 28


@inline
def _rank(code: int) -> int:
    return traits_of(code) & COMBINING_CLASS


@routine
def _decompose(code: int, target: U32) -> int:
    """Returns the number of code points written. Hangul stays whole, as it would only be put together again."""
    parts = decomposition_of(code)
    if not parts:
        target[0] = code
        return 1
    size = _decompose(parts & 0xFFFFFFFF, target)
    return size + _decompose(parts >> 32, target + size) if parts >> 32 else size


@routine
def _put_in_order(source: U32, size: int, target: U32) -> None:
    """Sorts each run of marks by class, stably: a pass for each class in it, so that no run takes quadratic time."""
    start = 0
    while start < size:
        if not _rank(source[start]):
            target[start] = source[start]
            start += 1
            continue
        end = start
        while end < size and _rank(source[end]):
            end += 1
        written, rank = start, 0
        while written < end:
            following = COMBINING_CLASS
            for place in range(start, end):
                found = _rank(source[place])
                if found == rank:
                    target[written] = source[place]
                    written += 1
                elif found > rank:
                    following = min(following, found)
            rank = following
        start = end


@routine
def composite_of(first: int, second: int) -> int:
    """Returns the character that NFC makes of a pair, or 0."""
    if 0 <= first - _LEADING < _LEADINGS and 0 <= second - _VOWEL < _VOWELS:
        return _SYLLABLE + ((first - _LEADING) * _VOWELS + second - _VOWEL) * _TRAILINGS
    if 0 <= first - _SYLLABLE < _LEADINGS * _VOWELS * _TRAILINGS and 0 < second - _NO_TRAILING < _TRAILINGS:
        return 0 if (first - _SYLLABLE) % _TRAILINGS else first + second - _NO_TRAILING
    pair, low, high = first << 21 | second, 0, COMPOSITIONS - 1
    while low < high:
        middle = (low + high) >> 1
        if compositions()[middle] >> 21 < pair:
            low = middle + 1
        else:
            high = middle
    return compositions()[low] & 0x1FFFFF if compositions()[low] >> 21 == pair else 0


@routine
def _to_nfc(codes: U32, size: int, spare: U32) -> int:
    """Puts code points in NFC, in place. Returns the new size."""
    parts = 0
    for place in range(size):
        parts += _decompose(codes[place], spare + parts)
    _put_in_order(spare, parts, codes)
    size, starter, last_rank = 0, -1, 0
    for place in range(parts):
        code = codes[place]
        rank = _rank(code)
        if starter >= 0 and traits_of(code) & UNSTABLE and (size == starter + 1 or last_rank < rank):
            composite = composite_of(codes[starter], code)
            if composite:
                codes[starter] = composite
                continue
        if not rank:
            starter = size
        codes[size], last_rank = code, rank
        size += 1
    return size


@routine
def _cased_beside(codes: U32, size: int, place: int, step: int) -> bool:
    place += step
    while 0 <= place < size and traits_of(codes[place]) & CASE_IGNORABLE:
        place += step
    return 0 <= place < size and traits_of(codes[place]) & CASED != 0


@routine
def _to_lower(codes: U32, size: int, target: U32, form: int) -> int:
    written = 0
    for place in range(size):
        code = codes[place]
        target[written] = lower_case_of(code) or code
        if code == _SIGMA and _cased_beside(codes, size, place, -1) and not _cased_beside(codes, size, place, 1):
            target[written] = _FINAL_SIGMA
        elif code == _CAPITAL_I and form & DOTLESS:
            target[written] = _DOTLESS_I
        elif code == _DOTTED_I and not form & COMPOSE:
            written += 1
            target[written] = _DOT_ABOVE
        written += 1
    return written


@inline
def _replaced(code: int, source: U8, start: int, end: int, size: int) -> int:
    """Returns what the default rule puts for a character, in fields of 16 bits, or 0. The key may be a phrase."""
    if code in (_TURNED_COMMA, _LETTER_APOSTROPHE) and (
        start == 0 or end == size or BLANK in (source[start - 1], source[end])
    ):
        return 0
    return replacement_of(code)


@routine
def _rewrite(source: U8, size: int, target: U8, form: int, unstable: bool, scratch: U32) -> int:
    codes, spare = scratch, scratch + 4 * size
    place = count = 0
    while place < size:
        code, width = decode(source + place)
        if source[place] == HIDDEN_I:
            code, width = _CAPITAL_I, 1
        parts = _replaced(code, source, place, place + width, size) if form & COMPOSE else 0
        codes[count] = parts & 0xFFFF or code
        place, count = place + width, count + 1
        while parts >> 16:
            parts >>= 16
            codes[count] = parts & 0xFFFF
            count += 1
    if unstable:
        count = _to_nfc(codes, count, spare)
    if form & LOWER:
        count = _to_lower(codes, count, spare, form)
        codes, spare = spare, codes
        if unstable:
            count = _to_nfc(codes, count, spare)
    written = 0
    for place in range(count):
        written += encode(codes[place], target + written)
    return written


@routine
def _examine(source: U8, size: int, target: U8, form: int, scratch: U32) -> int:
    seen = last_rank = last_end = 0
    for base in range(0, size, BLOCK):
        block = load_block(source + base)
        store_block(target + base, fold(block, 0x20 if form & LOWER else 0))
        leads = bits(leads_in(block)) & shift_right(-1, max(0, base + BLOCK - size))
        while leads:
            place = base + trailing_zeros(leads)
            leads = without_lowest(leads)
            code, width = decode(source + place)
            traits = traits_of(code)
            rank = traits & COMBINING_CLASS
            seen |= traits | select((rank > 0) & (rank < last_rank) & (place == last_end), UNSTABLE, 0)
            last_rank, last_end = rank, place + width
    unstable = form & (COMPOSE | TIDY) != 0 and seen & UNSTABLE != 0
    if unstable or form & DOTLESS or (form & COMPOSE and seen & REPLACED) or (form & LOWER and seen & CAPITAL):
        return _rewrite(source, size, target, form, unstable, scratch)
    return size


@inline
def normalise(source: U8, size: int, target: U8, form: int, scratch: U32) -> int:
    """Returns the key's size. Both buffers may be overrun by a block. Most tokens are short, and stay as they are."""
    if size <= _QUICK:
        changes = 0
        for place in range(_QUICK):
            changes |= forms_by_first_bytes()[as_u16(source + place)[0]]
        if not changes & form:
            copy_four_words(target, source)
            return size
    return _examine(source, size, target, form, scratch)
