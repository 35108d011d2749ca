import sys

import duckdb

from benchmarks.peers import TOP, TOP_PER_AUTHOR, WORD, kind

SOURCES = {
    "text": """read_csv('{}/*', columns={{'text': 'VARCHAR'}}, delim='', quote='', escape='', header=false,
                        auto_detect=false, strict_mode=false)""",
    "tree": "(SELECT content AS text FROM read_text('{}/**'))",
    "jsonl": "read_ndjson('{}/*', columns={{'author': 'VARCHAR', 'text': 'VARCHAR'}})",
    "chats": """(SELECT CASE json_type(c) WHEN 'VARCHAR' THEN c ->> '$' WHEN 'OBJECT' THEN c ->> 'text'
                        ELSE coalesce(c ->> '$[0].text', c ->> '$[0]') END AS text
                 FROM (SELECT unnest(messages).content AS c
                       FROM read_ndjson('{}/*', columns={{'messages': 'STRUCT(content JSON)[]'}})))""",
    "parquet": "read_parquet('{}/*')",
}
# DuckDB's lower() maps letter to letter. Python's also knows the dot of İ, and that a word ends in ς.
LOWER = r"""
    CREATE MACRO lowered(word) AS lower(
        CASE WHEN contains(word, 'Σ') OR contains(word, 'İ')
        THEN regexp_replace(replace(word, 'İ', 'i' || chr(775)),
                            '([\p{Lu}\p{Ll}]\p{M}*)Σ(\p{M}*(?:$|[^\p{Lu}\p{Ll}\p{M}]))', '\1ς\2', 'g')
        ELSE word END)"""
WORDS = f"regexp_extract_all(text, '{WORD}')"
RANKED = "ORDER BY n DESC, key"

QUERIES = {
    "words": f"""
        SELECT lowered(word) AS key, sum(times) AS n
        FROM (SELECT word, count(*) AS times FROM (SELECT unnest({WORDS}) AS word FROM texts) GROUP BY word)
        GROUP BY key {RANKED}""",
    "documents": f"""
        SELECT key, sum(times) AS n, count(*)
        FROM (SELECT unnest(map_keys(words)) AS key, unnest(map_values(words)) AS times
              FROM (SELECT list_histogram(string_split(lowered(array_to_string({WORDS}, ' ')), ' ')) AS words
                    FROM texts))
        WHERE key != '' GROUP BY key {RANKED}""",
    "pairs": f"""
        SELECT lowered(a || ' ' || b) AS key, count(*) AS n
        FROM (SELECT unnest(words[:-2]) AS a, unnest(words[2:]) AS b FROM (SELECT {WORDS} AS words FROM texts))
        GROUP BY key {RANKED} LIMIT {TOP}""",
    "bags": f"""
        SELECT concat_ws(' ', least(a, b, c), greatest(least(a, b), least(greatest(a, b), c)), greatest(a, b, c))
               AS key, count(*) AS n
        FROM (SELECT unnest(words[:-3]) AS a, unnest(words[2:-2]) AS b, unnest(words[3:]) AS c
              FROM (SELECT list_transform({WORDS}, lambda word: lowered(word)) AS words FROM texts)
              WHERE len(words) >= 3)
        GROUP BY key {RANKED} LIMIT {TOP}""",
    "chars": rf"""
        SELECT CASE key WHEN '\' THEN '\\' WHEN chr(9) THEN '\t' WHEN chr(10) THEN '\n'
                        WHEN chr(13) THEN '\r' ELSE key END, n
        FROM (SELECT key, count(*) AS n FROM (SELECT unnest(string_split(text, '')) AS key FROM texts) GROUP BY key)
        {RANKED}""",
    "authors": f"""
        SELECT author, lowered(word) AS key, sum(times) AS n
        FROM (SELECT author, word, count(*) AS times
              FROM (SELECT author, unnest({WORDS}) AS word FROM texts) GROUP BY ALL)
        GROUP BY author, key QUALIFY row_number() OVER (PARTITION BY author {RANKED}) <= {TOP_PER_AUTHOR}
        ORDER BY author, n DESC, key""",
    "hosts": f"""
        SELECT host, year, lowered(word) AS key, sum(times) AS n
        FROM (SELECT host, year, word, count(*) AS times
              FROM (SELECT split_part(url, '/', 3) AS host, year(date) AS year, unnest({WORDS}) AS word FROM texts)
              GROUP BY ALL)
        GROUP BY host, year, key QUALIFY row_number() OVER (PARTITION BY host, year {RANKED}) <= {TOP_PER_AUTHOR}
        ORDER BY host, year, n DESC, key""",
}
QUERIES["filtered"] = QUERIES["words"].replace("FROM texts", "FROM texts WHERE lang = 'en' AND score > 0.5")

if __name__ == "__main__":
    job, folder = sys.argv[1:]
    source = SOURCES["tree" if folder.endswith("one-line") else kind(folder)]  # read_csv refuses a line over 2 MB
    query = QUERIES[job].replace("FROM texts", "FROM " + source.format(folder))
    duckdb.execute(f"SET enable_progress_bar = false; {LOWER}")
    duckdb.execute(
        f"COPY ({query}) TO '/dev/stdout' (DELIMITER '\t', HEADER false, QUOTE '', ESCAPE '', USE_TMP_FILE false)"
    )
