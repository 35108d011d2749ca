"""Joins tokens into the keys of phrases, bags and groups.

The tokens are copied end to end with one separator after each, so that a phrase is just a span of that text.
Characters have no separator.
"""

from cluster.hashtable.kernels.entries import copy_key
from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    compare_bytes,
    copy_bytes,
    inline,
    load_word,
    routine,
    select,
    shift_right,
    swap_bytes,
)
from cluster.text import kernels as k
from cluster.text.kernels.cuts import LF
from cluster.text.kernels.edges import BLANK
from cluster.text.kernels.front import count_keys

IN_BAG = LF  # parts a bag's words until they are exported: a pattern's match may hold a blank, but no line end
_WORD_NUMBER = (1 << 15) - 1  # the bits that say which word of the batch a sorted number stands for


@inline
def is_on_new_line(new_lines: U8, place: int) -> bool:
    return new_lines[place >> 3] >> (place & 7) & 1 != 0


@inline
def join(state: I64, text: U8, edges: U32, size: int, new_lines: U8) -> int:
    """Lists the window that ends at each token, where there is one. Returns how many there are."""
    joined, starts, spans = as_u8(state[k.JOINED]), as_u32(state[k.STARTS]), as_u32(state[k.SPANS])
    group, groups, first_words = as_u32(state[k.GROUP]), as_u32(state[k.GROUPS]), as_u32(state[k.FIRST_WORDS])
    separator, gap = IN_BAG if state[k.BAG] else BLANK, state[k.GAP]
    window, run, end = state[k.WINDOW], state[k.RUN], state[k.CARRIED]
    count = 0
    for i in range(size):
        token, length = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        text_ends = token[0] == k.TEXT_END
        run = select(text_ends, 0, select(is_on_new_line(new_lines, edges[2 * i]), 1, run + 1))
        copy_key(joined + end, token, length)
        starts[window - 1 + i] = end
        end += length
        joined[end] = separator
        spans[2 * count], spans[2 * count + 1] = starts[i], end
        end += gap
        first_words[count] = i
        if address_of(group):
            groups[count], group = group[0], group + text_ends
        count += run >= window
    starts[window - 1 + size], state[k.GROUP], state[k.RUN] = end, address_of(group), run
    return count


@inline
def carry(state: I64, size: int) -> None:
    """Moves the words of the open window to the start, for the next batch."""
    joined, starts, last = as_u8(state[k.JOINED]), as_u32(state[k.STARTS]), state[k.WINDOW] - 1
    first = last - min(state[k.RUN], last)
    origin = starts[size + first]
    state[k.CARRIED] = starts[size + last] - origin
    if origin:
        copy_bytes(joined, joined + origin, state[k.CARRIED])
    for word in range(first, last):
        starts[word] = starts[size + word] - origin


@inline
def _sort(numbers: I64, size: int) -> None:
    """Sorts by insertion, with no branch on the values."""
    for last in range(1, size):
        moving = numbers[last]
        for place in range(last):
            numbers[place], moving = min(numbers[place], moving), max(numbers[place], moving)
        numbers[last] = moving


@inline
def _break_ties(joined: U8, starts: U32, orders: I64, size: int) -> None:
    """Sorts the words whose first bytes are equal by all their bytes."""
    for last in range(1, size):
        place = last
        while place and orders[place] ^ orders[place - 1] <= _WORD_NUMBER:
            ours, theirs = starts + (orders[place] & _WORD_NUMBER), starts + (orders[place - 1] & _WORD_NUMBER)
            length, other = ours[1] - ours[0] - 1, theirs[1] - theirs[0] - 1
            if (compare_bytes(joined + ours[0], joined + theirs[0], min(length, other)) or length - other) >= 0:
                break
            orders[place], orders[place - 1] = orders[place - 1], orders[place]
            place -= 1


@inline
def sort_bags(state: I64, count: int, final: bool) -> None:
    """Copies each window with its words in the order of their first bytes, which makes nearly all equal bags meet.

    `final` is a constant. It makes them all meet, by writing each as the key that users see.
    """
    joined, starts, orders = as_u8(state[k.JOINED]), as_u32(state[k.STARTS]), as_i64(state[k.ORDERS])
    bags, spans, window, end = as_u8(state[k.BAGS]), as_u32(state[k.SPANS]), state[k.WINDOW], 0
    for bag in range(count):
        first = as_u32(state[k.FIRST_WORDS])[bag]
        for i in range(window):
            start, size = starts[first + i], starts[first + i + 1] - starts[first + i] - 1
            first_bytes = swap_bytes(load_word(joined + start)) & ~shift_right(-1, 8 * min(size, 6))
            orders[i] = shift_right(first_bytes, 1) | first + i
        _sort(orders, window)
        if final:
            _break_ties(joined, starts, orders, window)
        spans[2 * bag] = end
        for i in range(window):
            word = starts + (orders[i] & _WORD_NUMBER)
            copy_key(bags + end, joined + word[0], word[1] - word[0])
            end += word[1] - word[0]
            if final:
                bags[end - 1] = BLANK
        spans[2 * bag + 1] = end - 1


@routine
def count_windows(state: I64, front: I64, table: I64, text: U8, edges: U32, size: int, new_lines: U8) -> None:
    count = join(state, text, edges, size, new_lines)
    if state[k.BAG]:
        sort_bags(state, count, False)
    keys, groups = state[k.BAGS if state[k.BAG] else k.JOINED], state[k.GROUPS] if state[k.GROUP] else 0
    count_keys(front, table, as_u8(keys), as_u32(state[k.SPANS]), as_u32(groups), count)
    carry(state, size)
