import sys

import chdb

from benchmarks.peers import PATTERNS, TOP, TOP_PER_AUTHOR, TOP_PHRASES, WORD, kind

SOURCES = {
    "text": "file('{}/*', LineAsString, 'text String')",
    "tree": "file('{}/**', LineAsString, 'text String')",
    "jsonl": "file('{}/*', JSONEachRow, 'author String, text String')",
    "chats": """(SELECT multiIf(startsWith(c, '{{'), JSONExtractString(c, 'text'),
                                startsWith(c, '"'), JSONExtractString(c),
                                startsWith(c, '[{{'), JSONExtractString(c, 1, 'text'), JSONExtractString(c, 1)) AS text
                 FROM (SELECT JSONExtractRaw(arrayJoin(messages), 'content') AS c
                       FROM file('{}/*', JSONEachRow, 'messages Array(String)')))""",
    "parquet": "file('{}/*', Parquet, 'author String, text String')",
}
PATTERN = "'" + WORD.replace("\\", "\\\\") + "'"
RANKED = "ORDER BY n DESC, key"
PAIRS = "ARRAY JOIN arrayPopBack(words) AS a, arrayPopFront(words) AS b"

# Lowering each distinct word once is quicker than lowering the text, and gets a final sigma right.
QUERIES = {
    "words": f"""
        SELECT lowerUTF8(word) AS key, sum(times) AS n
        FROM (SELECT arrayJoin(extractAll(text, {PATTERN})) AS word, count() AS times FROM texts GROUP BY word)
        GROUP BY key {RANKED}""",
    # tokens() takes every byte outside ASCII for a letter, and lower() changes only ASCII: less work, another answer.
    "words-shortcut": f"SELECT arrayJoin(tokens(lower(text))) AS key, count() AS n FROM texts GROUP BY key {RANKED}",
    # The shortcut made exact: the pattern sees only the distinct runs that tokens() found.
    "words-two-step": f"""
        SELECT arrayJoin(if(length(run) = lengthUTF8(run), [lower(run)],
                            arrayMap(word -> lowerUTF8(word), extractAll(run, {PATTERN})))) AS key, sum(times) AS n
        FROM (SELECT arrayJoin(tokens(text)) AS run, count() AS times FROM texts GROUP BY run)
        GROUP BY key {RANKED}""",
    # The words are lowered first, or a record with `The` and `the` would count twice.
    "documents": f"""
        SELECT key, count() AS n, countIf(nth = 1)
        FROM (SELECT splitByChar(' ', lowerUTF8(arrayStringConcat(extractAll(text, {PATTERN}), ' '))) AS words
              FROM texts)
        ARRAY JOIN words AS key, arrayEnumerateUniq(words) AS nth WHERE key != '' GROUP BY key {RANKED}""",
    "pairs": f"""
        SELECT lowerUTF8(pair) AS key, sum(times) AS n
        FROM (SELECT concat(a, ' ', b) AS pair, count() AS times
              FROM (SELECT extractAll(text, {PATTERN}) AS words FROM texts) {PAIRS} GROUP BY pair)
        GROUP BY key {RANKED} LIMIT {TOP}""",
    "pairs-shortcut": f"""
        SELECT concat(a, ' ', b) AS key, count() AS n FROM (SELECT tokens(lower(text)) AS words FROM texts) {PAIRS}
        GROUP BY key {RANKED} LIMIT {TOP}""",
    "bags": f"""
        SELECT arrayStringConcat(arraySort(arrayJoin(arrayShingles(words, 3))), ' ') AS key, count() AS n
        FROM (SELECT splitByChar(' ', lowerUTF8(arrayStringConcat(extractAll(text, {PATTERN}), ' '))) AS words
              FROM texts)
        WHERE length(words) >= 3 GROUP BY key {RANKED} LIMIT {TOP}""",
    "chars": rf"""
        SELECT transform(key, ['\\', '\t', '\n', '\r'], ['\\\\', '\\t', '\\n', '\\r'], key), n
        FROM (SELECT arrayJoin(ngrams(text, 1)) AS key, count() AS n FROM texts GROUP BY key) {RANKED}""",
    "authors": f"""
        SELECT author, lowerUTF8(word) AS key, sum(times) AS n
        FROM (SELECT author, arrayJoin(extractAll(text, {PATTERN})) AS word, count() AS times
              FROM texts GROUP BY author, word)
        GROUP BY author, key ORDER BY author, n DESC, key LIMIT {TOP_PER_AUTHOR} BY author""",
}
QUERIES["filtered"] = QUERIES["words"].replace("FROM texts", "FROM texts WHERE lang = 'en' AND score > 0.5")
QUERIES["hosts"] = f"""
    SELECT host, year, lowerUTF8(word) AS key, sum(times) AS n
    FROM (SELECT domain(url) AS host, toYear(date) AS year, arrayJoin(extractAll(text, {PATTERN})) AS word,
                 count() AS times
          FROM texts GROUP BY host, year, word)
    GROUP BY host, year, key ORDER BY host, year, n DESC, key LIMIT {TOP_PER_AUTHOR} BY host, year"""
PAGES = "url String, date DateTime(\\'UTC\\'), lang String, score Float64"
for size in (3, 5, 10):
    QUERIES[f"{size}-grams-shortcut"] = f"""
        SELECT arrayStringConcat(arrayJoin(arrayShingles(words, {size})), ' ') AS key, count() AS n
        FROM (SELECT tokens(lower(text)) AS words FROM texts)
        WHERE length(words) >= {size} GROUP BY key {RANKED} LIMIT {TOP_PHRASES}"""
for name, pattern in PATTERNS.items():
    # RE2's own \w is ASCII, and it has no set that is quite Unicode's.
    letters = r"\pL\pM\p{Nd}\p{Pc}"
    spelled = pattern.replace(r"[\w", "[" + letters).replace(r"\w", f"[{letters}]").replace("\\", "\\\\")
    where = "".join(f"WHERE position(text, '{sign}')" for sign in set(pattern) & set("#@"))
    QUERIES[name] = f"""
        SELECT arrayJoin(extractAll(text, '{spelled}')) AS key, count() AS n FROM texts {where} GROUP BY key {RANKED}"""

if __name__ == "__main__":
    job, folder = sys.argv[1:]
    query = QUERIES[job].replace("FROM texts", "FROM " + SOURCES[kind(folder)].format(folder))
    if job in ("filtered", "hosts"):
        query = query.replace("author String", PAGES)
    sys.stdout.buffer.write(chdb.query(query, "TSVRaw").bytes())
