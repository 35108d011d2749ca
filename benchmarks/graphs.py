"""Processing graphs beside PySpark, Dask, DuckDB and Polars. The programs are peers/graphs_*.py."""

from dataclasses import replace
from functools import partial

from benchmarks.harness import Bench, Case, Entrant, python, warm
from benchmarks.outcome import Outcome

PEERS = {"PySpark": "spark", "Dask": "dask", "DuckDB": "duckdb", "Polars": "polars"}
PATIENCE = 1.2


def compare(job: str, rivals: str, faster: float, bench: Bench, beside: tuple[str, ...] = ()) -> Outcome:
    corpus = bench.corpora["votes" if job == "votes" else "parquet"]

    def peer(name: str) -> Entrant:
        return Entrant(name, python(f"benchmarks.peers.graphs_{PEERS[name]}", job, corpus))

    ours = Entrant("cluster", python("benchmarks.peers.graphs_cluster", job, corpus))
    # A rival that was stopped sooner could neither meet nor miss the target.
    warm(corpus)
    patient = replace(bench, limit=max(bench.limit, PATIENCE * faster * bench.time(ours)[0].seconds))
    return patient.compare(corpus, ours, list(map(peer, rivals.split())), beside=list(map(peer, beside)), faster=faster)


CASES = [
    Case("graphs/authors-spark", "Words per author", partial(compare, "authors", "PySpark", 2, beside=("DuckDB",))),
    Case("graphs/authors-dask", "Words per author", partial(compare, "authors", "Dask", 5)),
    Case("graphs/tf-idf-spark", "TF-IDF, top three", partial(compare, "tf-idf", "PySpark", 2, beside=("DuckDB",))),
    Case("graphs/tf-idf-dask", "TF-IDF, top three", partial(compare, "tf-idf", "Dask", 5)),
    Case("graphs/reducers", "Five reducers of 100 million rows", partial(compare, "votes", "DuckDB Polars", 2)),
    Case("graphs/lengths", "Five reducers of texts' lengths", partial(compare, "lengths", "DuckDB Polars", 2)),
    Case("graphs/python", "A Python function per record, beside RDDs", partial(compare, "python", "PySpark", 1)),
]
