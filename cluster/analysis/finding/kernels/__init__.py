"""The compiled part of finding phrases. Here is only what it shares with its callers; see `cluster.native`.

A *query* is a run of words to look for: a phrase, or with --overlap one of its windows.

    words.py      normalise the scanner's tokens, join them end to end, and keep a rolling hash of them
    queries.py    index the queries by that hash; test the text against it, and compare each candidate's words
    wildcards.py  find the queries that hold stars, which have no hash
    collocates.py count the words near the matches
    results.py    sum the matches, and find where tokens lie in the text as it is spelled

Queries are matched from their last word backwards. A Bloom filter holds each query, and each of its endings that is as
long as some shorter query. So the lengths are tried in rising order, each only where the one before says to go on.

Windows are millions, and a read of so large a filter is slow. So it holds their *samples* instead, the runs of about
two thirds as many words, marked as endings. Every window holds several, and the text need only be tested at a few.
"""

TOOK_CHUNK, WANTS_HITS_TAKEN, TOO_REPETITIVE, WANTS_TABLE_ROOM = range(16, 20)  # statuses, besides the scanner's

# One of these follows each word. Neither is UTF-8. A query holds only the first, and no TEXT_END, so none matches
# across a break or a text's end.
SEPARATOR, BREAK = 0xFF, 0xFC

# Confirming a match costs its length, so long matches that overlap could take quadratic time. This many bytes may be
# compared to begin with, and this many more for each byte of words that is read.
FIRST_ALLOWANCE, ALLOWANCE_PER_BYTE = 1 << 33, 4096

# The latest words of a text.
(
    JOINED,  # their bytes, each followed by a separator
    ROOM,  # bytes that it can hold
    STARTS,  # for each word and one more, its place in JOINED; above TEXT_SHIFT, the number of its text
    PREFIXES,  # the rolling hash before each, and after the last
    BASE,  # of that hash
    HELD,  # how many words there are
    KEPT,  # and how many must stay when older ones go
    DROPPED,  # how many have gone, less the stand-ins that were there at first
    SEARCHED,  # how many of those held have been tested
    TEXT,  # the number of the current text within the call
    SCRATCH,  # for normalising
    CODES,  # scratch for hashes and numbers of words: a chunk of them, or four batches
    ALLOWANCE,  # bytes that may still be compared
    OWN_FIRST,  # the number of the first word that belongs to this task
    OWN_STOP,  # and of the one after its last
    WORDS_FIELDS,
) = range(16)
TEXT_SHIFT = 36

# An index of queries.
(
    LENGTHS,  # for each length that a whole phrase has, rising: that, and minus BASE to that power
    LENGTH_COUNT,
    WINDOW,  # the K of --overlap, or 0 if no query is a window
    WINDOW_POWER,
    SAMPLE,  # the length of a sample, or 0
    SAMPLE_POWER,
    FILTER,
    FILTER_SHIFT,  # turns a hash into one of its words
    SLOTS,  # of 32 bits: some of a query's hash, and below that 1 plus its number; or 0
    SLOT_COUNT,
    NUMBER_MASK,
    SPELLING,  # all the phrases' words, joined
    SPANS,  # for each query, its size in SPELLING, and its place there in the high half
    ORIGINALS,  # for each query, the first that has the same words; only that one is ever matched
    QUERIES,  # how many have been added
    RUN,  # words so far in the phrase that is being added
    WILDCARDS,  # the queries that hold stars
    WILDCARD_COUNT,
    INDEX_FIELDS,
) = range(19)

# A match: its query, the number of its first word among all that were scanned, and the number of its text.
QUERY, FIRST_WORD, HIT_TEXT, HIT_WORDS = range(4)

# After its QUERY, a wildcard has the address of its joined words, how many they are, and where its anchor lies.
PATTERN, PATTERN_WORDS, ANCHOR, ANCHOR_SIZE, WORDS_AFTER_ANCHOR, WILDCARD_WORDS = range(1, 7)

# The counting of collocates.
(
    SPAN,  # words on each side of a match
    GROUP_NUMBERS,  # each group's number in the hash table
    NEIGHBOURS,  # a row for each query; see below
    PLACE_EDGES,  # the start and end in JOINED of each word that is listed to be counted
    PLACE_GROUPS,
    LISTED,
    NEAR_FIELDS,
) = range(7)

# How many words a query has; the numbers of the words after its last window and its last match; and its matches so far.
LENGTH, WINDOW_END, MATCH_END, MATCHES, NEIGHBOUR_WORDS = range(5)

# A query's sums since it last changed group. A row that is handed over has the query in place of LAST_DOCUMENT.
GROUP, COUNT, DOCUMENTS, LAST_DOCUMENT, SUM_WORDS = range(5)
