import sys

import duckdb

from benchmarks.peers import WORD
from benchmarks.peers.graphs_jobs import TOP_WORDS, print_rows

# Python's str.lower of a whole text. DuckDB's own knows neither the dot of İ nor that a word ends in ς.
LOWER = r"""
    CREATE MACRO lowered(text) AS lower(
        CASE WHEN contains(text, 'Σ') OR contains(text, 'İ')
        THEN regexp_replace(replace(text, 'İ', 'i' || chr(775)),
                            '([\p{Lu}\p{Ll}][\p{M}.:''’]*)Σ([\p{M}.:''’]*(?:$|[^\p{Lu}\p{Ll}\p{M}.:''’]))',
                            '\1ς\2', 'g')
        ELSE text END)"""
QUERIES = {
    "authors": f"""
        SELECT author, sum(len(regexp_extract_all(text, '{WORD}'))) AS words
        FROM docs GROUP BY author HAVING words > 0 ORDER BY author""",
    "lengths": """
        SELECT author, count(*), sum(n), min(n), max(n), sum(n) / count(n)
        FROM (SELECT author, length(text) AS n FROM docs) GROUP BY author ORDER BY author""",
    "votes": "SELECT author, count(*), sum(n), min(n), max(n), sum(n) / count(n) FROM docs GROUP BY 1 ORDER BY 1",
    "tf-idf": f"""
        WITH texts AS (SELECT id, regexp_extract_all(lowered(text), '{WORD}') AS words FROM docs),
        tf AS MATERIALIZED (
            SELECT id, word, count(*) / total AS tf
            FROM (SELECT id, len(words) AS total, unnest(words) AS word FROM texts) GROUP BY id, total, word),
        idf AS (SELECT word, ln((SELECT count(*) FROM docs) / count(*)) AS idf FROM tf GROUP BY word)
        SELECT id, word FROM tf JOIN idf USING (word)
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY tf * idf DESC, word) <= {TOP_WORDS}
        ORDER BY id, tf * idf DESC, word""",
}

if __name__ == "__main__":
    job, folder = sys.argv[1:]
    duckdb.execute(f"SET enable_progress_bar = false; {LOWER}; CREATE VIEW docs AS FROM read_parquet('{folder}/*')")
    print_rows(duckdb.execute(QUERIES[job]).fetchall())
