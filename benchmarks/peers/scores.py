"""Keywords and collocations: `python -m benchmarks.peers.scores TOOL JOB RANKING.parquet...` prints the top.

The job `import` takes a list and the Parquet file to make of it.
"""

import sys

from benchmarks.peers import TOP_PHRASES


def with_duckdb(job: str, files: list[str]) -> None:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false; CREATE MACRO term(o, e) AS if(o > 0, o * ln(o / e), 0)")
    total = [
        duckdb.execute("SELECT sum(count)::DOUBLE FROM read_parquet(?)", [file]).fetchall()[0][0] for file in files
    ]
    if job == "compare":
        m, n = (f"{each!r}::DOUBLE" for each in total)
        query = f"""
            SELECT key, a, b, a * 1e6 / {m}, b * 1e6 / {n},
                   2 * (term(a, (a + b) * {m} / ({m} + {n})) + term(b, (a + b) * {n} / ({m} + {n}))) AS score,
                   log2(greatest(a, 0.5) * {n} / (greatest(b, 0.5) * {m}))
            FROM (SELECT key, coalesce(x.count, 0) AS a, coalesce(y.count, 0) AS b
                  FROM read_parquet('{files[0]}') x FULL JOIN read_parquet('{files[1]}') y USING (key))"""
    else:
        n = f"{total[0]!r}::DOUBLE"
        query = f"""
            WITH pairs AS (SELECT key, count AS o, split_part(key, ' ', 1) AS x, split_part(key, ' ', 2) AS y
                           FROM read_parquet('{files[0]}'))
            SELECT key, o, log2(o * {n} / (r * c)), (o - r * c / {n}) / sqrt(o),
                   2 * (term(o, r * c / {n}) + term(r - o, r * ({n} - c) / {n}) + term(c - o, ({n} - r) * c / {n})
                        + term({n} - r - c + o, ({n} - r) * ({n} - c) / {n})) AS score,
                   14 + log2(2 * o / (r + c))
            FROM pairs JOIN (SELECT x, sum(o)::DOUBLE AS r FROM pairs GROUP BY x) USING (x)
                       JOIN (SELECT y, sum(o)::DOUBLE AS c FROM pairs GROUP BY y) USING (y)"""
    for row in duckdb.execute(f"{query} ORDER BY score DESC, key LIMIT {TOP_PHRASES}").fetchall():
        print(*row, sep="\t")


def with_polars(job: str, files: list[str]) -> None:
    import polars as pl

    def term(observed: pl.Expr, expected: pl.Expr) -> pl.Expr:
        return pl.when(observed > 0).then(observed * (observed / expected).log()).otherwise(0)

    frames = [pl.scan_parquet(file) for file in files]
    total = [float(frame.select(pl.col("count").sum()).collect().item()) for frame in frames]
    if job == "compare":
        (m, n), a, b = total, pl.col("count").fill_null(0), pl.col("count_right").fill_null(0)
        score = 2 * (term(a, (a + b) * m / (m + n)) + term(b, (a + b) * n / (m + n)))
        rows = frames[0].join(frames[1], "key", "full", coalesce=True)
        ratio = (pl.max_horizontal(a, 0.5) * n / (pl.max_horizontal(b, 0.5) * m)).log(2)
        columns = [a, b, a * 1e6 / m, b * 1e6 / n, pl.col("score"), ratio]
    else:
        [n], o, r, c = total, pl.col("count"), pl.col("r"), pl.col("c")
        score = 2 * (
            term(o, r * c / n)
            + term(r - o, r * (n - c) / n)
            + term(c - o, (n - r) * c / n)
            + term(n - r - c + o, (n - r) * (n - c) / n)
        )
        rows = frames[0].with_columns(words=pl.col("key").str.split_exact(" ", 1)).unnest("words")
        rows = rows.with_columns(r=o.sum().over("field_0").cast(float), c=o.sum().over("field_1").cast(float))
        columns = [
            o,
            (o * n / (r * c)).log(2),
            (o - r * c / n) / o.sqrt(),
            pl.col("score"),
            14 + (2 * o / (r + c)).log(2),
        ]
    top = rows.with_columns(score=score).sort(["score", "key"], descending=[True, False]).head(TOP_PHRASES)
    for row in top.select("key", *(column.alias(str(place)) for place, column in enumerate(columns))).collect().rows():
        print(*row, sep="\t")


def imported(tool: str, listed: str, target: str) -> None:
    if tool == "DuckDB":
        import duckdb

        duckdb.execute(f"""
            SET enable_progress_bar = false;
            COPY (SELECT lower(key) AS key, sum(count)::BIGINT AS count
                  FROM read_csv('{listed}', delim = '\t', quote = '', columns = {{key: VARCHAR, count: BIGINT}})
                  GROUP BY 1 ORDER BY 2 DESC, 1) TO '{target}' (FORMAT parquet, COMPRESSION zstd)""")
        top = duckdb.execute(f"FROM read_parquet('{target}') LIMIT {TOP_PHRASES}").fetchall()
    else:
        import polars as pl

        schema = pl.Schema({"key": pl.String, "count": pl.Int64})
        rows = pl.scan_csv(listed, separator="\t", has_header=False, quote_char=None, schema=schema)
        sums = rows.group_by(pl.col("key").str.to_lowercase()).agg(pl.col("count").sum())
        sums.sort(["count", "key"], descending=[True, False]).sink_parquet(target, compression_level=1)
        top = pl.read_parquet(target, n_rows=TOP_PHRASES).rows()
    for row in top:
        print(*row, sep="\t")


if __name__ == "__main__":
    tool, job, *files = sys.argv[1:]
    if job == "import":
        imported(tool, *files)
    else:
        {"DuckDB": with_duckdb, "Polars": with_polars}[tool](job, files)
