"""Finds the commonest pair of tokens, and merges it."""

from cluster.analysis.training import kernels as k
from cluster.analysis.training.kernels import COUNT, GAP, IDS, PAIR_WORDS, SIZE, START
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u32, inline, kernel, prefetch, routine

_AHEAD = 16  # places to prefetch


@inline
def _precedes(pair: I64, other: I64) -> bool:
    return pair[COUNT] > other[COUNT] or (pair[COUNT] == other[COUNT] and pair[IDS] < other[IDS])


@inline
def _swap(pair: I64, other: I64) -> None:
    for word in range(PAIR_WORDS):
        pair[word], other[word] = other[word], pair[word]


@inline
def _in_heap(state: I64, node: int) -> I64:
    return as_i64(state[k.HEAP]) + PAIR_WORDS * node


@inline
def _slot(state: I64, number: int) -> I64:
    return as_i64(state[k.SLOTS]) + PAIR_WORDS * number


@inline
def _push(state: I64, pair: I64) -> None:
    node = state[k.HEAP_SIZE]
    state[k.HEAP_SIZE] += 1
    for word in range(PAIR_WORDS):
        _in_heap(state, node)[word] = pair[word]
    while node and _precedes(_in_heap(state, node), _in_heap(state, (node - 1) >> 1)):
        _swap(_in_heap(state, node), _in_heap(state, (node - 1) >> 1))
        node = (node - 1) >> 1


@inline
def _sink_top(state: I64) -> bool:
    """Moves the heap's top down to its place, and returns whether it has moved."""
    node = 0
    while 2 * node + 1 < state[k.HEAP_SIZE]:
        child = 2 * node + 1
        if child + 1 < state[k.HEAP_SIZE] and _precedes(_in_heap(state, child + 1), _in_heap(state, child)):
            child += 1
        if not _precedes(_in_heap(state, child), _in_heap(state, node)):
            break
        _swap(_in_heap(state, child), _in_heap(state, node))
        node = child
    return node > 0


@inline
def _add(state: I64, number: int, left: int, right: int, place: int) -> int:
    """Adds an occurrence to a slot, and returns it as FOUND has it."""
    pair = _slot(state, number)
    as_u32(state[k.TAKEN])[state[k.TAKEN_SIZE]] = number
    state[k.TAKEN_SIZE] += pair[SIZE] == 0
    pair[COUNT] += as_i64(state[k.WEIGHTS])[place >> k.BLOCK_SHIFT]
    pair[IDS], pair[SIZE] = left << 32 | right, pair[SIZE] + 1
    return number << 32 | place


@routine
def _queue_slots(state: I64) -> None:
    """Empties the slots into the heap. Each is left with the START of its list, or 0 if its pair is too rare."""
    for taken in range(state[k.TAKEN_SIZE]):
        pair = _slot(state, as_u32(state[k.TAKEN])[taken])
        pair[START] = 0
        if pair[COUNT] >= state[k.FLOOR]:
            pair[START] = state[k.LISTED] + 1
            state[k.LISTED] += pair[SIZE]
            _push(state, pair)
        pair[COUNT] = pair[SIZE] = 0
    state[k.TAKEN_SIZE] = 0


@inline
def _list(state: I64, number: int, place: int) -> None:
    pair = _slot(state, number)
    as_u32(state[k.PLACES])[pair[START]] = place
    pair[START] += pair[START] > 0


@inline
def _slot_of_bytes(left: int, right: int) -> int:
    return (left & 0xFF) << 8 | right & 0xFF  # their ids are consecutive


@inline
def _holds(cells: U32, place: int, left: int, right: int, length: int) -> bool:
    return cells[place] == left and cells[place + length] == right


@kernel
def lay_out(state: I64, ids: U32, data: U8, offsets: I64, weights: I64, starts: I64, pieces: int) -> None:
    """Writes pieces from their `starts` on, and counts their pairs. `ids` has each byte's."""
    cells = as_u32(state[k.CELLS])
    for piece in range(pieces):
        for i in range(offsets[piece + 1] - offsets[piece]):
            place = starts[piece] + i
            cells[place] = ids[data[offsets[piece] + i]]
            as_i64(state[k.WEIGHTS])[place >> k.BLOCK_SHIFT] = weights[piece]
            if i:
                _add(state, _slot_of_bytes(cells[place - 1], cells[place]), cells[place - 1], cells[place], place)


@kernel
def list_first_pairs(state: I64, size: int) -> None:
    cells = as_u32(state[k.CELLS])
    _queue_slots(state)
    for place in range(size - 1):
        if cells[place] != GAP and cells[place + 1] != GAP:
            _list(state, _slot_of_bytes(cells[place], cells[place + 1]), place)


@kernel
def commonest_pair(state: I64) -> int:
    """Brings that pair to the heap's top, with only the places that still hold it. Returns its IDS, or NO_PAIR."""
    cells, weights, top = as_u32(state[k.CELLS]), as_i64(state[k.WEIGHTS]), _in_heap(state, 0)
    while top[COUNT]:
        left, right, places = top[IDS] >> 32, top[IDS] & GAP, as_u32(state[k.PLACES]) + top[START]
        length, count, kept = as_u32(state[k.LENGTHS])[left], 0, 0
        for i in range(top[SIZE]):
            prefetch(address_of(cells + places[min(i + _AHEAD, top[SIZE] - 1)]))
            if _holds(cells, places[i], left, right, length):
                count += weights[places[i] >> k.BLOCK_SHIFT]
                places[kept], kept = places[i], kept + 1
        top[COUNT], top[SIZE] = count, kept
        if not _sink_top(state) and count:
            return top[IDS]
    return k.NO_PAIR


@kernel
def merge(state: I64, new: int) -> None:
    """Replaces the pair at the heap's top by a new token, from the left, and queues the pairs that this makes."""
    cells, lengths, top = as_u32(state[k.CELLS]), as_u32(state[k.LENGTHS]), _in_heap(state, 0)
    left, right, places = top[IDS] >> 32, top[IDS] & GAP, as_u32(state[k.PLACES]) + top[START]
    length, found, size = lengths[left], as_i64(state[k.FOUND]), 0
    lengths[new] = length + lengths[right]
    for i in range(top[SIZE]):
        prefetch(address_of(cells + places[min(i + _AHEAD, top[SIZE] - 1)]))
        place, end = places[i], places[i] + lengths[new]
        if _holds(cells, place, left, right, length):  # unless it overlapped the last one
            cells[place + length] = GAP
            cells[place] = cells[end - 1] = new
            before, after = cells[place - 1], cells[end]
            if before != GAP:
                found[size], size = _add(state, 2 * before, before, new, place - lengths[before]), size + 1
            if after != GAP and not _holds(cells, end, left, right, length):  # which is merged next
                found[size], size = _add(state, 2 * after + 1, new, after, place), size + 1
    top[COUNT] = 0
    _sink_top(state)
    _queue_slots(state)
    for i in range(size):
        _list(state, found[i] >> 32, found[i] & GAP)
