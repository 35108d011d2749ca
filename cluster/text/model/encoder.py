"""Encodes texts with a model's tokenizer."""

from __future__ import annotations

import os
import threading
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import tokenizers

from cluster import arrow, config, native
from cluster.errors import ClusterError, Unreadable
from cluster.options.tokenizer_file import TokenizerFile, load
from cluster.text.model import kernels
from cluster.text.model.cuts import ALWAYS, PARTING, cuts_of
from cluster.text.model.steps import Steps
from cluster.text.pieces import BYTE_CHARS
from cluster.text.sink import HOLE

END = bytes([HOLE])
# Two noncharacters, which text hardly ever holds. As an added token they part many texts in one call of the library.
SEPARATOR = "\ufdd7\ufdd0"
_IS_OLDER = tokenizers.__version__.startswith("0.")
# So much is encoded at a time, and on to the next cut. The library takes many times that in memory.
_STRETCH = (32 if _IS_OLDER else 256) * config.KIB
_loading = threading.Lock()


class Encoder:
    """A model's tokenizer. Threads may share it."""

    def __init__(self, file: TokenizerFile) -> None:
        # Each core has a worker already.
        if _IS_OLDER:
            os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        else:
            tokenizers.set_max_threads(1)
        self._file = file
        tokenizer, self._compiled = load(file, file.read(), [SEPARATOR])
        self._separator, steps = self._compiled.token_to_id(SEPARATOR), Steps.of(tokenizer)
        # The separator's id is the vocabulary's size, which another token may have if the ids have gaps.
        tokens = list(map(self._compiled.id_to_token, range(self._separator)))
        if has_gaps := None in tokens:
            self._compiled = self._plain
            tokens = list(map(self._compiled.id_to_token, range(max(self._compiled.get_vocab().values()) + 1)))
        # Each id's token, as the vocabulary spells it.
        self.vocabulary = arrow.from_list([token.encode() if token else b"" for token in tokens])
        self._joins = not has_gaps and steps.prefix != "first"
        added = self._compiled.get_added_tokens_decoder() if _IS_OLDER else self._compiled.added_tokens
        self.cuts = cuts_of(steps, tokenizer.model, self._compiled, list(added.values()))
        self.is_unigram = isinstance(tokenizer.model, tokenizers.models.Unigram)
        self.drops_blank = steps.prepends  # after a cut, since the text there gets a ▁ in its place

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        """Returns the first cut in `start <= place < stop`. Raises Unreadable if too much text before it has none."""
        stop = min(stop, memoryview(data).nbytes - 1)
        place = native.load(kernels.__name__).first_cut(data, max(start, 1), stop, *self.cuts)
        self.check_length(place - start)
        return place if place < stop else None

    def check_length(self, size: int) -> None:
        if size > config.LONGEST_ENCODED:
            raise Unreadable(
                f"it has over {config.LONGEST_ENCODED // config.MIB} MiB of text that this \0--tokenizer\0 must "
                "encode at once, which is the limit; split it into smaller files or records"
            )

    def encode(self, texts: bytes) -> tuple[np.ndarray, np.ndarray]:
        """Takes texts that each end in END. Returns the ids of all their tokens, and offsets that say whose."""
        stretch = _STRETCH if self._joins else _STRETCH // 8  # the library's answer for each text is large
        ids, sizes, start = [np.empty(0, np.int32)], [np.zeros(1, np.int64)], 0
        while start < len(texts):
            end = texts.find(END, start + stretch) + 1 or len(texts)
            some_ids, some_sizes = self._encode_few(texts[start:end])
            ids.append(some_ids.astype(np.int32))
            sizes.append(some_sizes)
            start = end
        return np.concatenate(ids), np.cumsum(np.concatenate(sizes))

    @cached_property
    def _plain(self) -> Any:
        """The tokenizer without the separator. It is seldom needed, and takes as much memory again."""
        return load(self._file, self._file.read())[1]

    def _encode_few(self, texts: bytes) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids, and how many each text has."""
        separator = SEPARATOR.encode()
        compiled = self._plain if separator in texts else self._compiled
        if self._joins and compiled is self._compiled:
            parted = self._parted(texts)
            (ids,) = self._call(compiled, [(parted or texts).replace(END, separator).decode()])
            is_end = ids == self._separator
            if parted:
                is_end |= ids == compiled.token_to_id(BYTE_CHARS[PARTING])
            return ids[~is_end], np.diff(np.flatnonzero(is_end), prepend=-1) - 1
        apart = self._call(compiled, [text.decode() for text in texts.split(END)[:-1]])
        return np.concatenate(apart), np.array(list(map(len, apart)))

    def _parted(self, texts: bytes) -> bytes | None:
        """Puts PARTING for each END where it has a cut on both sides, since it is quicker to encode than SEPARATOR."""
        pairs = self.cuts.pairs
        if PARTING in texts or not pairs[:, PARTING].any():
            return None
        text = np.frombuffer(texts, np.uint8).copy()
        ends = np.flatnonzero(text[:-1] == HOLE)
        text[ends[pairs[text[ends - 1], PARTING] & pairs[PARTING, text[ends + 1]] & ALWAYS > 0]] = PARTING
        return text.tobytes()

    def _call(self, compiled: Any, texts: list[str]) -> list[np.ndarray]:
        try:
            if _IS_OLDER:
                encodings = compiled.encode_batch_fast(texts, add_special_tokens=False)
                return [np.array(each.ids, np.int64) for each in encodings]
            return [np.from_dlpack(each.ids_dlpack) for each in compiled.encode_batch(texts, add_special_tokens=False)]
        except Exception as error:  # the older series raises no narrower class
            raise ClusterError(f"\0--tokenizer\0 '{self._file}' can't encode the text: {error}") from None


_kept_encoder = lru_cache(maxsize=2)(Encoder)


def encoder_for(file: TokenizerFile) -> Encoder:
    """Returns the tokenizer, which a process loads once for all its tasks and threads."""
    with _loading:
        return _kept_encoder(file)
