"""Merges the keys of a matrix's columns."""

from cluster.native.language import I64, U8, U32, compare_bytes, copy_bytes, kernel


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
        copy_bytes(text + out[size], key, length)
        out[size + 1] = out[size] + length
        if order <= 0:
            a_places[i], i = size, i + 1
        if order >= 0:
            b_places[j], j = size, j + 1
        size += 1
    return size
