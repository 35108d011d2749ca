"""What the programs for the graph cases share. Each takes a job and a folder of Parquet: id, author, text.

- authors: each author's number of words.
- tf-idf: each document's id with its three best words, the best first; texts are lowered, and ties go by word.
- lengths: each author's number of texts, and their total, least, greatest and mean length in characters.
- votes: the same five figures of the column n, in a folder that has only that and author.
- python: how many `long_words` of each length each author has.
"""

import sys
from collections.abc import Iterable

TOP_WORDS = 3


def long_words(text: str) -> list[int]:
    """Stands for a user's own logic. It is light, so that the engine's cost per record shows."""
    return [len(word) for word in text.split() if len(word) > 7]


def print_rows(rows: Iterable[Iterable[object]]) -> None:
    sys.stdout.buffer.write("".join("\t".join(map(str, row)) + "\n" for row in rows).encode())
