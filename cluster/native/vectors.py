"""Gives kernels blocks of 64 bytes, in LLVM's vector instructions. They compile for any processor.

A test gives a Block that is 0xFF where it holds and 0 elsewhere. `&`, `|` and `~` combine Blocks.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from cluster.native import language
from cluster.native.language import BYTE, INT32, U8, U32, WORD, call, declare_type, primitive

BLOCK = 64

_triple, _, _features = language.target
_ON_ARM = _triple.startswith(("aarch64", "arm64"))

# A Block is held as so many of the processor's own vectors. LLVM would handle a wider one byte by byte at each branch.
_WIDTH = 32 if "+avx2" in _features else 16
_VECTOR = ir.VectorType(BYTE, _WIDTH)
_PARTS = ir.ArrayType(_VECTOR, BLOCK // _WIDTH)


class Block:
    if TYPE_CHECKING:

        def __and__(self, other: Block) -> Block: ...
        def __or__(self, other: Block) -> Block: ...
        def __xor__(self, other: Block) -> Block: ...
        def __invert__(self) -> Block: ...


declare_type(Block, _PARTS)


def _split(builder: ir.IRBuilder, block: ir.Value) -> list[ir.Value]:
    return [builder.extract_value(block, index) for index in range(_PARTS.count)]


def _join(builder: ir.IRBuilder, parts: list[ir.Value]) -> ir.Value:
    block = _PARTS(None)
    for index, part in enumerate(parts):
        block = builder.insert_value(block, part, index)
    return block


def _places(builder: ir.IRBuilder, start: ir.Value) -> list[ir.Value]:
    first = builder.bitcast(start, _VECTOR.as_pointer())
    return [builder.gep(first, [WORD(index)]) for index in range(_PARTS.count)]


def _repeat(builder: ir.IRBuilder, value: ir.Value, kind: ir.VectorType = _VECTOR) -> ir.Value:
    first = builder.insert_element(kind(None), builder.trunc(value, kind.element), INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, kind.count)(None))


def _test(builder: ir.IRBuilder, parts: list[ir.Value], relation: str, other: ir.Value) -> ir.Value:
    return _join(builder, [builder.sext(builder.icmp_unsigned(relation, part, other), _VECTOR) for part in parts])


def _declare_operator(name: Any, instruction: Callable[..., ir.Value]) -> None:
    @primitive(Block, Block, returns=Block, name=name)
    def combine(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        pairs = zip(_split(builder, left), _split(builder, right), strict=True)
        return _join(builder, [instruction(builder, *pair) for pair in pairs])


def larger(left: Block, right: Block) -> Block:
    """Takes the larger of each pair of bytes."""
    raise TypeError("only a kernel has blocks")


_declare_operator(operator.and_, ir.IRBuilder.and_)
_declare_operator(operator.or_, ir.IRBuilder.or_)
_declare_operator(operator.xor, ir.IRBuilder.xor)
_declare_operator(
    larger, lambda builder, ours, theirs: builder.select(builder.icmp_unsigned(">", ours, theirs), ours, theirs)
)


@primitive(Block, returns=Block, name=operator.invert)
def _invert(builder: ir.IRBuilder, block: ir.Value) -> ir.Value:
    ones = _repeat(builder, WORD(-1))
    return _join(builder, [builder.xor(part, ones) for part in _split(builder, block)])


@primitive(U8, returns=Block)
def load_block(builder: ir.IRBuilder, start: ir.Value) -> ir.Value:
    return _join(builder, [builder.load(place, align=1) for place in _places(builder, start)])


@primitive(U8, Block, returns=None)
def store_block(builder: ir.IRBuilder, start: ir.Value, block: ir.Value) -> None:
    for part, place in zip(_split(builder, block), _places(builder, start), strict=True):
        builder.store(part, place, align=1)


@primitive(int, returns=Block)
def repeat(builder: ir.IRBuilder, byte: ir.Value) -> ir.Value:
    return _join(builder, [_repeat(builder, byte)] * _PARTS.count)


@primitive(Block, int, returns=Block)
def equal(builder: ir.IRBuilder, block: ir.Value, byte: ir.Value) -> ir.Value:
    return _test(builder, _split(builder, block), "==", _repeat(builder, byte))


@primitive(Block, int, int, returns=Block)
def between(builder: ir.IRBuilder, block: ir.Value, least: ir.Value, most: ir.Value) -> ir.Value:
    floor, span = _repeat(builder, least), _repeat(builder, builder.sub(most, least))
    return _test(builder, [builder.sub(part, floor) for part in _split(builder, block)], "<=", span)


@primitive(Block, int, returns=Block)
def has(builder: ir.IRBuilder, block: ir.Value, flags: ir.Value) -> ir.Value:
    """Tests for any of the bits in `flags`."""
    mask = _repeat(builder, flags)
    return _test(builder, [builder.and_(part, mask) for part in _split(builder, block)], "!=", _VECTOR(None))


def _top_bits(builder: ir.IRBuilder, part: ir.Value) -> ir.Value:
    """Gathers each byte's top bit. That is one instruction on x86-64, but five on ARM, which has better ways."""
    return builder.zext(builder.bitcast(builder.icmp_signed("<", part, _VECTOR(None)), ir.IntType(_WIDTH)), WORD)


def _first_word(builder: ir.IRBuilder, part: ir.Value) -> ir.Value:
    return builder.extract_element(builder.bitcast(part, ir.VectorType(WORD, 2)), INT32(0))


@primitive(Block, returns=bool)
def any_high(builder: ir.IRBuilder, block: ir.Value) -> ir.Value:
    """Whether a test holds anywhere, or a text has a byte beyond ASCII."""
    merged = functools.reduce(builder.or_, _split(builder, block))
    if _ON_ARM:
        halved = _first_word(builder, call(builder, "llvm.aarch64.neon.umaxp.v16i8", _VECTOR, merged, merged))
        return builder.icmp_unsigned("!=", builder.and_(halved, WORD(0x8080808080808080)), WORD(0))
    return builder.icmp_unsigned("!=", _top_bits(builder, merged), WORD(0))


@primitive(Block, returns=int)
def bits(builder: ir.IRBuilder, test: ir.Value) -> ir.Value:
    """Turns a test into an integer, whose lowest bit stands for the first byte."""
    parts = _split(builder, test)
    if not _ON_ARM:
        shifted = [builder.shl(_top_bits(builder, part), WORD(_WIDTH * index)) for index, part in enumerate(parts)]
        return functools.reduce(builder.or_, shifted)
    add_pairs = functools.partial(call, builder, "llvm.aarch64.neon.addp.v16i8", _VECTOR)
    weights = _VECTOR([BYTE(1 << index % 8) for index in range(_WIDTH)])
    a, b, c, d = (builder.and_(part, weights) for part in parts)
    nibbles = add_pairs(add_pairs(a, b), add_pairs(c, d))
    return _first_word(builder, add_pairs(nibbles, nibbles))


@primitive(U32, U32, int, returns=None)
def copy_eight_plus(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, amount: ir.Value) -> None:
    """Copies eight items, adding `amount` to each."""
    kind = ir.VectorType(INT32, 8)
    items = builder.load(builder.bitcast(source, kind.as_pointer()), align=1)
    total = builder.add(items, _repeat(builder, amount, kind))
    builder.store(total, builder.bitcast(target, kind.as_pointer()), align=1)
