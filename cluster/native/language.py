"""Defines what kernels are written in: the part of Python that numba compiles, over integers and pointers.

- `@kernel` marks a function that Python calls; it takes integers and pointers, and returns an integer or nothing.
  `@inline` and `@routine` mark helpers, which may also take booleans and return tuples. Every argument and result is
  annotated, and a function is defined above those that call it (it may call itself).
- Every integer is a signed 64-bit one, and so is whatever is read through a pointer. `*` and `<<` wrap around, but `+`
  and `-` must not overflow (see `wrapping_add`). `>>` keeps the sign; `shift_right` and `below` are unsigned.
- A function keeps what outlasts a call in a struct: see `cluster.native.structs`.
- `pointer + n` moves by n items, `end - start` counts them, and nothing checks bounds. There is no allocation and no
  `raise`: the caller brings the memory, and a kernel that needs more returns and says so.
"""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic, models, register_model

from cluster.native.library import host
from cluster.native.structs import I64 as I64
from cluster.native.structs import U8 as U8
from cluster.native.structs import U16 as U16
from cluster.native.structs import U32 as U32
from cluster.native.structs import Pointer, Struct

Function = TypeVar("Function", bound=Callable[..., Any])

BIT, BYTE, INT32, WORD = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)

target = host()  # what the code is for; the compiler may change it before it imports any kernel
KERNELS: list[Any] = []  # every @kernel imported so far
CONSTANTS: dict[str, bytes] = {}  # and every array given to `constant`, by its symbol


class _Opaque(types.Type):
    """A value that numba only hands from one primitive to the next."""

    def __init__(self, name: str, representation: ir.Type) -> None:
        super().__init__(name)
        self.representation = representation
        self.fields: dict[str, Any] = {}  # a struct's, with their types


register_model(_Opaque)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.representation))

_TYPES: dict[Any, Any] = {int: types.int64, bool: types.boolean, None: types.none, type(None): types.none}


def declare_type(annotation: type, representation: ir.Type) -> None:
    _TYPES[annotation] = _Opaque(annotation.__name__, representation)


def _numba_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is tuple:
        return numba.types.Tuple([_numba_type(item) for item in typing.get_args(annotation)])
    if annotation not in _TYPES and issubclass(annotation, Struct):
        fields = typing.get_type_hints(annotation)
        _declare_pointer(annotation, ir.ArrayType(WORD, len(fields)))
        _TYPES[annotation].fields = {name: _numba_type(kind) for name, kind in fields.items()}
    return _TYPES[annotation]


def _compile(function: Callable[..., Any], inlined: bool) -> Any:
    *arguments, result = map(_numba_type, typing.get_type_hints(function).values())
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "error_model": "numpy"}
    return numba.njit(result(*arguments), forceinline=inlined, **options)(function)


def inline(function: Function) -> Function:
    """Marks a helper that is copied into each caller."""
    return _compile(function, True)


def routine(function: Function) -> Function:
    """Marks a helper that is called, unless it is tiny."""
    return _compile(function, False)


def kernel(function: Function) -> Function:
    KERNELS.append(routine(function))
    return KERNELS[-1]


def primitive(*arguments: Any, returns: Any, name: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Defines an operation by the LLVM instructions that `emit(builder, *values)` writes. `name` may be an operator."""
    signature = _numba_type(returns)(*map(_numba_type, arguments))

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        key = name or emit

        def lower(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            result = emit(builder, *values)
            return context.get_dummy_value() if returns is None else result

        templates.infer_global(key, types.Function(templates.make_concrete_template(emit.__name__, key, [signature])))
        lower_builtin(key, *signature.args)(lower)
        return emit

    return define


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    """Calls an LLVM intrinsic or a function of the C library, from a primitive."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _declare_pointer(pointer: type[Pointer], item: ir.Type) -> None:
    declare_type(pointer, item.as_pointer())
    for name in operator.add, operator.iadd:
        primitive(pointer, int, returns=pointer, name=name)(lambda builder, start, items: builder.gep(start, [items]))
    primitive(pointer, returns=int, name=address_of)(lambda builder, start: builder.ptrtoint(start, WORD))
    primitive(pointer, returns=bool, name=bool)(cgutils.is_not_null)


def _declare_array(pointer: type[Pointer]) -> None:
    _declare_pointer(pointer, item := ir.IntType(8 * pointer.item_bytes))

    @primitive(pointer, pointer, returns=int, name=operator.sub)
    def distance(builder: ir.IRBuilder, end: ir.Value, start: ir.Value) -> ir.Value:
        size = builder.sub(builder.ptrtoint(end, WORD), builder.ptrtoint(start, WORD))
        return builder.sdiv(size, WORD(pointer.item_bytes))

    @primitive(pointer, int, returns=int, name=operator.getitem)
    def read(builder: ir.IRBuilder, start: ir.Value, index: ir.Value) -> ir.Value:
        return builder.zext(builder.load(builder.gep(start, [index]), align=1), WORD)

    @primitive(pointer, int, int, returns=None, name=operator.setitem)
    def write(builder: ir.IRBuilder, start: ir.Value, index: ir.Value, value: ir.Value) -> None:
        builder.store(builder.trunc(value, item), builder.gep(start, [index]), align=1)


def address_of(pointer: Pointer) -> int:
    """Returns a pointer's address. `as_u8` and its kin make a pointer of an address, or of another pointer."""
    raise TypeError("only a kernel has pointers")


def _converter(pointer: type[Pointer]) -> Callable[..., Any]:
    def convert(builder: ir.IRBuilder, start: ir.Value) -> ir.Value:
        return builder.inttoptr(builder.ptrtoint(start, WORD), _TYPES[pointer].representation)

    for source in int, *_ARRAYS:
        primitive(source, returns=pointer)(convert)
    return convert


_ARRAYS = U8, U16, U32, I64
for _pointer in _ARRAYS:
    _declare_array(_pointer)
as_u8, as_u16, as_u32, as_i64 = map(_converter, _ARRAYS)


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _Opaque

    def generic_resolve(self, struct: _Opaque, name: str) -> Any:
        return struct.fields.get(name)


def _field(context: Any, builder: ir.IRBuilder, struct: _Opaque, start: ir.Value, name: str) -> ir.Value:
    place = cgutils.gep_inbounds(builder, start, 0, list(struct.fields).index(name))
    return builder.bitcast(place, context.get_value_type(struct.fields[name]).as_pointer())


@lower_getattr_generic(_Opaque)
def _read_field(context: Any, builder: ir.IRBuilder, struct: _Opaque, start: ir.Value, name: str) -> ir.Value:
    return builder.load(_field(context, builder, struct, start, name))


@lower_setattr_generic(_Opaque)
def _write_field(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, name: str) -> None:
    builder.store(values[1], _field(context, builder, signature.args[0], values[0], name))


def constant(pointer: type[Pointer], values: Any) -> Callable[..., Any]:
    """Builds an array into the code. Kernels call the result to get a pointer to it."""
    symbol = f"constant_{len(CONSTANTS)}"
    CONSTANTS[symbol] = np.asarray(values).astype(f"<u{pointer.item_bytes}").tobytes()
    # It is linked in once, at the end. numba links each function on the way, but never runs one.
    llvm.add_symbol(symbol, 64)

    @primitive(returns=pointer)
    def start(builder: ir.IRBuilder) -> ir.Value:
        array = builder.module.globals.get(symbol) or ir.GlobalVariable(builder.module, BYTE, symbol)
        return builder.bitcast(array, _TYPES[pointer].representation)

    return start


def signed(value: int) -> int:
    """Makes a constant of 2**63 or more signed. numba would take it as unsigned, and mix it with others as a float."""
    return value - (value >> 63 << 64)


@primitive(U8, returns=int)
def load_word(builder: ir.IRBuilder, start: ir.Value) -> ir.Value:
    """Loads eight bytes from any address; the first is the lowest."""
    return builder.load(builder.bitcast(start, WORD.as_pointer()), align=1)


@primitive(U8, int, returns=None)
def store_word(builder: ir.IRBuilder, start: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.bitcast(start, WORD.as_pointer()), align=1)


@primitive(U8, U8, int, returns=None)
def copy_bytes(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: ir.Value) -> None:
    """Copies as `memmove` does: the two sides may overlap."""
    cgutils.raw_memmove(builder, target, source, size, 1)


@primitive(U8, U8, int, returns=int)
def compare_bytes(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, size: ir.Value) -> ir.Value:
    """Compares as `memcmp` does, giving a negative number, zero or a positive one."""
    return builder.sext(call(builder, "memcmp", INT32, left, right, size), WORD)


@primitive(int, returns=None)
@primitive(U8, returns=None)
@primitive(U32, returns=None)
@primitive(I64, returns=None)
def prefetch(builder: ir.IRBuilder, start: ir.Value) -> None:
    """Starts to bring an address or a pointer's item into the cache. Any address will do."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), as_u8(builder, start), INT32(0), INT32(3), INT32(1))


@primitive(int, returns=int)
def trailing_zeros(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Counts the zeros below the lowest set bit; 0 has 64."""
    return builder.cttz(value, BIT(0))


@primitive(int, returns=int)
def count_bits(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return builder.ctpop(value)


@primitive(int, returns=int)
def without_lowest(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Clears the lowest bit that is set."""
    return builder.and_(value, builder.sub(value, WORD(1)))


@primitive(int, returns=int)
def leading_zeros(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Counts the zeros above the highest set bit; 0 has 64."""
    return builder.ctlz(value, BIT(0))


@primitive(int, returns=int)
def swap_bytes(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return builder.bswap(value)


@primitive(int, int, returns=int)
def shift_right(builder: ir.IRBuilder, value: ir.Value, bits: ir.Value) -> ir.Value:
    """Shifts in zeros; `bits` is 0 to 63."""
    return builder.lshr(value, bits)


@primitive(int, int, returns=int)
def wrapping_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.add(left, right)


@primitive(int, int, returns=bool)
def below(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """Compares as an unsigned `<`."""
    return builder.icmp_unsigned("<", left, right)


@primitive(bool, int, int, returns=int)
def select(builder: ir.IRBuilder, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
    """Chooses with no branch, for conditions that the processor can't predict."""
    choice = builder.select(condition, if_true, if_false)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@primitive(int, int, returns=int)
def mix(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """Xors the two halves of the 128-bit product: one step of a hash."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.xor(builder.trunc(product, WORD), builder.trunc(builder.lshr(product, wide(64)), WORD))


@inline
def copy_four_words(target: U8, text: U8) -> None:
    """Copies 32 bytes, which for a short string is quicker than `copy_bytes`. Both sides need the room."""
    a, b, c, d = load_word(text), load_word(text + 8), load_word(text + 16), load_word(text + 24)
    store_word(target, a)
    store_word(target + 8, b)
    store_word(target + 16, c)
    store_word(target + 24, d)


@inline
def copy_within(target: U8, text: U8, size: int, readable: int) -> None:
    """Reads no further than `readable` bytes, but may write 32, however short the string."""
    if size <= 32 <= readable:
        copy_four_words(target, text)
    else:
        copy_bytes(target, text, size)
