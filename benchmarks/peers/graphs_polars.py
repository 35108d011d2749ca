import sys

import polars as pl

from benchmarks.peers.graphs_jobs import print_rows

if __name__ == "__main__":
    job, folder = sys.argv[1:]  # `lengths` or `votes`
    n, rows = pl.col("n"), pl.scan_parquet(f"{folder}/*")
    if job == "lengths":
        rows = rows.select("author", n=pl.col("text").str.len_chars().cast(pl.Int64))
    figures = rows.group_by("author").agg(pl.len(), total=n.sum(), least=n.min(), most=n.max(), mean=n.mean())
    print_rows(figures.sort("author").collect(engine="streaming").iter_rows())
