"""Blocks of 64 bytes for kernels, in LLVM's portable vector instructions.

A test gives a Block that is 0xFF where it holds and 0 elsewhere. `&`, `|` and `~` combine Blocks.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from llvmlite import ir

from cluster.native.language import BIT, BYTE, INT32, U8, U32, WORD, call, declare_type, primitive

BLOCK = 64
_BYTES = ir.VectorType(BYTE, BLOCK)


class Block:
    if TYPE_CHECKING:

        def __and__(self, other: Block) -> Block: ...
        def __or__(self, other: Block) -> Block: ...
        def __xor__(self, other: Block) -> Block: ...
        def __invert__(self) -> Block: ...


declare_type(Block, _BYTES)
primitive(Block, Block, returns=Block, name=operator.and_)(ir.IRBuilder.and_)
primitive(Block, Block, returns=Block, name=operator.or_)(ir.IRBuilder.or_)
primitive(Block, Block, returns=Block, name=operator.xor)(ir.IRBuilder.xor)
primitive(Block, returns=Block, name=operator.invert)(lambda builder, block: builder.xor(block, _BYTES([-1] * BLOCK)))


def _repeat(builder: ir.IRBuilder, value: ir.Value, kind: ir.VectorType = _BYTES) -> ir.Value:
    first = builder.insert_element(kind(None), builder.trunc(value, kind.element), INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, kind.count)(None))


def _test(builder: ir.IRBuilder, left: ir.Value, relation: str, right: ir.Value) -> ir.Value:
    return builder.sext(builder.icmp_unsigned(relation, left, right), _BYTES)


@primitive(U8, returns=Block)
def load_block(builder: ir.IRBuilder, start: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(start, _BYTES.as_pointer()), align=1)


@primitive(U8, Block, returns=None)
def store_block(builder: ir.IRBuilder, start: ir.Value, block: ir.Value) -> None:
    builder.store(block, builder.bitcast(start, _BYTES.as_pointer()), align=1)


@primitive(int, returns=Block)
def repeat(builder: ir.IRBuilder, byte: ir.Value) -> ir.Value:
    return _repeat(builder, byte)


@primitive(Block, int, returns=Block)
def equal(builder: ir.IRBuilder, block: ir.Value, byte: ir.Value) -> ir.Value:
    return _test(builder, block, "==", _repeat(builder, byte))


@primitive(Block, int, int, returns=Block)
def between(builder: ir.IRBuilder, block: ir.Value, least: ir.Value, most: ir.Value) -> ir.Value:
    shifted = builder.sub(block, _repeat(builder, least))
    return _test(builder, shifted, "<=", _repeat(builder, builder.sub(most, least)))


@primitive(Block, int, returns=Block)
def has(builder: ir.IRBuilder, block: ir.Value, flags: ir.Value) -> ir.Value:
    """Tests for any of the bits in `flags`."""
    return _test(builder, builder.and_(block, _repeat(builder, flags)), "!=", _BYTES(None))


@primitive(Block, returns=bool)
def any_high(builder: ir.IRBuilder, block: ir.Value) -> ir.Value:
    """Whether a test holds anywhere, or a text has a byte beyond ASCII."""
    return builder.icmp_signed("<", call(builder, "llvm.vector.reduce.umax.v64i8", BYTE, block), BYTE(0))


@primitive(Block, returns=int)
def bits(builder: ir.IRBuilder, test: ir.Value) -> ir.Value:
    """A test as an integer, whose lowest bit stands for the first byte."""
    return builder.bitcast(builder.trunc(test, ir.VectorType(BIT, BLOCK)), WORD)


@primitive(U32, U32, int, returns=None)
def copy_eight_plus(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, amount: ir.Value) -> None:
    """Copies eight items, adding `amount` to each."""
    kind = ir.VectorType(INT32, 8)
    items = builder.load(builder.bitcast(source, kind.as_pointer()), align=1)
    total = builder.add(items, _repeat(builder, amount, kind))
    builder.store(total, builder.bitcast(target, kind.as_pointer()), align=1)
