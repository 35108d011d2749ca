"""`python -m benchmarks.peers.matrices cluster|sklearn FOLDER` builds a document-term matrix, and prints its checksums.

Words are what lies between white space, in lower case: `str.split` is the fastest way to give scikit-learn any.
"""

import json
import re
import sys
import zlib
from pathlib import Path

import numpy as np


def with_cluster(path: Path) -> tuple:
    import cluster

    return cluster.matrix(path, tokens="whitespace")


def split(text: str) -> list[str]:
    """`str.split` also splits at four control characters that are not white space to Unicode."""
    if "\x1c" in text or "\x1d" in text or "\x1e" in text or "\x1f" in text:
        return re.findall(r"[\S\x1c-\x1f]+", text)
    return text.split()


def with_sklearn(path: Path) -> tuple:
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(tokenizer=split, token_pattern=None)
    with path.open("rb") as lines:
        matrix = vectorizer.fit_transform(json.loads(line)["text"] for line in lines)
    vocabulary = np.empty(matrix.shape[1], object)  # `get_feature_names_out` would sort them again
    vocabulary[list(vectorizer.vocabulary_.values())] = list(vectorizer.vocabulary_)
    return matrix, vocabulary.tolist()


if __name__ == "__main__":
    tool, folder = sys.argv[1:]
    matrix, vocabulary = globals()[f"with_{tool}"](*Path(folder).iterdir())
    weights = np.random.default_rng(0).integers(1 << 32, size=len(vocabulary))  # any wrong cell changes its row's sum
    print(*matrix.shape, matrix.nnz, zlib.crc32(matrix @ weights), zlib.crc32("\n".join(vocabulary).encode()))
