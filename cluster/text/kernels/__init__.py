"""The compiled part of counting. Here is only what it shares with its callers; see `cluster.native`.

Text goes through it a chunk at a time, each stage being one tight loop over data that is still in the cache:

    dfa.py        for a pattern, first take out all but its matches; for pieces, first mark their ends
    scan.py       copy a chunk that ends at a safe cut (cuts.py), and find where its tokens start and end
    languages.py  with --language, end elided words at their apostrophes, or keep I from being lowered as ASCII
    segment.py    cut the runs of scripts without spaces into words, by ICU's dictionaries
    buckets.py    for a pruned count, drop the tokens of the windows that can't be printed
    sentences.py  if windows stop at sentences' ends, find those
    changes.py    for bags and --documents, normalise each token now
    windows.py    for phrases, bags, groups and documents, join the tokens into keys
    front.py      count the common keys as they stand, in the front cache, a table that fits the processor's
    export.py     when the table behind it is full, or at the end, write keys out as normalise.py makes them
"""

from cluster.hashtable.kernels import ENTRY_WORDS, NameSet
from cluster.native.structs import I64, U8, U16, U32, Struct, struct

# What a token is. MATCHES are those of a pattern, which have been found and separated with HOLE bytes.
WORDS, ALNUM, LETTERS, WHITESPACE, LINES, MATCHES, CHARS = range(7)

# What ends a run of tokens. The scanner gives a text's end as a token of one byte, and marks what follows a line's.
NO_BREAKS, TEXT_BREAKS, LINE_BREAKS = range(3)

# Bytes that UTF-8 never uses. The first is the HOLE of cluster.text.sink.
HOLE, TEXT_END, FILLER = 0xFF, 0xFE, 0xFD

# How a token becomes a key: by `str.lower`, by the default rule's NFC and replacements, by both or by neither.
# With both, DOTLESS lowers I to ı. The scanner then writes I as HIDDEN_I, a first byte that UTF-8 never uses.
# TIDY is for strings that are not counted: it applies NFC alone.
LOWER, COMPOSE, DOTLESS, TIDY = 1, 2, 4, 8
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

LONGEST_RUN = 1 << 20  # bytes that ICU may get at once; it takes about ten times as much memory
CACHE_WORDS = 1 << 21  # for the runs that it has cut
CACHE_SLOTS = CACHE_WORDS // 2  # never all taken, as a run has five words or more
PAIR_BITS, PAIR_FACTOR = 21, 0x13C6EF  # of the hash of two characters; the factor is any large odd number

BYTE_TOTALS = 8 * 256  # words of scratch for counting characters
WORK_WORDS = 5 * BATCH  # and for the front cache

# Tokens that are costly to normalise are remembered, the latest for each slot.
REMEMBERED_BITS = 12  # in the number of a slot
REMEMBERED_WORDS = 2 * ENTRY_WORDS  # of one that has a key: an entry whose count is the key's size, and then the key

FULL_BUCKET = 0xFFFF  # stands for any larger number too
CACHED_SHIFT = 64 - 21  # so few buckets need no prefetching

EDGE = 0  # in an automaton, the class of what no set holds: line ends, holes, and what lies beyond the text
# An automaton that splits a whole text into pieces: where each piece starts, and what lies before a character.
FIRST_ROW = 2 * 256
NO_MATCH, MATCH_MAY_GROW, PIECE_ENDS = range(3)


@struct
class SegmenterState(Struct):
    """ICU's word iterator, and a cache of the runs that it has cut."""

    iterator: int
    set_text: int  # the address of ubrk_setText
    next_break: int  # and of ubrk_next
    error: int  # and of ICU's error code
    units: U16  # the run that is being cut, in UTF-16
    places: U32  # for each unit, where it starts in the run's bytes
    pairs: U8  # a bit for each hash of two characters, set if a word of Chinese or Japanese holds them
    runs: NameSet  # each entry is followed by a bit for each byte, set where a word starts


@struct
class ScanState(Struct):
    mode: int
    form: int  # LOWER, COMPOSE and DOTLESS
    elided: I64  # 0, or the language's elided words: each one's bytes as a number, and then 0
    breaks: int
    within_sentences: int  # with LINE_BREAKS, whether a sentence's end stands for a line's
    within_lines: int  # and whether a line's own end then counts too
    longest: int  # bytes in a token
    context: int  # bytes that may decide a cut
    segmenter: SegmenterState  # this thread's, or 0 until a text has needed one
    data: U8  # the texts to scan, as in TextSink.add_texts
    offsets: I64
    texts: int
    ending: int  # the byte put after each: TEXT_END, or FILLER if the text goes on in the next call
    text: int  # where the current chunk starts
    place: int
    next_text: int  # and the next one
    next_place: int
    line_state: int  # before the chunk: 1 if the last byte was CR, plus 2 if the line has only blanks so far
    next_line_state: int
    capacity: int  # of the buffers, in bytes of text
    size: int  # of the chunk
    raw: U8  # the chunk
    kinds: U8  # for each byte beyond ASCII, its character's kind
    mixed: int  # whether so many blocks have such bytes that none is worth testing for them
    folded: U8  # the chunk with ASCII in lower case, if `form` asks for that
    masks: I64  # two words for each block, with a bit for each byte: whether a token starts there, and is in one
    new_lines: U8  # with LINE_BREAKS, a bit for each byte: whether a line has ended between the last token and it
    edges: U32  # each token's start and end
    tokens: int
    taken: int  # how many of them have been counted
    scanned: int  # whether the chunk has been scanned, and is still being counted
    word: U8  # room for any token once it is normalised
    scratch: U32  # and for normalising it


@struct
class FrontCache(Struct):
    slots: I64  # each holds an entry
    shift: int  # turns a hash into a slot
    work: I64
    counted: int  # keys since it was last emptied, with repeats


@struct
class DocumentState(Struct):
    """Says which document each text is in."""

    of_texts: U32  # each text's document
    groups: U32  # and its group; 0 without groups
    of_keys: U32  # scratch for the document of each key of a batch


@struct
class WindowState(Struct):
    """Says how tokens are joined into keys."""

    window: int
    bag: int
    gap: int  # bytes between a key's tokens: 1, or 0 for characters
    group: U32  # the current text's, in a list of them; 0 without groups. With documents, each text is its own
    run: int  # tokens since the last break
    ahead: int  # how many more tokens to take when looking ahead; otherwise -1
    joined: U8  # the words of the open window, and then the batch's, each followed by a separator
    carried: int  # bytes of the former
    starts: U32  # of all those words
    orders: I64  # scratch for sorting a bag
    spans: U32  # each key's start and end
    groups: U32  # and its group
    first_words: U32  # and which of the starts is its own
    keys: U8  # the text that the spans refer to: `joined`, or else the sorted bags
    documents: DocumentState  # 0 without --documents
    remembered: I64  # slots of normalised tokens; 0 if keys are normalised only after they are counted
    lone: U32  # for a token that is counted by itself: its two edges, and whether it is on a new line


@struct
class DfaState(Struct):
    """The tables of a `cluster.text.dfa.building.Dfa`, and how to search with them."""

    classes: U8
    moves: U32
    begins: U8
    within: U8
    required: int  # a byte that every match holds, or -1
    looks_behind: int
    with_line_ends: int
    steps_left: int
    match_spans: I64  # 0, or where the addresses of the next match's start and end go; a text's end gets an empty span


@struct
class BucketState(Struct):
    table: U8  # while filling, a 16-bit count for each bucket; afterwards a bit, set if its windows are counted
    filling: int
    least: int  # while filling, a window is counted if its buckets hold this many
    skipped: int  # chunks of text that are passed over after each one that is scanned, for a sample
    to_skip: int  # and how many of those are left
    shift: int  # turns a hash into a bucket
    probes: int  # buckets for each window
    base: int  # of the rolling hash; 1 for bags, which makes it blind to order
    power: int  # minus the base to the power of the window's length
    prefixes: I64  # the rolling hash at each token of the last window, and then of the batch
    hashes: I64  # of the batch's tokens, and then of its windows
    listed: U32  # scratch for numbers of tokens
    token_run: int  # tokens since the last break
    clean_run: int  # and since the last stop word
    lacking_run: int  # and since the last that holds the required part
    stop_words: NameSet  # or 0
    required_part: DfaState  # an automaton that must match within some token of a window, or 0
    grouped: int
    seed: I64  # the current text's, in a list of them
    windows: int  # how many there have been
    remembered: I64  # slots of entries, whose count is the hash of their token


@struct
class StringColumn(Struct):
    """A column of strings that is being written, in Arrow's layout."""

    offsets: I64
    data: U8
    rows: int
    most_rows: int
    most_bytes: int
    wanted_bytes: int  # of what a kernel last tried to add
