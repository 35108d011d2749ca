"""Finds a pattern's matches with the tables of `cluster.text.dfa`."""

from cluster.native.language import (
    I64,
    U8,
    U16,
    address_of,
    copy_within,
    inline,
    kernel,
    routine,
    select,
    trailing_zeros,
)
from cluster.native.vectors import BLOCK, any_high, bits, equal, load_block
from cluster.text import kernels as k
from cluster.text.kernels import DfaState
from cluster.text.kernels.cuts import previous_code
from cluster.text.kernels.unicode import decode

_STEPS_PER_BYTE = 32  # after which a word is given the benefit of the doubt


@inline
def _find_byte(text: U8, place: int, size: int, byte: int) -> int:
    """Returns the byte's next place, or `size`."""
    while place + BLOCK <= size:
        found = equal(load_block(text + place), byte)
        if any_high(found):
            return place + trailing_zeros(bits(found))
        place += BLOCK
    while place < size and text[place] != byte:
        place += 1
    return place


@inline
def _class_at(classes: U8, start: U8) -> tuple[int, int]:
    """Returns a character's class and its size."""
    if start[0] < 0x80:
        return classes[start[0]], 1
    code, width = decode(start)
    return k.EDGE if start[0] == k.HOLE else classes[code], width


@inline
def _class_before(classes: U8, text: U8, place: int) -> int:
    if place == 0:
        return k.EDGE
    place -= 1
    while place > 0 and text[place] & 0xC0 == 0x80:
        place -= 1
    return _class_at(classes, text + place)[0]


@routine
def _note_line_end(text: U8, start: int, stop: int, out: U8) -> U8:
    if _find_byte(text, start, stop, 10) < stop or _find_byte(text, start, stop, 13) < stop:
        out[0] = 10
        return out + 1
    return out


@inline
def _note_span(dfa: DfaState, start: U8, end: U8) -> None:
    if dfa.match_spans:
        dfa.match_spans[0], dfa.match_spans[1] = address_of(start), address_of(end)
        dfa.match_spans += 2


@routine
def _keep_in_text(dfa: DfaState, text: U8, size: int, out: U8) -> U8:
    """Writes each match and a hole after it, and returns where that ends."""
    classes, moves, begins = dfa.classes, dfa.moves, dfa.begins
    looks_behind, with_line_ends, steps = dfa.looks_behind, dfa.with_line_ends, dfa.steps_left
    start = matched = 0
    while start < size and steps >= 0:
        stop = size
        if dfa.required >= 0:
            # The next match holds this place or begins after it. So skip all but the text that leads up to it.
            place = _find_byte(text, start, size, dfa.required)
            stop = min(place + 1, size)
            while place > start and dfa.within[text[place - 1]]:
                place -= 1
            start = place
        while start < stop and steps >= 0:
            if not begins[text[start]]:
                start += 1
                continue
            row, place, end = moves[_class_before(classes, text, start) if looks_behind else 0] >> 1, start, start
            while row and place < size:
                kind, width = _class_at(classes, text + place)
                move = moves[row + kind]
                end = place if move & 1 else end
                row, place = move >> 1, place + width
            if row and moves[row + k.EDGE] & 1:
                end = size
            steps -= place - start
            if end > start:
                if with_line_ends:
                    out = _note_line_end(text, matched, start, out)
                _note_span(dfa, text + start, text + end)
                copy_within(out, text + start, end - start, size - start)
                out[end - start] = k.HOLE
                out, start, matched = out + (end - start + 1), end, end
            else:
                start += 1
    dfa.steps_left = steps
    _note_span(dfa, text + size, text + size)
    return _note_line_end(text, matched, size, out) if with_line_ends else out


@inline
def may_hold_match(dfa: DfaState, text: U8, size: int, scratch: U8) -> bool:
    """Says False only if the text holds no match. `scratch` is as `kept` below."""
    dfa.steps_left = _STEPS_PER_BYTE * size
    return _keep_in_text(dfa, text, size, scratch) - scratch > 0 or dfa.steps_left < 0


@kernel
def keep_matches(dfa: DfaState, data: U8, offsets: I64, texts: int, kept: U8, ends: I64) -> None:
    """Writes the texts with only their matches, which may take twice the room. Stops early if no steps are left."""
    out = kept
    for text in range(texts):
        out = _keep_in_text(dfa, data + offsets[text], offsets[text + 1] - offsets[text], out)
        ends[text + 1] = out - kept


@kernel
def split_pieces(classes: U8, moves: U16, written: U8, data: U8, offsets: I64, texts: int, out: U8, ends: I64) -> None:
    """Copies texts with a hole after each piece, and ASCII as `written` has it. That may take twice the room.

    `moves` is as `cluster.text.pieces` describes. The inner loop goes from piece to piece with no branch.
    """
    size = 0
    for text in range(texts):
        place, stop = offsets[text], offsets[text + 1]
        while place < stop:
            row, matched = k.FIRST_ROW, place
            while row and place < stop:
                kind, width = _class_at(classes, data + place)
                move = moves + 2 * kind
                row, ending = move[row], move[row + 1]
                matched = select(ending != k.NO_MATCH, place, matched)
                out[size] = k.HOLE
                size += ending == k.PIECE_ENDS
                out[size] = written[data[place]]
                if width > 1:
                    for i in range(1, 4):
                        out[size + i] = data[place + min(i, width - 1)]
                place, size = place + width, size + width
            if moves[row + 2 * k.EDGE + 1] == k.NO_MATCH:  # a longer match has failed, so go back to the last one
                place, size = matched, size - (place - matched)
            out[size] = k.HOLE
            size += 1
        ends[text + 1] = size


@kernel
def first_cut_between(classes: U8, cuts: U8, data: U8, start: int, stop: int) -> int:
    """Returns the first place between two classes that `cuts` marks, or `stop`. It reads four bytes on each side."""
    for place in range(start, stop):
        before, after = classes[previous_code(data, place)], classes[decode(data + place)[0]]
        if data[place] & 0xC0 != 0x80 and cuts[before << 8 | after]:
            return place
    return stop
