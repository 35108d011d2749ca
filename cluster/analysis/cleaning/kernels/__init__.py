"""The compiled part of `clean`. Here is only what it shares with its callers; see `cluster.native`.

runs.py       hash the scanner's words, and then each document's runs of them
similarity.py sketch a document's runs as bands, and compare two documents' sets of runs
records.py    find repeated lines, and copy records of JSON with the space around them
"""

from cluster.native.structs import Struct, struct

RUN = 5  # words
MOST_BINS = 128  # in a sketch
TAG_BITS = 20  # the low bits of a band's key, which tell one text from another


@struct
class RunSet(Struct):
    """One document's set of runs. In the task that compares them, sets go by their numbers."""

    start: int  # of its runs, among those of all the sets
    size: int
    is_kept: int  # 1 if it has no earlier candidate
    compared: int  # the last set that it was compared with, at first itself
    stop: int  # the first set that it need not be compared with, at first itself
