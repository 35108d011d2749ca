"""Gives what a ranking of a model's tokens needs from the vocabulary: the unused tokens, ids and readable text.

Each `file` is a rule's TokenizerFile.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.options.tokenizer_file import load
from cluster.ranking.counts import Counts, Strings


def with_unused(ranking: Iterable[Counts], file: Any) -> Iterator[Counts]:
    """Follows each group's rows with a row of zeros for each token that it lacks."""
    tokens = set(_loaded(file).get_vocab(with_added_tokens=True))
    for group, parts in groupby((part for chunk in ranking for part in chunk.by_group()), Counts.first_group):
        unused = tokens.copy()
        for part in parts:
            unused.difference_update(part.keys.to_arrow().to_pylist())
            yield part
        groups = part.groups and Strings.of([group] * len(unused))
        yield Counts(groups, Strings.of(sorted(unused)), *np.zeros((len(part.columns), len(unused)), np.int64))


def token_column(name: str, keys: pa.Array, file: Any) -> pa.Array:
    """Returns the column `id` or `text` for some tokens."""
    tokenizer = _loaded(file)
    ids = list(map(tokenizer.token_to_id, keys.to_pylist()))
    if name == "id":
        return arrow.from_integers(ids)
    return Strings.of(tokenizer.decode([id], skip_special_tokens=False) for id in ids).to_arrow()


@lru_cache(maxsize=1)
def _loaded(file: Any) -> Any:
    return load(file, file.read())[1]
