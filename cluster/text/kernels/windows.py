"""Joins tokens into the keys of phrases, bags and groups.

The tokens are copied end to end with one separator after each, so that a phrase is just a span of that text.
"""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    copy_bytes,
    inline,
    load_word,
    routine,
    select,
    shift_right,
    store_word,
    swap_bytes,
)
from cluster.text import kernels as k
from cluster.text.kernels.cuts import CR, LF
from cluster.text.kernels.edges import BLANK
from cluster.text.kernels.front import count_keys
from cluster.text.kernels.parts import copy_key

IN_BAG = LF  # parts a bag's words until they are exported: a pattern's match may hold a blank, but no line end
_WORD_NUMBER = (1 << 15) - 1  # the bits that say which word of the batch a sorted number stands for


@inline
def _join(state: I64, text: U8, edges: U32, size: int, by_line: bool) -> int:
    """Lists the window that ends at each token, where there is one. Returns how many there are."""
    joined, starts, spans = as_u8(state[k.JOINED]), as_u32(state[k.STARTS]), as_u32(state[k.SPANS])
    owners, separator = as_u32(state[k.OWNERS]), IN_BAG if state[k.BAG] else BLANK
    window, run, end = state[k.WINDOW], state[k.RUN], state[k.CARRIED]
    count = ended = 0
    for i in range(size):
        token, length = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        byte = token[0]
        run = select((byte == k.TEXT_END) | by_line & ((byte == LF) | (byte == CR)), 0, run + 1)
        copy_key(joined + end, token, length)
        starts[window - 1 + i] = end
        end += length + 1
        joined[end - 1] = separator
        spans[2 * count], spans[2 * count + 1] = starts[i], end - 1
        owners[2 * count], owners[2 * count + 1] = ended, i
        count += run >= window
        ended += byte == k.TEXT_END
    starts[window - 1 + size], owners[2 * count], state[k.RUN] = end, ended, run
    return count


@inline
def _carry(state: I64, size: int) -> None:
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
    """By insertion, with no branch on the values."""
    for last in range(1, size):
        moving = numbers[last]
        for place in range(last):
            numbers[place], moving = min(numbers[place], moving), max(numbers[place], moving)
        numbers[last] = moving


@inline
def _copy_bag(state: I64, first: int, target: U8) -> None:
    """Puts a window's words in the order of their first bytes. That makes nearly all equal bags meet."""
    joined, starts, orders = as_u8(state[k.JOINED]), as_u32(state[k.STARTS]), as_i64(state[k.ORDERS])
    for i in range(state[k.WINDOW]):
        start, size = starts[first + i], starts[first + i + 1] - starts[first + i]
        first_bytes = swap_bytes(load_word(joined + start)) & ~shift_right(-1, 8 * min(size, 6))
        orders[i] = shift_right(first_bytes, 1) | first + i
    _sort(orders, state[k.WINDOW])
    for i in range(state[k.WINDOW]):
        word = starts + (orders[i] & _WORD_NUMBER)
        copy_key(target, joined + word[0], word[1] - word[0])
        target = target + (word[1] - word[0])


@inline
def _build_keys(state: I64, count: int) -> None:
    """Copies each window, after its group and in a bag's order, and makes the spans say where."""
    joined, keys, spans = as_u8(state[k.JOINED]), as_u8(state[k.KEYS]), as_u32(state[k.SPANS])
    groups, owners, end = as_u32(state[k.GROUP]), as_u32(state[k.OWNERS]), 0
    for i in range(count):
        start, size = spans[2 * i], spans[2 * i + 1] - spans[2 * i]
        spans[2 * i] = end
        if address_of(groups):
            store_word(keys + end, groups[owners[2 * i]])
            end += k.GROUP_BYTES
        if state[k.BAG]:
            _copy_bag(state, owners[2 * i + 1], keys + end)
        else:
            copy_key(keys + end, joined + start, size)
        end = spans[2 * i + 1] = end + size
    if address_of(groups):
        state[k.GROUP] = address_of(groups + owners[2 * count])


@routine
def count_windows(state: I64, table: I64, text: U8, edges: U32, size: int, by_line: bool) -> None:
    count, keys = _join(state, text, edges, size, by_line), state[k.JOINED]
    if state[k.GROUP] or state[k.BAG]:
        _build_keys(state, count)
        keys = state[k.KEYS]
    count_keys(table, as_u8(keys), as_u32(state[k.SPANS]), count)
    _carry(state, size)
