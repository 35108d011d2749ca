"""Encodes texts with a model's tokenizer, and spells its tokens."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import tokenizers

from cluster import config, native
from cluster.errors import ClusterError, Unreadable
from cluster.options.tokenizer_file import TokenizerFile, load
from cluster.text.model import kernels
from cluster.text.model.cuts import cuts_of

# A noncharacter, which text hardly ever holds. As an added token it parts many short texts in one call of the library.
SEPARATOR = "\ufdd0"
_IS_OLDER = tokenizers.__version__.startswith("0.")
_STRETCH = 1 * config.MIB  # of a long text that is encoded at a time, and on to the next cut


class Encoder:
    """A model's tokenizer. Threads may share it."""

    def __init__(self, file: TokenizerFile) -> None:
        # Each core has a worker already.
        if _IS_OLDER:
            os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        else:
            tokenizers.set_max_threads(1)
        self._file = file
        tokenizer, self._compiled = load(file, file.read())
        self._spelling = cache(lambda id: str(self._compiled.id_to_token(id)).encode())
        added = self._compiled.get_added_tokens_decoder() if _IS_OLDER else self._compiled.added_tokens
        self._added = list(added.values())
        self.cuts = cuts_of(tokenizer, self._added)
        self.is_unigram = isinstance(tokenizer.model, tokenizers.models.Unigram)
        self.has_cuts = bool(self.cuts.pairs.any())

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        """Returns the first cut in `start <= place < stop`. Raises Unreadable if too much text before it has none."""
        stop = min(stop, memoryview(data).nbytes - 1)
        place = native.load(kernels.__name__).first_cut(data, max(start, 1), stop, *self.cuts)
        self.check_length(place - start)
        return place if place < stop else None

    def check_length(self, size: int) -> None:
        if size > config.LONGEST_ENCODED:
            raise Unreadable(
                f"it has over {config.LONGEST_ENCODED // config.MIB} MiB of text that this --tokenizer must encode at "
                "once, which is the limit; split it into smaller files or records"
            )

    def stretches(self, text: bytes) -> Iterator[bytes]:
        """Yields a text in parts that are small enough to encode."""
        start = 0
        while len(text) - start > _STRETCH:
            end = self.next_cut(text, start + _STRETCH, len(text)) or len(text)
            self.check_length(0 if self.has_cuts else len(text))
            yield text[start:end]
            start = end
        yield text[start:]

    def encode(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids of all the texts' tokens, and offsets that say which are whose."""
        ids = self._encode(self._compiled, texts)
        return np.concatenate([np.empty(0, np.int64), *ids]), np.cumsum([0, *map(len, ids)])

    def encode_joined(self, joined: str, texts: int) -> tuple[np.ndarray, np.ndarray] | None:
        """As `encode`, for texts that each end in SEPARATOR. Returns None if it can't tell them apart."""
        if joined.count(SEPARATOR) != texts or self._separating is None:
            return None
        (ids,) = self._encode(self._separating, [joined])
        is_end = ids == self._separating.token_to_id(SEPARATOR)
        return ids[~is_end], np.concatenate([[0], np.flatnonzero(is_end) - np.arange(texts)])

    def spell(self, ids: np.ndarray) -> tuple[list[bytes], np.ndarray]:
        """Returns the distinct tokens as the vocabulary spells them, and each id's place among them."""
        seen = np.bincount(ids) > 0
        return list(map(self._spelling, np.flatnonzero(seen).tolist())), (np.cumsum(seen) - 1)[ids]

    @cached_property
    def _separating(self) -> Any:
        """The tokenizer with SEPARATOR added, or None if that would not be a token with an id of its own."""
        if self._compiled.token_to_id(SEPARATOR) is not None or any(SEPARATOR in each.content for each in self._added):
            return None
        _, separating = load(self._file, self._file.read(), [SEPARATOR])
        # The library gives it the vocabulary's size as its id, which is taken if the ids have gaps.
        added = separating.token_to_id(SEPARATOR)
        return separating if added is not None and self._compiled.id_to_token(added) is None else None

    def _encode(self, compiled: Any, texts: list[str]) -> list[np.ndarray]:
        try:
            if _IS_OLDER:
                encodings = compiled.encode_batch_fast(texts, add_special_tokens=False)
                return [np.array(each.ids, np.int64) for each in encodings]
            return [np.from_dlpack(each.ids_dlpack) for each in compiled.encode_batch(texts, add_special_tokens=False)]
        except Exception as error:  # the older series raises no narrower class
            raise ClusterError(f"--tokenizer '{self._file}' can't encode the text: {error}") from None


@lru_cache(maxsize=2)
def encoder_for(file: TokenizerFile) -> Encoder:
    """Returns the tokenizer, which a worker compiles once for all its tasks."""
    return Encoder(file)
