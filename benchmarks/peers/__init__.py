"""The same jobs for other tools: `python -m benchmarks.peers.with_TOOL JOB FOLDER` prints what `cluster` prints.

Each query is the fastest that we found of the ways a user of that tool would write it. A faster one is welcome.
"""

import os

WORD = r"[\p{L}\p{M}\p{N}]+"  # --tokens alnum
PATTERNS = {"runs": r"\w+", "hashtags": r"#\w+", "addresses": r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"}
TOP = 1000  # windows shown
TOP_PER_AUTHOR = 10
TOP_PHRASES = 100
OVERLAP = 13  # words in a window
ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}


def kind(folder: str) -> str:
    """How the folder's files are read: as jsonl, chats, parquet, text, or a tree of text."""
    names = os.listdir(folder)
    if any(os.path.isdir(os.path.join(folder, name)) for name in names):
        return "tree"
    if names == ["chats.jsonl"]:
        return "chats"
    return {"jsonl": "jsonl", "gz": "jsonl", "zst": "jsonl", "parquet": "parquet", "txt": "text"}[
        names[0].rpartition(".")[2]
    ]
