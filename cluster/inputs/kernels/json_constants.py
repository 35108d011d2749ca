"""Python writes NaN and Infinity into JSON, and Arrow reads neither."""

from cluster.inputs.kernels.json_syntax import MINUS, QUOTE, after_string
from cluster.native.language import U8, copy_bytes, inline, kernel, load_word, store_word

NAN, INFINITY, NULL, FRACTION = (int.from_bytes(word, "little") for word in (b"NaN", b"Infinity", b"null", b" 0.5    "))
THREE_BYTES = 0xFFFFFF


@inline
def word_at(data: U8, at: int, size: int) -> int:
    if at + 8 <= size:
        return load_word(data + at)
    word = 0
    for place in range(size - 1, at - 1, -1):
        word = word << 8 | data[place]
    return word


@kernel
def replace_constants(data: U8, size: int, out: U8) -> int:
    """Copies JSON with null for NaN and a fraction for an infinity, and returns the new size, or -1 at a bad string.

    What was malformed stays so. `out` needs room for a third more than `size`, and 8 bytes.
    """
    at = filled = 0
    while at < size:
        if data[at] == QUOTE:
            end = after_string(data, at, size)
            if end < 0:
                return -1
            copy_bytes(out + filled, data + at, end - at)
            at, filled = end, filled + end - at
            continue
        start = at + (data[at] == MINUS)
        word = word_at(data, start, size)
        if word == INFINITY:
            store_word(out + filled, FRACTION)
            at, filled = start + 8, filled + 8
        elif word & THREE_BYTES == NAN and start == at:
            store_word(out + filled, NULL)
            at, filled = at + 3, filled + 4
        else:
            out[filled] = data[at]
            at, filled = at + 1, filled + 1
    return filled
