"""Finds compiled kernels: those that the wheel came with, else those in the user's cache, which it fills."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import importlib.util
import os
import sys
import threading
import time
import zlib
from pathlib import Path

import llvmlite

from cluster.errors import ClusterError
from cluster.native.library import host

BUNDLED = Path(__file__).with_name("compiled")  # hatch_build.py fills it in a wheel; a checkout has none

_CHECKSUM = 4  # bytes before the code: running a damaged file would crash, or worse
_KEPT_SECONDS = 30 * 24 * 3600  # for code of other versions, which another install may still use

# A file lock keeps out other processes, but not other threads of this one.
_thread_locks: dict[str, threading.Lock] = {}
os.register_at_fork(after_in_child=_thread_locks.clear)


def holds(package: str) -> bool:
    return _held(package) is not None


def fetch(package: str) -> bytes:
    """Returns the package's compiled code. Of those that miss it at the same time, one compiles and the others wait."""
    if code := _held(package):
        return code
    path = _path(package)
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
            draft.write_bytes(with_checksum(code))
            draft.replace(path)
            for other in path.parent.glob(f"{package}-*"):
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS and _read(other):  # its checksum marks it ours
                    other.unlink()
        return code


def with_checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(_CHECKSUM, "little") + code


@functools.cache
def file_name(package: str) -> str:
    """Names a package's code by what it must fit: the sources and the processor."""
    scan = ["cluster.text.kernels"] if package.startswith("cluster.analysis.") else []
    folders = map(_folder, [package, "cluster.native", "cluster.hashtable.kernels", *scan])
    sources = [source for folder in folders for source in sorted(folder.glob("[!.]*.*"))]
    return f"{package}-{_hash(*(source.read_bytes() for source in sources), repr(host()).encode())}.o"


def _held(package: str) -> bytes | None:
    return _read(BUNDLED / file_name(package)) or _read(_path(package))


def _path(package: str) -> Path:
    import platformdirs

    compiler = _hash((_folder("numba") / "_version.py").read_bytes(), llvmlite.__version__.encode())
    return platformdirs.user_cache_path("cluster") / "kernels" / file_name(package).replace("-", f"-{compiler}-")


def _hash(*parts: bytes) -> str:
    return hashlib.blake2b(b"\0".join(parts), digest_size=8).hexdigest()


def _folder(package: str) -> Path:
    """Finds a package's folder without importing it or its parents."""
    top, *rest = package.split(".")
    spec = importlib.util.find_spec(top)
    if spec is None or spec.origin is None:
        raise ClusterError(f"{top} is missing; install cluster again")
    return Path(spec.origin).parent.joinpath(*rest)


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code = content[_CHECKSUM:]
    return code if code and content == with_checksum(code) else None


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
