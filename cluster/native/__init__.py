"""Compiles and loads kernels: hot loops written in Python, which numba compiles once.

Importing numba and loading its own cache would cost every process half a second, and a stock RQ worker every job. So a
child process compiles each package of kernels to object code, when the wheel is built or else at first use. Later
processes link that with llvmlite and call it through ctypes, with the GIL released.

A package of kernels is a folder `cluster/NAME/kernels/`. Its `__init__.py` may hold the constants and structs that
callers share, and must not import numba. Its other modules are imported only by the compiler, and may import only from
their own folder, `cluster.native`, `cluster.hashtable.kernels` and, for an analysis, `cluster.text.kernels`: the cache
watches no others. `cluster.native.language` says what they can contain::

    from cluster.native.language import I64, kernel

    @kernel
    def total(counts: I64, size: int) -> int:
        result = 0
        for i in range(size):
            result += counts[i]
        return result

The caller passes an array, a struct, any other buffer or None for each pointer::

    native.load("cluster.NAME.kernels").total(counts, len(counts))
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cluster.native.library import Library

# What a count runs. Other packages of kernels are compiled when they are first used.
_COUNTING = [f"cluster.{name}.kernels" for name in ("text", "ranking", "hashtable", "inputs", "output")]
_is_ready = False  # remembered, since asking the cache again is a quarter of a small count's time


@functools.cache
def load(package: str) -> Library:
    """Returns the package's kernels, as attributes. Compiles them if nothing has yet."""
    from cluster.native import cache
    from cluster.native.library import Library

    return Library(cache.fetch(package))


def load_all() -> None:
    """Loads a count's kernels now, so that forked processes inherit them. Packages compile side by side."""
    if not is_compiled():
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            list(pool.map(load, _COUNTING))
    for package in _COUNTING:
        load(package)


def compile_once(tell: Callable[[str], object]) -> None:
    """Compiles a count's kernels unless they are cached, and says why that takes a while."""
    global _is_ready
    if not (_is_ready or is_compiled()):
        tell("compiling the counting kernels for this machine; this happens once")
        load_all()
    _is_ready = True


def is_compiled() -> bool:
    """Says whether `load_all` can do without the compiler."""
    from cluster.native import cache

    return all(cache.holds(package) for package in _COUNTING)
