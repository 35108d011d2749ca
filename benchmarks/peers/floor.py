"""What no counter can beat: reading the files, and decompressing those that are gzipped, on all cores."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from zlib_ng import gzip_ng  # the decompressor that cluster uses


def read(path: Path) -> None:
    buffer = bytearray(1 << 18)
    with gzip_ng.open(path) if path.suffix == ".gz" else path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(read, sorted(Path(sys.argv[1]).iterdir())))
