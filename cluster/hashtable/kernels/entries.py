"""Makes, reads and finds the entries of a hash table."""

from cluster.hashtable.kernels import ENTRY_WORDS, GROUP_SHIFT, LONG, SALTS, SHORT_KEY, SLACK, NameSet
from cluster.native import language as op
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u8, constant, inline

AHEAD = 256  # words of entries to prefetch, when going through them in order

_PAGE = 4096  # no processor has smaller ones
_SALT_A, _SALT_B = map(op.signed, SALTS)
_SPREAD = 0x2D35FF8DCC6C78A5  # any odd number
_LONG_MARK = op.signed(LONG << 56)

# For each size: masks for a key's words, and its last byte. The last size stands for all that are too long.
_shapes = constant(
    I64,
    [
        [*(op.signed((1 << 8 * size) - 1 >> shift & (1 << 64) - 1) for shift in (0, 64, 128)), size + 1 << 56]
        for size in range(SHORT_KEY + 1)
    ]
    + [[0, 0, 0, _LONG_MARK]],
)


@inline
def can_overread(text: U8) -> bool:
    """Whether SLACK bytes can be read, however short the string: they share a page with the byte before them."""
    return op.below((address_of(text) & (_PAGE - 1)) - 1, _PAGE - SLACK)


@inline
def copy_key(target: U8, source: U8, size: int) -> None:
    """Copies a key. Both sides must have SLACK bytes, however short it is."""
    if size <= SLACK:
        op.copy_four_words(target, source)
    else:
        op.copy_bytes(target, source, size)


@inline
def with_slack(key: U8, size: int, scratch: U8) -> U8:
    """Returns the key, or a copy if SLACK bytes of it might not be readable."""
    if can_overread(key) or size > SLACK:
        return key
    op.copy_bytes(scratch, key, size)
    return scratch


@inline
def short_words(key: U8, size: int, short: int) -> tuple[int, int, int]:
    """Makes a short key's words, with no branch. A longer key gets words that no entry has, the last negative."""
    shape = _shapes() + 4 * op.select(size > short, SHORT_KEY + 1, size)
    return op.load_word(key) & shape[0], op.load_word(key + 8) & shape[1], op.load_word(key + 16) & shape[2] | shape[3]


@inline
def _step(state: int, block: U8) -> int:
    return op.mix(op.load_word(block) ^ _SALT_A, op.load_word(block + 8) ^ _SALT_B ^ state)


@inline
def words_for(key: U8, size: int, short: int, group: int) -> tuple[int, int, int]:
    """Returns the three words that stand for a key in its entry."""
    if size <= short:
        a, b, c = short_words(key, size, short)
        return a, b, c | group << GROUP_SHIFT
    state, place = _step(size, key), 16
    while place < size - 16:
        state, place = _step(state, key + place), place + 16
    return _step(state, key + (size - 16)), size, _LONG_MARK | group << GROUP_SHIFT


@inline
def hash_words(a: int, b: int, c: int) -> int:
    return op.mix(a ^ _SALT_A, b ^ _SALT_B ^ c * _SPREAD)


@inline
def hash_of(entry: I64) -> int:
    return hash_words(entry[1], entry[2], entry[3])


@inline
def key_of(entry: I64) -> tuple[U8, int]:
    long = entry[3] < 0
    return as_u8(entry + op.select(long, ENTRY_WORDS, 1)), op.select(long, entry[2], (entry[3] >> 56) - 1)


@inline
def group_of(entry: I64) -> int:
    """Returns the group's number, for an entry that has one."""
    return entry[3] >> GROUP_SHIFT & 0xFFFFFFFF


@inline
def group_name(names: NameSet, entry: I64) -> tuple[U8, int]:
    return key_of(names.entries + group_of(entry))


@inline
def entry_at(items: I64, place: int) -> I64:
    return as_i64(items[2 * place + 1])


@inline
def fetch_entry(items: I64, place: int) -> None:
    """Prefetches an entry, which may lie across two cache lines."""
    op.prefetch(items[2 * place + 1])
    op.prefetch(items[2 * place + 1] + 31)


@inline
def words_in(entry: I64) -> int:
    return ENTRY_WORDS + ((entry[2] & entry[3] >> 63) + 7 >> 3)


@inline
def write_entry(entry: I64, count: int, a: int, b: int, c: int, key: U8) -> int:
    """Returns the words that it takes."""
    entry[0], entry[1], entry[2], entry[3] = count, a, b, c
    if c >= 0:
        return ENTRY_WORDS
    copy_key(as_u8(entry + ENTRY_WORDS), key, b)
    return ENTRY_WORDS + (b + 7 >> 3)


@inline
def difference(entry: I64, a: int, b: int, c: int) -> int:
    return entry[1] ^ a | entry[2] ^ b | entry[3] ^ c


@inline
def find_slot(entries: I64, index: U32, mask: int, slot: int, a: int, b: int, c: int, key: U8) -> int:
    """Returns the first slot from `slot` on that holds the key's place, or holds 0, the empty entry's place."""
    while True:
        entry = entries + index[slot]
        differs = difference(entry, a, b, c)
        if c < 0 and not differs:
            differs = op.compare_bytes(as_u8(entry + ENTRY_WORDS), key, b)
        if not op.select(index[slot] == 0, 0, differs):  # one branch for both, as nothing predicts which it will be
            return slot
        slot = (slot + 1) & mask


@inline
def fill_index(entries: I64, end: int, index: U32, mask: int, extra: int) -> None:
    """Indexes entries whose keys all differ, and which have so many extra words."""
    for slot in range(mask + 1):
        index[slot] = 0
    place = ENTRY_WORDS
    while place < end:
        op.prefetch(entries + (place + AHEAD))
        slot = hash_of(entries + place) & mask
        while index[slot]:
            slot = (slot + 1) & mask
        index[slot] = place
        place += words_in(entries + place) + extra
