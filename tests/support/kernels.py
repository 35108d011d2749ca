"""Compiles every package of kernels that the cache lacks: `python -m tests.support.kernels`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import config
from cluster.native import cache

ROOT = Path(__file__).parents[2]


def compile_all():
    folders = [each.parent for each in sorted(ROOT.glob("cluster/**/kernels/__init__.py"))]
    with ThreadPoolExecutor(min(config.cores(), 4)) as pool:  # a compiler takes up to 1 GB
        list(pool.map(cache.fetch, [".".join(folder.relative_to(ROOT).parts) for folder in folders]))


if __name__ == "__main__":
    compile_all()
