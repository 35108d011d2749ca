import sys

import dask.bag
import regex

from benchmarks.peers import WORD

if __name__ == "__main__":
    _, folder = sys.argv[1:]
    words = dask.bag.read_text(f"{folder}/*", encoding="utf-8").map(regex.compile(WORD).findall).flatten()
    # On a small input, starting Dask's default pool of processes would take longer than the job.
    counts = words.map(str.lower).frequencies().compute(scheduler="threads")
    rows = sorted(counts, key=lambda row: (-row[1], row[0]))
    sys.stdout.buffer.write("".join(f"{key}\t{count}\n" for key, count in rows).encode())
