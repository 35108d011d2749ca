"""python -m tests.support.damage file|stream|parquet FOLDER TRIALS: reads damaged files, and counts the refused.

It runs in a process of its own, since what it looks for is a crash.
"""

import random
import sys
from pathlib import Path

import pyarrow as pa

from cluster.inputs.report import NO_FIELD
from tests.support.reading import arrow, parquet, records_of, texts_of, write

ROWS = 6


def main(kind, folder, trials):
    words = [f"word {n} of a table" for n in range(ROWS)]
    table = {"text": words, "who": pa.array(words).dictionary_encode(), "turns": [[{"say": each}] for each in words]}
    table["n"] = list(range(ROWS))
    if kind == "parquet":
        wholes = [parquet(table, row_group_size=2, compression=each) for each in ("none", "zstd")]
        wholes.append(parquet(table | {"text": ["a" * 50_000] * ROWS}, write_statistics=False))
        wholes.append(parquet({name: pa.concat_arrays([pa.array(each)] * 500) for name, each in table.items()}))
    else:
        table["who"] = pa.array(words, pa.string_view()).dictionary_encode()
        wholes = [arrow(table, kind == "stream", each) for each in (None, "lz4")]
    rows, rng, refused = [ROWS, ROWS, ROWS, ROWS * 500], random.Random(0), 0
    for trial in range(int(trials)):
        which = trial % len(wholes)
        content = bytearray(wholes[which])
        place = rng.randrange(len(content))
        content[place] = rng.choice([0, 1, 0x7F, 0xFF, content[place] ^ 1 << rng.randrange(8)])
        path = write(Path(folder, "a.parquet" if kind == "parquet" else "a.arrow"), bytes(content))
        counted = texts_of(path, field=["text", "turns.say"], by="who")
        refused += bool(counted.refusals)
        texts_of(path, where=["n > 2", "who != x"])
        if rng.random() < 0.5:
            read = texts_of(path)
            assert read.refusals or len(read.texts) + read.tallies[NO_FIELD] == rows[which], (trial, place)
        else:
            read = records_of(path, columns=["text", "who"])
            assert read.refusals or len(read.records) == rows[which], (trial, place)
    print(refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
