"""Lists and merges the keys of a matrix's columns. Every `text` has SLACK bytes after its last key."""

from cluster.hashtable.kernels import ENTRIES, ENTRY_WORDS
from cluster.hashtable.kernels.entries import copy_key, entry_at, fetch_entry, key_of
from cluster.native.language import I64, U8, U32, address_of, compare_bytes, kernel


@kernel
def list_keys(names: I64, items: I64, size: int, offsets: I64, text: U8, places: U32) -> None:
    """Copies the names that `items` lists, and notes each one's place under its number divided by ENTRY_WORDS."""
    for place in range(size):
        fetch_entry(items, min(place + 24, size - 1))
        key, length = key_of(entry_at(items, place))
        copy_key(text + offsets[place], key, length)
        offsets[place + 1] = offsets[place] + length
        places[(address_of(entry_at(items, place)) - names[ENTRIES]) // (8 * ENTRY_WORDS)] = place


@kernel
def unite(
    a: I64, a_text: U8, a_size: int, a_places: U32, b: I64, b_text: U8, b_size: int, b_places: U32, out: I64, text: U8
) -> int:
    """Merges two sorted sets of keys, given by their offsets, and notes where each key went. Returns the size."""
    i = j = size = 0
    while i < a_size or j < b_size:
        order = (i == a_size) - (j == b_size)
        if not order:
            ours, theirs = a[i + 1] - a[i], b[j + 1] - b[j]
            order = compare_bytes(a_text + a[i], b_text + b[j], min(ours, theirs)) or ours - theirs
        key, length = (a_text + a[i], a[i + 1] - a[i]) if order <= 0 else (b_text + b[j], b[j + 1] - b[j])
        copy_key(text + out[size], key, length)
        out[size + 1] = out[size] + length
        if order <= 0:
            a_places[i], i = size, i + 1
        if order >= 0:
            b_places[j], j = size, j + 1
        size += 1
    return size
