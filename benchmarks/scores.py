"""The cases for `compare`, `collocations`, dispersion and `import`, on stored pairs with five million distinct keys."""

import json
from contextlib import ExitStack
from functools import cache, partial
from itertools import cycle
from math import isclose
from pathlib import Path

from benchmarks import corpora
from benchmarks.counting import ALNUM
from benchmarks.harness import CLUSTER, Bench, Case, Entrant, python
from benchmarks.outcome import SAME, Outcome, compare_answers
from benchmarks.peers import TOP_PHRASES

PAIRS = (*ALNUM, "--ngram", "2")
PART_OF_PROSE = 20  # each half is this part of the corpus


@cache
def stored(bench: Bench) -> dict[str, Path]:
    """Stores the pairs of two stretches of prose, and their sum. Returns the Parquet file of each."""
    files = corpora.files(bench.corpora["prose"])
    size = sum(file.stat().st_size for file in files) // PART_OF_PROSE
    with ExitStack() as stack:
        texts = [stack.enter_context(file.open("rb")) for file in files]
        for name, text in zip(("first", "second"), cycle(texts)):
            (path := bench.new_path()).write_bytes(text.read(size) + text.readline())
            bench.cluster("submit", path, "--as", "text", *PAIRS, "--by", "file", "--name", name, "--top", "1")
    bench.cluster("sum", "both", "first", "second")
    listed = json.loads(bench.cluster("results", "first", "second", "both", "--json"))
    return {result["name"]: Path(result["ranking"][0]) for result in listed}


def same_figures(ours: bytes, theirs: bytes) -> str:
    mine, other = ([line.split("\t") for line in text.decode().splitlines()] for text in (ours, theirs))
    if not mine or [row[0] for row in mine] != [row[0] for row in other]:
        return "other keys"
    cells = (pair for rows in zip(mine, other, strict=True) for pair in zip(*(row[1:] for row in rows), strict=True))
    return SAME if all(isclose(float(x), float(y), rel_tol=1e-9) for x, y in cells) else "other figures"


def scores(job: str, names: tuple[str, ...], bench: Bench) -> Outcome:
    files = stored(bench)
    ours = Entrant("cluster", (CLUSTER, job, *names, "--top", str(TOP_PHRASES)))
    command = partial(python, "benchmarks.peers.scores")
    rivals = [Entrant(tool, command(tool, job, *map(files.__getitem__, names))) for tool in ("DuckDB", "Polars")]
    return bench.compare(files["both"].parent, ours, rivals, faster=2, agree=same_figures)


def dispersion(bench: Bench) -> Outcome:
    folder = stored(bench)["both"].parent
    plain = Entrant("the ranking alone", (CLUSTER, "show", "both"), other_work=True)
    ours = Entrant("cluster", (CLUSTER, "show", "both", "--columns", "dispersion"))
    return bench.compare(folder, ours, beside=[plain])


def importing(bench: Bench) -> Outcome:
    """The peers lower the keys, add up equal ones, sort them and write Parquet. They don't cut them into words."""
    stored(bench)
    (folder := bench.new_path()).mkdir()
    bench.cluster("show", "both", "-o", listed := folder / "pairs.tsv")
    ours = Entrant("cluster", (CLUSTER, "import", listed, *PAIRS, "--name", "imported", "--replace"))
    command = partial(python, "benchmarks.peers.scores")
    rivals = [Entrant(tool, command(tool, "import", listed, bench.new_path())) for tool in ("DuckDB", "Polars")]

    def same_top(_: bytes, theirs: bytes) -> str:
        return compare_answers(bench.cluster("show", "imported", "--top", str(TOP_PHRASES)), theirs)

    return bench.compare(folder, ours, rivals, faster=2, agree=same_top)


CASES = [
    Case("stored/compare", "The top 100 keywords of five million", partial(scores, "compare", ("first", "second"))),
    Case("stored/collocations", "The top 100 of five million pairs", partial(scores, "collocations", ("both",))),
    Case("stored/dispersion", "The dispersion of five million pairs", dispersion),
    Case("stored/import", "Storing a list of five million pairs", importing),
]
