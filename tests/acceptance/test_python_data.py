"""Data in Python, counted by real workers."""

import pyarrow as pa

import cluster


def test_workers_count_a_generator_and_a_table_and_leave_nothing(server, home):
    texts = [f"word {n % 7}" for n in range(5000)]
    table = pa.table({"body": texts, "odd": pa.array([n % 2 for n in range(5000)])})
    server.worker()
    streamed = cluster.count(texts=iter(texts), url=server.url, maps=3)
    assert streamed[:2].to_pydict() == {"key": ["word", "0"], "count": [5000, 715]}
    assert streamed.equals(cluster.count(texts=texts))
    assert cluster.count(table, field="body", by="odd", url=server.url) == cluster.count(table, field="body", by="odd")
    assert len({key.split(b":")[3] for key in server.redis.scan_iter("cluster:1:job:*")}) == 2
    assert not server.leftovers() and not list(home.glob("spool/*"))
