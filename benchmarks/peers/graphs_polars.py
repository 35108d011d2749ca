import sys

import polars as pl

from benchmarks.peers.graphs_jobs import print_rows

if __name__ == "__main__":
    _, folder = sys.argv[1:]  # only `lengths`
    n = pl.col("n")
    lengths = pl.scan_parquet(f"{folder}/*").select("author", n=pl.col("text").str.len_chars().cast(pl.Int64))
    figures = lengths.group_by("author").agg(pl.len(), total=n.sum(), least=n.min(), most=n.max(), mean=n.mean())
    print_rows(figures.sort("author").collect(engine="streaming").iter_rows())
