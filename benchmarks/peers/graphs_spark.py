import os
import sys
from operator import add

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sql

from benchmarks.peers import WORD
from benchmarks.peers.graphs_jobs import TOP_WORDS, long_words, print_rows


def authors(docs: DataFrame) -> list:
    counts = docs.groupBy("author").agg(sql.sum(sql.regexp_count("text", sql.lit(WORD))).alias("words"))
    return counts.where("words > 0").orderBy("author").collect()


def tf_idf(docs: DataFrame) -> list:
    texts = docs.select("id", sql.regexp_extract_all(sql.lower("text"), sql.lit(WORD), 0).alias("words"))
    words = texts.select("id", sql.size("words").alias("total"), sql.explode("words").alias("word"))
    tf = words.groupBy("id", "total", "word").count().cache()
    idf = tf.groupBy("word").agg(sql.log(docs.count() / sql.count("*")).alias("idf"))
    best = Window.partitionBy("id").orderBy((sql.col("count") / sql.col("total") * sql.col("idf")).desc(), "word")
    ranked = tf.join(sql.broadcast(idf), "word").withColumn("place", sql.row_number().over(best))
    return ranked.where(f"place <= {TOP_WORDS}").orderBy("id", "place").select("id", "word").collect()


def per_record(docs: DataFrame) -> list:
    records = docs.select("author", "text").rdd
    pairs = records.flatMap(lambda record: [((record[0], length), 1) for length in long_words(record[1])])
    return sorted((*key, count) for key, count in pairs.reduceByKey(add).collect())


if __name__ == "__main__":
    job, folder = sys.argv[1:]
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "10g",
        "spark.sql.shuffle.partitions": 4 * len(os.sched_getaffinity(0)),
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    print_rows({"authors": authors, "tf-idf": tf_idf, "python": per_record}[job](spark.read.parquet(folder)))
