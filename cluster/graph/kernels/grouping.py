"""Numbers distinct keys in order of first appearance, in an open-addressing table.

A key is two words: an integer from `values`, and zero; or, with `data`, a text whose offsets are
`values`. A text of under 16 bytes is its own key. A longer one has a hash above its length, and the complement of its
offset. A slot holds a key's number plus one, and in the bits to spare, a tag from its hash. `known` holds the keys.
"""

from cluster.graph.kernels import BLOCK, ENTRY_SIZE, HIGH, LOW, SLOT, TAG
from cluster.native import language as op
from cluster.native.language import I64, U8, U32, address_of, constant, inline, kernel, routine

MULTIPLIER = 0x2545F4914F6CDD1D
# The keys of one bucket agree in the top bits of their hash, and would crowd one part of a table that used the same.
BUCKET_SEED, TABLE_SEED = 0x1E3779B97F4A7C15, 0x5851F42D4C957F2D
LOW_HALF = (1 << 32) - 1

_masks = constant(U8, [0xFF * (place < length) for length in range(16) for place in range(16)])


@inline
def hashed(low: int, high: int, seed: int) -> int:
    return op.mix(op.mix(low ^ seed, MULTIPLIER) ^ high, MULTIPLIER)


@routine
def slow_text_key(data: U8, start: int, length: int) -> tuple[int, int]:
    """Makes the key of a long text, or of one so near the end of its buffer that whole words can't be read."""
    text, low, high = data + start, 0, 0
    if length < 16:
        for place in range(min(length, 8)):
            low |= text[place] << 8 * place
        for place in range(8, length):
            high |= text[place] << 8 * (place - 8)
        return low, high | length << 56
    for place in range(0, length - 16, 16):
        low = hashed(low ^ op.load_word(text + place), op.load_word(text + (place + 8)), TABLE_SEED)
    low = hashed(low ^ op.load_word(text + (length - 16)), op.load_word(text + (length - 8)), TABLE_SEED)
    return low << 32 | length, ~start


@inline
def text_key(data: U8, start: int, stop: int, size: int) -> tuple[int, int]:
    text, length = data + start, stop - start
    if length >= 16 or start + 16 > size:
        return slow_text_key(data, start, length)
    mask = _masks() + 16 * length
    return op.load_word(text) & op.load_word(mask), op.load_word(text + 8) & op.load_word(mask + 8) | length << 56


@kernel
def digest_texts(offsets: I64, data: U8, rows: int, digests: I64) -> None:
    size = offsets[rows]
    for row in range(rows):
        low, high = text_key(data, offsets[row], offsets[row + 1], size)
        digests[row] = hashed(low, max(high, 0), BUCKET_SEED)


@kernel
def fold_digests(digests: I64, rows: int, hashes: I64, buckets: int) -> None:
    """Mixes a column's digests into the rows' hashes. With `buckets`, each hash becomes a number below that."""
    for row in range(rows):
        folded = hashed(digests[row], hashes[row], BUCKET_SEED)
        hashes[row] = op.shift_right(folded, 33) * buckets >> 31 if buckets else folded


@routine
def load_block(values: I64, data: U8, rows: int, start: int, slots: U32, capacity: int, mask: int, entries: I64) -> int:
    """Makes the entries for the rows from `start` on, and asks for their slots. Returns how many there are."""
    count, texts = min(BLOCK, rows - start), address_of(data) != 0
    size = values[rows] if texts else 0
    for each in range(count):
        row, entry = start + each, entries + ENTRY_SIZE * each
        if texts:
            low, high = text_key(data, values[row], values[row + 1], size)
        else:
            low, high = values[row], 0
        digest = hashed(low, max(high, 0), TABLE_SEED)
        home = op.shift_right(op.shift_right(digest, 32) * capacity, 32)
        entry[LOW], entry[HIGH], entry[SLOT], entry[TAG] = low, high, home, digest & LOW_HALF & ~mask
        op.prefetch(address_of(slots + home))
    return count


@inline
def same_text(one: U8, other: U8, length: int) -> bool:
    difference = op.load_word(one + (length - 8)) ^ op.load_word(other + (length - 8))
    for place in range(0, length - 8, 8):
        difference |= op.load_word(one + place) ^ op.load_word(other + place)
    return difference == 0


@inline
def is_key(entry: I64, data: U8, key: I64, known_data: U8) -> bool:
    low, high = entry[LOW], entry[HIGH]
    if low != key[LOW]:
        return False
    if high & key[HIGH] < 0:
        return same_text(data + ~high, known_data + ~key[HIGH], low & LOW_HALF)
    return high == key[HIGH]


@kernel
def number_rows(
    values: I64,
    data: U8,
    rows: int,
    slots: U32,
    capacity: int,
    mask: int,
    known: I64,
    known_data: U8,
    entries: I64,
    ids: I64,
    firsts: I64,
    runs: I64,
) -> int:
    """Gives each row its key's number. With `firsts`, it adds new keys and returns how many; without, they get -1.

    `mask` has the bits of a slot that hold a number. Where `runs`, if given, changes from one row to the next, the
    keys so far are forgotten: a slot whose number is below `floor` counts as free.
    """
    distinct = floor = run = 0
    for start in range(0, rows, BLOCK):
        for each in range(load_block(values, data, rows, start, slots, capacity, mask, entries)):
            row, entry = start + each, entries + ENTRY_SIZE * each
            if address_of(runs) and runs[row] != run:
                run, floor = runs[row], distinct
            slot = entry[SLOT]
            while True:
                number = (slots[slot] & mask) - 1
                is_tagged = slots[slot] & ~mask == entry[TAG]
                if number < floor or (is_tagged and is_key(entry, data, known + 2 * number, known_data)):
                    break
                slot = slot + 1 if slot + 1 < capacity else 0
            if number < floor and address_of(firsts):
                number = distinct
                distinct += 1
                slots[slot], firsts[number] = entry[TAG] | distinct, row
                known[2 * number], known[2 * number + 1] = entry[LOW], entry[HIGH]
            ids[row] = number
    return distinct
