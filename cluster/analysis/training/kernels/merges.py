"""Finds the commonest pair of tokens, and merges it."""

from cluster.analysis.training import kernels as k
from cluster.analysis.training.kernels import COUNT, GAP, IDS, NEXT, PAIR_WORDS, SIZE, START
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u32, inline, kernel, mix, prefetch, routine

_AHEAD = 16  # places to prefetch
_SCRAMBLER = 0x5AD3C1FF97E1B64D  # any large odd number


@inline
def _bucket(state: I64, ids: int) -> U32:
    return as_u32(state[k.BUCKETS]) + (mix(ids, _SCRAMBLER) & GAP) % state[k.BUCKET_COUNT]


@inline
def _pair(state: I64, ids: int) -> I64:
    pairs, number = as_i64(state[k.PAIRS]), _bucket(state, ids)[0]
    while number and pairs[PAIR_WORDS * number + IDS] != ids:
        number = pairs[PAIR_WORDS * number + NEXT]
    return pairs + PAIR_WORDS * number


@inline
def _precedes(entry: I64, other: I64) -> bool:
    return entry[COUNT] > other[COUNT] or (entry[COUNT] == other[COUNT] and entry[IDS] < other[IDS])


@inline
def _rises(heap: I64, node: int) -> bool:
    """Swaps a node's entry with its parent's if it precedes that, and returns whether it does."""
    entry, parent = heap + 2 * node, heap + 2 * (node >> 1)
    if not _precedes(entry, parent):
        return False
    entry[COUNT], entry[IDS], parent[COUNT], parent[IDS] = parent[COUNT], parent[IDS], entry[COUNT], entry[IDS]
    return True


@routine
def _keep_pairs(state: I64, taken: int, free: int, room: int) -> None:
    """Empties the slots. Each is left with the START of its list, or 0. Lists go in `room` places at `free` first."""
    heap = as_i64(state[k.HEAP])
    for i in range(taken):
        slot = as_i64(state[k.SLOTS]) + PAIR_WORDS * as_u32(state[k.TAKEN])[i]
        slot[START] = 0
        if slot[COUNT] >= state[k.FLOOR]:
            if slot[SIZE] <= room:
                slot[START], free, room = free, free + slot[SIZE], room - slot[SIZE]
            else:
                slot[START] = state[k.LISTED] + 1
                state[k.LISTED] += slot[SIZE]
            node = state[k.KEPT] = state[k.KEPT] + 1
            bucket = _bucket(state, slot[IDS])
            slot[NEXT], bucket[0] = bucket[0], node
            for word in range(PAIR_WORDS):
                as_i64(state[k.PAIRS])[PAIR_WORDS * node + word] = slot[word]
            heap[2 * node + COUNT], heap[2 * node + IDS] = slot[COUNT], slot[IDS]
            while node > 1 and _rises(heap, node):
                node >>= 1
        slot[COUNT] = slot[SIZE] = 0


@inline
def _list(places: U32, slot: I64, place: int) -> None:
    places[slot[START]] = place
    slot[START] += slot[START] > 0


@inline
def _slot_of_bytes(slots: I64, left: int, right: int) -> I64:
    return slots + PAIR_WORDS * ((left & 0xFF) << 8 | right & 0xFF)  # their ids are consecutive


@kernel
def lay_out(state: I64, ids: U32, offsets: I64, data: U8, weights: I64, starts: I64, pieces: int) -> None:
    """Writes pieces from their `starts` on, and counts their pairs. `ids` has each byte's."""
    cells, slots, block_weights = as_u32(state[k.CELLS]), as_i64(state[k.SLOTS]), as_i64(state[k.WEIGHTS])
    for piece in range(pieces):
        left, place = GAP, starts[piece]
        for i in range(offsets[piece], offsets[piece + 1]):
            right = cells[place] = ids[data[i]]
            weight = block_weights[place >> k.BLOCK_SHIFT] = weights[piece]
            if left != GAP:
                slot = _slot_of_bytes(slots, left, right)
                slot[COUNT] += weight
                slot[SIZE] += 1
                slot[IDS] = left << 32 | right
            left, place = right, place + 1


@kernel
def list_first_pairs(state: I64, size: int) -> None:
    cells, slots, places = as_u32(state[k.CELLS]), as_i64(state[k.SLOTS]), as_u32(state[k.PLACES])
    _keep_pairs(state, k.BYTE_PAIRS, 0, 0)
    for place in range(size - 1):
        if cells[place] | cells[place + 1] != GAP:
            _list(places, _slot_of_bytes(slots, cells[place], cells[place + 1]), place)


@kernel
def commonest_pair(state: I64) -> int:
    """Returns that pair's IDS, or NO_PAIR. An entry with an outdated count sinks from the heap's top to its place."""
    heap, top = as_i64(state[k.HEAP]), as_i64(state[k.HEAP]) + 2
    while top[COUNT] > _pair(state, top[IDS])[COUNT]:
        top[COUNT], child = _pair(state, top[IDS])[COUNT], 2
        while child <= state[k.KEPT]:
            if child < state[k.KEPT] and _precedes(heap + 2 * (child + 1), heap + 2 * child):
                child += 1
            if not _rises(heap, child):
                break
            child *= 2
    return top[IDS] if top[COUNT] else k.NO_PAIR


@inline
def _replace(state: I64, pair: I64, left: int, right: int, new: int) -> int:
    """Replaces a pair from the left, and returns how many occurrences of new pairs it has FOUND."""
    cells, lengths, found = as_u32(state[k.CELLS]), as_u32(state[k.LENGTHS]), as_i64(state[k.FOUND])
    places, last, length, size = as_u32(state[k.PLACES]) + pair[START], pair[SIZE] - 1, lengths[left], 0
    whole = lengths[new] = length + lengths[right]
    for i in range(last + 1):
        here, later = cells + places[i], address_of(cells + places[min(i + _AHEAD, last)])
        prefetch(later - 4)
        prefetch(later + 4 * whole)
        if here[0] == left and here[length] == right:
            here[length] = GAP
            here[0] = here[whole - 1] = new
            before, after = here[-1], here[whole]
            if before != GAP:
                found[size] = 2 * before << 32 | places[i] - lengths[before]
                size += 1
            if after != GAP and (after != left or here[whole + length] != right):  # else that is merged next
                found[size] = 2 * after + 1 << 32 | places[i]
                size += 1
    return size


@kernel
def merge(state: I64, left: int, right: int, new: int) -> None:
    """Replaces a pair by a new token, and counts the pairs that this makes and breaks."""
    slots, taken, found = as_i64(state[k.SLOTS]), as_u32(state[k.TAKEN]), as_i64(state[k.FOUND])
    pair, weights, used = _pair(state, left << 32 | right), as_i64(state[k.WEIGHTS]), 0
    size = _replace(state, pair, left, right, new)
    for i in range(size):
        taken[used] = found[i] >> 32
        slot = slots + PAIR_WORDS * taken[used]
        used += slot[SIZE] == 0
        slot[COUNT] += weights[(found[i] & GAP) >> k.BLOCK_SHIFT]
        slot[SIZE] += 1
    for i in range(used):  # each new pair stands where an old one stood
        slot, other = slots + PAIR_WORDS * taken[i], taken[i] >> 1
        if taken[i] & 1:
            slot[IDS], old = new << 32 | other, right << 32 | other
        else:
            slot[IDS], old = other << 32 | new, (right if other == new else other) << 32 | left
        _pair(state, old)[COUNT] -= slot[COUNT]
    pair[COUNT] = as_i64(state[k.PAIRS])[COUNT] = 0
    _keep_pairs(state, used, pair[START], pair[SIZE])
    for i in range(size):
        _list(as_u32(state[k.PLACES]), slots + PAIR_WORDS * (found[i] >> 32), found[i] & GAP)
