"""Compiled kernels: written in Python, compiled by numba once per machine, and then run without it.

Importing numba and loading its own cache would cost every process half a second, and a stock RQ worker every job. So a
child process compiles each package of kernels to object code, which later processes link with llvmlite and call
through ctypes, with the GIL released.

A package of kernels is a folder `cluster/PART/kernels/`. Its `__init__.py` may hold constants that callers share, and
must not import numba. Its other modules are imported only by the compiler, and may import only from their own folder,
`cluster.native` and `cluster.hashtable.kernels`, since the cache watches no other files.
`cluster.native.language` says what they can contain::

    from cluster.native.language import I64, kernel

    @kernel
    def total(counts: I64, size: int) -> int:
        result = 0
        for i in range(size):
            result += counts[i]
        return result

The caller passes an array, any other buffer or an address for each pointer::

    native.load("cluster.PART.kernels").total(counts, len(counts))
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cluster.native.library import Library

# What a count runs. Other parts compile their kernels when they are first used.
_COUNTING_PARTS = ("text", "ranking", "hashtable", "inputs", "output")


@functools.cache
def load(package: str) -> Library:
    """The package's kernels, as attributes. The first use on a machine compiles them."""
    from cluster.native import cache
    from cluster.native.library import Library

    return Library(cache.fetch(package))


def load_all() -> None:
    """Load a count's kernels now, so that forked processes inherit them. Packages compile side by side."""
    if not is_compiled():
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            list(pool.map(load, _packages()))
    for package in _packages():
        load(package)


def compile_once(tell: Callable[[str], object]) -> None:
    """Compile a count's kernels unless they are cached, and say why that takes a while."""
    if not is_compiled():
        tell("compiling the counting kernels for this machine; this happens once")
        load_all()


def is_compiled() -> bool:
    """Whether `load_all` can do without the compiler."""
    from cluster.native import cache

    return all(cache.holds(package) for package in _packages())


def _packages() -> list[str]:
    return [f"cluster.{part}.kernels" for part in _COUNTING_PARTS]
