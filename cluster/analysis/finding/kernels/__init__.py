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

from cluster.native.structs import I64, U8, U32, Struct, struct

TOOK_CHUNK, WANTS_HITS_TAKEN, TOO_REPETITIVE, WANTS_TABLE_ROOM = range(16, 20)  # statuses, besides the scanner's

# One of these follows each word. Neither is UTF-8. A query holds only the first, and no TEXT_END, so none matches
# across a break or a text's end.
SEPARATOR, BREAK = 0xFF, 0xFC

# Confirming a match costs its length, so long matches that overlap could take quadratic time. This many bytes may be
# compared to begin with, and this many more for each byte of words that is read.
FIRST_ALLOWANCE, ALLOWANCE_PER_BYTE = 1 << 33, 4096

TEXT_SHIFT = 36  # in a word's start, the number of its text lies above its place


@struct
class Hit(Struct):
    """A match."""

    query: int
    first_word: int  # its number among all that were scanned
    text: int  # its number within the call


@struct
class WordState(Struct):
    """The latest words of a text, and the matches that have been found in them."""

    joined: U8  # their bytes, each followed by a separator
    room: int  # bytes that it can hold
    starts: I64  # for each word and one more, its place in `joined`
    prefixes: I64  # the rolling hash before each, and after the last
    base: int  # of that hash
    held: int  # how many words there are
    kept: int  # and how many must stay when older ones go
    dropped: int  # how many have gone, less the stand-ins that were there at first
    searched: int  # how many of those held have been tested
    text: int  # the number of the current text within the call
    scratch: U32  # for normalising
    codes: I64  # scratch for hashes and numbers of words: a chunk of them, or five batches
    allowance: int  # bytes that may still be compared
    own_first: int  # the number of the first word that belongs to this task
    own_stop: int  # and of the one after its last
    wants_all: int  # whether a match that begins at another word is noted too
    hits: Hit
    found: int  # how many of those there are


@struct
class Wildcard(Struct):
    """A query that holds stars."""

    query: int
    pattern: U8  # its words, joined
    words: int
    anchor: U8  # some plain bytes of the pattern
    anchor_last: int  # the place of the last of those
    later: int  # how many words follow the anchor's


@struct
class IndexState(Struct):
    """An index of queries."""

    lengths: I64  # for each length that a whole phrase has, rising: that, and minus the base to that power
    length_count: int
    window: int  # the K of --overlap, or 0 if no query is a window
    window_power: int
    sample: int  # the length of a sample, or 0
    sample_power: int
    filter: I64
    filter_shift: int  # turns a hash into one of its words
    slots: U32  # some of a query's hash, and below that 1 plus its number; or 0
    slot_count: int
    number_mask: int
    spelling: U8  # all the phrases' words, joined
    spans: I64  # for each query, its size in `spelling`, and its place there in the high half
    originals: U32  # for each query, the first that has the same words; only that one is ever matched
    queries: int  # how many have been added
    run: int  # words so far in the phrase that is being added
    wildcards: Wildcard
    wildcard_count: int


@struct
class Neighbourhood(Struct):
    """How far the collocates of one query have been listed."""

    length: int  # its words
    window_end: int  # the number of the word after its last window
    match_end: int  # and after its last match
    matches: int


@struct
class NearState(Struct):
    """The counting of collocates."""

    span: int  # words on each side of a match
    group_numbers: U32  # each group's number in the hash table
    queries: Neighbourhood
    edges: U32  # the start and end of each joined word that is listed to be counted
    groups: U32
    listed: int


@struct
class QuerySums(Struct):
    """A query's sums since it last changed group."""

    query: int
    group: int
    count: int
    documents: int
    last_document: int
