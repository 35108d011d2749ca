"""Links object code into this process, and calls into it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from cluster.native.structs import address as address
from cluster.native.structs import word_of

# What x86-64-v3 adds to the first 64-bit processors. Nearly all since 2015 have it.
_X86_64_V3 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2", "xsave")


@functools.cache
def host() -> tuple[str, str, str]:
    """Returns what to compile for, as LLVM names it: triple, processor and features.

    The processor is a whole family, so that the code in a wheel or an image runs on other machines too.
    """
    triple = llvm.get_process_triple()
    if triple.startswith("x86_64") and all(map(llvm.get_host_cpu_features().get, _X86_64_V3)):
        return triple, "x86-64-v3", "+avx2"
    return triple, "generic", ""


def target_machine(triple: str, processor: str, features: str) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=3, jit=True)


class Library:
    """One package's kernels, as attributes. `code` is a line of `name:widths` entries, then an object file.

    Each width is a digit for one argument: the bytes in a pointer's item, or 0 for an integer.
    """

    def __init__(self, code: bytes) -> None:
        entries, _, object_file = code.partition(b"\n")
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(*host()))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()
        self._entries = dict(entry.split(":") for entry in entries.decode().split())
        self._starts = {name: self._engine.get_function_address(f"kernel_{name}") for name in self._entries}
        self._engine.detach()  # never unmapped: a thread may still be in a kernel when Python exits

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in self._entries:
            raise AttributeError(f"no kernel is called {name}")
        widths = [int(digit) for digit in self._entries[name]]
        function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(widths))(self._starts[name])

        def call(*arguments: Any) -> int:
            return function(*[_word(argument, width) for argument, width in zip(arguments, widths, strict=True)])

        setattr(self, name, call)
        return call


def _word(argument: Any, width: int) -> int:
    if width > 1 and isinstance(argument, np.ndarray) and argument.itemsize != width:
        raise TypeError(f"the kernel takes items of {width} bytes, not {argument.dtype}")
    return word_of(argument)
