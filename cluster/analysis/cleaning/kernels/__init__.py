"""The compiled part of `clean`. Here is only what it shares with its callers; see `cluster.native`.

runs.py       hash the scanner's words, and then each document's runs of them
similarity.py sketch a document's runs as bands, and compare two documents' sets of runs
records.py    find repeated lines, and copy records of JSON with the space around them
"""

RUN = 5  # words
MOST_BINS = 128  # in a sketch
TAG_BITS = 20  # the low bits of a band's key, which tell one text from another

# A set of runs: its document, the bytes of its text, 1 if it has no earlier candidate and so is kept, and its size.
DOCUMENT, TEXT_SIZE, IS_KEPT, SET_SIZE, SET_FIELDS = range(5)
