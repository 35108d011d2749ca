import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from benchmarks.peers import WORD

if __name__ == "__main__":
    _, folder = sys.argv[1:]
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": 2}
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    words = spark.read.text(folder).select(sql.explode(sql.regexp_extract_all("value", sql.lit(WORD), 0)).alias("word"))
    rows = words.groupBy(sql.lower("word").alias("key")).count().orderBy(sql.desc("count"), "key").collect()
    sys.stdout.buffer.write("".join(f"{key}\t{count}\n" for key, count in rows).encode())
