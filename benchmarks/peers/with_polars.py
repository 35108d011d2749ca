import os
import sys

import polars as pl

from benchmarks.peers import ESCAPES, PATTERNS, TOP, TOP_PER_AUTHOR, WORD, kind

text, key, count = pl.col("text"), pl.col("key"), pl.col("count")


def read(folder: str, url: str | None = None) -> pl.LazyFrame:
    """Scans the folder, or its copy at `url`."""
    format, folder = kind(folder), url or folder
    settings = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ALLOW_HTTP")
    store = {"storage_options": {name.lower(): os.environ[name] for name in settings}} if url else {}
    match format:
        case "parquet":
            return pl.scan_parquet(f"{folder}/*", **store)
        case "jsonl":
            return pl.scan_ndjson(f"{folder}/*", schema={"author": pl.String, "text": pl.String}, **store)
    return pl.scan_lines(f"{folder}/**/*", name="text", **store)


def tally(keys: pl.LazyFrame, *groups: str) -> pl.LazyFrame:
    return keys.drop_nulls("key").group_by(*groups, "key").len("count")


def lowered(counts: pl.LazyFrame, *groups: str) -> pl.LazyFrame:
    """Lowering each distinct word once is quicker than lowering the text, and gets a final sigma right."""
    return counts.group_by(*groups, key.str.to_lowercase()).agg(count.sum())


def ranked(counts: pl.LazyFrame) -> pl.LazyFrame:
    return counts.sort(count, key, descending=[True, False])


def words(texts: pl.LazyFrame) -> pl.LazyFrame:
    return ranked(lowered(tally(texts.select(key=text.str.extract_all(WORD)).explode("key"))))


def documents(texts: pl.LazyFrame) -> pl.LazyFrame:
    """The words are lowered first, or a record with `The` and `the` would count twice."""
    lists = texts.select(key=text.str.extract_all(WORD).list.eval(pl.element().str.to_lowercase()))
    marked = lists.with_columns(first=key.list.eval(pl.element().is_first_distinct())).explode("key", "first")
    return ranked(marked.drop_nulls("key").group_by("key").agg(count=pl.len(), documents=pl.col("first").sum()))


def matches(pattern: str, texts: pl.LazyFrame) -> pl.LazyFrame:
    if sign := set(pattern) & set("#@"):
        texts = texts.filter(text.str.contains(sign.pop(), literal=True))
    return ranked(tally(texts.select(key=text.str.extract_all(pattern)).explode("key")))


def windows(texts: pl.LazyFrame, width: int) -> pl.LazyFrame:
    """A row for each window within a line, with its words in the columns 0, 1, …"""
    lines = texts.select(key=text.str.extract_all(WORD)).filter(key.list.len() >= width)
    columns = {str(at): key.list.slice(at, key.list.len() - (width - 1)) for at in range(width)}
    return lines.select(**columns).explode(list(columns))


def pairs(texts: pl.LazyFrame) -> pl.LazyFrame:
    keys = windows(texts, 2).select(key=pl.concat_str("0", "1", separator=" ").str.to_lowercase())
    return ranked(tally(keys)).head(TOP)


def bags(texts: pl.LazyFrame) -> pl.LazyFrame:
    three = windows(texts, 3).select(pl.all().str.to_lowercase())
    keys = three.select(key=pl.concat_list(pl.all()).list.sort().list.join(" "))
    return ranked(tally(keys)).head(TOP)


def chars(texts: pl.LazyFrame) -> pl.LazyFrame:
    counts = ranked(tally(texts.select(key=text.str.split("")).explode("key")))
    return counts.with_columns(key.str.replace_many(ESCAPES))


def tops(texts: pl.LazyFrame, *groups: str) -> pl.LazyFrame:
    counts = lowered(tally(texts.select(*groups, key=text.str.extract_all(WORD)).explode("key"), *groups), *groups)
    contenders = counts.filter(count.rank("min", descending=True).over(groups) <= TOP_PER_AUTHOR)
    in_order = contenders.sort(*groups, count, key, descending=[*(False for _ in groups), True, False])
    return in_order.group_by(groups, maintain_order=True).head(TOP_PER_AUTHOR)


def authors(texts: pl.LazyFrame) -> pl.LazyFrame:
    return tops(texts, "author")


def hosts(texts: pl.LazyFrame) -> pl.LazyFrame:
    host, year = pl.col("url").str.split("/").list.get(2), pl.col("date").dt.year()
    return tops(texts.with_columns(host=host, year=year), "host", "year")


def filtered(texts: pl.LazyFrame) -> pl.LazyFrame:
    return words(texts.filter(pl.col("lang") == "en", pl.col("score") > 0.5))


if __name__ == "__main__":
    job, *place = sys.argv[1:]
    jobs = {each.__name__: each for each in (words, documents, pairs, bags, chars, authors, hosts, filtered)}
    answer = matches(PATTERNS[job], read(*place)) if job in PATTERNS else jobs[job](read(*place))
    answer.sink_csv(sys.stdout.buffer, separator="\t", include_header=False, quote_style="never", engine="streaming")
