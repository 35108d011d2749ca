"""Finds the commonest pair of tokens, and merges it."""

from cluster.analysis.training import kernels as k
from cluster.analysis.training.kernels import GAP, HeapEntry, MergeState, TokenPair
from cluster.native.language import I64, U8, U32, address_of, inline, kernel, mix, prefetch, routine

_AHEAD = 16  # places to prefetch
_SCRAMBLER = 0x5AD3C1FF97E1B64D  # any large odd number


@inline
def _bucket(state: MergeState, ids: int) -> U32:
    return state.buckets + (mix(ids, _SCRAMBLER) & GAP) % state.bucket_count


@inline
def _pair(state: MergeState, ids: int) -> TokenPair:
    number = _bucket(state, ids)[0]
    while number and (state.pairs + number).ids != ids:
        number = (state.pairs + number).next
    return state.pairs + number


@inline
def _precedes(entry: HeapEntry, other: HeapEntry) -> bool:
    return entry.count > other.count or (entry.count == other.count and entry.ids < other.ids)


@inline
def _rises(heap: HeapEntry, node: int) -> bool:
    """Swaps a node's entry with its parent's if it precedes that, and returns whether it does."""
    entry, parent = heap + node, heap + (node >> 1)
    if not _precedes(entry, parent):
        return False
    entry.count, entry.ids, parent.count, parent.ids = parent.count, parent.ids, entry.count, entry.ids
    return True


@routine
def _keep_pairs(state: MergeState, taken: int, free: int, room: int) -> None:
    """Empties the slots. Each is left with the start of its list, or 0. Lists go in `room` places at `free` first."""
    for i in range(taken):
        slot = state.slots + state.taken[i]
        slot.start = 0
        if slot.count >= state.floor:
            if slot.size <= room:
                slot.start, free, room = free, free + slot.size, room - slot.size
            else:
                slot.start = state.listed + 1
                state.listed += slot.size
            node = state.kept = state.kept + 1
            bucket, pair, entry = _bucket(state, slot.ids), state.pairs + node, state.heap + node
            pair.start, pair.size, pair.next, bucket[0] = slot.start, slot.size, bucket[0], node
            pair.count, pair.ids = entry.count, entry.ids = slot.count, slot.ids
            while node > 1 and _rises(state.heap, node):
                node >>= 1
        slot.count = slot.size = 0


@inline
def _list(places: U32, slot: TokenPair, place: int) -> None:
    places[slot.start] = place
    slot.start += slot.start > 0


@inline
def _slot_of_bytes(slots: TokenPair, left: int, right: int) -> TokenPair:
    return slots + ((left & 0xFF) << 8 | right & 0xFF)  # their ids are consecutive


@kernel
def lay_out(state: MergeState, ids: U32, offsets: I64, data: U8, weights: I64, starts: I64, pieces: int) -> None:
    """Writes pieces from their `starts` on, and counts their pairs. `ids` has each byte's."""
    for piece in range(pieces):
        left, place = GAP, starts[piece]
        for i in range(offsets[piece], offsets[piece + 1]):
            right = state.cells[place] = ids[data[i]]
            weight = state.weights[place >> k.BLOCK_SHIFT] = weights[piece]
            if left != GAP:
                slot = _slot_of_bytes(state.slots, left, right)
                slot.count += weight
                slot.size += 1
                slot.ids = left << 32 | right
            left, place = right, place + 1


@kernel
def list_first_pairs(state: MergeState, size: int) -> None:
    cells = state.cells
    _keep_pairs(state, k.BYTE_PAIRS, 0, 0)
    for place in range(size - 1):
        if cells[place] | cells[place + 1] != GAP:
            _list(state.places, _slot_of_bytes(state.slots, cells[place], cells[place + 1]), place)


@kernel
def commonest_pair(state: MergeState) -> int:
    """Returns that pair's ids, or NO_PAIR. An entry with an outdated count sinks from the heap's top to its place."""
    heap, top = state.heap, state.heap + 1
    while top.count > _pair(state, top.ids).count:
        top.count, child = _pair(state, top.ids).count, 2
        while child <= state.kept:
            if child < state.kept and _precedes(heap + child + 1, heap + child):
                child += 1
            if not _rises(heap, child):
                break
            child *= 2
    return top.ids if top.count else k.NO_PAIR


@inline
def _replace(state: MergeState, pair: TokenPair, left: int, right: int, new: int) -> int:
    """Replaces a pair from the left, and returns how many occurrences of new pairs it has found."""
    cells, lengths, found = state.cells, state.lengths, state.found
    places, last, length, size = state.places + pair.start, pair.size - 1, lengths[left], 0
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
def merge(state: MergeState, left: int, right: int, new: int) -> None:
    """Replaces a pair by a new token, and counts the pairs that this makes and breaks."""
    slots, taken, found = state.slots, state.taken, state.found
    pair, weights, used = _pair(state, left << 32 | right), state.weights, 0
    size = _replace(state, pair, left, right, new)
    for i in range(size):
        taken[used] = found[i] >> 32
        slot = slots + taken[used]
        used += slot.size == 0
        slot.count += weights[(found[i] & GAP) >> k.BLOCK_SHIFT]
        slot.size += 1
    for i in range(used):  # each new pair stands where an old one stood
        slot, other = slots + taken[i], taken[i] >> 1
        if taken[i] & 1:
            slot.ids, old = new << 32 | other, right << 32 | other
        else:
            slot.ids, old = other << 32 | new, (right if other == new else other) << 32 | left
        _pair(state, old).count -= slot.count
    pair.count = state.pairs.count = 0
    _keep_pairs(state, used, pair.start, pair.size)
    for i in range(size):
        _list(state.places, slots + (found[i] >> 32), found[i] & GAP)
