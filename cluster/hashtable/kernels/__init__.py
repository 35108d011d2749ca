"""The layouts that these kernels share with their callers, and with the kernels of `text` and `ranking`.

An entry is four words: a count, and three that stand for a key.

    a short key     its bytes, filled up with zeros; the last byte is one more than their number
    a long key      its hash, its size, and a word whose last byte is LONG; its bytes follow, in whole words

Where keys have groups, the group's number takes the four bytes before the last, and fewer keys are short.

Extra words may follow each entry, and are summed as its count is. A map with --documents has one that is not: its
halves are the first and the last document that the key was seen in, and the count's upper half is how many there were.
"""

from cluster.native.structs import I64, U8, U32, Struct, struct

ENTRY_WORDS = 4
SHORT_KEY, SHORT_GROUPED_KEY = 23, 19
LONG, GROUP_SHIFT = 0x80, 24
SLACK = 32  # bytes after a key that may be read, or overwritten in a copy
# A key's word that equals one of these makes its hash zero. No text does: none holds the byte FF.
SALTS = 0x9E3779B9FF4A7C15, 0xD6E8FEB8665FFF93

AT_ONCE = 64  # entries summed together, so that their reads overlap
LEAST_LIMIT = 4096  # of a segment

# A list of entries has two words for each: one for its caller to sort by, and its address.
ITEM_WORDS = 2


@struct
class Segment(Struct):
    """A part of a table. Its ends are in words from its first entry, which is empty."""

    entries: I64
    summed: int  # the end of the entries that are summed
    end: int  # of all
    limit: int  # how far that may get before they are summed again


@struct
class TableState(Struct):
    segments: Segment
    segment_count: int
    short: int  # the size of the longest short key
    extra: int  # words after each entry
    seen_in: int  # whether they hold documents, and not sums
    most_words: int  # that a segment may fill
    room: int  # bytes more that it has, for what is added before anyone looks at `full`
    wanted_room: int
    full: int
    longest_key: int
    index: U32  # scratch for summing a segment
    work: I64  # scratch of 2 * AT_ONCE words


@struct
class NameSet(Struct):
    """A plain hash set. A name's number is its entry's place."""

    entries: I64  # the first is empty
    end: int  # of the entries, in words
    index: U32
    mask: int  # one less than the slots of the index
    count: int
    scratch: U8  # for a short key
