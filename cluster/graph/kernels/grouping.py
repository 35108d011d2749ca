"""Numbers distinct values in order of first appearance, with an open-addressing table that holds row numbers."""

from cluster.native.language import I64, U8, U32, address_of, inline, kernel, load_word, mix, prefetch, shift_right

MULTIPLIER = 0x2545F4914F6CDD1D
SEED = 0x1E3779B97F4A7C15
# The keys of one bucket agree in the top bits of their unsalted hash, and would all crowd into one part of a table.
HOME_SALT = 0x5851F42D4C957F2D
AHEAD = 8  # rows between asking for memory and using it


@inline
def scramble(value: int) -> int:
    return mix(mix(value ^ SEED, MULTIPLIER), MULTIPLIER)


@inline
def tail(data: U8, start: int, stop: int, size: int) -> int:
    """Up to seven bytes as one integer. `size` is that of the whole buffer, which must not be overrun."""
    if start + 8 <= size:
        return load_word(data + start) & ((1 << 8 * (stop - start)) - 1)
    word = 0
    for place in range(start, stop):
        word |= data[place] << 8 * (place - start)
    return word


@kernel
def digest_texts(data: U8, offsets: I64, rows: int, digests: I64) -> None:
    """A text of under eight bytes is its own digest, which is not negative. A longer one gets a negative hash."""
    size = offsets[rows]
    for row in range(rows):
        start, stop = offsets[row], offsets[row + 1]
        length = stop - start
        if length < 8:
            digests[row] = tail(data, start, stop, size) | length << 56
        else:
            digest = length
            for place in range(start, stop - 8, 8):
                digest = scramble(digest ^ load_word(data + place))
            digests[row] = scramble(scramble(digest) ^ load_word(data + (stop - 8))) | -1 << 63


@kernel
def fold_digests(digests: I64, rows: int, hashes: I64) -> None:
    for row in range(rows):
        hashes[row] = scramble(hashes[row] ^ digests[row])


@inline
def same_text(data: U8, offsets: I64, left: int, right: int) -> bool:
    """For texts of eight bytes or more."""
    one, other, length = data + offsets[left], data + offsets[right], offsets[left + 1] - offsets[left]
    if length != offsets[right + 1] - offsets[right]:
        return False
    difference = load_word(one + (length - 8)) ^ load_word(other + (length - 8))
    for place in range(0, length - 8, 8):
        difference |= load_word(one + place) ^ load_word(other + place)
    return difference == 0


@inline
def region_of(outer: I64, row: int) -> int:
    return outer[row] if address_of(outer) else 0


@kernel
def find_homes(digests: I64, rows: int, outer: I64, edges: I64, homes: I64) -> None:
    """The slot where the search for each row begins."""
    for row in range(rows):
        region = region_of(outer, row)
        size = edges[region + 1] - edges[region]
        homes[row] = edges[region] + (shift_right(scramble(digests[row] ^ HOME_SALT), 33) * size >> 31)


@kernel
def number_rows(
    digests: I64, rows: int, data: U8, offsets: I64, outer: I64, edges: I64, slots: U32, ids: I64, firsts: I64
) -> int:
    """Returns how many values are distinct. With `offsets`, rows whose negative digests agree are compared as texts.

    `ids` comes holding the homes. Rows that differ in `outer`, if given, are distinct: each of its ids has its own
    region of slots between two `edges`, which stays in the cache while a run of its rows lasts.
    """
    distinct, texts = 0, address_of(offsets) != 0
    for row in range(rows):
        if row + 3 * AHEAD < rows:
            prefetch(address_of(slots + ids[row + 3 * AHEAD]))
            likely = slots[ids[row + 2 * AHEAD]] - 1
            prefetch(address_of(digests + likely))
            prefetch(address_of(ids + likely))
            if texts:
                prefetch(address_of(offsets + likely))
                prefetch(address_of(data + offsets[max(0, slots[ids[row + AHEAD]] - 1)]))
        digest, slot, region = digests[row], ids[row], region_of(outer, row)
        exact = digest >= 0 or not texts
        while True:
            first = slots[slot] - 1
            if first < 0:
                slots[slot] = row + 1
                ids[row] = distinct
                firsts[distinct] = row
                distinct += 1
                break
            if digests[first] == digest and (exact or same_text(data, offsets, first, row)):
                ids[row] = ids[first]
                break
            slot = slot + 1 if slot + 1 < edges[region + 1] else edges[region]
    return distinct


@kernel
def count_rows(ids: I64, rows: int, counts: I64) -> None:
    for row in range(rows):
        counts[ids[row]] += 1


@kernel
def order_rows(ids: I64, rows: int, places: I64, order: I64) -> None:
    """A stable counting sort. `places` holds where each id's rows begin, and is used up."""
    for row in range(rows):
        place = places[ids[row]]
        order[place] = row
        places[ids[row]] = place + 1
