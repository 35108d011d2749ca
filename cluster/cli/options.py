"""Options that several commands share. `cluster.options` checks their values."""

from functools import partial
from typing import Annotated

import typer

Option = partial(typer.Option, show_default=False)
Argument = partial(typer.Argument, show_default=False)

Count = Annotated[str, Option("--count", metavar="WHAT", help="words (the default), chars or lines.")]
Tokens = Annotated[
    str, Option("--tokens", metavar="PRESET", help="What a word is: words (the default), alnum, letters or whitespace.")
]
Pattern = Annotated[str | None, Option("--pattern", metavar="REGEX", help="Count this pattern's matches as the words.")]
KeepCase = Annotated[bool, Option("--keep-case", help="Don't lowercase words.")]
Ngram = Annotated[int | None, Option("--ngram", metavar="K", help="Count phrases of K words.")]
Bag = Annotated[int | None, Option("--bag", metavar="K", help="Count K adjacent words, in any order.")]
WithinLines = Annotated[bool, Option("--within-lines", help="Keep phrases and bags from crossing line ends.")]

Include = Annotated[list[str] | None, Option("--include", metavar="GLOB", help="From folders, read only these files.")]
Exclude = Annotated[list[str] | None, Option("--exclude", metavar="GLOB", help="From folders, leave these out.")]
Field = Annotated[
    list[str] | None, Option("--field", metavar="NAME", help="A field of records to count (default: text); repeatable.")
]
Format = Annotated[
    list[str] | None, Option("--as", metavar="[GLOB=]FORMAT", help="Read files as text, jsonl, csv or another format.")
]
Encoding = Annotated[
    list[str] | None, Option("--encoding", metavar="[GLOB=]NAME", help="For text that is not UTF-8, such as cp1252.")
]
Separator = Annotated[
    list[str] | None, Option("--separator", metavar="[GLOB=]CHAR", help="Between a table's cells, such as ';' or tab.")
]
Quotes = Annotated[
    list[str] | None, Option("--quotes", metavar="[GLOB=]HOW", help="A table's quoting: double, backslash or none.")
]
NoHeader = Annotated[bool, Option("--no-header", help="Tables have no header; their columns are 1, 2 and so on.")]
Lenient = Annotated[bool, Option("--lenient", help="Skip bad records and bytes, rather than refuse their file.")]

By = Annotated[
    str | None, Option("--by", metavar="file|FIELD", help="A ranking for each file, or each value of a field.")
]
Totals = Annotated[bool, Option("--totals", help="Print only the number of tokens, for each group with --by.")]
Classes = Annotated[
    bool, Option("--classes", help="Sum characters into upper, lower, digit, punctuation, space, other.")
]
Top = Annotated[int | None, Option("--top", metavar="N", help="Print only the first N rows, for each group with --by.")]
MinCount = Annotated[int, Option("--min-count", metavar="N", help="Print only rows counted N times or more.")]
Stopwords = Annotated[
    str | None, Option("--stopwords", metavar="FILE", help="Drop rows that hold a word of this file.")
]
Output = Annotated[
    str | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write a .tsv, .csv, .jsonl or .parquet file; .gz or .zst may follow."
    ),
]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="Store the whole result under this name.")]
Replace = Annotated[bool, Option("--replace", help="Replace the stored result of that name.")]

Maps = Annotated[int | None, Option("--maps", "-m", metavar="N", help="Cut the input into N map tasks.")]
Reducers = Annotated[int | None, Option("--reducers", "-r", metavar="N", help="Sum the counts in N reduce tasks.")]
SplitSize = Annotated[str | None, Option("--split-size", metavar="SIZE", help="Input for each map task, such as 64M.")]
Memory = Annotated[str | None, Option("--memory", metavar="SIZE", help="Each worker's budget (default: 1G).")]

Url = Annotated[
    str | None, Option("--url", metavar="URL", help="A Redis server (default: RQ_REDIS_URL, else a private one).")
]
Queue = Annotated[str, Option("--queue", metavar="NAME", help="The RQ queue (default: default).")]
Workers = Annotated[
    int | None, Option("--workers", "-w", metavar="N", help="Local workers (default: one per core; none with --url).")
]
Local = Annotated[bool, Option("--local", help="Run in this process, with no server.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Log each task.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Job = Annotated[str, Argument(metavar="JOB", help="The job's id, as `cluster status` shows it.")]
