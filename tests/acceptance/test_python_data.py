"""Data in Python, counted by real workers."""

import pyarrow as pa
import pytest

import cluster
from tests.support.formatted import epub


def test_refusals_from_workers_and_their_sandbox_keep_the_names_and_give_python_arguments(server, tmp_path):
    (text := tmp_path / "notes -o final.txt").write_bytes("café au lait".encode("cp1252"))
    (book := tmp_path / "a; add --lenient.epub").write_bytes(epub("<p>owl", encrypted="book/c%200.xhtml"))
    server.worker()
    with pytest.raises(cluster.InputRefused) as refused:
        cluster.count([text, book], url=server.url)
    reasons = dict(refused.value.refusals)
    assert reasons[str(text)].remedy.startswith(f"name its encoding, as in `encoding='{text}=cp1252'`")
    assert reasons[str(book)].remedy.endswith("leave it out with `exclude`")
    assert str(refused.value).startswith(f"refused {book}: ")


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
