"""Numbers strings in a plain hash set, for those that must be known at once: groups' names and stop words."""

from cluster.hashtable import kernels as k
from cluster.hashtable.kernels import NameSet
from cluster.hashtable.kernels.entries import find_slot, hash_words, with_slack, words_for, write_entry
from cluster.native.language import U8, as_u32, inline, prefetch, routine


@inline
def _look_up(names: NameSet, name: U8, size: int, add: bool) -> int:
    name = with_slack(name, size, names.scratch)
    entries, index, mask = names.entries, names.index, names.mask
    a, b, c = words_for(name, size, k.SHORT_KEY, 0)
    slot = find_slot(entries, index, mask, hash_words(a, b, c) & mask, a, b, c, name)
    if add and not index[slot]:
        index[slot] = names.end
        names.end += write_entry(entries + names.end, 0, a, b, c, name)
        names.count += 1
    return index[slot]


@inline
def fetch_name(names: NameSet, name: U8, size: int, entry: bool) -> None:
    """Prefetches the first slot of the index that a name may have, or the `entry` that the slot points to."""
    name = with_slack(name, size, names.scratch)
    a, b, c = words_for(name, size, k.SHORT_KEY, 0)
    slot = names.index + (hash_words(a, b, c) & names.mask)
    prefetch(as_u32(names.entries + (slot[0] + 1)) if entry else slot)


@inline
def number_of(names: NameSet, name: U8, size: int) -> int:
    """Adds the name if it is new."""
    return _look_up(names, name, size, True)


@routine
def holds(names: NameSet, name: U8, size: int) -> bool:
    return _look_up(names, name, size, False) != 0
