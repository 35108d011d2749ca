import sys

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.peers.graphs_jobs import long_words, print_rows
from cluster import config
from cluster.graph import BatchMapper, Count, Graph, Max, Mean, Min, RetainColumns, Sum, Tokenizer
from cluster.output import write_tsv
from examples.tf_idf import keywords


def lengths(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select(["author"]).append_column("n", pc.utf8_length(batch["text"]))


docs = Graph.input("docs")
FIGURES = [Count(), Sum("n", "total"), Min("n", "least"), Max("n", "most"), Mean("n", "mean")]
GRAPHS = {
    "authors": docs.map(Tokenizer("text", into="word", tokens="alnum")).reduce(Count(), by=["author"]).sort("author"),
    "lengths": docs.map(BatchMapper(lengths)).reduce(FIGURES, by=["author"]).sort("author"),
    "votes": docs.reduce(FIGURES, by=["author"]).sort("author"),
    "tf-idf": keywords(docs, tokens="alnum").map(RetainColumns(["id", "word"])),
    "python": docs.map(
        lambda record: [{"author": record["author"], "length": length} for length in long_words(record["text"])]
    )
    .reduce(Count(), by=["author", "length"])
    .sort("author", "length"),
}

if __name__ == "__main__":
    job, folder = sys.argv[1:]
    result = GRAPHS[job].run({"docs": folder}, workers=config.cores())
    if job in ("lengths", "votes"):  # floats, spelled as the peers' are
        print_rows(record.values() for record in result)
    else:
        write_tsv(result.batches(), sys.stdout.buffer)
