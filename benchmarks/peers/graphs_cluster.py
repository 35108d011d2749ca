import sys

from benchmarks.peers.graphs_jobs import long_words
from cluster import config
from cluster.graph import Count, Graph, RetainColumns, Tokenizer
from cluster.output import write_tsv
from examples.tf_idf import keywords

docs = Graph.input("docs")
GRAPHS = {
    "authors": docs.map(Tokenizer("text", into="word", tokens="alnum")).reduce(Count(), by=["author"]).sort("author"),
    "tf-idf": keywords(docs, tokens="alnum").map(RetainColumns(["id", "word"])),
    "python": docs.map(
        lambda record: [{"author": record["author"], "length": length} for length in long_words(record["text"])]
    )
    .reduce(Count(), by=["author", "length"])
    .sort("author", "length"),
}

if __name__ == "__main__":
    job, folder = sys.argv[1:]
    write_tsv(GRAPHS[job].run({"docs": folder}, workers=config.cores()).batches(), sys.stdout.buffer)
