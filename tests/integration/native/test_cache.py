"""Kernels are compiled once, cached, and run without numba."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cluster import native

KERNEL = """
import os
from cluster.native.language import I64, kernel

with open(os.environ["COMPILES"], "a") as log:
    log.write("x")

@kernel
def total(values: I64, size: int) -> int:
    result = {start}
    for i in range(size):
        result += values[i]
    return result
"""

CALLER = """
import sys, numpy, concurrent.futures
from cluster import native
from cluster.errors import ClusterError
try:
    library, _ = concurrent.futures.ThreadPoolExecutor().map(native.load, ["toy", "toy"])
    print(library.total(numpy.arange(5), 5), "numba" in sys.modules)
except ClusterError as error:
    print(error)
"""


class Toy:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        (folder / "toy").mkdir()
        (folder / "toy" / "__init__.py").touch()
        (folder / "compiles").touch()
        self.write(0)

    def write(self, start):
        (self.folder / "toy" / "sums.py").write_text(KERNEL.format(start=start))

    def start(self):
        places = {"XDG_CACHE_HOME": self.cache, "HOME": self.cache, "COMPILES": self.folder / "compiles"}
        environment = os.environ | places | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_DISABLE_JIT": "1"}
        command = [sys.executable, "-c", CALLER]
        return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True)

    def run(self):
        return self.start().communicate()[0]

    def compiles(self):
        return len((self.folder / "compiles").read_text())


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_processes_and_threads_that_start_together_compile_once_and_never_import_numba(toy):
    processes = [toy.start() for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == ["10 False\n"] * 3
    assert toy.run() == "10 False\n"
    assert toy.compiles() == 1


def test_damaged_code_and_changed_source_are_compiled_again(toy):
    toy.run()
    (code,) = toy.cache.rglob("*.o")
    code.write_bytes(code.read_bytes()[:-9])
    assert toy.run() == "10 False\n"
    toy.write(100)
    assert toy.run() == "110 False\n"
    assert toy.compiles() == 3


def test_compiling_runs_none_of_the_packages_above_the_kernels(toy):
    outer = toy.folder / "outer"
    outer.mkdir()
    (outer / "__init__.py").write_text("import a_library_that_the_build_lacks")
    (toy.folder / "toy").rename(outer / "toy")
    command = [sys.executable, "-m", "cluster.native.compiler", "outer.toy"]
    code = subprocess.check_output(command, cwd=toy.folder, env=os.environ | {"COMPILES": os.devnull})
    assert code.startswith(b"total:")


def test_a_cache_that_cannot_be_written_is_done_without(toy):
    toy.cache.write_text("a file, where a folder should be")
    assert toy.run() == "10 False\n"


def test_a_kernel_that_needs_the_runtime_is_refused(toy):
    toy.write("print(size) or 0")
    assert "could not compile toy: TypeError: a kernel needs numba's runtime" in toy.run()


def test_loading_everything_leaves_it_compiled():
    native.load_all()
    assert native.is_compiled()


def test_an_array_of_the_wrong_width_is_refused():
    with pytest.raises(TypeError, match="8 bytes"):
        native.load("cluster.hashtable.kernels").list_names(None, np.zeros(99, np.int32))
