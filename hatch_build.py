"""Compiles the kernels into the wheel, so that the first run after an install does not have to."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    """The wheel stays pure Python: a machine that its code does not fit compiles its own."""

    def dependencies(self) -> list[str]:
        needed = ("llvmlite", "numba", "numpy", "platformdirs")
        return [each for each in self.metadata.core.dependencies if each.startswith(needed)]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._drafts = tempfile.TemporaryDirectory()
        if version == "editable":  # its sources change
            return
        sys.path.insert(0, self.root)
        from cluster.native import cache

        folders = Path(self.root).glob("cluster/**/kernels/__init__.py")
        packages = [".".join(each.parent.relative_to(self.root).parts) for each in folders]
        with ThreadPoolExecutor(4) as pool:  # a compiler takes up to 1 GB
            for package, code in zip(packages, pool.map(cache.fetch, packages), strict=True):
                Path(self._drafts.name, cache.file_name(package)).write_bytes(cache.with_checksum(code))
        build_data["force_include"][self._drafts.name] = f"cluster/native/{cache.BUNDLED.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._drafts.cleanup()
