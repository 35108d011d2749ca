"""`python -m benchmarks.peers.profiles TOOL FOLDER` prints what `cluster stats FOLDER --tokens alnum` prints."""

import sys

from benchmarks.peers import WORD

COLUMNS = ("documents", "empty", "bytes", "characters", "words", "shortest", "median", "p90", "p99", "longest")

Lengths = list[tuple[int, int, int, int]]  # for each length in words, rising: it, its documents, bytes and characters


def with_clickhouse(folder: str, words: str = f"countMatches(text, {WORD!r})") -> Lengths:
    import chdb

    from benchmarks.peers.with_clickhouse import SOURCES

    query = f"""SELECT {words} AS words, count(), sum(length(text)), sum(lengthUTF8(text))
                FROM {SOURCES["jsonl"].format(folder)} GROUP BY words ORDER BY words"""
    return [tuple(map(int, line.split())) for line in chdb.query(query, "TSV").bytes().splitlines()]


def with_tokens(folder: str) -> Lengths:
    return with_clickhouse(folder, "length(tokens(text))")


def with_polars(folder: str) -> Lengths:
    import polars as pl

    from benchmarks.peers.with_polars import read, text

    sizes = read(folder).select(words=text.str.count_matches(WORD), b=text.str.len_bytes(), c=text.str.len_chars())
    sums = sizes.cast(pl.Int64).group_by("words").agg(pl.len(), pl.sum("b", "c"))
    return sums.sort("words").collect(engine="streaming").rows()


def with_duckdb(folder: str) -> Lengths:
    import duckdb

    from benchmarks.peers.with_duckdb import SOURCES, WORDS

    query = f"""SET enable_progress_bar = false;
                SELECT len({WORDS}) AS words, count(*), sum(strlen(text)), sum(length(text))
                FROM {SOURCES["jsonl"].format(folder)} GROUP BY words ORDER BY words"""
    return duckdb.execute(query).fetchall()


def figures(lengths: Lengths) -> list[int]:
    ordered = [words for words, documents, _, _ in lengths for _ in range(documents)]
    ranks = [max(1, -(-len(ordered) * percent // 100)) for percent in (0, 50, 90, 99, 100)]
    sizes = [sum(row[column] for row in lengths) for column in (2, 3)]
    return [len(ordered), ordered.count(0), *sizes, sum(ordered), *(ordered[rank - 1] for rank in ranks)]


if __name__ == "__main__":
    tool, folder = sys.argv[1:]
    for row in COLUMNS, figures(globals()[f"with_{tool}"](folder)):
        print(*row, sep="\t")
