"""Numbers distinct keys in order of first appearance, in an open-addressing table.

A key is two words: an integer from `values`, and zero; or, with `data`, a text whose offsets are
`values`. A text of under 16 bytes is its own key. A longer one has a hash above its length, and the complement of its
offset. A slot holds a key's number plus one, and in the bits to spare, a tag from its hash. `known` holds the keys.
"""

from cluster.graph.kernels import BLOCK, CAPACITY, ENTRIES, ENTRY_SIZE, HIGH, LOW, NUMBER_MASK, SLOT, TAG
from cluster.native import language as op
from cluster.native.language import I64, U8, U32, address_of, constant, inline, kernel, routine

MULTIPLIER = 0x2545F4914F6CDD1D
# The keys of one bucket agree in the top bits of their hash, and would crowd one part of a table that used the same.
BUCKET_SEED, TABLE_SEED = 0x1E3779B97F4A7C15, 0x5851F42D4C957F2D
FIRST_SLOTS = 16 * BLOCK
CACHED_SLOTS = 1 << 16
GROWTH = 4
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


@inline
def home_and_tag(low: int, high: int, capacity: int, mask: int) -> tuple[int, int]:
    digest = hashed(low, max(high, 0), TABLE_SEED)
    return op.shift_right(op.shift_right(digest, 32) * capacity, 32), digest & LOW_HALF & ~mask


@routine
def load_block(values: I64, data: U8, rows: int, start: int, slots: U32, state: I64) -> int:
    """Makes the entries for the rows from `start` on, and asks for their slots. Returns how many there are."""
    count, capacity, mask, texts = min(BLOCK, rows - start), state[CAPACITY], state[NUMBER_MASK], address_of(data) != 0
    size = values[rows] if texts else 0
    for each in range(count):
        row, entry = start + each, state + (ENTRIES + ENTRY_SIZE * each)
        if texts:
            low, high = text_key(data, values[row], values[row + 1], size)
        else:
            low, high = values[row], 0
        home, tag = home_and_tag(low, high, capacity, mask)
        entry[LOW], entry[HIGH], entry[SLOT], entry[TAG] = low, high, home, tag
        op.prefetch(address_of(slots + home))
    return count


@routine
def look_ahead(count: int, slots: U32, known: I64, known_data: U8, state: I64) -> None:
    """Moves each entry past the slots with other tags, and asks for the key and the text that it will then meet."""
    capacity, mask = state[CAPACITY], state[NUMBER_MASK]
    if capacity <= CACHED_SLOTS:
        return
    for each in range(count):
        entry = state + (ENTRIES + ENTRY_SIZE * each)
        slot = entry[SLOT]
        while min(slots[slot], slots[slot] & ~mask ^ entry[TAG]):
            slot = slot + 1 if slot + 1 < capacity else 0
        entry[SLOT] = slot
        op.prefetch(address_of(known + 2 * max(0, (slots[slot] & mask) - 1)))
    for each in range(count if address_of(known_data) else 0):
        high = known[2 * max(0, (slots[state[ENTRIES + ENTRY_SIZE * each + SLOT]] & mask) - 1) + 1]
        op.prefetch(address_of(known_data + op.select(high < 0, ~high, 0)))


@inline
def same_text(one: U8, other: U8, length: int) -> bool:
    difference = op.load_word(one + (length - 8)) ^ op.load_word(other + (length - 8))
    for place in range(0, length - 8, 8):
        difference |= op.load_word(one + place) ^ op.load_word(other + place)
    return difference == 0


@inline
def search(entry: I64, data: U8, slots: U32, known: I64, known_data: U8, state: I64, floor: int) -> tuple[int, int]:
    """Returns the key's slot and number; or a free slot, which is one with a number below `floor`."""
    low, high, slot, mask = entry[LOW], entry[HIGH], entry[SLOT], state[NUMBER_MASK]
    while True:
        number = (slots[slot] & mask) - 1
        if number < floor:
            return slot, number
        if slots[slot] & ~mask == entry[TAG] and known[2 * number] == low:
            other = known[2 * number + 1]
            if high & other < 0:
                if same_text(data + ~high, known_data + ~other, low & LOW_HALF):
                    return slot, number
            elif other == high:
                return slot, number
        slot = slot + 1 if slot + 1 < state[CAPACITY] else 0


@routine
def refill(slots: U32, known: I64, state: I64, floor: int, distinct: int) -> None:
    capacity, mask = state[CAPACITY], state[NUMBER_MASK]
    for slot in range(capacity):
        slots[slot] = 0
    for number in range(floor, distinct):
        later = known + 2 * min(number + 16, distinct - 1)
        op.prefetch(address_of(slots + home_and_tag(later[0], later[1], capacity, mask)[0]))
        slot, tag = home_and_tag(known[2 * number], known[2 * number + 1], capacity, mask)
        while slots[slot]:
            slot = slot + 1 if slot + 1 < capacity else 0
        slots[slot] = tag | number + 1


@kernel
def number_rows(
    values: I64,
    data: U8,
    rows: int,
    runs: I64,
    slots: U32,
    most_slots: int,
    known: I64,
    state: I64,
    firsts: I64,
    ids: I64,
) -> int:
    """Returns how many keys are distinct. The table starts small, so as to stay in the cache, and grows as it fills.

    Where `runs`, if given, changes from one row to the next, the keys so far are forgotten.
    """
    distinct = floor = run = state[CAPACITY] = 0
    for start in range(0, rows, BLOCK):
        if state[CAPACITY] < min(most_slots, 3 * (distinct - floor + BLOCK)):
            state[CAPACITY] = min(most_slots, max(FIRST_SLOTS, GROWTH * state[CAPACITY]))
            refill(slots, known, state, floor, distinct)
        count = load_block(values, data, rows, start, slots, state)
        if not address_of(runs):
            look_ahead(count, slots, known, data, state)
        for each in range(count):
            row, entry = start + each, state + (ENTRIES + ENTRY_SIZE * each)
            if address_of(runs) and runs[row] != run:
                run, floor = runs[row], distinct
            slot, number = search(entry, data, slots, known, data, state, floor)
            if number < floor:
                number = distinct
                distinct += 1
                slots[slot], firsts[number] = entry[TAG] | distinct, row
                known[2 * number], known[2 * number + 1] = entry[LOW], entry[HIGH]
            ids[row] = number
    return distinct


@kernel
def find_rows(values: I64, data: U8, rows: int, slots: U32, known: I64, known_data: U8, state: I64, ids: I64) -> None:
    """Looks up the number that `number_rows` gave to each key, or -1."""
    for start in range(0, rows, BLOCK):
        count = load_block(values, data, rows, start, slots, state)
        look_ahead(count, slots, known, known_data, state)
        for each in range(count):
            entry = state + (ENTRIES + ENTRY_SIZE * each)
            ids[start + each] = search(entry, data, slots, known, known_data, state, 0)[1]
