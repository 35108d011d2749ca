"""Dask DataFrames on Arrow strings, whose regular expressions let threads use every core.

A partition holds whole documents, so nothing is shuffled.
"""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.peers import WORD
from benchmarks.peers.graphs_jobs import TOP_WORDS, print_rows

TEXT = pd.ArrowDtype(pa.large_string())


def authors(docs: dd.DataFrame) -> list:
    counts = docs.assign(words=docs["text"].str.count(WORD)).groupby("author")["words"].sum().compute()
    return sorted(counts[counts > 0].items())


def frequencies(docs: pd.DataFrame) -> pd.DataFrame:
    lists = docs["text"].map(str.lower).astype(TEXT).str.split(WORD.replace("[", "[^"), regex=True)
    words = pd.DataFrame({"id": docs["id"], "word": lists}).explode("word")
    tf = words[words["word"] != ""].groupby(["id", "word"], sort=False).size().reset_index(name="n")
    return tf.assign(tf=tf["n"] / tf.groupby("id")["n"].transform("sum")).drop(columns="n")


def best(tf: pd.DataFrame, idf: pd.Series) -> pd.DataFrame:
    scored = tf.assign(score=tf["tf"] * idf.reindex(tf["word"].astype(object)).to_numpy())
    contenders = scored[scored.groupby("id")["score"].rank("min", ascending=False) <= TOP_WORDS]
    ranked = contenders.sort_values(["id", "score", "word"], ascending=[True, False, True])
    return ranked.groupby("id").head(TOP_WORDS)[["id", "word"]]


def tf_idf(docs: dd.DataFrame) -> list:
    tf = docs.map_partitions(frequencies, meta={"id": "int64", "word": TEXT, "tf": "float64"}).persist()
    with_word = tf["word"].value_counts(sort=False, split_out=1).compute()
    idf = pd.Series(np.log(len(docs) / with_word.to_numpy("int64")), with_word.index.astype(object))
    idf.index.get_indexer(idf.index[:1])  # builds the lookup table once, before threads share it
    top = tf.map_partitions(lambda part: best(part, idf), meta={"id": "int64", "word": TEXT}).compute()
    return list(top.sort_values("id", kind="stable").itertuples(index=False))


if __name__ == "__main__":
    job, folder = sys.argv[1:]
    print_rows({"authors": authors, "tf-idf": tf_idf}[job](dd.read_parquet(folder, split_row_groups=True)))
