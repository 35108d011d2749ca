"""Applies the word rule and its character tables to strings that are not being counted."""

from __future__ import annotations

import codecs
import re

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.options import Rule
from cluster.options.values import File
from cluster.text import kernels as k
from cluster.text.builder import StringBuilder, padded, scratch_for
from cluster.text.scanner import Scanner
from cluster.text.sink import HOLE

_QUICKER_IN_PYTHON = 4096  # bytes, which it decodes in the time that calling a kernel takes
_LONGEST_CHAR = 4
_SURROGATE = re.compile("[\ud800-\udfff]")  # half a character, which ends a word and is not counted


def words_of(text: str, rule: Rule) -> list[str]:
    """Returns the keys that a count would find in a text, in order: its tokens, or else their windows."""
    data = bytes([HOLE]).join(map(str.encode, _SURROGATE.split(text)))
    tokens = list_tokens(*arrow.buffers_from([data]), rule).values.to_pylist()
    if rule.window == 1:
        return tokens
    windows = (tokens[end - rule.window : end] for end in range(rule.window, len(tokens) + 1))
    separator = "" if rule.count == "chars" else " "
    return [separator.join(sorted(window) if rule.bag else window) for window in windows if all(window)]


def tokenize(texts: pa.Array, tokens: str, keep_case: bool, tokenizer: File = None) -> pa.LargeListArray:
    """Lists each text's tokens under a preset or a model's tokenizer, in order. A null has none."""
    return list_tokens(*arrow.trimmed_buffers_of(texts), Rule(tokens=tokens, keep_case=keep_case, tokenizer=tokenizer))


def token_counts(texts: pa.Array, tokens: str, tokenizer: File = None) -> np.ndarray:
    """Returns how many tokens `tokenize` would give for each text."""
    scanner = Scanner(Rule(tokens=tokens, tokenizer=tokenizer), k.TEXT_BREAKS)
    return scanner.count_tokens(*arrow.trimmed_buffers_of(texts))


def list_tokens(data: np.ndarray, offsets: np.ndarray, rule: Rule) -> pa.LargeListArray:
    """Lists each text's tokens. Where the rule stops a window, an empty string stands between two."""
    breaks = k.LINE_BREAKS if rule.within_lines or rule.within_sentences else k.TEXT_BREAKS
    scanner, list_offsets = Scanner(rule, breaks), np.zeros(len(offsets), np.int64)
    tokens = StringBuilder(len(data) // 4 + k.CHUNK, len(data) + k.GROWTH * scanner.capacity)

    def step() -> int:
        nonlocal tokens
        status = native.load(k.__name__).list_tokens(scanner.state, tokens.state, list_offsets)
        if status == k.WANTS_ROOM:
            tokens = tokens.grown(2 * scanner.state.tokens, tokens.state.wanted_bytes)
        return status

    scanner.run(data, offsets, k.TEXT_END, step)
    kind, buffers = pa.large_list(pa.large_string()), [None, pa.py_buffer(list_offsets)]
    return pa.Array.from_buffers(
        kind, len(offsets) - 1, buffers, children=[scanner.tokenizer.restore(tokens.to_arrow())]
    )


def lower(texts: pa.Array) -> pa.Array:
    """Applies `str.lower` to each string, giving an array of the same type. A null stays null."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    validity = arrow.bitmap(arrow.present(texts.cast(pa.large_string()))) if texts.null_count else None
    lowered = _rewritten(texts, k.LOWER).to_arrow(validity)
    return lowered if lowered.type == texts.type or pa.types.is_null(texts.type) else lowered.cast(texts.type)


def tidy(texts: pa.Array) -> pa.Array:
    """Puts each string in NFC, without the White_Space around it. A null becomes an empty string."""
    return _rewritten(texts, k.TIDY).to_arrow()


def _rewritten(texts: pa.Array, form: int) -> StringBuilder:
    data, offsets = arrow.trimmed_buffers_of(texts)
    column = StringBuilder(len(texts), k.GROWTH * len(data))
    scratch = scratch_for(np.diff(offsets).max(initial=0))
    native.load(k.__name__).normalise_texts(padded(data), offsets, form, scratch, column.state)
    return column


def char_class(char: str) -> str:
    """Returns a character's class: upper, lower, digit, punctuation, space or other."""
    return k.CHAR_CLASSES[native.load(k.__name__).char_class(ord(char))]


def first_bad_byte(data: bytes | memoryview) -> int:
    """Returns where `bytes.decode` would first object, or -1. A character that is cut off by the end is bad."""
    view = memoryview(data).cast("B")
    try:
        # The kernel passes whole stretches, and Python judges the first bytes and those where it stopped.
        start = 0
        if len(view) <= _QUICKER_IN_PYTHON:
            codecs.utf_8_decode(view, "strict", True)
        else:
            codecs.utf_8_decode(view[: 2 * _LONGEST_CHAR], "strict", False)
            stop = native.load(k.__name__).skip_valid(view, _LONGEST_CHAR, len(view))
            start = stop - 1
            while view[start] & 0xC0 == 0x80:
                start -= 1
            end = stop + k.STRETCH + _LONGEST_CHAR
            codecs.utf_8_decode(view[start:end], "strict", end >= len(view))
    except UnicodeDecodeError as error:
        return start + error.start
    return -1
