"""The three words that best set each document apart. A document is a text file, or a record with an `id` and a `text`.

cluster run examples/tf_idf.py --input docs=books/
cluster run examples/tf_idf.py --input docs=posts.parquet -o keywords.csv
"""

import pyarrow as pa
import pyarrow.compute as pc

from cluster.graph import BatchMapper, Count, FirstN, Graph, LowerCase, Tokenizer, WordFrequency


def rarity(batch: pa.RecordBatch) -> pa.RecordBatch:
    idf = pc.ln(pc.divide(batch["documents"].cast(pa.float64()), batch["with_word"]))
    return batch.select(["word"]).append_column("idf", idf)


def score(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select(["id", "word"]).append_column("tf_idf", pc.multiply(batch["tf"], batch["idf"]))


def keywords(docs: Graph, tokens: str = "words") -> Graph:
    words = docs.map(LowerCase("text")).map(Tokenizer("text", into="word", tokens=tokens))
    tf = words.reduce(WordFrequency("word", into="tf"), by=["id"])
    documents = docs.reduce(Count(into="documents"), by=[])
    idf = tf.reduce(Count(into="with_word"), by=["word"]).join(documents, on=[]).map(BatchMapper(rarity))
    scores = tf.join(idf, on=["word"]).map(BatchMapper(score))
    return scores.sort("tf_idf", "word", descending=[True, False]).reduce(FirstN(3), by=["id"]).sort("id")


graph = keywords(Graph.input("docs", whole_files=True))
