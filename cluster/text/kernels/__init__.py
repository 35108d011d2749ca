"""The compiled part of counting. Here is only what it shares with its callers; see `cluster.native`.

Text goes through it a chunk at a time, each stage being one tight loop over data that is still in the cache:

    scan.py       copy a chunk that ends at a safe cut (cuts.py), and find where its tokens start and end
    windows.py    for phrases, bags and groups, join the tokens into keys
    front.py      count the common keys as they stand, in a table that fits the cache
    parts.py      set the others aside by hash, and sum each part whenever it has doubled
    export.py     when the parts are full, or at the end, write keys out, in NFC and lower case (normalise.py)

Kernels keep their state in arrays of 64-bit integers, whose fields are named below.
"""

# What a token is. MATCHES are those of a pattern, which Python has found and parted with HOLE bytes.
WORDS, ALNUM, LETTERS, WHITESPACE, LINES, MATCHES, CHARS = range(7)

# What ends a run of tokens. The scanner gives each break as a token of one byte.
NO_BREAKS, TEXT_BREAKS, LINE_BREAKS = range(3)

# Bytes that UTF-8 never uses. The first is the HOLE of cluster.text.sink.
HOLE, TEXT_END, FILLER = 0xFF, 0xFE, 0xFD

# How a token becomes a key: by `str.lower`, by the default rule's NFC and replacements, by both or by neither.
LOWER, COMPOSE = 1, 2
GROWTH = 3  # times its bytes, at most
SCRATCH = 8  # 32-bit items that it takes for each byte, at most

CODES = 0x110000  # in Unicode
CHAR_CLASSES = ("other", "upper", "lower", "digit", "punctuation", "space")

# Why a kernel has returned.
DONE, WANTS_BUFFER, WANTS_ROOM, TOO_LONG = range(4)

CHUNK = 8192  # bytes scanned at a time, and on to the next safe cut
STRETCH = 256  # bytes tested at a time for any beyond ASCII: block by block, mixed text would be mispredicted
BATCH = 512  # keys looked up at a time
PADDING = 384  # bytes after a buffer's content that whole-block loads and stores may touch

# A scanner.
(
    MODE,
    FORM,  # LOWER and COMPOSE
    BREAKS,
    LONGEST,  # bytes in a token
    CONTEXT,  # bytes that may decide a cut
    DATA,  # the texts to scan, as in TextSink.add_texts
    OFFSETS,
    TEXTS,
    ENDING,  # the byte put after each: TEXT_END, or FILLER if the text goes on in the next call
    TEXT,  # where the current chunk starts
    PLACE,
    NEXT_TEXT,  # and the next one
    NEXT_PLACE,
    CAPACITY,  # of the buffers, in bytes of text
    SIZE,  # of the chunk
    RAW,  # the chunk
    KINDS,  # for each byte beyond ASCII, its character's kind
    MIXED,  # whether so many blocks have such bytes that none is worth testing for them
    FOLDED,  # the chunk with ASCII in lower case, if FORM asks for that
    EDGES,  # each token's start and end
    TOKENS,
    TAKEN,  # how many of them have been counted
    SCANNER_FIELDS,
) = range(23)

BYTE_TOTALS = 8 * 256  # words of scratch for counting characters

# A record is a head, with a count in its upper half and a key's size in its lower, and then the key in whole words.
# A short key is one that fits in three, and is filled up to them with zeros.
RECORD_WORDS, SHORT_KEY = 4, 24
ONE, SIZE_BITS = 1 << 32, (1 << 32) - 1
MOST_COUNTED = (1 << 31) - 2 * BATCH  # keys between flushes, so that no count outgrows its half
# A key's word that equals one of these makes its hash zero. No text does: none holds the byte FF.
SALTS = 0x9E3779FFB94A7C15, 0xD6E8FEB8665FFF93

# A table.
(
    FRONT,  # a record for each slot
    FRONT_SHIFT,  # turns a hash into a slot
    PART_SHIFT,  # and a slot into a part
    PARTS,  # PART_FIELDS for each
    PART_COUNT,
    SHARE,  # words that a part may fill
    ROOM,  # bytes more that it has for one batch; the buffers for joining keys have as many
    WANTED_ROOM,
    FULL,
    COUNTED,  # keys, with repeats
    LONGEST_KEY,
    INDEX,  # scratch for summing a part
    WORK,  # WORK_WORDS of scratch
    TABLE_FIELDS,
) = range(14)
WORK_WORDS = (RECORD_WORDS + 3) * BATCH

# A part: the address of its records, of which the first is empty; and in words from there, the end of those that are
# summed, the end of all, and how far that may get before they are summed again.
RECORDS, SUMMED, END, LIMIT, PART_FIELDS = range(5)
LEAST_LIMIT = 4096

# How tokens are joined into keys.
(
    WINDOW,
    BAG,
    GROUP,  # the address of the current text's group, in a list of 32-bit numbers; or 0
    RUN,  # tokens since the last break
    AHEAD,  # how many more tokens to take when looking ahead; otherwise -1
    JOINED,  # the words of the open window, and then the batch's, each followed by a separator
    CARRIED,  # bytes of the former
    STARTS,  # of all those words
    ORDERS,  # scratch for sorting a bag
    SPANS,  # each key's start and end
    OWNERS,  # and how many texts of the batch have ended before it, and its first word
    KEYS,  # where they differ from the joined text
    WINDOW_FIELDS,
) = range(13)
GROUP_BYTES = 4  # before the text of a key, if there are groups

# A column of strings being written, in Arrow's layout.
COLUMN_OFFSETS, COLUMN_DATA, ROWS, MOST_ROWS, MOST_BYTES, WANTED_BYTES, COLUMN_FIELDS = range(7)
