"""The layouts that these kernels share with their callers, and with the kernels of `text` and `ranking`.

An entry is four words: a count, and three that stand for a key.

    a short key     its bytes, filled up with zeros; the last byte is one more than their number
    a long key      its hash, its size, and a word whose last byte is LONG; its bytes follow, in whole words

Where keys have groups, the group's number takes the four bytes before the last, and fewer keys are short.

Extra words may follow each entry, and are summed as its count is. A map with --documents has one that is not: its
halves are the first and the last document that the key was SEEN_IN, and the count's upper half is how many there were.
"""

ENTRY_WORDS = 4
SHORT_KEY, SHORT_GROUPED_KEY = 23, 19
LONG, GROUP_SHIFT = 0x80, 24
SLACK = 32  # bytes after a key that may be read, or overwritten in a copy
# A key's word that equals one of these makes its hash zero. No text does: none holds the byte FF.
SALTS = 0x9E3779B9FF4A7C15, 0xD6E8FEB8665FFF93

# A table.
(
    SEGMENTS,  # SEGMENT_FIELDS for each
    SEGMENT_COUNT,
    SHORT,  # the size of the longest short key
    EXTRA,  # words after each entry
    SEEN_IN,  # whether they hold documents, and not sums
    MOST_WORDS,  # words that a segment may fill
    ROOM,  # bytes more that it has, for what is added before anyone looks at FULL
    WANTED_ROOM,
    FULL,
    LONGEST_KEY,
    INDEX,  # scratch for summing a segment
    WORK,  # WORK_WORDS of scratch
    TABLE_FIELDS,
) = range(13)
AT_ONCE = 64  # entries summed together, so that their reads overlap
WORK_WORDS = 2 * AT_ONCE

# A segment: the address of its entries, of which the first is empty; and in words from there, the end of those that
# are summed, the end of all, and how far that may get before they are summed again.
ENTRIES, SUMMED, END, LIMIT, SEGMENT_FIELDS = range(5)
LEAST_LIMIT = 4096

# A set of names: its entries and their end, as in a segment; an index of them, with its mask; and how many there are.
# A name's number is its entry's place. After these fields comes scratch for a short key.
NAMES_INDEX, NAMES_MASK, NAME_COUNT, NAMES_SCRATCH = range(END + 1, END + 5)
NAMES_FIELDS = NAMES_SCRATCH + 2 * SLACK // 8

# A list of entries has two words for each: one for its caller to sort by, and its address.
ITEM_WORDS = 2
