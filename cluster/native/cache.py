"""Keeps compiled kernels in the user's cache folder. Any file there may be deleted at any time."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import importlib.util
import os
import sys
import threading
import time
import zlib
from pathlib import Path

import llvmlite
import platformdirs

from cluster.errors import ClusterError
from cluster.native.library import host

_CHECKSUM = 4  # bytes before the code: running a damaged file would crash, or worse
_KEPT_SECONDS = 30 * 24 * 3600  # for code of other versions, which another install may still use

# A file lock keeps out other processes, but not other threads of this one.
_thread_locks: dict[str, threading.Lock] = {}
os.register_at_fork(after_in_child=_thread_locks.clear)


def holds(package: str) -> bool:
    return _read(_path(package)) is not None


def fetch(package: str) -> bytes:
    """Returns the package's compiled code. Of those that miss it at the same time, one compiles and the others wait."""
    path = _path(package)
    if code := _read(path):
        return code
    with _thread_locks.setdefault(package, threading.Lock()), contextlib.ExitStack() as stack:
        # Without a writable cache, each process compiles for itself.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Unlike flock, lockf is not inherited by a process that another thread forks meanwhile.
            fcntl.lockf(stack.enter_context(open(path.with_name(f"{package}.lock"), "w")), fcntl.LOCK_EX)
        if code := _read(path):
            return code
        code = _compile(package)
        with contextlib.suppress(OSError):
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(_checksum(code) + code)
            draft.replace(path)
            for other in path.parent.glob(f"{package}-*"):
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()
        return code


def _path(package: str) -> Path:
    return platformdirs.user_cache_path("cluster") / "kernels" / f"{package}-{_fingerprint(package)}.o"


@functools.cache
def _fingerprint(package: str) -> str:
    """Hashes all that shapes the code: the sources, the compiler and the processor."""
    folders = _folder(package), _folder("cluster.native"), _folder("cluster.hashtable.kernels")
    sources = [source for folder in folders for source in sorted(folder.glob("[!.]*.*"))]
    sources.append(_folder("numba") / "_version.py")
    recipe = b"\0".join([*(source.read_bytes() for source in sources), repr((llvmlite.__version__, host())).encode()])
    # Python's own 64-bit hash of source files; hashlib takes longer to import than all this takes to run.
    return importlib.util.source_hash(recipe).hex()


def _folder(package: str) -> Path:
    """Finds a package's folder without importing it or its parents."""
    top, *rest = package.split(".")
    spec = importlib.util.find_spec(top)
    if spec is None or spec.origin is None:
        raise ClusterError(f"{top} is missing; install cluster again")
    return Path(spec.origin).parent.joinpath(*rest)


def _checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(_CHECKSUM, "little")


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code = content[_CHECKSUM:]
    return code if code and content[:_CHECKSUM] == _checksum(code) else None


def _compile(package: str) -> bytes:
    import subprocess

    # The child finds the same modules as we do, and takes none of the user's numba settings.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "-P", "-m", "cluster.native.compiler", package]
    child = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip() or f"status {child.returncode}"
        raise ClusterError(f"numba could not compile {package}: {cause}")
    return child.stdout
