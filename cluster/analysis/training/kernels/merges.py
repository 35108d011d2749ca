"""Finds the commonest pair of tokens, and merges it."""

from cluster.analysis.training import kernels as k
from cluster.analysis.training.kernels import COUNT, GAP, IDS, NEXT, PAIR_WORDS, SIZE, START
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u32, inline, kernel, mix, prefetch, routine

_AHEAD = 16  # places to prefetch
_SCRAMBLER = 0x5AD3C1FF97E1B64D  # any large odd number


@inline
def _bucket(state: I64, ids: int) -> U32:
    return as_u32(state[k.BUCKETS]) + (mix(ids, _SCRAMBLER) & state[k.BUCKET_MASK])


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
def _add(slots: I64, number: int, ids: int, weight: int, taken: U32) -> bool:
    """Adds an occurrence to a slot. Returns whether it is the first, and so whether the note in `taken` is to stay."""
    slot, taken[0] = slots + PAIR_WORDS * number, number
    slot[COUNT], slot[IDS], slot[SIZE] = slot[COUNT] + weight, ids, slot[SIZE] + 1
    return slot[SIZE] == 1


@inline
def _list(places: U32, slot: I64, place: int) -> None:
    places[slot[START]] = place
    slot[START] += slot[START] > 0


@inline
def _slot_of_bytes(left: int, right: int) -> int:
    return (left & 0xFF) << 8 | right & 0xFF  # their ids are consecutive


@kernel
def lay_out(state: I64, ids: U32, data: U8, offsets: I64, weights: I64, starts: I64, pieces: int, size: int) -> int:
    """Writes pieces from their `starts` on, and counts their pairs. Takes and returns the number of slots in use."""
    cells, slots, taken = as_u32(state[k.CELLS]), as_i64(state[k.SLOTS]), as_u32(state[k.TAKEN])
    for piece in range(pieces):
        text, start, length = data + offsets[piece], starts[piece], offsets[piece + 1] - offsets[piece]
        for block in range(start >> k.BLOCK_SHIFT, ((start + length) >> k.BLOCK_SHIFT) + 1):
            as_i64(state[k.WEIGHTS])[block] = weights[piece]
        left = cells[start] = ids[text[0]]
        for i in range(1, length):
            right = cells[start + i] = ids[text[i]]
            size += _add(slots, _slot_of_bytes(left, right), left << 32 | right, weights[piece], taken + size)
            left = right
    return size


@kernel
def list_first_pairs(state: I64, size: int, taken: int) -> None:
    cells, slots, places = as_u32(state[k.CELLS]), as_i64(state[k.SLOTS]), as_u32(state[k.PLACES])
    _keep_pairs(state, taken, 0, 0)
    for place in range(size - 1):
        if cells[place] | cells[place + 1] != GAP:
            _list(places, slots + PAIR_WORDS * _slot_of_bytes(cells[place], cells[place + 1]), place)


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


@kernel
def merge(state: I64, left: int, right: int, new: int) -> None:
    """Replaces a pair by a new token, from the left, and counts the pairs that this makes and breaks."""
    cells, lengths, weights = as_u32(state[k.CELLS]), as_u32(state[k.LENGTHS]), as_i64(state[k.WEIGHTS])
    slots, taken, found = as_i64(state[k.SLOTS]), as_u32(state[k.TAKEN]), as_i64(state[k.FOUND])
    pair, places, length = _pair(state, left << 32 | right), as_u32(state[k.PLACES]), lengths[left]
    whole = lengths[new] = length + lengths[right]
    stop, used, size = pair[START] + pair[SIZE], 0, 0
    for i in range(pair[START], stop):
        place, later = places[i], places[min(i + _AHEAD, stop - 1)]
        prefetch(address_of(cells + (later - 1)))
        prefetch(address_of(cells + (later + whole)))
        prefetch(address_of(weights + (later >> k.BLOCK_SHIFT)))
        if cells[place] == left and cells[place + length] == right:
            end, weight = place + whole, weights[place >> k.BLOCK_SHIFT]
            cells[place + length] = GAP
            cells[place] = cells[end - 1] = new
            before, after = cells[place - 1], cells[end]
            if before != GAP:
                used += _add(slots, 2 * before, before << 32 | new, weight, taken + used)
                found[size], size = 2 * before << 32 | place - lengths[before], size + 1
            if after != GAP and (after != left or cells[end + length] != right):  # else that is merged next
                used += _add(slots, 2 * after + 1, new << 32 | after, weight, taken + used)
                found[size], size = 2 * after + 1 << 32 | place, size + 1
    for i in range(used):  # each new pair stands where an old one stood
        slot = slots + PAIR_WORDS * taken[i]
        before, after = slot[IDS] >> 32, slot[IDS] & GAP
        old = (right if before == new else before) << 32 | (left if after == new else after)
        _pair(state, old)[COUNT] -= slot[COUNT]
    pair[COUNT] = as_i64(state[k.PAIRS])[COUNT] = 0
    _keep_pairs(state, used, pair[START], pair[SIZE])
    for i in range(size):
        _list(places, slots + PAIR_WORDS * (found[i] >> 32), found[i] & GAP)
