"""Declares the pointers and structs that kernels share with their callers. Importing this does not load numba.

A struct is a class whose annotated fields are integers, pointers or other structs' addresses, of 64 bits each::

    @struct
    class Column(Struct):
        values: I64
        size: int

Python makes one with `Column(values=array, size=len(array))`, or an array of them with `np.zeros(n, Column)`. A kernel
takes either as `column: Column`, and reads and assigns `column.size` or `(column + i).size`.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

_NUMBERS = int, np.generic


class Pointer:
    """An address in a kernel. It is false if it is 0."""

    item_bytes = 1

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, value: int) -> None: ...
        def __add__(self, items: int) -> Self: ...
        def __sub__(self, start: Self) -> int: ...


class U8(Pointer):
    pass


class U16(Pointer):
    item_bytes = 2


class U32(Pointer):
    item_bytes = 4


class I64(Pointer):
    item_bytes = 8


class Struct(Pointer, ctypes.Structure):
    """Fields start as 0. Python gives a pointer field a buffer, which the struct keeps alive, or None."""

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(type(self), name).__set__(self, word_of(value))
        vars(self)[name] = value

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            setattr(self, name, value)


StructClass = TypeVar("StructClass", bound=type[Struct])


def struct(declared: StructClass) -> StructClass:
    """Lays out a subclass of Struct."""
    declared._fields_ = [(name, ctypes.c_int64) for name in declared.__annotations__]
    return declared


def address(buffer: Any) -> int:
    """Returns where a contiguous buffer starts. The caller keeps the buffer alive."""
    return np.frombuffer(buffer, np.uint8).ctypes.data


def word_of(value: Any) -> int:
    """Returns what a kernel gets for a value: a number itself, 0 for None, or a buffer's address."""
    return int(value or 0) if value is None or isinstance(value, _NUMBERS) else address(value)
