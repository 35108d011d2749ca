"""`python -m benchmarks.peers.cleaning TOOL FOLDER COPY` writes the .jsonl.zst files of FOLDER without duplicates.

The three engines drop exact copies, and write one file. `rensa` and `datatrove` drop near duplicates as usual: on
a shared band alone, with no look at the texts. So they remove documents that `cluster` keeps.
"""

import os
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PROCESSES = 2
RUN, BANDS, WIDTH = 5, 20, 6  # as ours


def duckdb(folder: Path, copy: Path) -> None:
    import duckdb

    duckdb.sql(f"""SET preserve_insertion_order = false;
        COPY (SELECT DISTINCT ON (md5_number(text)) * FROM read_ndjson('{folder}/*'))
        TO '{copy}' (FORMAT json, COMPRESSION zstd, PER_THREAD_OUTPUT, FILE_EXTENSION 'jsonl.zst')""")


def polars(folder: Path, copy: Path) -> None:
    import polars as pl

    records = pl.scan_ndjson(f"{folder}/*").filter(pl.col("text").is_first_distinct())
    records.sink_ndjson(copy / "all.jsonl.zst", compression="zstd")


def clickhouse(folder: Path, copy: Path) -> None:
    import chdb

    chdb.query(f"""INSERT INTO FUNCTION file('{copy}/all.jsonl.zst', JSONEachRow)
                   SELECT * FROM file('{folder}/*', JSONEachRow) LIMIT 1 BY sipHash128(text)""")


def rensa(folder: Path, copy: Path) -> None:
    """Sketches the shards side by side, keeps each document that shares no band with a kept one, and writes them."""
    shards, seen, kept = sorted(folder.iterdir()), set[int](), list[list[bool]]()
    with ProcessPoolExecutor(PROCESSES) as pool:
        for documents in pool.map(_bands_in, shards):
            kept.append([])
            for bands in documents:
                kept[-1].append(seen.isdisjoint(bands))
                seen.update(bands if kept[-1][-1] else ())
        list(pool.map(_write_kept, shards, [copy / shard.name for shard in shards], kept))


def _bands_in(shard: Path) -> list[list[int]]:
    import orjson
    import zstandard
    from rensa import RMinHash

    documents = []
    with zstandard.open(shard, "rt", encoding="utf-8") as lines:
        for line in lines:
            words = re.findall(r"\w+", orjson.loads(line)["text"].lower())
            runs = map(" ".join, zip(*(words[start:] for start in range(RUN)), strict=False))
            (sketch := RMinHash(BANDS * WIDTH, 0)).update(list(runs) or [" ".join(words)])
            hashes = sketch.digest()
            documents.append([hash((at, *hashes[at : at + WIDTH])) for at in range(0, len(hashes), WIDTH)])
    return documents


def _write_kept(shard: Path, target: Path, kept: list[bool]) -> None:
    import io
    from itertools import compress

    import zstandard

    with zstandard.open(shard, "rb") as source, zstandard.open(target, "wb") as sink:
        for line in compress(io.BufferedReader(source, 1 << 20), kept):
            sink.write(line)


def datatrove(folder: Path, copy: Path) -> None:
    """Its four stages with their defaults, but for words, which are cut at spaces: spaCy would take far longer."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter
    from datatrove.utils.word_tokenizers import WordTokenizer

    class Spaces(WordTokenizer):
        word_tokenize = sent_tokenize = span_tokenize = staticmethod(str.split)

    with tempfile.TemporaryDirectory() as work:
        reader, shards = JsonlReader(str(folder)), len(os.listdir(folder))
        writer = JsonlWriter(str(copy), compression="zstd")
        stages = [
            ([reader, minhash.MinhashDedupSignature(f"{work}/signatures", language=Spaces())], shards),
            ([minhash.MinhashDedupBuckets(f"{work}/signatures", f"{work}/pairs")], minhash.MinhashConfig.num_buckets),
            ([minhash.MinhashDedupCluster(f"{work}/pairs", f"{work}/removed")], 1),
            ([reader, minhash.MinhashDedupFilter(f"{work}/removed"), writer], shards),
        ]
        for number, (steps, tasks) in enumerate(stages):
            LocalPipelineExecutor(steps, tasks, PROCESSES, logging_dir=f"{work}/{number}", start_method="fork").run()


if __name__ == "__main__":
    tools = {tool.__name__: tool for tool in (duckdb, polars, clickhouse, rensa, datatrove)}
    Path(sys.argv[3]).mkdir()
    tools[sys.argv[1].lower()](*map(Path, sys.argv[2:]))
