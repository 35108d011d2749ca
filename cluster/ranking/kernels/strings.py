"""Loads, hashes and copies strings, most of which are short."""

from cluster.hashtable.kernels import SLACK
from cluster.hashtable.kernels.entries import can_overread
from cluster.native import language as op
from cluster.native.language import U8, inline, routine

# Arbitrary odd numbers. Each has a byte that UTF-8 lacks, so that no text cancels one out.
SALT_A, SALT_B, SALT_C = 0x2D35FF8DCC6C78A5, 0x4B33A62EFF33D4A3, 0x5AD3C1FF97E1B64D


@inline
def low_bytes(word: int, size: int) -> int:
    return op.select(size > 0, word & op.shift_right(-1, (64 - 8 * min(size, 8)) & 63), 0)


@routine
def load_bytewise(text: U8, size: int) -> int:
    word = 0
    for i in range(min(size, 8)):
        word |= text[i] << (8 * i)
    return word


@inline
def first_words(text: U8, size: int) -> tuple[int, int]:
    """Loads the first 16 bytes, filled up with zeros."""
    if can_overread(text):
        return low_bytes(op.load_word(text), size), low_bytes(op.load_word(text + 8), size - 8)
    return load_bytewise(text, size), load_bytewise(text + 8, size - 8)


@inline
def hash_text(text: U8, size: int, seed: int) -> int:
    first, second = first_words(text, size)
    state = op.mix(first ^ SALT_A, second ^ SALT_B ^ seed)
    for end in range(32, size + 16, 16):
        block = text + (min(end, size) - 16)
        state = op.mix(op.load_word(block) ^ SALT_A, op.load_word(block + 8) ^ state)
    return op.mix(state ^ size, SALT_C)


@inline
def copy_text(target: U8, text: U8, size: int) -> None:
    """Copies a string. Unlike `copy_key`, it needs SLACK bytes only in the target."""
    if size <= SLACK and can_overread(text):
        op.copy_four_words(target, text)
    else:
        op.copy_bytes(target, text, size)
