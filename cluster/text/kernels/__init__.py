"""The compiled part of counting. Here is only what it shares with its callers; see `cluster.native`.

Text goes through it a chunk at a time, each stage being one tight loop over data that is still in the cache:

    dfa.py        for a pattern, first take out all but its matches; for pieces, first mark their ends
    scan.py       copy a chunk that ends at a safe cut (cuts.py), and find where its tokens start and end
    languages.py  with --language, end elided words at their apostrophes, or keep I from being lowered as ASCII
    segment.py    cut the runs of scripts without spaces into words, by ICU's dictionaries
    buckets.py    for a pruned count, drop the tokens of the windows that can't be printed
    sentences.py  if windows stop at sentences' ends, find those
    windows.py    for phrases, bags and groups, join the tokens into keys
    front.py      count the common keys as they stand, in the front cache, a table that fits the processor's
    export.py     when the table behind it is full, or at the end, write keys out as normalise.py makes them

Kernels keep their state in arrays of 64-bit integers, whose fields are named below.
"""

# What a token is. MATCHES are those of a pattern, which have been found and separated with HOLE bytes.
WORDS, ALNUM, LETTERS, WHITESPACE, LINES, MATCHES, CHARS = range(7)

# What ends a run of tokens. The scanner gives a text's end as a token of one byte, and marks what follows a line's.
NO_BREAKS, TEXT_BREAKS, LINE_BREAKS = range(3)

# Bytes that UTF-8 never uses. The first is the HOLE of cluster.text.sink.
HOLE, TEXT_END, FILLER = 0xFF, 0xFE, 0xFD

# How a token becomes a key: by `str.lower`, by the default rule's NFC and replacements, by both or by neither.
# With both, DOTLESS lowers I to ı. The scanner then writes I as HIDDEN_I, a first byte that UTF-8 never uses.
LOWER, COMPOSE, DOTLESS = 1, 2, 4
HIDDEN_I = 0xC1
GROWTH = 3  # times its bytes, at most
SCRATCH = 8  # 32-bit items that it takes for each byte, at most

CODES = 0x110000  # in Unicode
CHAR_CLASSES = ("other", "upper", "lower", "digit", "punctuation", "space")

# Why a kernel has returned.
DONE, WANTS_BUFFER, WANTS_ROOM, WANTS_SEGMENTER, TOO_LONG, RUN_TOO_LONG = range(6)

CHUNK = 8192  # bytes scanned at a time, and on to the next safe cut
STRETCH = 256  # bytes tested at a time for any beyond ASCII: block by block, mixed text would be mispredicted
BATCH = 512  # keys looked up at a time
PADDING = 384  # bytes after a buffer's content that whole-block loads and stores may touch

# A scanner.
(
    MODE,
    FORM,  # LOWER, COMPOSE and DOTLESS
    ELIDED,  # 0, or the address of the language's elided words: each one's bytes as a number, and then 0
    BREAKS,
    WITHIN_SENTENCES,  # with LINE_BREAKS, whether a sentence's end stands for a line's
    WITHIN_LINES,  # and whether a line's own end then counts too
    LONGEST,  # bytes in a token
    CONTEXT,  # bytes that may decide a cut
    SEGMENTER,  # this thread's, or 0 until a text has needed one
    DATA,  # the texts to scan, as in TextSink.add_texts
    OFFSETS,
    TEXTS,
    ENDING,  # the byte put after each: TEXT_END, or FILLER if the text goes on in the next call
    TEXT,  # where the current chunk starts
    PLACE,
    NEXT_TEXT,  # and the next one
    NEXT_PLACE,
    LINE_STATE,  # before the chunk: 1 if the last byte was CR, plus 2 if the line has only blanks so far
    NEXT_LINE_STATE,
    CAPACITY,  # of the buffers, in bytes of text
    SIZE,  # of the chunk
    RAW,  # the chunk
    KINDS,  # for each byte beyond ASCII, its character's kind
    MIXED,  # whether so many blocks have such bytes that none is worth testing for them
    FOLDED,  # the chunk with ASCII in lower case, if FORM asks for that
    MASKS,  # two words for each block, with a bit for each byte: whether a token starts there, and whether it is in one
    NEW_LINES,  # with LINE_BREAKS, a bit for each byte: whether a line has ended between the last token and it
    EDGES,  # each token's start and end
    TOKENS,
    TAKEN,  # how many of them have been counted
    SCANNED,  # whether the chunk has been scanned, and is still being counted
    SCANNER_FIELDS,
) = range(32)

# A segmenter: ICU's word iterator, and a cache of the runs that it has cut.
(
    ITERATOR,
    SET_TEXT,  # the address of ubrk_setText
    NEXT_BREAK,  # and of ubrk_next
    ICU_ERROR,
    UTF16,  # the run that is being cut
    UTF8_PLACES,  # for each of its units, where that starts in the run's bytes
    CACHE,  # for each run: its size, its bytes, and a bit for each byte, set where a word starts
    CACHE_USED,  # in 64-bit words
    CACHE_INDEX,  # slots of 32 bits: some of a run's hash, and below that its place in the cache; or 0
    SEGMENTER_FIELDS,
) = range(10)
LONGEST_RUN = 1 << 20  # bytes; ICU takes about ten times as much memory
CACHE_WORDS = 1 << 21
CACHE_SLOTS = CACHE_WORDS // 2  # never all taken, as a run has three words or more

BYTE_TOTALS = 8 * 256  # words of scratch for counting characters

# A front cache: its entries, a shift that turns a hash into one of their slots, scratch, and all the keys counted.
SLOTS, SHIFT, WORK, COUNTED, FRONT_FIELDS = range(5)
WORK_WORDS = 5 * BATCH

# How tokens are joined into keys.
(
    WINDOW,
    BAG,
    GAP,  # bytes between a key's tokens: 1, or 0 for characters
    GROUP,  # the address of the current text's group, in a list of 32-bit numbers; 0 without groups
    RUN,  # tokens since the last break
    AHEAD,  # how many more tokens to take when looking ahead; otherwise -1
    JOINED,  # the words of the open window, and then the batch's, each followed by a separator
    CARRIED,  # bytes of the former
    STARTS,  # of all those words
    ORDERS,  # scratch for sorting a bag
    SPANS,  # each key's start and end
    GROUPS,  # and its group
    FIRST_WORDS,  # and which of the starts is its own
    BAGS,  # their keys
    COUNT_BATCH,  # with --documents, the address of the kernel that counts each batch of tokens instead; or 0
    BATCH_STATE,  # and of its state
    WINDOW_FIELDS,
) = range(17)

# Buckets of windows.
(
    BUCKETS,  # while FILLING, a 16-bit count for each; afterwards a bit for each, set if its windows are counted
    FILLING,
    LEAST,  # while FILLING, a window is counted if its buckets hold this many
    SKIPPED,  # chunks of text that are passed over after each one that is scanned, for a sample
    TO_SKIP,  # and how many of those are left
    BUCKET_SHIFT,  # turns a hash into a bucket
    PROBES,  # buckets for each window
    BASE,  # of the rolling hash; 1 for bags, which makes it blind to order
    POWER,  # minus the base to the power of the window's length
    PREFIXES,  # the rolling hash at each token of the last window, and then of the batch
    HASHES,  # of the batch's tokens, and then of its windows
    LISTED,  # scratch for numbers of tokens
    TOKEN_RUN,  # tokens since the last break
    CLEAN_RUN,  # and since the last stop word
    LACKING_RUN,  # and since the last that holds the required part
    STOP_WORDS,  # the address of a set of names, or 0
    REQUIRED_PART,  # the address of an automaton that must match within some token of a window, or 0
    GROUPED,
    SEED,  # the address of the current text's seed, in a list of them
    WINDOWS,  # how many there have been
    WORD,  # room for a normalised token
    WORD_SCRATCH,
    REMEMBERED,  # slots of entries, whose count is the hash of their token
    BUCKET_FIELDS,
) = range(24)
REMEMBERED_BITS = 12  # in the number of such a slot
FULL_BUCKET = 0xFFFF  # stands for any larger number too
CACHED_SHIFT = 64 - 21  # so few buckets need no prefetching

# A pattern's automaton: the tables of `cluster.text.dfa.building.Dfa`, and how to search with them.
# MATCH_SPANS is 0, or where the addresses of the next match's start and end go. A text's end gets an empty span.
CLASSES, MOVES, BEGINS, WITHIN, REQUIRED, LOOKS_BEHIND, WITH_LINE_ENDS, STEPS_LEFT, MATCH_SPANS, DFA_FIELDS = range(10)
EDGE = 0  # the class of what no set holds: line ends, holes, and what lies beyond the text

# An automaton that splits a whole text into pieces: where each piece starts, and what lies before a character.
FIRST_ROW = 2 * 256
NO_MATCH, MATCH_MAY_GROW, PIECE_ENDS = range(3)

# A column of strings being written, in Arrow's layout.
COLUMN_OFFSETS, COLUMN_DATA, ROWS, MOST_ROWS, MOST_BYTES, WANTED_BYTES, COLUMN_FIELDS = range(7)
