"""`python -m benchmarks.peers.finding TOOL FORM FOLDER LIST` prints what `cluster find` prints for JSON lines.

The list's lines are distinct, and already lowercase words with one space between them.
"""

import sys

from benchmarks.peers import OVERLAP, WORD

LENGTHS = range(2, 7)  # of the phrases


def clickhouse(form: str, folder: str, listed: str) -> None:
    """Joins on 64-bit hashes of windows, which is quicker than on their words, and right but for a collision."""
    import chdb

    pattern = WORD.replace("\\", "\\\\")
    # tokens() is quick, but takes every byte outside ASCII for a letter.
    words = f"""if(length(text) = lengthUTF8(text), tokens(lower(text)),
                   splitByChar(' ', lowerUTF8(arrayStringConcat(extractAll(text, '{pattern}'), ' '))))"""
    hashes = "arrayMap(word -> cityHash64(word), {})"
    texts = f"SELECT {hashes.format(words)} AS h FROM file('{folder}/*', JSONEachRow, 'text String')"
    lines = f"""SELECT rowNumberInAllBlocks() AS place, line, {hashes.format("splitByChar(' ', line)")} AS h
                FROM file('{listed}', LineAsString) SETTINGS max_threads = 1"""

    def windows(size: int) -> str:
        slices = ", ".join(f"arraySlice(h, {n + 1}, greatest(length(h) - {size - 1}, 0))" for n in range(size))
        names = ", ".join(f"w{n}" for n in range(size))
        return f"arrayMap(({names}) -> cityHash64({names}), {slices})"

    if form == "overlap":
        query = f"""
            WITH items AS (SELECT place, line, {windows(OVERLAP)} AS w FROM ({lines}))
            SELECT line, length(w), arrayCount(x -> x IN (
                SELECT arrayJoin({windows(OVERLAP)}) AS x FROM ({texts}) WHERE x IN (SELECT arrayJoin(w) FROM items)
            ), w) FROM items ORDER BY place"""
    else:
        every = f"arrayConcat({', '.join(map(windows, LENGTHS))})"
        query = f"""
            WITH phrases AS (SELECT place, line, {every}[-1] AS w FROM ({lines}))
            SELECT line, n, documents FROM phrases LEFT JOIN (
                SELECT w, count() AS n, countIf(nth = 1) AS documents
                FROM (SELECT arrayFilter(x -> x IN (SELECT w FROM phrases), {every}) AS hits FROM ({texts}))
                ARRAY JOIN hits AS w, arrayEnumerateUniq(hits) AS nth GROUP BY w
            ) AS found USING w ORDER BY place"""
    sys.stdout.buffer.write(chdb.query(query, "TSVRaw").bytes())


def aho_corasick(form: str, folder: str, listed: str) -> None:
    """Polars normalises the text, and runs Rust's aho-corasick over it on all cores. It takes only phrases."""
    import polars as pl

    assert form == "phrases"
    with open(listed, encoding="utf-8") as file:
        lines = pl.DataFrame({"line": file.read().split("\n")[:-1]})
    needles = lines.with_columns(needle=" " + pl.col("line") + " ")
    text = " " + pl.col("text").str.extract_all(WORD).list.join(" ").str.to_lowercase() + " "
    texts = pl.scan_ndjson(f"{folder}/*", schema={"text": pl.String}).select(text=text).collect(engine="streaming")
    # A chunk for each core, since the automaton is built anew for each.
    parts = texts.rechunk().with_row_index().iter_slices(-(-len(texts) // pl.thread_pool_size()))
    search = pl.col("text").str.extract_many(needles["needle"].implode(), overlapping=True)
    queries = [part.lazy().select("index", needle=search).explode("needle") for part in parts]
    hits = pl.concat(pl.collect_all(queries, engine="in-memory"))
    found = hits.group_by("needle").agg(n=pl.len(), documents=pl.col("index").n_unique())
    rows = needles.join(found, "needle", "left", maintain_order="left").fill_null(0)
    rows.drop("needle").write_csv(sys.stdout.buffer, separator="\t", include_header=False)


if __name__ == "__main__":
    {"ClickHouse": clickhouse, "Aho-Corasick": aho_corasick}[sys.argv[1]](*sys.argv[2:])
