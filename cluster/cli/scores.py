"""`cluster compare` and `cluster collocations`."""

import sys
from functools import partial
from typing import Annotated, Unpack

from cluster.cli import options as o
from cluster.cli.messages import say
from cluster.cli.results import noting_refusals
from cluster.cli.table import SHOWN_ROWS, emit, show_plain_table
from cluster.options import CollocationOptions, CompareOptions
from cluster.output import printable
from cluster.output.figures import counted

KEYWORDS = 10  # for each side, on a terminal without --top

_Stored = partial(o.Argument, autocompletion=o.stored_names)


def compare(
    a: Annotated[str, _Stored(metavar="A", help="A stored result, or a part of one, such as books:data/a.")],
    b: Annotated[str, _Stored(metavar="B", help="Another, counted by the same rule.")],
    **options: Unpack[CompareOptions],
) -> None:
    """Find the keys that set two stored results apart.

    \b
    cluster compare reviews:good reviews:bad
    cluster compare 'speeches:data/18*' 'speeches:data/19*' --stopwords en -o keywords.csv
    """
    from cluster.analysis.scores.compare import COLUMNS, Comparison
    from cluster.jobs.destination import checked_output

    found = Comparison(a, b, options)
    output = checked_output(options, (found.a, found.b))
    with noting_refusals(found.a), noting_refusals(found.b):
        if output is None and sys.stdout.isatty():
            top = found.rows.top or KEYWORDS
            for side, part, keywords in zip("AB", (a, b), found.keywords(top), strict=True):
                print(f"Keywords of {side}, {printable(part)}" + ("" if keywords else ": none"))
                # With the frequencies per million, the keys would not fit in 80 columns.
                show_plain_table(keywords.drop_columns(["per_million_a", "per_million_b"]).to_batches(), top)
                print()
            if not found.rows.top:
                print("--top N shows more; -o FILE or a pipe gets all rows and columns.")
        else:
            emit(found.batches(), COLUMNS, output, found.rows, {})
    say(f"{counted(found.a.tokens, found.a.rule.unit)} in A, {found.b.tokens:,} in B")


def collocations(
    part: Annotated[str, _Stored(metavar="NAME[:PATH]", help="A stored result of --ngram 2, or a part of one.")],
    **options: Unpack[CollocationOptions],
) -> None:
    """Score stored pairs by how strongly their words go together.

    \b
    cluster collocations pairs --stopwords en
    cluster collocations pairs --with tea --sort log_dice --min-count 5
    """
    from cluster.analysis.scores.collocations import COLUMNS, Collocations
    from cluster.jobs.destination import checked_output

    is_shown = options.get("output") is None and sys.stdout.isatty()
    top = options.get("top")
    found = Collocations(part, {**options, "top": SHOWN_ROWS + 1} if is_shown and top is None else options)
    output, rows = checked_output(options, [found.pairs]), 0
    with noting_refusals(found.pairs):
        batches = (batch for batch in found.batches() if (rows := rows + len(batch)))
        if is_shown:
            show_plain_table(batches, top)
        else:
            emit(batches, COLUMNS, output, found.rows, {})
    say(counted(found.pairs.tokens, found.pairs.rule.unit) + ("" if rows else ", and no row to print"))
