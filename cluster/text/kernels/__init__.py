"""The compiled part of counting. Here is only what it shares with its callers; see `cluster.native`.

Text goes through it a chunk at a time, each stage being one tight loop over data that is still in the cache:

    scan.py       copy a chunk that ends at a safe cut (cuts.py), and find where its tokens start and end
    table.py      count each token as it stands, and give it an id
    count.py      for windows and groups, count tuples of ids in a second table
    export.py     when the tables are full, or at the end, spell keys out, in NFC and lower case (normalise.py)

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
BATCH = 512  # keys looked up at a time
PADDING = 192  # bytes after a buffer's content that whole-block loads and stores may touch
MOST_WORDS = 16  # in a window: their ids fill one block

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
    FOLDED,  # the chunk with ASCII in lower case, if FORM asks for that
    EDGES,  # each token's start and end
    TOKENS,
    SCANNER_FIELDS,
) = range(21)

# A table. Its arena holds the entries, one after another; its index is a hash table of their ids.
(
    INDEX,
    SHIFT,  # turns a hash into a place in the index
    FRONT,
    FRONT_MASK,
    ARENA,
    WORK,  # WORK_WORDS of scratch
    KEYS,
    USED,  # words of the arena
    MOST_KEYS,
    MOST_USED,
    WANTED_KEYS,  # what the next chunk may bring KEYS and USED to
    WANTED_USED,
    KEY_BYTES,  # of the keys too long for an entry's head
    LONGEST_KEY,
    TABLE_FIELDS,
) = range(15)
HEAD = 3  # words at the start of each entry. The arena opens with an empty one, so that no id is 0.
# A key's word that equals one of these makes its hash zero. No token does: none holds the byte FF.
SALTS = 0x9E3779B9FF4A7C15, 0xD6E8FEB8665FFF93
WORK_WORDS = 5 * BATCH
BYTE_TOTALS = 8 * 256  # words of scratch for counting characters

# A count of tuples: a group's id, if there are groups, and then the ids of a window's words.
(
    WINDOW,
    BAG,
    GROUPED,
    NAMES,  # of the texts' groups, padded
    NAME_OFFSETS,
    GROUP_IDS,  # for the chunk's texts
    LAST_GROUP,
    GROUP_RUNS,  # how often the group has changed
    IDS,  # MOST_WORDS of the latest tokens, and then the batch's
    RUN,  # tokens since the last break
    AHEAD,  # how many more tokens to take when looking ahead; otherwise -1
    TUPLES,  # the batch's
    SPANS,  # starts and ends of tuples or names
    TUPLE_FIELDS,
) = range(14)

# A column of strings being written, in Arrow's layout.
COLUMN_OFFSETS, COLUMN_DATA, ROWS, MOST_ROWS, MOST_BYTES, WANTED_BYTES, COLUMN_FIELDS = range(7)
