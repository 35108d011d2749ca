"""Numbers strings in a plain hash set, for those that must be known at once: groups' names and stop words."""

from cluster.hashtable import kernels as k
from cluster.hashtable.kernels.entries import find_slot, hash_words, with_slack, words_for, write_entry
from cluster.native.language import I64, U8, address_of, as_i64, as_u8, as_u32, inline, prefetch, routine


@inline
def _look_up(names: I64, name: U8, size: int, add: bool) -> int:
    name = with_slack(name, size, as_u8(address_of(names + k.NAMES_SCRATCH)))
    entries, index, mask = as_i64(names[k.ENTRIES]), as_u32(names[k.NAMES_INDEX]), names[k.NAMES_MASK]
    a, b, c = words_for(name, size, k.SHORT_KEY, 0)
    slot = find_slot(entries, index, mask, hash_words(a, b, c) & mask, a, b, c, name)
    if add and not index[slot]:
        index[slot] = names[k.END]
        names[k.END] += write_entry(entries + names[k.END], 0, a, b, c, name)
        names[k.NAME_COUNT] += 1
    return index[slot]


@inline
def fetch_name(names: I64, name: U8, size: int, entry: bool) -> None:
    """Prefetches the first slot of the index that a name may have, or the `entry` that the slot points to."""
    name = with_slack(name, size, as_u8(address_of(names + k.NAMES_SCRATCH)))
    a, b, c = words_for(name, size, k.SHORT_KEY, 0)
    slot = as_u32(names[k.NAMES_INDEX]) + (hash_words(a, b, c) & names[k.NAMES_MASK])
    prefetch(names[k.ENTRIES] + 8 * slot[0] + 8 if entry else address_of(slot))


@inline
def number_of(names: I64, name: U8, size: int) -> int:
    """Adds the name if it is new."""
    return _look_up(names, name, size, True)


@routine
def holds(names: I64, name: U8, size: int) -> bool:
    return _look_up(names, name, size, False) != 0
