"""The layouts that the kernels of `--documents` share with their caller."""

from cluster.hashtable.kernels import ENTRY_WORDS

REMEMBERED_BITS = 12  # in the number of a slot for a normalised token
REMEMBERED_WORDS = 2 * ENTRY_WORDS  # of that slot: an entry whose count is the key's size, and then the key

(
    WINDOWS,  # the addresses of the counter's other states
    FRONT,
    TABLE,
    KEY_DOCUMENTS,  # scratch for the document of each key of a batch
    TEXT,  # the number of the text that the next token is in
    TEXTS,  # the numbers 0, 1, 2 and so on, one more than there are texts; like the next two, of 32 bits
    DOCUMENTS,  # each text's document
    GROUPS,  # and its group; 0 without groups
    WORD,  # room for a normalised token
    WORD_SCRATCH,
    REMEMBERED,  # the slots of normalised tokens
    LONE_EDGES,  # the edges of a token that is counted from WORD
    LONE_NEW_LINE,
    FIELDS,
) = range(14)
